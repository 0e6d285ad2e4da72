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

inline constexpr llvm::StringLiteral withStorageAttrName =
    "generator.with_storage";

/// The same for an op that only says how a tensor is stored. Even a template
/// that reads straight from memory takes it.
inline Value keepWithStorage(Value result) {
  result.getDefiningOp()->setAttr(withStorageAttrName,
                                  UnitAttr::get(result.getContext()));
  return result;
}

} // namespace ferrule::generator
