#include "compiler/Support/Installation.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

#include <dlfcn.h>

namespace ferrule {
namespace {

/// It is found as the library is loaded, when a relative path still leads
/// there.
const std::string root = [] {
  Dl_info library{};
  llvm::SmallString<128> file;
  if (!dladdr(&root, &library) ||
      llvm::sys::fs::real_path(library.dli_fname, file))
    return std::string();
  using llvm::sys::path::parent_path;
  return parent_path(parent_path(file)).str();
}();

} // namespace

const std::string &installationRoot() { return root; }

} // namespace ferrule
