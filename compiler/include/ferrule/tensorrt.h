// The `tensorrt` dialect, its passes and its translation, for another MLIR
// project. Errors are diagnostics in the module's context. docs/tensorrt.md
// describes them.

#ifndef FERRULE_TENSORRT_H
#define FERRULE_TENSORRT_H

#include "dialects.h"
#include "mlir/IR/BuiltinOps.h"

#include <string>
#include <vector>

namespace ferrule {
inline namespace v1 {

/// Rewrites a module of StableHLO in place. Each op that TensorRT can run
/// becomes optimised layers, and the others stay. `flags` are those of
/// `ferrule-compile`, such as "--entrypoint=f".
mlir::LogicalResult
convertToTensorRT(mlir::ModuleOp module,
                  const std::vector<std::string> &flags = {});

struct TensorRTEngine {
  /// The function's name. Its arguments are the tensors `input0`, `input1` and
  /// so on, and its results are `output0` and so on.
  std::string name;
  /// For `IRuntime::deserializeCudaEngine`.
  std::string bytes;
};

/// Builds an engine of each function, which must hold only layers, and leaves
/// the module as it is. It reads `--target` and the `--tensorrt-...` flags.
mlir::FailureOr<std::vector<TensorRTEngine>>
buildTensorRTEngines(mlir::ModuleOp module,
                     const std::vector<std::string> &flags = {});

} // namespace v1
} // namespace ferrule

#endif
