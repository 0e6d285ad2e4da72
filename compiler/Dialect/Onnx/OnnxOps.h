#pragma once

#include "compiler/Support/LLVM.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "compiler/Dialect/Onnx/OnnxDialect.h.inc"

#define GET_TYPEDEF_CLASSES
#include "compiler/Dialect/Onnx/OnnxTypes.h.inc"

#define GET_OP_CLASSES
#include "compiler/Dialect/Onnx/OnnxOps.h.inc"

namespace ferrule::onnx {

/// On the module, and on a node of a function that imports others: a dictionary
/// of each domain's version.
inline constexpr StringLiteral opsetsAttrName = "onnx.opsets";
inline constexpr StringLiteral defaultDomain = "ai.onnx";
/// On the module: a dictionary of the strings that describe the model.
inline constexpr StringLiteral metadataAttrName = "onnx.metadata";
/// On a node: its name. On the constant that is an initializer: that one's.
inline constexpr StringLiteral nodeNameAttrName = "onnx.name";
/// On an initializer that the model also lists as an input.
inline constexpr StringLiteral overridableAttrName = "onnx.overridable";
/// On a node: the names of the attributes that its regions were.
inline constexpr StringLiteral graphsAttrName = "onnx.graphs";
/// On an input or output: the name of each dimension, or an empty string.
inline constexpr StringLiteral dimensionsAttrName = "onnx.dimensions";

/// "Conv" or "com.microsoft.Gelu".
inline StringRef typeOf(Operation *node) {
  return node->getName().stripDialect();
}
/// The version of its domain that holds for `node`, or 0 if none is imported.
int64_t opsetOf(Operation *node);
/// "node 'encoder/conv1' (Conv)".
std::string describeNode(Operation *node);

/// The element type that `TensorProto.DataType` numbers so; null for strings.
Type elementTypeOf(int64_t dataType, MLIRContext *context);
/// "tensor(float)", "seq(tensor(int64))": as ONNX spells it.
std::string spellInOnnx(Type type);

} // namespace ferrule::onnx
