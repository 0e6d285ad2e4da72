// Cumulative sums and their kin, on both devices. Frameworks spell them as a
// reduce_window whose window holds all that comes before each element. Here
// each line carries its running total, and a long line is cut into blocks.

#include "compiler/Backend/Generator/Core/Reduction.h"
#include "compiler/Backend/Generator/Templates.h"
#include "compiler/Dialect/Stablehlo/GraphBuilder.h"
#include "mlir/IR/TypeUtilities.h"

namespace ferrule::generator {
namespace {

using namespace stablehlo;

/// On a scan of dynamic length: how often its line has been cut into blocks.
constexpr StringLiteral cutsAttrName = "generator.cuts";

struct Direction {
  int64_t axis;
  bool isReverse;
};

/// Whether the copies of the initial value that pad a window change nothing.
bool ignoresPadding(ReduceWindowOp op) {
  Operation *combiner = soleCombiner(op);
  if (isa_and_present<MaxOp, MinOp, AndOp, OrOp>(combiner))
    return true;
  TypedAttr initial = splatConstant(op.getInitValues().front());
  int64_t identity = isa_and_present<MulOp>(combiner) ? 1 : 0;
  if (auto integer = dyn_cast_if_present<IntegerAttr>(initial))
    return combiner && integer.getValue() == static_cast<uint64_t>(identity);
  auto real = dyn_cast_if_present<FloatAttr>(initial);
  // Any other body, such as log(e^a + e^b), is taken at its word that it forms
  // a monoid with an infinity, as the specification asks.
  return real &&
         (combiner ? real.getValueAsDouble() == static_cast<double>(identity)
                   : real.getValue().isInfinity());
}

std::optional<Direction> directionOf(Operation *any) {
  auto op = dyn_cast<ReduceWindowOp>(any);
  auto isOne = [](int64_t number) { return number == 1; };
  if (!op || op.getNumResults() != 1 || !op.getPadding() ||
      op.getInputs().front().getType() != op.getResult(0).getType() ||
      !Elemental::supports(op))
    return std::nullopt;
  for (auto steps :
       {op.getWindowStrides(), op.getBaseDilations(), op.getWindowDilations()})
    if (steps && !llvm::all_of(*steps, isOne))
      return std::nullopt;

  ArrayRef<int64_t> window = op.getWindowDimensions();
  if (llvm::count(window, 1) + 1 != std::ssize(window))
    return std::nullopt;
  int64_t axis = llvm::find_if_not(window, isOne) - window.begin();
  auto padding = llvm::to_vector(op.getPadding()->getValues<int64_t>());
  bool isReverse = padding[2 * axis] == 0;
  Expr length = shapeOf(op.getResult(0))[axis];
  if ((!ShapedType::isDynamic(window[axis]) && length != window[axis]) ||
      padding[2 * axis + (isReverse ? 1 : 0)] !=
          (ShapedType::isDynamic(window[axis]) ? window[axis]
                                               : window[axis] - 1) ||
      llvm::count(padding, 0) + 1 != std::ssize(padding) || !ignoresPadding(op))
    return std::nullopt;
  return Direction{axis, isReverse};
}

void emitScan(Job &job, Operation *anchor) {
  auto op = cast<ReduceWindowOp>(anchor);
  Direction direction = directionOf(op).value_or(Direction());
  Value input = op.getInputs().front();
  Shape lines = shapeOf(input);
  Expr length = std::exchange(lines[direction.axis], 1);
  std::unique_ptr<Kernel> k = createKernel(job, "scan");
  k->forEachElement(lines, lines.back(), [&](ArrayRef<Expr> line) {
    Val initial = k->elements.at(op.getInitValues().front(), {});
    k->fold(length, initial.broadcast(widthOf(line)),
            [&](const Expr &step, ArrayRef<Val> before) {
              Index index(line);
              index[direction.axis] =
                  direction.isReverse ? length - 1 - step : step;
              Vals pair = {before[0], k->elements.at(input, index)};
              if (direction.isReverse)
                std::swap(pair[0], pair[1]);
              Vals total = k->elements.apply(op.getBody(), pair);
              k->finish(op.getResult(0), index, total[0],
                        getElementTypeOrSelf(input));
              return total;
            });
  });
}

/// Builds scans and reductions with the combiner of another scan.
struct ScanBuilder {
  Value combine(Value a, Value b) const {
    return graph.getBuilder()
        .create(graph.getLoc(), combiner.getIdentifier(), {a, b}, a.getType())
        ->getResult(0);
  }

  Value scan(Value x, int64_t axis) const {
    OpBuilder &builder = graph.getBuilder();
    int64_t rank = rankOf(x);
    Expr length = shapeOf(x)[axis];
    Axes window(rank, 1), padding(2 * rank, 0);
    window[axis] = length.constant().value_or(ShapedType::kDynamic);
    padding[2 * axis + (isReverse ? 1 : 0)] =
        (length - 1).constant().value_or(ShapedType::kDynamic);
    auto op = ReduceWindowOp::create(
        builder, graph.getLoc(), x.getType(), x, initial, window, nullptr,
        nullptr, nullptr,
        DenseIntElementsAttr::get(
            RankedTensorType::get({rank, 2}, builder.getI64Type()), padding));
    buildReducer(builder, graph.getLoc(), op.getBody(), getElementTypeOrSelf(x),
                 combiner.getStringRef());
    if (!length.isConstant())
      op->setAttr(cutsAttrName, builder.getI64IntegerAttr(cuts));
    return op.getResult(0);
  }

  /// The scan within each block, combined with that of the blocks before it.
  Value scanInBlocks(Value x, int64_t axis, int64_t block) const {
    Shape shape = shapeOf(x), padded = shape, blocked = shape;
    padded[axis] = roundUp(shape[axis], block);
    blocked[axis] = block;
    blocked.insert(blocked.begin() + axis, padded[axis] / block);
    Axes zeros(shape.size(), 0), shift = zeros;
    shift[axis] = isReverse ? -1 : 1;

    Value blocks =
        graph.reshape(graph.pad(x, initial, zeros, zeros, padded), blocked);
    Value totals = graph.reduce(
        blocks, initial, axis + 1,
        [&](GraphBuilder &, Value a, Value b) { return combine(a, b); });
    Value carried =
        graph.pad(scan(totals, axis), initial, shift, zeros, shapeOf(totals));
    Value spread =
        graph.broadcast(carried, blocked, axesExcept(blocked.size(), axis + 1));
    Value whole = combine(spread, scan(blocks, axis + 1));
    return graph.slice(graph.reshape(whole, padded), zeros, shape);
  }

  GraphBuilder &graph;
  OperationName combiner;
  Value initial;
  bool isReverse;
  int64_t cuts;
};

/// The length of the blocks to cut a line into; 0 to leave it whole. A long
/// line loses accuracy, and too few lines leave a GPU idle.
int64_t blockLength(Value input, int64_t axis, int64_t cuts,
                    const Target &target) {
  Shape whole = shapeOf(input);
  ArrayRef<Expr> shape = whole;
  // A dynamic line may be short, so its blocks are too, and it is cut twice.
  if (!shape[axis].isConstant()) {
    bool isExact = !isa<FloatType>(getElementTypeOrSelf(input));
    bool isShort = shape[axis].bounds().max <= (target.isCuda() ? 64 : 2048);
    return cuts == 2 || isShort || (isExact && !target.isCuda()) ? 0 : 32;
  }
  int64_t length = shape[axis].constantTerm();
  if (!target.isCuda())
    return length > 2048 ? 256 : 0;
  bool isWide = product(shape.drop_front(axis + 1)).bounds().max >= 32 &&
                product(shape).bounds().max / length >= 32768;
  return length > (isWide ? 2048 : 64) ? 32 : 0;
}

/// Sums and products of narrow floats run in f32, and long lines in blocks.
void prepareScan(Operation *any, RewriterBase &rewriter, const Target &target) {
  auto op = cast<ReduceWindowOp>(any);
  Direction direction = directionOf(op).value_or(Direction());
  Operation *combiner = soleCombiner(op);
  Value input = op.getInputs().front(), initial = op.getInitValues().front();
  Type element = getElementTypeOrSelf(input), wide = element;
  if (isa_and_present<AddOp, MulOp>(combiner) && isa<FloatType>(element))
    wide = accumulatorType(element);
  auto earlier = op->getAttrOfType<IntegerAttr>(cutsAttrName);
  int64_t cuts = earlier ? earlier.getInt() : 0;
  int64_t block = blockLength(input, direction.axis, cuts, target);
  if (!combiner || (block == 0 && wide == element))
    return;

  GraphBuilder graph(rewriter, op.getLoc());
  if (wide != element)
    initial = graph.splat(
        {}, wide, cast<FloatAttr>(splatConstant(initial)).getValueAsDouble());
  ScanBuilder scans{graph, combiner->getName(), initial, direction.isReverse,
                    block == 0 ? cuts : cuts + 1};
  input = graph.convert(input, wide);
  Value result = block == 0 ? scans.scan(input, direction.axis)
                            : scans.scanInBlocks(input, direction.axis, block);
  rewriter.replaceOp(op, graph.convert(result, element));
}

} // namespace

const Template scan = {
    .accepts = [](Operation *op,
                  const Target &) { return directionOf(op).has_value(); },
    .rule = {FusionRule::Role::Anchor},
    .emit = emitScan,
    .prepare = prepareScan,
};

} // namespace ferrule::generator
