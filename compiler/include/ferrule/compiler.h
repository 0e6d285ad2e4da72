// The compiler, for a C++17 program. This header needs no MLIR.
// docs/embedding.md shows it in use.

#ifndef FERRULE_COMPILER_H
#define FERRULE_COMPILER_H

#include <string>
#include <string_view>
#include <vector>

namespace ferrule {
inline namespace v1 {

struct Compilation {
  explicit operator bool() const { return succeeded; }

  bool succeeded = false;
  /// The executable, or MLIR text after `--stop-after`. Empty if `--output`
  /// names a place for it.
  std::string output;
  /// Errors and warnings, one on each line.
  std::string messages;
  /// The plan, after `--explain`.
  std::string explanation;
};

/// `flags` are those of `ferrule-compile`, such as "--target=cuda". Any number
/// of threads may compile at once, each with flags of its own.
Compilation compileFile(const std::string &path,
                        const std::vector<std::string> &flags = {});

/// The same, for a model's bytes. `name` is what messages call it.
Compilation compileMemory(std::string_view model,
                          const std::vector<std::string> &flags = {},
                          const std::string &name = "<memory>");

} // namespace v1
} // namespace ferrule

#endif
