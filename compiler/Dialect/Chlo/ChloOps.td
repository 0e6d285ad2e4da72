#ifndef FERRULE_CHLO_OPS
#define FERRULE_CHLO_OPS

include "compiler/Dialect/Stablehlo/StablehloBase.td"

def Chlo_Dialect : Dialect {
  let name = "chlo";
  let summary = "Functions that frameworks emit beside StableHLO";
  let description = "Each of them expands into `stablehlo` ops.";
  let cppNamespace = "::ferrule::chlo";
  let dependentDialects = ["::ferrule::stablehlo::StablehloDialect"];
  let extraClassDeclaration = [{
    ::mlir::Attribute parseAttribute(::mlir::DialectAsmParser &parser,
                                     ::mlir::Type type) const override;
  }];
}

class Chlo_Op<string mnemonic, list<Trait> traits = []>
    : Op<Chlo_Dialect, mnemonic, traits # [Pure]>;

class UnaryOp<string mnemonic, Type type>
    : Chlo_Op<mnemonic, [Pointwise, OneType]> {
  let arguments = (ins type:$operand);
  let results = (outs type:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$operand),
                            "build($_builder, $_state, operand.getType(), operand);">];
  let assemblyFormat = "$operand attr-dict `:` type($operand) `->` type($result)";
}

class PredicateOp<string mnemonic> : Chlo_Op<mnemonic, [Pointwise]> {
  let arguments = (ins FloatTensor:$operand);
  let results = (outs BoolTensor:$result);
  let assemblyFormat = "$operand attr-dict `:` type($operand) `->` type($result)";
}

class BinaryOp<string mnemonic, Type type>
    : Chlo_Op<mnemonic, [Pointwise, OneType]> {
  let arguments = (ins type:$lhs, type:$rhs);
  let results = (outs type:$result);
  let assemblyFormat = [{
    $lhs `,` $rhs attr-dict `:` type($lhs) `,` type($rhs) `->` type($result)
  }];
}

def AcosOp : UnaryOp<"acos", InexactTensor>;
def AcoshOp : UnaryOp<"acosh", InexactTensor>;
def AsinOp : UnaryOp<"asin", InexactTensor>;
def AsinhOp : UnaryOp<"asinh", InexactTensor>;
def AtanOp : UnaryOp<"atan", InexactTensor>;
def AtanhOp : UnaryOp<"atanh", InexactTensor>;
def BesselI1eOp : UnaryOp<"bessel_i1e", FloatTensor>;
def ConjOp : UnaryOp<"conj", InexactTensor>;
def CoshOp : UnaryOp<"cosh", InexactTensor>;
def DigammaOp : UnaryOp<"digamma", FloatTensor>;
def ErfOp : UnaryOp<"erf", FloatTensor>;
def ErfInvOp : UnaryOp<"erf_inv", FloatTensor>;
def ErfcOp : UnaryOp<"erfc", FloatTensor>;
def LgammaOp : UnaryOp<"lgamma", FloatTensor>;
def SinhOp : UnaryOp<"sinh", InexactTensor>;
def SquareOp : UnaryOp<"square", NumberTensor>;
def TanOp : UnaryOp<"tan", InexactTensor>;

def IsInfOp : PredicateOp<"is_inf">;
def IsNegInfOp : PredicateOp<"is_neg_inf">;
def IsPosInfOp : PredicateOp<"is_pos_inf">;

def MulhiOp : BinaryOp<"mulhi", IntTensor>;
def NextAfterOp : BinaryOp<"next_after", FloatTensor>;
def PolygammaOp : BinaryOp<"polygamma", FloatTensor>;
def ZetaOp : BinaryOp<"zeta", FloatTensor>;

// An op of the same name without the prefix, on operands of smaller shapes.
class BroadcastingOp<string mnemonic, dag tensors, string syntax, dag rest = (ins)>
    : Chlo_Op<"broadcast_" # mnemonic> {
  let arguments = !con(tensors, (ins OptionalAttr<DenseI64ArrayAttr>:$broadcast_dimensions), rest);
  let results = (outs Tensor:$result);
  let assemblyFormat = syntax # " attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
  let extraClassDefinition = [{
    ::llvm::LogicalResult $cppClass::verify() { return verifyBroadcast(*this); }
  }];
}
class BroadcastingPair<string mnemonic, dag rest = (ins)>
    : BroadcastingOp<mnemonic, (ins Tensor:$lhs, Tensor:$rhs), "$lhs `,` $rhs", rest>;

def BroadcastAddOp : BroadcastingPair<"add">;
def BroadcastAndOp : BroadcastingPair<"and">;
def BroadcastAtan2Op : BroadcastingPair<"atan2">;
def BroadcastCompareOp : BroadcastingPair<"compare",
    (ins AnyAttr:$comparison_direction, OptionalAttr<AnyAttr>:$compare_type)>;
def BroadcastComplexOp : BroadcastingPair<"complex">;
def BroadcastDivOp : BroadcastingPair<"divide">;
def BroadcastMaxOp : BroadcastingPair<"maximum">;
def BroadcastMinOp : BroadcastingPair<"minimum">;
def BroadcastMulOp : BroadcastingPair<"multiply">;
def BroadcastNextAfterOp : BroadcastingPair<"next_after">;
def BroadcastOrOp : BroadcastingPair<"or">;
def BroadcastPolygammaOp : BroadcastingPair<"polygamma">;
def BroadcastPowOp : BroadcastingPair<"power">;
def BroadcastRemOp : BroadcastingPair<"remainder">;
def BroadcastSelectOp : BroadcastingOp<"select",
    (ins BoolTensor:$pred, Tensor:$on_true, Tensor:$on_false), "$pred `,` $on_true `,` $on_false">;
def BroadcastShiftLeftOp : BroadcastingPair<"shift_left">;
def BroadcastShiftRightArithmeticOp : BroadcastingPair<"shift_right_arithmetic">;
def BroadcastShiftRightLogicalOp : BroadcastingPair<"shift_right_logical">;
def BroadcastSubOp : BroadcastingPair<"subtract">;
def BroadcastXorOp : BroadcastingPair<"xor">;
def BroadcastZetaOp : BroadcastingPair<"zeta">;

def RaggedDotOp : Chlo_Op<"ragged_dot"> {
  let summary = "A product in which one dimension of `lhs` is cut into groups";
  let description = [{
    The dimension numbers are six lists: each side's batch dimensions, each
    side's contracting ones, the ragged one of `lhs`, and that of `rhs`'s groups.
  }];
  let arguments = (ins Tensor:$lhs, Tensor:$rhs, IntTensor:$group_sizes,
      TypedArrayAttrBase<I64ElementsAttr, "lists of dimensions">:$ragged_dot_dimension_numbers,
      OptionalAttr<ArrayAttr>:$precision_config);
  let results = (outs Tensor:$result);
  let hasVerifier = 1;
}

def ScanOp : Op<Chlo_Dialect, "scan", [AttrSizedOperandSegments,
    AttrSizedResultSegments, RecursiveMemoryEffects]> {
  let summary = "Runs `body` on each slice along `dimension`, in turn";
  let description = [{
    The body takes a slice of each input and then the carried values. It gives a
    slice of each output and then the next carried values.
  }];
  let arguments = (ins Variadic<Tensor>:$inputs, Variadic<Tensor>:$inits,
      I64Attr:$dimension, OptionalAttr<I64Attr>:$scan_dim_size,
      DefaultValuedOptionalAttr<BoolAttr, "false">:$is_reverse,
      OptionalAttr<BoolAttr>:$is_associative);
  let results = (outs Variadic<Tensor>:$outputs, Variadic<Tensor>:$carries);
  let regions = (region SizedRegion<1>:$body);
  let hasCustomAssemblyFormat = 1;
  let hasRegionVerifier = 1;
}

def TopKOp : Chlo_Op<"top_k"> {
  let summary = "The `k` greatest elements of each row, and where they were";
  let arguments = (ins Tensor:$operand, I64Attr:$k,
                       DefaultValuedOptionalAttr<BoolAttr, "true">:$is_stable);
  let results = (outs Tensor:$values, IntTensor:$indices);
  let assemblyFormat = [{
    `(` $operand `,` `k` `=` $k (`,` `is_stable` `=` $is_stable^)? `)` attr-dict
    `:` type($operand) `->` `(` type($values) `,` type($indices) `)`
  }];
  let hasVerifier = 1;
}

#endif
