include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Poly_Dialect : Dialect {
  let name = "poly";
  let cppNamespace = "::poly";
}

def Poly_EvalOp : Op<Poly_Dialect, "eval", [Pure, AllTypesMatch<["x", "y"]>]> {
  let summary = "A polynomial of each element; the constant term comes first";
  let arguments = (ins RankedTensorOf<[AnyFloat]>:$x, DenseF64ArrayAttr:$coefficients);
  let results = (outs RankedTensorOf<[AnyFloat]>:$y);
  let assemblyFormat = "$x `,` $coefficients attr-dict `:` type($x)";
  let hasVerifier = 1;
}
