#ifndef FERRULE_STABLEHLO_ATTRIBUTES
#define FERRULE_STABLEHLO_ATTRIBUTES

include "compiler/Dialect/Stablehlo/StablehloBase.td"
include "mlir/IR/EnumAttr.td"

//===--- Enumerations -----------------------------------------------------===//

class Stablehlo_Enum<string name, list<string> cases>
    : I32EnumAttr<name, name, !foreach(i, !range(cases),
                                       I32EnumAttrCase<cases[i], i>)> {
  let cppNamespace = "::ferrule::stablehlo";
  let genSpecializedAttr = 0;
}

def ComparisonDirection : Stablehlo_Enum<"ComparisonDirection",
    ["EQ", "NE", "GE", "GT", "LE", "LT"]>;
def ComparisonType : Stablehlo_Enum<"ComparisonType",
    ["NOTYPE", "FLOAT", "TOTALORDER", "SIGNED", "UNSIGNED"]>;
def FftType : Stablehlo_Enum<"FftType", ["FFT", "IFFT", "RFFT", "IRFFT"]>;
def Precision : Stablehlo_Enum<"Precision", ["DEFAULT", "HIGH", "HIGHEST"]>;
def ResultAccuracyMode : Stablehlo_Enum<"ResultAccuracyMode",
    ["DEFAULT", "HIGHEST", "TOLERANCE"]>;
def RngAlgorithm : Stablehlo_Enum<"RngAlgorithm",
    ["DEFAULT", "THREE_FRY", "PHILOX"]>;
def RngDistribution : Stablehlo_Enum<"RngDistribution", ["UNIFORM", "NORMAL"]>;
def Transpose : Stablehlo_Enum<"Transpose",
    ["NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"]>;

def ComparisonDirectionAttr
    : EnumAttr<Stablehlo_Dialect, ComparisonDirection, "comparison_direction">;
def ComparisonTypeAttr
    : EnumAttr<Stablehlo_Dialect, ComparisonType, "comparison_type">;
def FftTypeAttr : EnumAttr<Stablehlo_Dialect, FftType, "fft_type">;
def PrecisionAttr : EnumAttr<Stablehlo_Dialect, Precision, "precision">;
def RngAlgorithmAttr
    : EnumAttr<Stablehlo_Dialect, RngAlgorithm, "rng_algorithm">;
def RngDistributionAttr
    : EnumAttr<Stablehlo_Dialect, RngDistribution, "rng_distribution">;
def TransposeAttr : EnumAttr<Stablehlo_Dialect, Transpose, "transpose">;
def ResultAccuracyModeAttr
    : EnumAttr<Stablehlo_Dialect, ResultAccuracyMode, "result_accuracy_mode"> {
  let assemblyFormat = "`<` $value `>`";
}

def PrecisionConfig : TypedArrayAttrBase<PrecisionAttr, "a list of precisions">;

//===--- Structures -------------------------------------------------------===//

class Stablehlo_Attr<string name, string mnemonic_>
    : AttrDef<Stablehlo_Dialect, name> {
  let mnemonic = mnemonic_;
}

class Stablehlo_Struct<string name, string mnemonic>
    : Stablehlo_Attr<name, mnemonic> {
  let assemblyFormat = "`<` struct(params) `>`";
}

// A list in square brackets.
class DimsParameter : ArrayRefParameter<"int64_t"> {
  let parser = "::ferrule::stablehlo::parseDims($_parser)";
  let printer = "::ferrule::stablehlo::printDims($_printer, $_self)";
}
def Dims : DimsParameter;
def OptionalDims : DimsParameter {
  let defaultValue = "::llvm::SmallVector<int64_t>()";
  let comparator = "::llvm::equal($_lhs, $_rhs)";
}
def OptionalDim : DefaultValuedParameter<"int64_t", "0">;
def OptionalTolerance : DefaultValuedParameter<"::llvm::APFloat",
                                               "::llvm::APFloat(0.0)"> {
  let comparator = "$_lhs.bitwiseIsEqual($_rhs)";
  let parser = "::ferrule::stablehlo::parseTolerance($_parser)";
}

def AccuracyMode : AttrParameter<"ResultAccuracyModeAttr", ""> {
  let printer = "$_printer.printAttribute($_self)";
}
def Flag : AttrParameter<"bool", ""> {
  let printer = [{$_printer << ($_self ? "true" : "false")}];
}

def ChannelHandleAttr : Stablehlo_Struct<"ChannelHandle", "channel_handle"> {
  let parameters = (ins "int64_t":$handle, "int64_t":$type);
}

def ConvDimensionNumbersAttr : Stablehlo_Attr<"ConvDimensionNumbers", "conv"> {
  let parameters = (ins
    "int64_t":$inputBatchDimension, "int64_t":$inputFeatureDimension,
    Dims:$inputSpatialDimensions,
    "int64_t":$kernelInputFeatureDimension,
    "int64_t":$kernelOutputFeatureDimension, Dims:$kernelSpatialDimensions,
    "int64_t":$outputBatchDimension, "int64_t":$outputFeatureDimension,
    Dims:$outputSpatialDimensions);
  let hasCustomAssemblyFormat = 1;
}

def DotAlgorithmAttr : Stablehlo_Struct<"DotAlgorithm", "dot_algorithm"> {
  let parameters = (ins
    "::mlir::Type":$lhs_precision_type, "::mlir::Type":$rhs_precision_type,
    "::mlir::Type":$accumulation_type, "int64_t":$lhs_component_count,
    "int64_t":$rhs_component_count, "int64_t":$num_primitive_operations,
    Flag:$allow_imprecise_accumulation);
}

def DotDimensionNumbersAttr : Stablehlo_Struct<"DotDimensionNumbers", "dot"> {
  let parameters = (ins
    OptionalDims:$lhs_batching_dimensions,
    OptionalDims:$rhs_batching_dimensions,
    OptionalDims:$lhs_contracting_dimensions,
    OptionalDims:$rhs_contracting_dimensions);
}

def GatherDimensionNumbersAttr
    : Stablehlo_Struct<"GatherDimensionNumbers", "gather"> {
  let parameters = (ins
    OptionalDims:$offset_dims, OptionalDims:$collapsed_slice_dims,
    OptionalDims:$operand_batching_dims,
    OptionalDims:$start_indices_batching_dims, OptionalDims:$start_index_map,
    OptionalDim:$index_vector_dim);
}

def OutputOperandAliasAttr
    : Stablehlo_Struct<"OutputOperandAlias", "output_operand_alias"> {
  let parameters = (ins Dims:$output_tuple_indices, "int64_t":$operand_index,
                        Dims:$operand_tuple_indices);
}

def ResultAccuracyAttr : Stablehlo_Attr<"ResultAccuracy", "result_accuracy"> {
  let parameters = (ins OptionalTolerance:$atol, OptionalTolerance:$rtol,
                        OptionalDim:$ulps, AccuracyMode:$mode);
  let assemblyFormat = "`<` struct(params) `>`";
}

def ScatterDimensionNumbersAttr
    : Stablehlo_Struct<"ScatterDimensionNumbers", "scatter"> {
  let parameters = (ins
    OptionalDims:$update_window_dims, OptionalDims:$inserted_window_dims,
    OptionalDims:$input_batching_dims,
    OptionalDims:$scatter_indices_batching_dims,
    OptionalDims:$scatter_dims_to_operand_dims, OptionalDim:$index_vector_dim);
}

def TypeExtensionsAttr : Stablehlo_Attr<"TypeExtensions", "bounds"> {
  let summary = "As a tensor's encoding, the greatest size of each dimension";
  let parameters = (ins Dims:$bounds);
  let hasCustomAssemblyFormat = 1;
}

#endif
