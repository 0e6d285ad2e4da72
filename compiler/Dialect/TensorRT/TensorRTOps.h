// The `tensorrt` dialect: TensorRT's network definition.

#pragma once

#include "compiler/Dialect/Ferrule/FerruleOps.h"
#include "compiler/Dialect/TensorRT/TensorRTAttributes.h"
#include "mlir/IR/SymbolTable.h"

namespace ferrule::tensorrt {

inline constexpr int64_t greatestRank = 8, greatestTopK = 3840;

/// Checks what the op's definition cannot say: mostly the rules of shapes.
LogicalResult verifyLayer(Operation *op);

template <typename Op> struct Checked : OpTrait::TraitBase<Op, Checked> {
  static LogicalResult verifyTrait(Operation *op) { return verifyLayer(op); }
};

class WhileOp;

} // namespace ferrule::tensorrt

#define GET_OP_CLASSES
#include "compiler/Dialect/TensorRT/TensorRTOps.h.inc"

namespace ferrule::tensorrt {

/// Dimension `d` of the result is dimension `orderOf(op)[d]` of the input.
SmallVector<int64_t, 4> orderOf(TransposeOp op);

} // namespace ferrule::tensorrt
