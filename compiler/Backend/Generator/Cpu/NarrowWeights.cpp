// Floats times a weight that stays quantised, on a CPU.
//
// The weight is stored at load in panels of 32-bit words, each of which holds
// several steps of one column, and the product's right operand is rewritten to
// unpack them. One row takes the numbers straight from registers, and scales
// each block's sum. More rows share a piece of a panel in the first-level
// cache.

#include "compiler/Backend/Generator/Core/Contraction.h"
#include "compiler/Backend/Generator/Core/Reduction.h"
#include "compiler/Backend/Generator/Cpu/RegisterTile.h"
#include "compiler/Backend/Generator/Templates.h"
#include "compiler/Dialect/Ferrule/AtEachCall.h"
#include "compiler/Dialect/Stablehlo/GraphBuilder.h"
#include "compiler/Plan/Indexing.h"
#include "mlir/IR/TypeUtilities.h"

namespace ferrule::generator {
namespace {

using namespace stablehlo;

/// How many steps of the depth the kernel takes with one scale. It is stated
/// because the weight's layout is in another segment by the time that it runs.
constexpr StringLiteral stepsAttrName = "ferrule.steps";
constexpr int64_t mostSteps = 32, wordBits = 32;
constexpr int64_t blockRows = 144, blockDepth = 256;

class NarrowWeights {
public:
  NarrowWeights(Job &job, Operation *op)
      : c(op), k(job, "narrow_matmul"),
        tile(RegisterTile::of(k.target, c.element)),
        steps(op->getAttrOfType<IntegerAttr>(stepsAttrName).getInt()),
        panel(k.scratch(c.element, blockDepth * tile.columns)),
        sums(k.scratch(c.element, blockRows * tile.columns)) {
    // The operand is a slice of whole panels.
    auto slice = c.rhs.getDefiningOp<SliceOp>();
    numbers = slice ? slice.getOperand() : c.rhs;
    // Products that share a weight also share its unpacking, which is not here.
    if (auto scaled = numbers.getDefiningOp<MulOp>())
      std::tie(numbers, scales) = std::pair(scaled.getLhs(), scaled.getRhs());
  }

  void emit() {
    Shape grid = {ceilDiv(c.rows, blockRows), ceilDiv(c.columns, tile.columns)};
    k.forEachTask(
        product(grid), (c.rows + 3) * grid[1] * c.depth, [&](const Expr &task) {
          Index place = delinearize(task, grid);
          Expr firstRow = place[0] * blockRows,
               firstColumn = place[1] * tile.columns;
          Expr rows = k.minimum(c.rows - firstRow, blockRows);
          Elemental::Place first = *k.elements.locate(c.lhs, {0, firstRow, 0});
          Buffer lhs = k.offset(first.buffer, first.position);
          Expr columns = firstColumn + lanes(tile.columns);
          k.when(k.less(rows, 2), [&] { multiplyRow(lhs, columns); });
          k.when(k.less(1, rows), [&] { multiplyRows(lhs, rows, columns); });
          k.forEach(rows, [&](const Expr &row) {
            k.forEachVector(
                k.minimum(c.columns - firstColumn, tile.columns),
                registerLanes(k.target, c.element), [&](const Expr &column) {
                  k.finish(c.result,
                           {0, k.within(firstRow + row, c.rows),
                            k.within(firstColumn + column, c.columns)},
                           k.load(sums, row * tile.columns + column),
                           c.element);
                });
          });
        });
  }

private:
  Val at(Value tensor, const Expr &step, const Expr &columns) {
    return tensor ? k.elements.at(tensor, {0, step, columns}, c.element)
                  : k.splat(c.element, 1, tile.columns);
  }

  void multiplyRow(const Buffer &lhs, const Expr &columns) {
    Val zero = k.splat(c.element, 0, tile.columns);
    Vals total = k.fold(
        c.depth / steps, zero, [&](const Expr &block, ArrayRef<Val> before) {
          // Two sums, so that an addition need not wait for the last.
          Vals halves(2, zero);
          for (int64_t i : llvm::seq(steps)) {
            Expr step = block * steps + i;
            halves[i % 2] = multiplyAdd(at(numbers, step, columns),
                                        k.load(lhs, step), halves[i % 2]);
          }
          return Vals{multiplyAdd(halves[0] + halves[1],
                                  at(scales, block * steps, columns),
                                  before[0])};
        });
    k.store(sums, lanes(tile.columns), total[0]);
  }

  void multiplyRows(const Buffer &lhs, const Expr &rows, const Expr &columns) {
    Expr blocks = c.depth / steps;
    int64_t perPiece = blockDepth / steps;
    k.forEach(ceilDiv(blocks, perPiece), [&](const Expr &piece) {
      Expr count = k.minimum(blocks - piece * perPiece, perPiece);
      k.forEach(count, [&](const Expr &block) {
        Expr start = k.within(piece * perPiece + block, blocks) * steps;
        Val scale = at(scales, start, columns);
        for (int64_t i : llvm::seq(steps))
          k.store(panel,
                  (block * steps + i) * tile.columns + lanes(tile.columns),
                  at(numbers, start + i, columns) * scale);
      });
      tile.multiply(k,
                    {.lhs = k.offset(lhs, piece * blockDepth),
                     .lhsRowStride = c.depth.constantTerm(),
                     .lhsDepthStride = 1,
                     .rhs = panel,
                     .out = sums,
                     .outRowStride = tile.columns,
                     .depth = count * steps,
                     .accumulate = k.less(0, piece)},
                    rows, (c.rows % tile.rows).constant());
    });
  }

  Contraction c;
  CpuKernel k;
  RegisterTile tile;
  int64_t steps;
  Buffer panel, sums;
  /// The right operand is their product. No scales are ones.
  Value numbers, scales;
};

bool isRearrangement(Operation *op) {
  return op && (isView(op) || isa<ConvertOp, BitcastConvertOp>(op));
}

/// Whether `value` would be known at load, if no op had to run at each call.
bool comesFromWeights(Value value) {
  while (isRearrangement(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return isKnownAtLoad(value);
}

/// Such a value, as one that is known at load.
Value atLoad(OpBuilder &builder, Value value) {
  if (isKnownAtLoad(value))
    return value;
  Value operand = atLoad(builder, value.getDefiningOp()->getOperand(0));
  Operation *copy = builder.clone(*value.getDefiningOp());
  copy->setOperand(0, operand);
  copy->removeAttr(atEachCallAttrName);
  return copy->getResult(0);
}

/// A right operand that is a view of `(convert(integers) - zero) * scale`.
struct Dequantized {
  /// From the operand inwards.
  SmallVector<Operation *> views;
  Value integers, zero, scale;
  /// So many steps of the depth share their scale and zero.
  int64_t blockSize = 0;

  int64_t bits() const {
    return llvm::PowerOf2Ceil(
        getElementTypeOrSelf(integers).getIntOrFloatBitWidth());
  }

  static std::optional<Dequantized> of(const Contraction &c) {
    Dequantized d;
    Value x = c.rhs;
    for (; x.getDefiningOp() && isView(x.getDefiningOp());
         x = d.views.back()->getOperand(0))
      d.views.push_back(x.getDefiningOp());
    if (auto scaled = x.getDefiningOp<MulOp>())
      std::tie(x, d.scale) = std::pair(scaled.getLhs(), scaled.getRhs());
    if (auto shifted = x.getDefiningOp<SubtractOp>())
      std::tie(x, d.zero) = std::pair(shifted.getLhs(), shifted.getRhs());
    auto widened = x.getDefiningOp<ConvertOp>();
    if (!widened || !runsAtEachCall(widened) || !d.scale)
      return std::nullopt;
    d.integers = widened.getOperand();
    if (!isa<IntegerType>(getElementTypeOrSelf(d.integers)) || d.bits() > 8 ||
        !llvm::all_of(std::array{d.integers, d.zero, d.scale}, [](Value part) {
          return !part || comesFromWeights(part);
        }))
      return std::nullopt;

    int64_t depth = c.depth.constantTerm();
    for (int64_t size : {depth, int64_t{256}, int64_t{128}, int64_t{64},
                         int64_t{32}, int64_t{16}}) {
      if (depth % size == 0 && size % (wordBits / d.bits()) == 0 &&
          d.isUniform(c, d.scale, size) &&
          (!d.zero || d.isUniform(c, d.zero, size))) {
        d.blockSize = size;
        return d;
      }
    }
    return std::nullopt;
  }

  /// Whether `part` is one number along each block of `size` steps.
  bool isUniform(const Contraction &c, Value part, int64_t size) const {
    Index index = {0, probe(0, c.depth / size) * size + probe(1, size),
                   probe(2, c.columns)};
    for (Operation *view : views)
      index = viewedIndex(view, index);
    Element element = lookThroughViews(part, index);
    while (auto op = element.tensor.getDefiningOp<ConvertOp>())
      element = lookThroughViews(
          op.getOperand(),
          delinearize(element.position, shapeOf(op.getOperand())));
    return splatConstant(part) || strideOfProbe(element.position, 1) == Expr(0);
  }

  /// `part` as the product sees it, known at load.
  Value arrange(GraphBuilder &graph, Value part) const {
    part = atLoad(graph.getBuilder(), part);
    for (Operation *view : llvm::reverse(views)) {
      Operation *copy = graph.getBuilder().clone(*view);
      copy->setOperand(0, part);
      copy->getResult(0).setType(
          tensorOf(shapeOf(view->getResult(0)), getElementTypeOrSelf(part)));
      part = copy->getResult(0);
    }
    return part;
  }
};

void packWeight(Operation *op, RewriterBase &rewriter, const Target &target) {
  Contraction c(op);
  Dequantized d = *Dequantized::of(c);
  GraphBuilder g(rewriter, op->getLoc());
  int64_t width = RegisterTile::of(target, c.element).columns, bits = d.bits(),
          fields = wordBits / bits;
  Expr panels = ceilDiv(c.columns, width);
  Shape whole = {1, c.depth, panels * width};
  auto inGroups = [&](int64_t size) {
    return Shape{c.depth / size, size, panels, width};
  };
  // Stores [group, panel, column] by panels, and repeats it for each step.
  auto store = [&](Value perGroup, int64_t size) {
    return g.reshape(g.broadcast(storeInOrder(rewriter, perGroup, {1, 0, 2}),
                                 inGroups(size), {0, 2, 3}),
                     whole);
  };
  auto perBlock = [&](Value part) {
    Expr blocks = c.depth / d.blockSize;
    if (TypedAttr same = splatConstant(part))
      return g.splat(whole,
                     DenseElementsAttr::get(tensorOf({}, c.element), same));
    Value firsts = g.slice(d.arrange(g, part), {0, 0, 0},
                           {1, blocks, c.columns}, {1, d.blockSize, 1});
    return store(g.reshape(g.padHigh(firsts, {1, blocks, whole[2]}),
                           {blocks, panels, width}),
                 d.blockSize);
  };

  Type i32 = rewriter.getI32Type();
  auto offsets = [&] {
    return g.scale(g.iota(inGroups(fields), i32, 1), bits);
  };
  Value values =
      g.reshape(g.padHigh(g.convert(d.arrange(g, d.integers), i32), whole),
                inGroups(fields));
  Value mask = g.splatLike(values, (1 << bits) - 1);
  Value words = store(g.sum(g.elementwise<ShiftLeftOp>(
                                g.elementwise<AndOp>(values, mask), offsets()),
                            1),
                      fields);
  Value shifts = g.reshape(atEachCall(offsets()), whole);
  Value unpacked;
  if (getElementTypeOrSelf(d.integers).isUnsignedInteger()) {
    unpacked =
        g.elementwise<AndOp>(g.elementwise<ShiftRightLogicalOp>(words, shifts),
                             g.splatLike(words, (1 << bits) - 1));
  } else {
    // Two shifts also extend the sign.
    Value top = g.splatLike(words, wordBits - bits);
    unpacked = g.elementwise<ShiftRightArithmeticOp>(
        g.elementwise<ShiftLeftOp>(words, g.subtract(top, shifts)), top);
  }
  Value real = g.convert(unpacked, c.element);
  if (d.zero)
    real = g.subtract(real, perBlock(d.zero));
  op->setOperand(1, g.slice(g.multiply(real, perBlock(d.scale)), {0, 0, 0},
                            shapeOf(c.rhs)));
  // The kernel reads rows where they lie.
  op->setOperand(0, plan::MaterializeOp::create(rewriter, op->getLoc(), c.lhs));
  op->setAttr(stepsAttrName,
              rewriter.getI64IntegerAttr(std::gcd(d.blockSize, mostSteps)));
}

bool accepts(Operation *op, const Target &) {
  if (op->hasAttr(stepsAttrName))
    return true;
  if (!isa<fused::MatmulOp>(op))
    return false;
  Contraction c(op);
  return c.element.isF32() && c.accumulator.isF32() && c.batch == 1 &&
         c.depth.isConstant() && c.depth != 0 && c.columns.isConstant() &&
         Dequantized::of(c);
}

} // namespace

const Template cpuNarrowWeights = {
    .accepts = accepts,
    .rule = {FusionRule::Role::Anchor, FusionRule::Reads::Once},
    .emit = [](Job &job, Operation *op) { NarrowWeights(job, op).emit(); },
    .prepare = packWeight,
    .name = "narrow_weights",
};

} // namespace ferrule::generator
