#include "compiler/Backend/Generator/Gpu/Pieces.h"

#include "compiler/Backend/Generator/Gpu/InKernel.h"
#include "compiler/Dialect/Stablehlo/GraphBuilder.h"
#include "compiler/Plan/Indexing.h"

#include <limits>

namespace ferrule::generator {
namespace {

/// Which pieces of the left and the right factor meet, the least product first.
constexpr std::pair<int64_t, int64_t> meetings[] = {{2, 0}, {0, 2}, {1, 1},
                                                    {1, 0}, {0, 1}, {0, 0}};
/// The bits of an f32 that a bf16 has.
constexpr int64_t upperHalf = -(1 << 16);

/// The finite bf16 that is next to each f32 on the way to zero, as an f32.
Value leadingPiece(GraphBuilder &g, Value x) {
  constexpr double largest = std::numeric_limits<float>::max();
  Value finite = g.minimum(g.maximum(x, g.splatLike(x, -largest)),
                           g.splatLike(x, largest));
  Value bits = g.create<stablehlo::BitcastConvertOp>(
      tensorOf(shapeOf(x), g.getBuilder().getI32Type()), finite);
  return g.create<stablehlo::BitcastConvertOp>(
      x.getType(),
      g.elementwise<stablehlo::AndOp>(bits, g.splatLike(bits, upperHalf)));
}

/// The pieces of `x`, along a new dimension before the last.
Value stackOfPieces(GraphBuilder &g, Value x) {
  Shape shape = shapeOf(x);
  int64_t axis = std::ssize(shape) - 1;
  shape.insert(shape.begin() + axis, pieceCount);
  Value rest = g.broadcast(x, shape, axesExcept(shape.size(), axis));
  Value number = g.iota(shape, g.getBuilder().getI32Type(), axis);
  Value first = leadingPiece(g, rest);
  rest = g.subtract(rest, first);
  Value second = leadingPiece(g, rest);
  auto is = [&](double piece) {
    return g.compare(stablehlo::ComparisonDirection::EQ, number,
                     g.splatLike(number, piece));
  };
  return g.convert(
      g.select(is(0), first, g.select(is(1), second, g.subtract(rest, second))),
      g.getBuilder().getBF16Type());
}

Value padLines(GraphBuilder &g, Value x) {
  Shape shape = shapeOf(x);
  shape.back() = roundUp(shape.back(), chunkSize);
  return g.padHigh(x, shape);
}

Value materialize(GraphBuilder &g, Value x) {
  return plan::MaterializeOp::create(g.getBuilder(), g.getLoc(), x);
}

} // namespace

void PieceRegisters::append(GpuKernel &kernel, Val values) {
  Type f32 = values.elementType(), word = kernel.builder.getI32Type();
  for (int64_t lane = 0; lane < values.lanes(); lane += 2) {
    Val low = values.lane(lane), high = values.lane(lane + 1);
    for (Vals &piece : words) {
      bool isLast = &piece == &words.back();
      // Its side effects keep it ahead of the fence of the product that reads
      // it.
      Val pair =
          kernel.assembly(isLast ? "cvt.rz.bf16x2.f32 $0, $1, $2;"
                                 : "cvt.rz.satfinite.bf16x2.f32 $0, $1, $2;",
                          "=r,f,f", word, {high, low})[0];
      piece.push_back(pair);
      low = low - (pair << 16).bitcast(f32);
      high = high - (pair & upperHalf).bitcast(f32);
    }
  }
}

Vals startProductOfPieces(GpuKernel &kernel, const PieceRegisters &a,
                          const SharedTile &b) {
  Vals sums;
  for (auto [left, right] : meetings)
    sums = startProduct(kernel, a[left], b.stage(right), sums);
  return sums;
}

Vals startProductOfPieces(GpuKernel &kernel, const SharedTile &a,
                          const SharedTile &b) {
  Vals sums;
  for (auto [left, right] : meetings)
    sums = startProduct(kernel, a.stage(left), 0, b.stage(right), sums, Val());
  return sums;
}

Value storeAsPieces(OpBuilder &builder, Value value, ArrayRef<int64_t> order) {
  GraphBuilder g(builder, value.getLoc());
  Value arranged = g.transpose(value, order);
  Value stack = materialize(g, stackOfPieces(g, padLines(g, arranged)));
  Shape sizes = shapeOf(arranged);
  size_t axis = sizes.size() - 1;
  sizes.insert(sizes.begin() + axis, 1);
  Axes starts(sizes.size(), 0);
  Value sum;
  for (; starts[axis] < pieceCount; ++starts[axis]) {
    Value piece =
        g.transpose(g.reshape(g.slice(stack, starts, sizes), shapeOf(arranged)),
                    inverse(order));
    piece = keepWithStorage(g.convert(piece, builder.getF32Type()));
    sum = sum ? keepWithStorage(g.add(sum, piece)) : piece;
  }
  return sum;
}

SmallVector<Value, pieceCount> storedPieces(Value value) {
  Operation *op = value.getDefiningOp();
  if (!op || !op->hasAttr(withStorageAttrName))
    return {};
  if (isa<stablehlo::ConvertOp>(op))
    return {op->getOperand(0)};
  SmallVector<Value, pieceCount> pieces;
  for (Value term : op->getOperands())
    pieces.append(storedPieces(term));
  return pieces;
}

Value storeInChunks(OpBuilder &builder, Value value, ArrayRef<int64_t> order) {
  GraphBuilder g(builder, value.getLoc());
  Value arranged = g.transpose(value, order);
  return g.transpose(g.slice(materialize(g, padLines(g, arranged)),
                             Axes(order.size(), 0), shapeOf(arranged)),
                     inverse(order));
}

} // namespace ferrule::generator
