#ifndef FUSED_OPS
#define FUSED_OPS

include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Fused_Dialect : Dialect {
  let name = "fused";
  let summary = "The operations that backends have special kernels for";
  let description = [{
    Each op has one order of dimensions; the transposes and reshapes around it
    are views, which cost a backend nothing but strides. Floats narrower than
    f32 are computed in f32 and rounded once.
  }];
  let cppNamespace = "::ferrule::fused";
  let dependentDialects = ["::ferrule::FerruleDialect",
                           "::ferrule::chlo::ChloDialect",
                           "::ferrule::stablehlo::StablehloDialect"];
}

def Fused_DecomposableOp : OpInterface<"DecomposableOp"> {
  let cppNamespace = "::ferrule::fused";
  let description = "An op that can say what it means in simpler ops.";
  let methods = [InterfaceMethod<
    "Builds the op's result at the insertion point, and leaves the op alone.",
    "::mlir::Value", "decompose", (ins "::mlir::OpBuilder &":$builder)>];
}

def Fused_Activation : I32EnumAttr<"Activation", "an activation", [
    I32EnumAttrCase<"None", 0, "none">,
    I32EnumAttrCase<"Relu", 1, "relu">,
    I32EnumAttrCase<"GeluTanh", 2, "gelu_tanh">]> {
  let cppNamespace = "::ferrule::fused";
}

def Fused_Real : AnyTypeOf<[AnyInteger, AnyFloat]>;
def Fused_AttentionFloat : AnyTypeOf<[F32, BF16, F16]>;

class Fused_Op<string mnemonic, list<Trait> traits = []>
    : Op<Fused_Dialect, mnemonic,
         traits # [Pure, DeclareOpInterfaceMethods<Fused_DecomposableOp>]>;

// The result is `activation(contraction + bias + residual)`.
class Fused_ContractionOp<string mnemonic, string operands>
    : Fused_Op<mnemonic, [AttrSizedOperandSegments]> {
  dag epilogue = (ins
    Optional<TensorRankOf<[Fused_Real], [1]>>:$bias,
    Optional<RankedTensorOf<[Fused_Real]>>:$residual,
    DefaultValuedAttr<Fused_Activation, "Activation::None">:$activation);
  let assemblyFormat = operands # [{
    (`bias` $bias^)? (`residual` $residual^)? (`activation` $activation^)?
    attr-dict `:` functional-type(operands, results)
  }];
  let extraClassDeclaration = [{
    bool hasEpilogue() {
      return getBias() || getResidual() || getActivation() != Activation::None;
    }
  }];
  let hasVerifier = 1;
}

def Fused_MatmulOp : Fused_ContractionOp<"matmul", "$lhs `,` $rhs"> {
  let summary = "[B, M, K] times [B, K, N], with an epilogue";
  let description = [{
    The factors have one element type, and the result may have a wider one. The
    bias is [N] and the residual [B, M, N], both of the result's element type.
  }];
  let arguments = !con((ins TensorRankOf<[Fused_Real], [3]>:$lhs,
                            TensorRankOf<[Fused_Real], [3]>:$rhs), epilogue);
  let results = (outs TensorRankOf<[Fused_Real], [3]>:$result);
}

def Fused_ConvolutionOp
    : Fused_ContractionOp<"convolution", "$input `,` $filter"> {
  let summary = "[N, H, W, C] under [R, S, C / groups, K], with an epilogue";
  let description = [{
    The input is padded with zeros, and the dilations are the filter's. Element
    types and the epilogue are as for `fused.matmul`.
  }];
  let arguments = !con(
    (ins TensorRankOf<[Fused_Real], [4]>:$input,
         TensorRankOf<[Fused_Real], [4]>:$filter),
    epilogue,
    (ins DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$dilations,
         DenseI64ArrayAttr:$padding_low, DenseI64ArrayAttr:$padding_high,
         SI64Attr:$groups));
  let results = (outs TensorRankOf<[Fused_Real], [4]>:$result);
}

def Fused_AttentionOp : Fused_Op<"attention", [
    AttrSizedOperandSegments,
    AllElementTypesMatch<["query", "key", "value", "result"]>]> {
  let summary = "softmax(scale * query . key + bias) . value";
  let description = [{
    The query is [B, Sq, H, D], the key [B, Sk, Hk, D], the value
    [B, Sk, Hk, Dv] and the result [B, Sq, H, Dv]; head `h` uses key head
    `h / (H / Hk)`. The bias and the mask are [B, H, Sq, Sk]. Where the mask is
    false the score is `masked_score`. If `causal`, query `i` sees only keys 0
    to `i`.
  }];
  let arguments = (ins
    TensorRankOf<[Fused_AttentionFloat], [4]>:$query,
    TensorRankOf<[Fused_AttentionFloat], [4]>:$key,
    TensorRankOf<[Fused_AttentionFloat], [4]>:$value,
    Optional<TensorRankOf<[AnyFloat], [4]>>:$bias,
    Optional<TensorRankOf<[I1], [4]>>:$mask,
    F64Attr:$scale,
    DefaultValuedAttr<F64Attr, "-HUGE_VAL">:$masked_score,
    UnitAttr:$causal);
  let results = (outs TensorRankOf<[Fused_AttentionFloat], [4]>:$result);
  let assemblyFormat = [{
    $query `,` $key `,` $value (`bias` $bias^)? (`mask` $mask^)?
    attr-dict `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

class Fused_UnaryOp<string mnemonic, dag attributes, list<Trait> traits>
    : Fused_Op<mnemonic, traits # [AllTypesMatch<["input", "result"]>]> {
  let arguments = !con((ins RankedTensorOf<[AnyFloat]>:$input), attributes);
  let results = (outs RankedTensorOf<[AnyFloat]>:$result);
  let assemblyFormat = "$input attr-dict `:` type($input)";
}

class Fused_RowOp<string mnemonic, dag attributes>
    : Fused_UnaryOp<mnemonic, attributes, [
        PredOpTrait<"the input has a last axis",
                    CPred<Rank<"input">.result # " > 0">>]>;

def Fused_SoftmaxOp : Fused_RowOp<"softmax", (ins)> {
  let summary = "exp(x - max x) / sum exp(x - max x), along the last axis";
}

def Fused_LayerNormOp : Fused_RowOp<"layer_norm", (ins F64Attr:$epsilon)> {
  let summary = "(x - mean x) / sqrt(variance x + epsilon), along the last axis";
}

def Fused_RmsNormOp : Fused_RowOp<"rms_norm", (ins F64Attr:$epsilon)> {
  let summary = "x / sqrt(mean x^2 + epsilon), along the last axis";
}

def Fused_GeluOp : Fused_UnaryOp<"gelu", (ins UnitAttr:$approximate), []> {
  let summary = "x times the normal distribution at x, or its tanh approximation";
  let extraClassDeclaration = [{
    /// The approximation is `x / 2 * (1 + tanh(slope * (x + cubic * x^3)))`.
    static constexpr double slope = 0.7978845608028654;
    static constexpr double cubic = 0.044715;
  }];
}

#endif
