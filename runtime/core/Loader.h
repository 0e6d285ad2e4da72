// Finds and opens optional libraries. None is linked, so one build serves
// machines with and without them.

#pragma once

#include <filesystem>
#include <initializer_list>
#include <string>
#include <vector>

namespace ferrule::runtime {

/// Adds a folder to those in FERRULE_LIBRARY_PATH. It holds libraries, or pip's
/// wheels, as an entry of Python's `sys.path` does.
void addLibraryFolder(std::filesystem::path folder);

/// A shared library, which stays open for the life of the process.
class SharedLibrary {
public:
  /// Opens one of `names`, preferring a copy that the process has already
  /// loaded, then FERRULE_LIBRARY_PATH and the added folders, the loader's
  /// path, and CUDA_HOME. Wheels come before the system because PyTorch and
  /// JAX, if imported later, get our copy and expect their wheels' version.
  /// A name with a slash is a shell pattern, for a file under those folders.
  static SharedLibrary find(std::initializer_list<std::string> names);

  explicit operator bool() const { return library != nullptr; }
  void *handle() const { return library; }
  std::filesystem::path path() const;

  template <typename Function>
  bool bind(Function *&function, const char *name) const {
    function = reinterpret_cast<Function *>(symbol(name));
    return function != nullptr;
  }

private:
  explicit SharedLibrary(void *library) : library(library) {}
  void *symbol(const char *name) const;

  void *library;
};

} // namespace ferrule::runtime

// A table of symbols is a macro that applies one of these to each function.
// NVIDIA's headers rename many functions to their current version, so the name
// is expanded before it is quoted.
#define FERRULE_QUOTE(name) #name
// NOLINTNEXTLINE(bugprone-macro-parentheses): it is declared, not evaluated.
#define FERRULE_DECLARE_SYMBOL(name) decltype(&::name) name = nullptr;
#define FERRULE_BIND_SYMBOL(name)                                              \
  if (!library.bind(table.name, FERRULE_QUOTE(name)))                          \
    missing = FERRULE_QUOTE(name);
