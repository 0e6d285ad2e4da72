// Small matrices have generated kernels. A Cholesky factor or a triangular
// solve of a middling one is halved until its blocks are small, which puts most
// of the work into matmuls. The rest goes to a library.

#include "compiler/Expand/Matrices.h"

#include "compiler/Calls/Calls.h"
#include "compiler/Dialect/Numeric/NumericOps.h"
#include "compiler/Support/Target.h"

namespace ferrule::expand {
namespace {

using namespace stablehlo;

bool isAtMost(Value a, int64_t size) {
  Shape shape = shapeOf(a);
  return llvm::all_of(ArrayRef(shape).drop_front(), [&](const Expr &side) {
    return side.constant().value_or(INT64_MAX) <= size;
  });
}

/// The graph grows with each halving, and by the third a library catches up. On
/// a GPU it does by the second, unless a batch shares the many launches.
bool suitsBlocks(Value a) {
  bool hasFew = Target::of(a.getParentRegion()->getParentOp()).isCuda() &&
                shapeOf(a)[0].bounds().max < 4;
  return isAtMost(a, (hasFew ? 2 : 8) * numeric::largestMatrix);
}

/// `x` with one batch dimension, in f32 at least.
Value enter(Graph &g, Value x) {
  Shape shape = shapeOf(x);
  if (bytesOf(elementOf(x)) < 4)
    x = g.convert(x, g.builder.getF32Type());
  return g.reshape(x, {product(ArrayRef(shape).drop_back(2)), shape.end()[-2],
                       shape.back()});
}

Value leave(Graph &g, Value x, Value like) {
  return g.convert(g.reshape(x, shapeOf(like)), elementOf(like));
}

} // namespace

Value Matrices::multiply(Value a, Value b) {
  Shape shape = shapeOf(a);
  shape.back() = shapeOf(b).back();
  auto dims = DotDimensionNumbersAttr::get(a.getContext(), Axes{0}, Axes{0},
                                           Axes{2}, Axes{1});
  auto highest = PrecisionAttr::get(a.getContext(), Precision::HIGHEST);
  return DotGeneralOp::create(g.builder, tensorOf(shape, elementOf(a)), a, b,
                              dims, g.builder.getArrayAttr({highest, highest}),
                              nullptr);
}

Term Matrices::isInTriangle(Value a, bool lower) {
  return g.positions(shapeOf(a), lower ? 2 : 1) <=
         g.positions(shapeOf(a), lower ? 1 : 2);
}

Value Matrices::block(Value x, int64_t row, int64_t column, int64_t rows,
                      int64_t columns) {
  return g.slice(x, {0, row, column}, {shapeOf(x)[0], rows, columns});
}

Term Matrices::diagonal(Value a) {
  Shape shape = shapeOf(a);
  int64_t rows = shape[1].constantTerm(), columns = shape[2].constantTerm();
  return g.term(g.slice(g.reshape(a, {shape[0], rows * columns}), {0, 0},
                        {shape[0], std::min(rows, columns)}, {1, columns + 1}));
}

Value Matrices::firstFailure(const Term &fails) {
  constexpr double never = INT32_MAX;
  Type i32 = g.builder.getI32Type();
  Term place = g.term(g.iota(shapeOf(fails.value()), i32, 1)) + 1;
  Term first = g.term(g.reduce(select(fails, place, never).value(),
                               g.splat({}, i32, never), 1,
                               [](GraphBuilder &inner, Value x, Value y) {
                                 return inner.minimum(x, y);
                               }));
  return select(first == never, 0, first).value();
}

Value Matrices::soundStatus(Value a) {
  return g.splat({shapeOf(a)[0]}, g.builder.getI32Type(), 0);
}

Values Matrices::call(StringRef routine, ValueRange overwritten,
                      ValueRange read, TypeRange others,
                      ArrayRef<NamedAttribute> options) {
  // The libraries store a matrix by columns.
  auto turn = [&](Value x) { return rankOf(x) == 3 ? transpose(x) : x; };
  auto operands = llvm::map_to_vector(overwritten, turn);
  SmallVector<Type> types(ValueRange(operands).getTypes());
  llvm::append_range(operands, llvm::map_range(read, turn));
  for (Type type : others) {
    Shape shape = shapeOf(type);
    std::reverse(shape.begin() + 1, shape.end());
    types.push_back(tensorOf(shape, getElementTypeOrSelf(type)));
  }
  types.push_back(tensorOf(shapeOf(operands[0])[0], g.builder.getI32Type()));

  std::string name = ("solver." + routine).str();
  BuiltinCall call{name, llvm::to_vector(options)};
  for (unsigned i : llvm::seq<unsigned>(overwritten.size()))
    call.aliases.emplace_back(i, i);
  return llvm::map_to_vector<2>(
      call.create(g.builder, g.getLoc(), types, operands).getResults(), turn);
}

Value Matrices::factorByBlocks(Value a) {
  int64_t n = shapeOf(a)[1].constantTerm(), head = n / 2, tail = n - head;
  if (n <= numeric::largestMatrix) {
    Value parts = g.toParts(a);
    return g.fromParts(g.create<numeric::CholeskyOp>(parts.getType(), parts));
  }
  Value corner = factorByBlocks(block(a, 0, 0, head, head));
  Value above = solveByBlocks(
      corner, g.conjugate(transpose(block(a, head, 0, tail, head))),
      /*lower=*/true, /*unitDiagonal=*/false);
  Value below = g.conjugate(transpose(above));
  Value rest = factorByBlocks(
      g.subtract(block(a, head, head, tail, tail), multiply(below, above)));
  return g.concatenate({g.concatenate({corner, g.splatLike(above, 0)}, 2),
                        g.concatenate({below, rest}, 2)},
                       1);
}

Values Matrices::cholesky(Value a, bool lower) {
  if (elementCount(a) == 0)
    return {a, soundStatus(a)};
  if (!lower) {
    Values ofTranspose = cholesky(transpose(a), /*lower=*/true);
    return {transpose(ofTranspose[0]), ofTranspose[1]};
  }
  if (suitsBlocks(a)) {
    Value factor = factorByBlocks(a);
    Term roots = real(diagonal(factor));
    return {factor, firstFailure((roots <= 0) | isNaN(roots))};
  }
  // A library stops at the first bad pivot, from which a kernel gives NaNs.
  Values results = call("cholesky", a, {}, {});
  Term status = g.term(g.broadcast(results[1], shapeOf(a), 0));
  Term column = g.term(g.iota(shapeOf(a), status.element(), 2));
  Value factor = g.select(((status != 0) & (status <= column + 1)).value(),
                          g.splatLike(a, importer::notANumber), results[0]);
  return {g.select(isInTriangle(a, true).value(), factor, g.splatLike(a, 0)),
          results[1]};
}

Values Matrices::lu(Value a, const Expr &steps) {
  Shape shape = {shapeOf(a)[0], steps};
  Type i32 = g.builder.getI32Type();
  if (elementCount(a) == 0)
    return {a, g.splat(shape, i32, 0), soundStatus(a)};
  if (!isAtMost(a, numeric::largestMatrix))
    return call("lu", a, {}, Type(tensorOf(shape, i32)));
  Value parts = g.toParts(a);
  auto op = numeric::LuOp::create(g.builder, parts.getType(),
                                  tensorOf(shape, i32), parts);
  Value factors = g.fromParts(op.getFactors());
  return {factors, (g.term(op.getPivots()) + 1).value(),
          firstFailure(abs(diagonal(factors)) == 0)};
}

Value Matrices::solveByBlocks(Value a, Value b, bool lower, bool unitDiagonal) {
  int64_t n = shapeOf(a)[1].constantTerm();
  if (n <= numeric::largestMatrix) {
    Value sides = g.toParts(b);
    return g.fromParts(numeric::TriangularSolveOp::create(
        g.builder, sides.getType(), g.toParts(a), sides, lower, unitDiagonal));
  }
  // The unknowns that need no others come first.
  int64_t head = n / 2, tail = n - head;
  int64_t first = lower ? 0 : tail, second = lower ? head : 0;
  Value known =
      solveByBlocks(block(a, first, first, head, head),
                    g.sliceAlong(b, 1, first, head), lower, unitDiagonal);
  Value rest = solveByBlocks(
      block(a, second, second, tail, tail),
      g.subtract(g.sliceAlong(b, 1, second, tail),
                 multiply(block(a, second, first, tail, head), known)),
      lower, unitDiagonal);
  return g.concatenate({lower ? known : rest, lower ? rest : known}, 1);
}

/// Transposing both sides puts `a` on the left.
Value Matrices::solve(Value a, Value b, SolveFlags flags) {
  if (elementCount(b) == 0)
    return b;
  if (flags.transpose == Transpose::ADJOINT)
    a = g.conjugate(a);
  bool flips = (flags.transpose != Transpose::NO_TRANSPOSE) == flags.leftSide;
  bool lower = flags.lower != flips;
  a = flips ? transpose(a) : a;
  b = flags.leftSide ? b : transpose(b);
  Value x = suitsBlocks(a)
                ? solveByBlocks(a, b, lower, flags.unitDiagonal)
                : call("triangular_solve", b, a, {},
                       {flag("lower", lower),
                        flag("unit_diagonal", flags.unitDiagonal)})[0];
  return flags.leftSide ? x : transpose(x);
}

Values Matrices::solveTridiagonal(ValueRange bandsAndSides, bool perturb) {
  Value b = bandsAndSides.back();
  if (elementCount(b) == 0)
    return {b, soundStatus(b)};
  auto parts =
      llvm::map_to_vector(bandsAndSides, [&](Value x) { return g.toParts(x); });
  auto op = numeric::TridiagonalSolveOp::create(
      g.builder, SmallVector<Type>(4, parts.back().getType()), parts);
  op.setPerturb(perturb);
  Value pivots = g.reshape(g.sliceAlong(g.fromParts(op.getU0()), 2, 0, 1),
                           shapeOf(bandsAndSides.front()));
  return {g.fromParts(op.getResult()), firstFailure(abs(g.term(pivots)) == 0)};
}

Values expand(Graph &g, CholeskyOp op) {
  return {leave(g, Matrices(g).cholesky(enter(g, op.getA()), op.getLower())[0],
                op)};
}

Values expand(Graph &g, TriangularSolveOp op) {
  SolveFlags flags = {op.getLeftSide(), op.getLower(), op.getUnitDiagonal(),
                      op.getTransposeA()};
  return {leave(
      g, Matrices(g).solve(enter(g, op.getA()), enter(g, op.getB()), flags),
      op)};
}

} // namespace ferrule::expand
