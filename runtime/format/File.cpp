#include "runtime/format/File.h"

#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <system_error>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

namespace ferrule::format {
namespace {

Failure systemFailure(std::string_view action, const std::string &path) {
  std::string reason = std::generic_category().message(errno);
  return {"cannot " + std::string(action) + " '" + path + "': " + reason};
}

/// Closes either way, and leaves the cause of a failure in errno.
bool writeAndClose(int descriptor, std::span<const std::string_view> pieces) {
  if (descriptor < 0)
    return false;
  for (std::string_view rest : pieces) {
    while (!rest.empty()) {
      ssize_t written = write(descriptor, rest.data(), rest.size());
      if (written >= 0) {
        rest.remove_prefix(written);
      } else if (int cause = errno; cause != EINTR) {
        close(descriptor);
        errno = cause;
        return false;
      }
    }
  }
  return close(descriptor) == 0;
}

/// Creates a file beside `target`, since a rename cannot cross file systems.
int createBeside(const std::string &target, std::string &name) {
  static std::atomic<unsigned> counter;
  std::string folder = target.substr(0, target.rfind('/') + 1);
  int descriptor = -1;
  do {
    name = folder + ".ferrule-" + std::to_string(getpid()) + "-" +
           std::to_string(counter++);
    descriptor =
        open(name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  } while (descriptor < 0 && errno == EEXIST);
  return descriptor;
}

} // namespace

Result<MappedFile> MappedFile::open(const std::string &path) {
  int descriptor = path == "-" ? dup(STDIN_FILENO)
                               : ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0)
    return systemFailure("read", path);
  MappedFile file;
  struct stat status{};
  bool mappable = path != "-" && fstat(descriptor, &status) == 0 &&
                  S_ISREG(status.st_mode) && status.st_size > 0;
  if ((mappable && file.map(descriptor, status.st_size)) ||
      file.readAll(descriptor)) {
    close(descriptor);
    return file;
  }
  Failure failure = systemFailure("read", path);
  close(descriptor);
  return failure;
}

bool MappedFile::map(int descriptor, size_t length) {
  void *pages = mmap(nullptr, length, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (pages == MAP_FAILED)
    return false;
  data = static_cast<char *>(pages);
  size = capacity = length;
  backedByFile = true;
  return true;
}

bool MappedFile::readAll(int descriptor) {
  while (true) {
    if (size == capacity) {
      size_t larger = data ? 2 * capacity : size_t{1} << 16;
      void *pages = data ? mremap(data, capacity, larger, MREMAP_MAYMOVE)
                         : mmap(nullptr, larger, PROT_READ | PROT_WRITE,
                                MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      if (pages == MAP_FAILED)
        return false;
      data = static_cast<char *>(pages);
      capacity = larger;
    }
    ssize_t count = read(descriptor, data + size, capacity - size);
    if (count > 0)
      size += count;
    else if (count == 0 || errno != EINTR)
      return count == 0;
  }
}

MappedFile::~MappedFile() {
  if (data)
    munmap(data, capacity);
}

void MappedFile::swap(MappedFile &other) noexcept {
  std::swap(data, other.data);
  std::swap(size, other.size);
  std::swap(capacity, other.capacity);
  std::swap(backedByFile, other.backedByFile);
}

void MappedFile::evict(std::string_view part) const {
  size_t offset = reinterpret_cast<uintptr_t>(part.data()) -
                  reinterpret_cast<uintptr_t>(data);
  if (!backedByFile || offset >= size || part.size() > size - offset)
    return;
  size_t slack = offset % sysconf(_SC_PAGESIZE);
  madvise(data + offset - slack, part.size() + slack, MADV_DONTNEED);
}

std::string folderOf(const std::string &path) {
  size_t slash = path.rfind('/');
  return slash == std::string::npos ? "." : path.substr(0, slash ? slash : 1);
}

Status writeFile(const std::string &path,
                 std::span<const std::string_view> pieces) {
  struct stat status{};
  bool exists = stat(path.c_str(), &status) == 0;
  if (path == "-" || (exists && !S_ISREG(status.st_mode))) {
    int descriptor = path == "-" ? dup(STDOUT_FILENO)
                                 : open(path.c_str(), O_WRONLY | O_CLOEXEC);
    if (!writeAndClose(descriptor, pieces))
      return systemFailure("write", path);
    return Success{};
  }

  // A symbolic link stays one, and the file keeps its permissions.
  std::array<char, PATH_MAX> resolved{};
  std::string temporary;
  std::string target =
      realpath(path.c_str(), resolved.data()) ? resolved.data() : path;
  int descriptor = createBeside(target, temporary);
  if (descriptor < 0)
    return systemFailure("write", path);
  if (exists)
    fchmod(descriptor, status.st_mode & 0777);
  if (writeAndClose(descriptor, pieces) &&
      rename(temporary.c_str(), target.c_str()) == 0)
    return Success{};
  Failure failure = systemFailure("write", path);
  unlink(temporary.c_str());
  return failure;
}

} // namespace ferrule::format
