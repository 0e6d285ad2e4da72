#ifndef NUMERIC_OPS
#define NUMERIC_OPS

include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Numeric_Dialect : Dialect {
  let name = "numeric";
  let summary = "Transforms and factorisations that fit in fast memory";
  let description = [{
    Larger problems are cut into these. The last dimension of a float tensor
    holds the parts of a number: one if it is real, and two if it is complex.
    The shapes below leave that dimension out.
  }];
  let cppNamespace = "::ferrule::numeric";
  let dependentDialects = ["::ferrule::FerruleDialect"];
}

def Numeric_Vectors : TensorRankOf<[F32, F64], [3]>;
def Numeric_Matrices : TensorRankOf<[F32, F64], [4]>;
def Numeric_Rows : TensorRankOf<[I32], [2]>;

class Numeric_Op<string mnemonic, list<Trait> traits = []>
    : Op<Numeric_Dialect, mnemonic, traits # [Pure]> {
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def Numeric_FftOp
    : Numeric_Op<"fft", [AllElementTypesMatch<["input", "roots", "result"]>]> {
  let summary = "`scale` times the Fourier transform of [A, N, C] along N";
  let description = [{
    N is the product of the `radices`, and `roots` is `tableOfRoots` of them.
    With `real`, each complex number of the signal stands for two real ones in
    a row, and the spectrum is the first N + 1 frequencies of those 2N.
  }];
  let arguments = (ins Numeric_Matrices:$input, TensorRankOf<[F32, F64], [2]>:$roots,
                       DenseI64ArrayAttr:$radices, F64Attr:$scale,
                       UnitAttr:$inverse, UnitAttr:$real);
  let results = (outs Numeric_Matrices:$result);
}

def Numeric_LuOp : Numeric_Op<"lu", [AllTypesMatch<["input", "factors"]>]> {
  let summary = "L and U of each [M, N] matrix, with partial pivoting";
  let description = [{
    Step `k` swaps row `k` with row `pivots[k]`, counted from zero. L lies below
    the diagonal of `factors`, and its own diagonal is of ones.
  }];
  let arguments = (ins Numeric_Matrices:$input);
  let results = (outs Numeric_Matrices:$factors, Numeric_Rows:$pivots);
}

def Numeric_PermutationOp : Numeric_Op<"permutation"> {
  let summary = "The row that ends at each place, after the swaps of `numeric.lu`";
  let description = "A pivot that is out of range swaps nothing.";
  let arguments = (ins Numeric_Rows:$pivots);
  let results = (outs Numeric_Rows:$result);
}

def Numeric_CholeskyOp : Numeric_Op<"cholesky", [AllTypesMatch<["input", "result"]>]> {
  let summary = "The lower Cholesky factor of each matrix, from its lower triangle";
  let arguments = (ins Numeric_Matrices:$input);
  let results = (outs Numeric_Matrices:$result);
}

def Numeric_TriangularSolveOp
    : Numeric_Op<"triangular_solve", [AllTypesMatch<["b", "result"]>]> {
  let summary = "The x with a x = b, from one triangle of each matrix of `a`";
  let arguments = (ins Numeric_Matrices:$a, Numeric_Matrices:$b,
                       UnitAttr:$lower, UnitAttr:$unit_diagonal);
  let results = (outs Numeric_Matrices:$result);
}

def Numeric_TridiagonalSolveOp : Numeric_Op<"tridiagonal_solve", [
    AllTypesMatch<["below", "diagonal", "above"]>,
    AllTypesMatch<["b", "result", "u0", "u1", "u2"]>]> {
  let summary = "The x with a x = b, where row i of a is below[i], diagonal[i], above[i]";
  let description = [{
    It pivots, so U has three diagonals, which each column of `b` gets a copy
    of. With `perturb`, a pivot is no smaller than a rounding of U's largest
    element. The matrices may have any size.
  }];
  let arguments = (ins Numeric_Vectors:$below, Numeric_Vectors:$diagonal,
                       Numeric_Vectors:$above, Numeric_Matrices:$b, UnitAttr:$perturb);
  let results = (outs Numeric_Matrices:$result, Numeric_Matrices:$u0,
                      Numeric_Matrices:$u1, Numeric_Matrices:$u2);
}

#endif
