#include "compiler/Dialect/Onnx/OnnxOps.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

#include "compiler/Dialect/Onnx/OnnxDialect.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "compiler/Dialect/Onnx/OnnxTypes.cpp.inc"

#define GET_OP_CLASSES
#include "compiler/Dialect/Onnx/OnnxOps.cpp.inc"

namespace ferrule::onnx {
namespace {

struct DataType {
  StringRef onnx, mlir;
};

/// In the order of `TensorProto.DataType`.
constexpr DataType dataTypes[] = {
    {"undefined", ""},
    {"float", "f32"},
    {"uint8", "ui8"},
    {"int8", "i8"},
    {"uint16", "ui16"},
    {"int16", "i16"},
    {"int32", "i32"},
    {"int64", "i64"},
    {"string", ""},
    {"bool", "i1"},
    {"float16", "f16"},
    {"double", "f64"},
    {"uint32", "ui32"},
    {"uint64", "ui64"},
    {"complex64", "complex<f32>"},
    {"complex128", "complex<f64>"},
    {"bfloat16", "bf16"},
    {"float8e4m3fn", "f8E4M3FN"},
    {"float8e4m3fnuz", "f8E4M3FNUZ"},
    {"float8e5m2", "f8E5M2"},
    {"float8e5m2fnuz", "f8E5M2FNUZ"},
    {"uint4", "ui4"},
    {"int4", "i4"},
    {"float4e2m1", "f4E2M1FN"},
    {"float8e8m0", "f8E8M0FNU"},
    {"uint2", "ui2"},
    {"int2", "i2"},
    {"float6e2m3", "f6E2M3FN"},
    {"float6e3m2", "f6E3M2FN"},
};

} // namespace

void OnnxDialect::initialize() {
  addTypes<OptionalType, SequenceType, UnknownType>();
  addOperations<OmittedOp, YieldOp>();
  allowUnknownOperations();
}

int64_t opsetOf(Operation *node) {
  StringRef type = typeOf(node);
  StringRef domain =
      type.contains('.') ? type.rsplit('.').first : StringRef(defaultDomain);
  for (Operation *op = node; op; op = op->getParentOp())
    if (auto opsets = op->getAttrOfType<DictionaryAttr>(opsetsAttrName))
      if (auto version = opsets.getAs<IntegerAttr>(domain))
        return version.getValue().getSExtValue();
  return 0;
}

std::string describeNode(Operation *node) {
  auto name = node->getAttrOfType<StringAttr>(nodeNameAttrName);
  return "node " + (name ? "'" + name.str() + "' " : "") + "(" +
         typeOf(node).str() + ")";
}

Type elementTypeOf(int64_t dataType, MLIRContext *context) {
  if (dataType < 0 || dataType >= std::ssize(dataTypes) ||
      dataTypes[dataType].mlir.empty())
    return {};
  return parseType(dataTypes[dataType].mlir, context, nullptr,
                   /*isKnownNullTerminated=*/true);
}

std::string spellInOnnx(Type type) {
  if (auto sequence = dyn_cast<SequenceType>(type))
    return "seq(" + spellInOnnx(sequence.getContent()) + ")";
  if (auto optional = dyn_cast<OptionalType>(type))
    return "optional(" + spellInOnnx(optional.getContent()) + ")";
  if (auto tensor = dyn_cast<TensorType>(type))
    return "tensor(" + spellInOnnx(tensor.getElementType()) + ")";
  std::string name;
  llvm::raw_string_ostream(name) << type;
  const DataType *found = llvm::find_if(
      dataTypes, [&](const DataType &row) { return row.mlir == name; });
  return (found == std::end(dataTypes) ? dataTypes : found)->onnx.str();
}

} // namespace ferrule::onnx
