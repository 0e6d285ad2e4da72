// A complex product is otherwise four real ones and a kernel that joins them.
// For a rotation or a quantum gate that is all overhead.

#include "compiler/Expand/Expansions.h"

namespace ferrule::expand {

using namespace stablehlo;

/// dot_general(a, b)  =>  0 + a[0] * b[0] + a[1] * b[1] + ..., if it is complex
/// and has few terms. That is the specification's own sum, and one loop.
void unrollShortProduct(DotGeneralOp op) {
  constexpr int64_t mostTerms = 4;
  if (!isComplex(op) || !hasKnownShape(op.getType()) ||
      !llvm::all_of(op.getOperandTypes(), hasKnownShape))
    return;
  DotDimensionNumbersAttr numbers = op.getDotDimensionNumbers();
  Expr depth = product(
      permute(shapeOf(op.getLhs()), numbers.getLhsContractingDimensions()));
  if (!depth.isConstant() || depth.constantTerm() < 1 ||
      depth.constantTerm() > mostTerms)
    return;

  ImplicitLocOpBuilder builder(op.getLoc(), op);
  Graph g(builder);
  Shape shape = shapeOf(op);
  int64_t nextFree = std::ssize(numbers.getLhsBatchingDimensions());
  // An operand's share of each term, spread over the result.
  auto factors = [&](Value x, ArrayRef<int64_t> batch,
                     ArrayRef<int64_t> summed) {
    Axes order(summed), targets = axesUpTo(batch.size());
    llvm::append_range(order, batch);
    for (int64_t axis : axesExcept(rankOf(x), order)) {
      order.push_back(axis);
      targets.push_back(nextFree++);
    }
    Shape kept = permute(shape, targets), stacked = kept;
    stacked.insert(stacked.begin(), depth);
    x = g.reshape(g.transpose(g.convert(x, elementOf(op)), order), stacked);
    return llvm::map_to_vector(llvm::seq(depth.constantTerm()), [&](int64_t k) {
      return g.broadcast(g.reshape(g.sliceAlong(x, 0, k, 1), kept), shape,
                         targets);
    });
  };
  auto left = factors(op.getLhs(), numbers.getLhsBatchingDimensions(),
                      numbers.getLhsContractingDimensions());
  auto right = factors(op.getRhs(), numbers.getRhsBatchingDimensions(),
                       numbers.getRhsContractingDimensions());
  Value sum = g.convert(g.splat(shape, builder.getF32Type(), 0), elementOf(op));
  for (auto [a, b] : llvm::zip_equal(left, right))
    sum = g.add(sum, g.multiply(a, b));
  op.replaceAllUsesWith(sum);
  op.erase();
}

} // namespace ferrule::expand
