#ifndef FERRULE_TENSORRT_ATTRIBUTES
#define FERRULE_TENSORRT_ATTRIBUTES

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def TensorRT_Dialect : Dialect {
  let name = "tensorrt";
  let summary = "TensorRT's network definition";
  let description = [{
    A function is a strongly typed network, and an op is a layer. Names and
    syntax are those of MLIR-TensorRT. docs/tensorrt.md lists the ops.
  }];
  let cppNamespace = "::ferrule::tensorrt";
  let dependentDialects = ["::ferrule::FerruleDialect"];
  let useDefaultAttributePrinterParser = 1;
}

def ShapeProfileAttr : AttrDef<TensorRT_Dialect, "ShapeProfile"> {
  let mnemonic = "shape_profile";
  let summary = "An input's least shape, the one to tune for, and its greatest";
  let parameters = (ins "::mlir::DenseI64ArrayAttr":$min,
                        "::mlir::DenseI64ArrayAttr":$opt,
                        "::mlir::DenseI64ArrayAttr":$max);
  let assemblyFormat = "`<` `min` `=` $min `,` `opt` `=` $opt `,` `max` `=` $max `>`";
}

// One of TensorRT's enumerations, with its cases in TensorRT's order.
class Cases<string name, list<string> cases> : I32EnumAttr<name, name,
    !foreach(i, !range(!size(cases)), I32EnumAttrCase<!strconcat("k", cases[i]), i>)> {
  let cppNamespace = "::ferrule::tensorrt";
  let genSpecializedAttr = 0;
}
class Choice<string name, string mnemonic, list<string> cases>
    : EnumAttr<TensorRT_Dialect, Cases<name, cases>, mnemonic> {
  let assemblyFormat = "`<` $value `>`";
}

def ActivationTypeAttr : Choice<"ActivationType", "activation_type", [
  "RELU", "SIGMOID", "TANH", "LEAKY_RELU", "ELU", "SELU", "SOFTSIGN", "SOFTPLUS", "CLIP",
  "HARD_SIGMOID", "SCALED_TANH", "THRESHOLDED_RELU", "GELU_ERF", "GELU_TANH"]>;
def ElementWiseOperationAttr : Choice<"ElementWiseOperation", "element_wise_operation", [
  "SUM", "PROD", "MAX", "MIN", "SUB", "DIV", "POW", "FLOOR_DIV", "AND", "OR", "XOR", "EQUAL",
  "GREATER", "LESS"]>;
def UnaryOperationAttr : Choice<"UnaryOperation", "unary_operation", [
  "EXP", "LOG", "SQRT", "RECIP", "ABS", "NEG", "SIN", "COS", "TAN", "SINH", "COSH", "ASIN", "ACOS",
  "ATAN", "ASINH", "ACOSH", "ATANH", "CEIL", "FLOOR", "ERF", "NOT", "SIGN", "ROUND"]>;
def MatrixOperationAttr : Choice<"MatrixOperation", "matrix_operation",
  ["NONE", "TRANSPOSE", "VECTOR"]>;
def PoolingTypeAttr : Choice<"PoolingType", "pooling_type", ["MAX", "AVERAGE", "MAX_AVERAGE_BLEND"]>;
def ReduceOperationAttr : Choice<"ReduceOperation", "reduce_operation",
  ["SUM", "PROD", "MAX", "MIN", "AVG"]>;
def ResizeCoordinateTransformationAttr
    : Choice<"ResizeCoordinateTransformation", "resize_coordinate_transformation", [
  "ALIGN_CORNERS", "ASYMMETRIC", "HALF_PIXEL"]>;
def ResizeRoundModeAttr : Choice<"ResizeRoundMode", "resize_round_mode",
  ["HALF_UP", "HALF_DOWN", "FLOOR", "CEIL"]>;
def ResizeSelectorAttr : Choice<"ResizeSelector", "resize_selector", ["FORMULA", "UPPER"]>;
def SliceModeAttr : Choice<"SliceMode", "slice_mode", ["DEFAULT", "WRAP", "CLAMP", "FILL", "REFLECT"]>;
def TopKOperationAttr : Choice<"TopKOperation", "top_k_operation", ["MAX", "MIN"]>;

#endif
