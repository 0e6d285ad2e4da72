// Lets a template keep for its own kernel an op that fusion would leave out.

#pragma once

#include "compiler/Support/LLVM.h"
#include "mlir/IR/Operation.h"

namespace ferrule::generator {

inline constexpr llvm::StringLiteral inKernelAttrName = "generator.in_kernel";

inline Value computeInKernel(Operation *op) {
  op->setAttr(inKernelAttrName, UnitAttr::get(op->getContext()));
  return op->getResult(0);
}

} // namespace ferrule::generator
