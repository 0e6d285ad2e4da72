// The kernel generator, for another MLIR project. Errors are diagnostics in the
// module's context. docs/embedding.md shows it in use.

#ifndef FERRULE_GENERATOR_H
#define FERRULE_GENERATOR_H

#include "dialects.h"
#include "mlir/IR/BuiltinOps.h"

#include <optional>
#include <string>
#include <vector>

namespace ferrule {
inline namespace v1 {

/// Rewrites a module of StableHLO in place. Each fused group of ops becomes a
/// `plan.dispatch` of a `plan.kernel`, which holds scf, arith, vector and llvm
/// ops. `flags` are those of `ferrule-compile`, such as "--target=cuda:sm_90".
mlir::LogicalResult generateKernels(mlir::ModuleOp module,
                                    const std::vector<std::string> &flags = {});

struct KernelCode {
  std::string name;
  /// For a GPU, a PTX module. For a CPU, an ELF object that defines
  ///
  ///   void NAME(const int64_t *words, int64_t firstTask, int64_t endTask,
  ///             void *scratch);
  ///
  /// The words are the addresses of the dispatch's inputs, outputs and
  /// workspace, and then the kernel's symbolic sizes.
  std::string code;
  /// How many tasks or blocks it has. Absent if that depends on a symbolic
  /// size, or if only other kernels call this one.
  std::optional<int64_t> tasks;
  /// What each thread of a CPU must provide, aligned to 64 bytes.
  int64_t scratchBytes = 0;
};

/// Compiles the kernels of such a module, and leaves it as it is.
mlir::FailureOr<std::vector<KernelCode>> compileKernels(mlir::ModuleOp module);

} // namespace v1
} // namespace ferrule

#endif
