// The host dialect and its targets, for another MLIR project. Errors are
// diagnostics in the module's context. docs/embedding.md shows them in use.

#ifndef FERRULE_HOST_H
#define FERRULE_HOST_H

#include "dialects.h"
#include "mlir/IR/BuiltinOps.h"

#include <string>
#include <vector>

namespace ferrule {
inline namespace v1 {

/// Rewrites a module of dispatches and kernels, such as `generateKernels`
/// leaves, as a host program: func, scf, arith and host ops, with a manifest.
mlir::LogicalResult buildHostProgram(mlir::ModuleOp module);

/// Writes a host program, whoever built it, and leaves the module as it is.
/// `flags` are those of `ferrule-compile`: `--host-target`, `--output` and
/// their kin. With no `--output`, the result is the bytes of an executable.
mlir::FailureOr<std::string>
emitHostProgram(mlir::ModuleOp module,
                const std::vector<std::string> &flags = {});

} // namespace v1
} // namespace ferrule

#endif
