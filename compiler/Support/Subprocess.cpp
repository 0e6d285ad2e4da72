#include "compiler/Support/Subprocess.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Errno.h"
#include "llvm/Support/MemoryBuffer.h"

#include <cstring>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

namespace ferrule {
namespace {

/// A file with no name. Unlike a pipe, it never blocks either side.
class Stream {
public:
  Stream() : descriptor(memfd_create("ferrule", MFD_CLOEXEC)) {}
  Stream(const Stream &) = delete;
  ~Stream() { close(descriptor); }

  bool fill(StringRef bytes) const {
    for (size_t done = 0; done < bytes.size();) {
      ssize_t count = pwrite(descriptor, bytes.begin() + done,
                             bytes.size() - done, static_cast<off_t>(done));
      if (count < 0)
        return false;
      done += count;
    }
    return true;
  }

  std::string contents() const {
    auto buffer = llvm::MemoryBuffer::getOpenFile(descriptor, "", -1, false);
    return buffer ? (*buffer)->getBuffer().str() : "";
  }

  const int descriptor;
};

std::string describe(int status) {
  if (WIFSIGNALED(status))
    return std::string("was ended by a signal (") +
           strsignal(WTERMSIG(status)) + ")";
  int code = WEXITSTATUS(status);
  return code == 0 ? "" : "exited with status " + std::to_string(code);
}

} // namespace

llvm::Expected<Finished> runProgram(ArrayRef<std::string> words,
                                    const std::string &folder,
                                    StringRef input) {
  auto refuse = [](int error) {
    return llvm::createStringError(llvm::sys::StrError(error));
  };
  Stream streams[3];
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  llvm::scope_exit cleanUp([&] { posix_spawn_file_actions_destroy(&actions); });
  for (int number : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
    if (int error = posix_spawn_file_actions_adddup2(
            &actions, streams[number].descriptor, number))
      return refuse(error);
  if (!folder.empty())
    posix_spawn_file_actions_addchdir_np(&actions, folder.c_str());
  if (!streams[STDIN_FILENO].fill(input))
    return refuse(errno);

  SmallVector<char *> arguments;
  for (const std::string &word : words)
    arguments.push_back(const_cast<char *>(word.c_str()));
  arguments.push_back(nullptr);
  pid_t child = 0;
  if (int error = posix_spawnp(&child, arguments.front(), &actions, nullptr,
                               arguments.data(), environ))
    return refuse(error);
  int status = 0;
  if (llvm::sys::RetryAfterSignal(-1, waitpid, child, &status, 0) < 0)
    return refuse(errno);
  return Finished{describe(status), streams[STDOUT_FILENO].contents(),
                  streams[STDERR_FILENO].contents()};
}

std::string quoteCommand(ArrayRef<std::string> words) {
  auto isPlain = [](char c) {
    return llvm::isAlnum(c) || StringRef("+,-./:=@_").contains(c);
  };
  auto quote = [&](StringRef word) {
    if (!word.empty() && llvm::all_of(word, isPlain))
      return word.str();
    return "'" + llvm::join(llvm::to_vector(llvm::split(word, '\'')), "'\\''") +
           "'";
  };
  return llvm::join(llvm::map_to_vector(words, quote), " ");
}

} // namespace ferrule
