// A batch of matrices that indices pick from a stack, as a mixture of experts
// does. The copy engine reads them where they lie.

#pragma once

#include "compiler/Backend/Generator/Gpu/TensorMap.h"
#include "compiler/Dialect/Stablehlo/StablehloOps.h"

namespace ferrule::generator {

struct PickedMatrices {
  /// Fails unless `factor` is `stack[indices]`, or the transposes of those.
  static std::optional<PickedMatrices> of(Value factor);

  /// The place in the stack of one of the batch.
  Expr place(Kernel &kernel, const Expr &number) const;

  mutable stablehlo::GatherOp gather;
  BulkSource stack;
};

} // namespace ferrule::generator
