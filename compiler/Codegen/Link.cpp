#include "compiler/Codegen/Link.h"

#include "lld/Common/Driver.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Support/FileSystem.h"

#include <mutex>

LLD_HAS_DRIVER(elf)

namespace ferrule {

uint64_t sizeOf(const Pieces &pieces) {
  uint64_t size = 0;
  for (std::string_view piece : pieces)
    size += piece.size();
  return size;
}

std::string join(const Pieces &pieces) {
  std::string whole;
  whole.reserve(sizeOf(pieces));
  for (std::string_view piece : pieces)
    whole += piece;
  return whole;
}

format::Result<format::MappedFile> linkObjects(ArrayRef<Pieces> inputs,
                                               ArrayRef<std::string> flags) {
  SmallString<128> folder;
  if (std::error_code error =
          llvm::sys::fs::createUniqueDirectory("ferrule-link", folder))
    return format::Failure{"cannot make a temporary folder to link in: " +
                           error.message()};
  llvm::scope_exit cleanUp(
      [&] { std::ignore = llvm::sys::fs::remove_directories(folder); });

  std::string output = (folder + "/linked").str();
  std::vector<std::string> arguments = {"ld.lld", "--threads=1",
                                        "--no-mmap-output-file", "-o", output};
  llvm::append_range(arguments, flags);
  for (auto [number, input] : llvm::enumerate(inputs)) {
    arguments.push_back((folder + "/" + Twine(number) + ".o").str());
    if (format::Status written = format::writeFile(arguments.back(), input);
        !written)
      return format::Failure{written.error()};
  }

  std::string messages;
  llvm::raw_string_ostream log(messages);
  auto words = llvm::map_to_vector(
      arguments, [](const std::string &argument) { return argument.c_str(); });
  // The linker keeps its state in globals.
  static std::mutex oneLink;
  std::scoped_lock lock(oneLink);
  if (lld::lldMain(words, log, log, {{lld::Gnu, &lld::elf::link}}).retCode != 0)
    return format::Failure{"linking failed: " + messages};
  return format::MappedFile::open(output);
}

} // namespace ferrule
