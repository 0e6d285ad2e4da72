#pragma once

#include "compiler/Support/LLVM.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/ControlFlowInterfaces.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "compiler/Dialect/Triton/TritonDialect.h.inc"
#include "compiler/Dialect/Triton/TritonEnums.h.inc"

#define GET_TYPEDEF_CLASSES
#include "compiler/Dialect/Triton/TritonTypes.h.inc"

namespace ferrule::tt {

/// Booleans, with the shape and the layout of `type`.
Type maskTypeOf(Type type);
/// What a load through a pointer, a tile of them or a block pointer gives.
Type pointeeTypeOf(Type pointers);
/// A pointer to one element of a block pointer's block.
Type basePointerOf(Type blockPointer);
/// Whether `c + a * b` is a product of matrices, or of batches of them.
LogicalResult verifyProduct(Operation *op, Type a, Type b, Type c);
/// Whether dimension `d` of `to` is dimension `order[d]` of `from`.
LogicalResult verifyTranspose(Operation *op, Type from, ArrayRef<int32_t> order,
                              Type to);

} // namespace ferrule::tt

#define GET_OP_CLASSES
#include "compiler/Dialect/Triton/TritonOps.h.inc"
