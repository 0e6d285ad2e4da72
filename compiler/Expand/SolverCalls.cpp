// JAX's calls of LAPACK and cuSOLVER. Two names for one thing become the same
// ops, so a program that was lowered for either device runs on both.

#include "compiler/Calls/Calls.h"
#include "compiler/Dialect/Numeric/NumericOps.h"
#include "compiler/Expand/Matrices.h"

#include "mlir/IR/Matchers.h"

namespace ferrule::expand {
namespace {

using namespace stablehlo;

/// An integer, a boolean or a letter. It is -1 if the call has none.
int64_t optionOf(CustomCallOp op, StringRef name) {
  auto option = dyn_cast_if_present<IntegerAttr>(configOf(op, name));
  return option ? static_cast<int64_t>(option.getValue().getLimitedValue())
                : -1;
}

/// A call whose operands have been checked, and given one batch dimension.
class SolverCall : public Matrices {
public:
  SolverCall(Graph &g, CustomCallOp op, Values operands)
      : Matrices(g), g(g), op(op), x(std::move(operands)), a(x.front()),
        element(elementOf(a)),
        part(getElementTypeOrSelf(realTypeOf(a.getType()))), m(shapeOf(a)[1]),
        n(shapeOf(a).back()) {}

  /// Whether the option is LAPACK's `letter`, or for cuSOLVER whether `name` is
  /// true. An option that is absent is false.
  bool has(StringRef option, char letter, StringRef name = "") const {
    return optionOf(op, option) == letter || has(name);
  }
  bool has(StringRef name) const { return optionOf(op, name) > 0; }
  bool isLower() const { return has("uplo", 'L', "lower"); }

  /// The type of `sizes` for each matrix.
  Type each(Shape sizes, Type type = {}) const {
    sizes.insert(sizes.begin(), shapeOf(a)[0]);
    return tensorOf(sizes, type ? type : element);
  }
  /// min(m, n). If sizes vary it is as that result says, which the runtime
  /// checks.
  Expr lesserSide(unsigned result) const {
    if (m == n || (m.isConstant() && n.isConstant()))
      return m.constantTerm() < n.constantTerm() ? m : n;
    return declaredLength(result);
  }
  Expr declaredLength(unsigned result) const {
    return result < op->getNumResults() && rankOf(op->getResult(result)) > 0
               ? shapeOf(op->getResult(result)).back()
               : 0;
  }

  Graph &g;
  CustomCallOp op;
  Values x;
  Value a;
  Type element, part;
  Expr m, n;
};

/// The results of each are those of the call. A null one must not be used.

Values potrf(SolverCall &c) {
  Values results = c.cholesky(c.a, c.isLower());
  results[0] =
      c.g.select(c.isInTriangle(c.a, c.isLower()).value(), results[0], c.a);
  return results;
}

Values trsm(SolverCall &c) {
  bool isLeft = c.has("side", 'L');
  if (shapeOf(c.x[1])[isLeft ? 1 : 2] != c.n)
    return {};
  return {c.solve(c.a, c.x[1],
                  {isLeft, c.isLower(), c.has("diag", 'U'),
                   c.has("trans_x", 'T')   ? Transpose::TRANSPOSE
                   : c.has("trans_x", 'C') ? Transpose::ADJOINT
                                           : Transpose::NO_TRANSPOSE})};
}

/// Only a bad argument makes the status negative. JAX tests for that, and would
/// go over the factors again to put NaNs there.
Values getrf(SolverCall &c) {
  for (Operation *user : c.op->getUsers()) {
    auto test = dyn_cast<CompareOp>(user);
    if (!test || test.getLhs() != c.op.getResults().back() ||
        test.getComparisonDirection() != ComparisonDirection::GE)
      continue;
    Value bound = test.getRhs();
    if (auto spread = bound.getDefiningOp<BroadcastInDimOp>())
      bound = spread.getOperand();
    if (matchPattern(bound, m_Zero()))
      test.replaceAllUsesWith(c.g.splatLike(test, 1));
  }
  return c.lu(c.a, c.lesserSide(1));
}

Values pivotsToPermutation(SolverCall &c) {
  return {
      c.g.create<numeric::PermutationOp>(c.each({c.declaredLength(0)}), c.a)};
}

Values gtsv(SolverCall &c) {
  Values solved = c.solveTridiagonal(c.x, /*perturb=*/false);
  return {nullptr, nullptr, nullptr, solved[0], solved[1]};
}

template <bool Perturb> Values tridiagonalSolve(SolverCall &c) {
  return {c.solveTridiagonal(c.x, Perturb).front()};
}

Values withoutStatus(Values results) {
  results.pop_back();
  return results;
}

Values geqrf(SolverCall &c) {
  return withoutStatus(c.call("qr", c.a, {}, c.each({c.lesserSide(1)})));
}

Values geqp3(SolverCall &c) {
  return withoutStatus(
      c.call("pivoted_qr", c.x, {}, c.each({c.lesserSide(2)})));
}

Values orgqr(SolverCall &c) {
  return withoutStatus(c.call("form_q", c.a, c.x[1], {}));
}

Values ormqr(SolverCall &c) {
  return withoutStatus(c.call(
      "apply_q", c.x[2], {c.a, c.x[1]}, {},
      {c.flag("left", c.has("left")), c.flag("adjoint", c.has("transpose"))}));
}

Values syevd(SolverCall &c) {
  return c.call("eigh", c.a, {}, c.each({c.n}, c.part),
                c.flag("lower", c.isLower()));
}

Values sytrd(SolverCall &c) {
  Expr rest = c.declaredLength(2);
  return c.call("tridiagonal", c.a, {},
                {c.each({c.n}, c.part), c.each({rest}, c.part), c.each({rest})},
                c.flag("lower", c.isLower()));
}

Values gehrd(SolverCall &c) {
  if (optionOf(c.op, "low") != 1 || c.n != optionOf(c.op, "high"))
    return {};
  return c.call("hessenberg", c.a, {}, c.each({c.declaredLength(1)}));
}

/// The singular values, U, V and a status, after a null for the spoilt operand.
Values svd(SolverCall &c, bool vectors, bool full) {
  // cuSOLVER takes a batch at once only for all the vectors of small matrices.
  constexpr int64_t small = 32;
  Expr k = c.lesserSide(1);
  bool asksAll = full || std::max(c.m.bounds().max, c.n.bounds().max) <= small;
  auto basis = [&](const Expr &rows) {
    return c.each({rows, !vectors ? 0 : asksAll ? rows : k});
  };
  Values results =
      c.call("svd", c.a, {}, {c.each({k}, c.part), basis(c.m), basis(c.n)});
  results[0] = nullptr;
  for (Value &x : MutableArrayRef(results).slice(2, 2))
    x = !vectors ? nullptr : full ? x : c.g.sliceAlong(x, 2, 0, k);
  return results;
}

Values withAdjointOfV(SolverCall &c, Values results) {
  if (results[3])
    results[3] = c.g.conjugate(c.transpose(results[3]));
  return results;
}

Values gesdd(SolverCall &c) {
  bool full = c.has("mode", 'A');
  return withAdjointOfV(c, svd(c, full || c.has("mode", 'S'), full));
}

Values gesvdj(SolverCall &c) {
  return svd(c, c.has("compute_uv"), c.has("full_matrices"));
}

Values gesvd(SolverCall &c) {
  Values results = withAdjointOfV(c, gesvdj(c));
  if (c.has("transposed"))
    std::swap(results[2], results[3]);
  return results;
}

/// A real matrix has its eigenvalues' real and imaginary parts apart.
SmallVector<Type> eigenvalueTypes(SolverCall &c) {
  return SmallVector<Type>(isComplex(c.a) ? 1 : 2, c.each({c.n}));
}

/// The spoilt operand, the eigenvalues, the left and the right vectors as
/// LAPACK packs them, and a status.
Values eig(SolverCall &c) {
  bool wanted[] = {c.has("compute_left", 'V', "left"),
                   c.has("compute_right", 'V', "right")};
  SmallVector<Type> types = eigenvalueTypes(c);
  for (bool isWanted : wanted)
    types.push_back(c.each({c.n, isWanted ? c.n : 0}));
  Values results = c.call("eig", c.a, {}, types);
  for (auto [x, isWanted] :
       llvm::zip(MutableArrayRef(results).take_back(3), wanted))
    x = isWanted ? x : nullptr;
  return results;
}

/// Two conjugate vectors are packed as a real and an imaginary column.
Value unpackVectors(Graph &g, Value packed, Value imaginaryParts) {
  Shape shape = shapeOf(packed);
  auto shifted = [&](int64_t by) {
    return g.term(g.pad(packed, g.splat({}, elementOf(packed), 0), {0, 0, by},
                        {0, 0, 0}, shape));
  };
  Term own = g.term(packed);
  Term side = g.term(g.broadcast(imaginaryParts, shape, {0, 2}));
  return complex(select(side < 0, shifted(1), own),
                 select(side < 0, -own, select(side > 0, shifted(-1), 0)))
      .value();
}

Values geev(SolverCall &c) {
  Values results = eig(c);
  results.erase(results.begin());
  if (!isComplex(c.a))
    for (Value &x : MutableArrayRef(results).slice(2, 2))
      x = x ? unpackVectors(c.g, x, results[1]) : x;
  return results;
}

Values cusolverGeev(SolverCall &c) {
  Values results = eig(c);
  if (!isComplex(c.a)) {
    results[1] = complex(c.g.term(results[1]), c.g.term(results[2])).value();
    results.erase(results.begin() + 2);
  }
  return results;
}

Values gees(SolverCall &c) {
  if (c.has("sort", 'S'))
    return {};
  bool vectors = c.has("mode", 'V');
  SmallVector<Type> types = eigenvalueTypes(c);
  types.insert(types.begin(), c.each({c.n, vectors ? c.n : 0}));
  Values results = c.call("schur", c.a, {}, types);
  results[1] = vectors ? results[1] : nullptr;
  results.insert(results.end() - 1, c.g.splatLike(results.back(), 0));
  return results;
}

Values syrk(SolverCall &c) {
  if (c.has("transpose"))
    return {};
  auto scaled = [&](Value x, Value factor) {
    return c.g.multiply(x, c.g.broadcast(factor, shapeOf(x), {}));
  };
  return {c.g.add(scaled(c.multiply(c.a, c.transpose(c.a)), c.x[2]),
                  scaled(c.x[1], c.x[3]))};
}

Values choleskyUpdate(SolverCall &c) {
  if (isComplex(c.a))
    return {};
  return withoutStatus(c.call("cholesky_update", c.x, {}, {}));
}

struct Routine {
  /// Separated by spaces. LAPACK's have a `?` for the letter of their type.
  StringRef names;
  /// A word for each operand, with a letter for each dimension after the batch.
  /// `#` starts one of i32, and `.` is a scalar with no batch.
  StringRef operands;
  Values (*expand)(SolverCall &);
};

// clang-format off
const Routine routines[] = {
    {"lapack_?potrf_ffi cusolver_potrf_ffi",                   "nn",        potrf},
    {"lapack_?trsm_ffi",                                       "nn pq",     trsm},
    {"lapack_?getrf_ffi cusolver_getrf_ffi",                   "mn",        getrf},
    {"cu_lu_pivots_to_permutation",                            "#k",        pivotsToPermutation},
    {"lapack_?gtsv_ffi",                                       "n n n nk",  gtsv},
    {"cusparse_gtsv2_ffi",                                     "n n n nk",  tridiagonalSolve<false>},
    {"tridiagonal_solve_perturbed_ffi cu_tridiagonal_solve_perturbed",
                                                               "n n n nk",  tridiagonalSolve<true>},
    {"lapack_?geqrf_ffi cusolver_geqrf_ffi",                   "mn",        geqrf},
    {"lapack_?geqp3_ffi cuhybrid_geqp3",                       "mn #n",     geqp3},
    {"lapack_?orgqr_ffi lapack_?ungqr_ffi cusolver_orgqr_ffi", "mn k",      orgqr},
    {"lapack_?ormqr_ffi lapack_?unmqr_ffi cusolver_ormqr_ffi", "mn k pq",   ormqr},
    {"lapack_?syevd_ffi lapack_?heevd_ffi cusolver_syevd_ffi", "nn",        syevd},
    {"lapack_?sytrd_ffi lapack_?hetrd_ffi cusolver_sytrd_ffi", "nn",        sytrd},
    {"lapack_?gehrd_ffi",                                      "nn",        gehrd},
    {"lapack_?gesdd_ffi lapack_?gesvd_ffi",                    "mn",        gesdd},
    {"cusolver_gesvdj_ffi cusolver_gesvdp_ffi",                "mn",        gesvdj},
    {"cusolver_gesvd_ffi",                                     "mn",        gesvd},
    {"lapack_?geev_ffi cuhybrid_eig_real cuhybrid_eig_comp",   "nn",        geev},
    {"cusolver_geev_ffi",                                      "nn",        cusolverGeev},
    {"lapack_?gees_ffi",                                       "nn",        gees},
    {"cusolver_syrk_ffi",                                      "nk nn . .", syrk},
    {"cu_cholesky_update_ffi",                                 "nn n",      choleskyUpdate},
};
// clang-format on

const Routine *findRoutine(StringRef target) {
  constexpr StringLiteral lapack = "lapack_";
  std::string name = target.str();
  if (target.consume_front(lapack) && target.find_first_of("sdcz") == 0)
    name[lapack.size()] = '?';
  for (const Routine &routine : routines)
    if (llvm::is_contained(llvm::split(routine.names, ' '), name))
      return &routine;
  return nullptr;
}

/// The operands with one batch dimension, or none if they do not fit `pattern`.
Values flattenOperands(Graph &g, CustomCallOp op, StringRef pattern,
                       Shape &batch) {
  auto words = llvm::to_vector(llvm::split(pattern, ' '));
  if (op.getNumOperands() != words.size())
    return {};
  Value first = op.getOperand(0);
  Type part = getElementTypeOrSelf(realTypeOf(first.getType()));
  size_t rank = words.front().ltrim('#').size();
  batch = shapeOf(first);
  if (batch.size() < rank)
    return {};
  batch.pop_back_n(rank);

  llvm::SmallDenseMap<char, Expr> sizes;
  Values flat;
  for (auto [word, x] : llvm::zip_equal(words, op.getOperands())) {
    bool isInteger = word.consume_front("#"),
         isScalar = word.consume_front(".");
    Shape shape = shapeOf(x), wanted = isScalar ? Shape() : batch;
    if (shape.size() != wanted.size() + word.size() ||
        !(isInteger || part.isF32() || part.isF64()))
      return {};
    Shape merged = {product(batch)};
    for (char letter : word) {
      wanted.push_back(
          sizes.try_emplace(letter, shape[wanted.size()]).first->second);
      merged.push_back(wanted.back());
    }
    if (x.getType() !=
        tensorOf(wanted, isInteger ? g.builder.getI32Type() : elementOf(first)))
      return {};
    flat.push_back(isScalar ? x : g.reshape(x, merged));
  }
  return flat;
}

} // namespace

LogicalResult expandSolverCall(Graph &g, CustomCallOp op) {
  const Routine *routine = findRoutine(op.getCallTargetName());
  if (!routine)
    return success();
  auto refuse = [&] {
    return emitError(op.getLoc())
           << "the custom call '" << op.getCallTargetName() << "' ";
  };
  Shape batch;
  Values results = flattenOperands(g, op, routine->operands, batch);
  if (!results.empty()) {
    SolverCall call(g, op, results);
    results = routine->expand(call);
  }
  if (results.empty())
    return refuse() << "needs the operands and options that JAX gives it, but "
                       "has operands of types "
                    << op.getOperandTypes();
  if (results.size() != op.getNumResults())
    return refuse() << "has " << results.size() << " results, not "
                    << op.getNumResults();

  for (auto [old, result] : llvm::zip_equal(op.getResults(), results)) {
    if (old.use_empty())
      continue;
    if (!result)
      return refuse() << "leaves nothing in result " << old.getResultNumber()
                      << ", which is used";
    Shape shape = shapeOf(result);
    shape.insert(shape.erase(shape.begin()), batch.begin(), batch.end());
    if (Type type = tensorOf(shape, elementOf(result)); type != old.getType())
      return refuse() << "gives " << type << " as result "
                      << old.getResultNumber() << ", not " << old.getType();
    old.replaceAllUsesWith(g.reshape(result, shape));
  }
  op.erase();
  return success();
}

} // namespace ferrule::expand
