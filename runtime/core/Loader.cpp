#include "runtime/core/Loader.h"

#include <algorithm>
#include <cstdlib>
#include <dlfcn.h>
#include <glob.h>
#include <link.h>
#include <mutex>
#include <sstream>

namespace ferrule::runtime {
namespace {

namespace fs = std::filesystem;

std::mutex addedFoldersMutex;
std::vector<fs::path> addedFolders;

/// Appends `root` and its `nvidia/*/lib`.
void appendWithWheels(std::vector<fs::path> &folders, const fs::path &root) {
  // A relative path would load whatever lies in the working directory.
  if (!root.is_absolute())
    return;
  folders.push_back(root);
  auto firstWheel = std::ssize(folders);
  std::error_code error;
  for (fs::directory_iterator wheel(root / "nvidia", error), end;
       !error && wheel != end; wheel.increment(error))
    folders.push_back(wheel->path() / "lib");
  std::sort(folders.begin() + firstWheel, folders.end());
}

/// The empty path stands for the loader's own search.
std::vector<fs::path> searchFolders() {
  std::vector<fs::path> folders;
  if (const char *variable = std::getenv("FERRULE_LIBRARY_PATH")) {
    std::istringstream list(variable);
    for (std::string root; std::getline(list, root, ':');)
      appendWithWheels(folders, root);
  }
  {
    std::scoped_lock lock(addedFoldersMutex);
    for (const fs::path &root : addedFolders)
      appendWithWheels(folders, root);
  }
  folders.emplace_back();
  const char *home = std::getenv("CUDA_HOME");
  fs::path toolkit = home && *home ? home : "/usr/local/cuda";
  folders.push_back(toolkit / "lib64");
  folders.push_back(toolkit / "lib");
  return folders;
}

/// Null if the folder has no such library.
void *openIn(const fs::path &folder, const std::string &name, int flags) {
  if (name.find('/') == std::string::npos)
    return dlopen((folder / name).c_str(), flags);
  glob_t matches = {};
  void *library = nullptr;
  if (!folder.empty() &&
      glob((folder / name).c_str(), 0, nullptr, &matches) == 0)
    library = dlopen(matches.gl_pathv[0], flags);
  globfree(&matches);
  return library;
}

} // namespace

void addLibraryFolder(fs::path folder) {
  std::scoped_lock lock(addedFoldersMutex);
  if (std::ranges::find(addedFolders, folder) == addedFolders.end())
    addedFolders.push_back(std::move(folder));
}

SharedLibrary SharedLibrary::find(std::initializer_list<std::string> names) {
  for (const std::string &name : names)
    if (void *library = openIn({}, name, RTLD_LAZY | RTLD_NOLOAD))
      return SharedLibrary(library);
  for (const fs::path &folder : searchFolders())
    for (const std::string &name : names)
      if (void *library = openIn(folder, name, RTLD_LAZY))
        return SharedLibrary(library);
  return SharedLibrary(nullptr);
}

fs::path SharedLibrary::path() const {
  void *map = nullptr;
  if (!library ||
      dlinfo(library, RTLD_DI_LINKMAP, static_cast<void *>(&map)) != 0)
    return {};
  return static_cast<link_map *>(map)->l_name;
}

void *SharedLibrary::symbol(const char *name) const {
  return library ? dlsym(library, name) : nullptr;
}

} // namespace ferrule::runtime
