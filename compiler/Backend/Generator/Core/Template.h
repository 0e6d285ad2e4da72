// A way to run one kind of op well.

#pragma once

#include "compiler/Backend/Generator/Core/Choices.h"
#include "compiler/Backend/Generator/Core/Kernel.h"

namespace ferrule::generator {

/// A template owns the loops of the segment whose anchor it accepts, and gets
/// the rest from the elemental lowering. By the time of `emit`, a matmul's or a
/// convolution's bias, residual and activation are separate ops of the
/// epilogue.
struct Template {
  /// Decides by the op alone, since its producers change as segments form.
  bool (*accepts)(Operation *op, const Target &target);
  FusionRule rule;
  void (*emit)(Job &job, Operation *anchor);
  /// Optional: chooses the layouts of the operands, or replaces the op. `emit`
  /// must still be right for other layouts, as it may be a library's fallback.
  void (*prepare)(Operation *op, RewriterBase &rewriter,
                  const Target &target) = nullptr;
  /// Optional: says where it is known to beat the libraries.
  int (*benefit)(Operation *op, const Target &target) = nullptr;
  /// Optional: what a schedule calls it, and what it picks through `Choices`.
  StringRef name;
  ArrayRef<Parameter> parameters;
  /// In place of `emit`, for an op that holds code of the user's own.
  LogicalResult (*emitOrRefuse)(Job &job, Operation *anchor) = nullptr;
};

} // namespace ferrule::generator
