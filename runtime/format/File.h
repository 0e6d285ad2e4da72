// Reading files without copying them, and writing them all or not at all.

#pragma once

#include "runtime/format/Result.h"

#include <span>
#include <string_view>

namespace ferrule::format {

/// A file's bytes, read-only and aligned to a page. They stay where they are
/// when this object moves.
class MappedFile {
public:
  /// `-` is standard input. What cannot be mapped, such as a pipe, is read.
  static Result<MappedFile> open(const std::string &path);

  MappedFile() = default;
  MappedFile(MappedFile &&other) noexcept { swap(other); }
  MappedFile &operator=(MappedFile &&other) noexcept {
    swap(other);
    return *this;
  }
  ~MappedFile();

  std::string_view bytes() const { return {data, size}; }

  /// Takes a part that has been read out of resident memory. It stays readable.
  void evict(std::string_view part) const;

private:
  void swap(MappedFile &other) noexcept;
  bool map(int descriptor, size_t length);
  bool readAll(int descriptor);

  char *data = nullptr;
  size_t size = 0, capacity = 0;
  bool backedByFile = false;
};

/// All of a path but its last part; "." if it has only one.
std::string folderOf(const std::string &path);

/// Writes the pieces to a temporary file and renames it, so a failure leaves
/// `path` as it was. `-` is standard output. A pipe or device is written as is.
Status writeFile(const std::string &path,
                 std::span<const std::string_view> pieces);

inline Status writeFile(const std::string &path, std::string_view bytes) {
  return writeFile(path, std::span(&bytes, 1));
}

} // namespace ferrule::format
