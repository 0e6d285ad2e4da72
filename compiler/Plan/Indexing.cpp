#include "compiler/Plan/Indexing.h"

#include "compiler/Dialect/Plan/PlanOps.h"
#include "compiler/Dialect/Stablehlo/GraphBuilder.h"
#include "compiler/Dialect/Stablehlo/StablehloOps.h"
#include "compiler/Plan/AtLoad.h"
#include "llvm/ADT/SetVector.h"

namespace ferrule {
namespace {

/// Symbols that stand for an index during a query, clear of all others.
constexpr unsigned firstProbeSymbol = 1U << 18;

} // namespace

Expr probe(unsigned number, const Expr &size) {
  return Expr::symbol(firstProbeSymbol + number,
                      {0, std::max<int64_t>(size.bounds().max - 1, 0)});
}

std::optional<Expr> strideOfProbe(const Expr &expr, unsigned number) {
  return expr.strideOf(firstProbeSymbol + number);
}

Index reshapeIndex(ArrayRef<Expr> index, ArrayRef<Expr> from,
                   ArrayRef<Expr> to) {
  Index result;
  // Split off the shortest leading groups of equal size, one pair at a time.
  while (!to.empty()) {
    size_t taken = from.size(), given = to.size();
    for (size_t i = 0; i <= from.size() && given == to.size(); ++i) {
      Expr size = product(from.take_front(i));
      for (size_t j = 1; j < to.size() && given == to.size(); ++j) {
        if (product(to.take_front(j)) == size) {
          taken = i;
          given = j;
        }
      }
    }
    Expr position = linearize(index.take_front(taken), from.take_front(taken));
    llvm::append_range(result, delinearize(position, to.take_front(given)));
    index = index.drop_front(taken);
    from = from.drop_front(taken);
    to = to.drop_front(given);
  }
  return result;
}

bool isView(Operation *op) {
  return isa_and_present<stablehlo::ReshapeOp, stablehlo::TransposeOp,
                         stablehlo::BroadcastInDimOp, stablehlo::SliceOp,
                         stablehlo::ReverseOp>(op);
}

Index viewedIndex(Operation *view, ArrayRef<Expr> index) {
  Shape shape = shapeOf(view->getOperand(0));
  Index source(shape.size());
  if (auto transpose = dyn_cast<stablehlo::TransposeOp>(view)) {
    for (auto [d, from] : llvm::enumerate(transpose.getPermutation()))
      source[from] = index[d];
  } else if (auto broadcast = dyn_cast<stablehlo::BroadcastInDimOp>(view)) {
    for (auto [d, to] : llvm::enumerate(broadcast.getBroadcastDimensions()))
      source[d] = shape[d] == 1 ? 0 : index[to];
  } else if (auto slice = dyn_cast<stablehlo::SliceOp>(view)) {
    for (auto [d, start] : llvm::enumerate(slice.getStartIndices()))
      source[d] = start + index[d] * slice.getStrides()[d];
  } else if (auto reverse = dyn_cast<stablehlo::ReverseOp>(view)) {
    source = Index(index);
    for (int64_t d : reverse.getDimensions())
      source[d] = shape[d] - 1 - index[d];
  } else {
    source = reshapeIndex(index, shapeOf(view->getResult(0)), shape);
  }
  return source;
}

Element lookThroughViews(Value value, ArrayRef<Expr> index) {
  Index current(index);
  for (; isView(value.getDefiningOp());
       value = value.getDefiningOp()->getOperand(0))
    current = viewedIndex(value.getDefiningOp(), current);
  return {value, linearize(current, shapeOf(value))};
}

std::optional<StridedView> asStridedView(Value value) {
  Index index;
  for (auto [d, size] : llvm::enumerate(shapeOf(value)))
    index.push_back(probe(d, size));
  Element element = lookThroughViews(value, index);
  StridedView view{element.tensor, element.position, {}};
  for (unsigned d = 0; d < index.size(); ++d) {
    std::optional<Expr> stride = strideOfProbe(view.offset, d);
    if (!stride)
      return std::nullopt;
    view.strides.push_back(*stride);
    view.offset = view.offset.substitute(firstProbeSymbol + d, 0);
  }
  return view;
}

bool isKnownAtLoad(Value value) {
  constexpr size_t searchLimit = 64;
  SetVector<Value> seen;
  seen.insert(value);
  for (size_t i = 0; i < seen.size(); ++i) {
    Operation *op = seen[i].getDefiningOp();
    if (!op || i == searchLimit || belongsToCall(op))
      return false;
    seen.insert_range(op->getOperands());
  }
  return true;
}

Value storeInOrder(OpBuilder &builder, Value value, ArrayRef<int64_t> order) {
  GraphBuilder graph(builder, value.getLoc());
  Value stored = plan::MaterializeOp::create(builder, value.getLoc(),
                                             graph.transpose(value, order));
  return graph.transpose(stored, inverse(order));
}

} // namespace ferrule
