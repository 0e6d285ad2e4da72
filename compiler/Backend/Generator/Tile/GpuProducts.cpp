// A product of bf16 or f16 runs on `mma.sync`. The sums stay in registers, and
// so does a left factor that is computed from other sums.

#include "compiler/Backend/Generator/Tile/GpuTiles.h"

#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

namespace ferrule::generator {
namespace {

constexpr int64_t side = 16;

} // namespace

bool GpuTiles::fitsTensorCores(tile::DotOp op) {
  Type element = getElementTypeOrSelf(op.getLhs());
  Sizes sizes = sizesOf(op.getLhs());
  sizes.push_back(sizesOf(op).back());
  return isTensorCoreType(element) &&
         getElementTypeOrSelf(op.getRhs()) == element &&
         getElementTypeOrSelf(op.getType()).isF32() && sizes.size() == 3 &&
         *llvm::min_element(sizes) >= side;
}

/// Starts to copy a factor to shared memory. A transpose costs nothing there.
SharedTile GpuTiles::stage(Value factor) {
  if (auto transpose = factor.getDefiningOp<tile::TransposeOp>();
      transpose && transpose.getOrder()[0] == 1)
    return stage(transpose.getSource()).transposed();
  Sizes sizes = sizesOf(factor);
  SharedTile tile(gpu, getElementTypeOrSelf(factor), sizes[0], sizes[1],
                  Order::RowMajor);
  threads.sweep(layoutOf(factor), [&](ArrayRef<Expr> index) {
    k.store(tile.buffer,
            tile.position(index[0], atLane(index[1], 0)) +
                lanes(widthOf(index)),
            at(factor, index));
  });
  return tile;
}

void GpuTiles::emitDot(tile::DotOp op) {
  if (!fitsTensorCores(op))
    return multiplyPlainly(op);
  Type element = getElementTypeOrSelf(op.getLhs());
  Layout layout = layoutFor(sizesOf(op));
  int64_t columns = layout.sizes[1], depth = sizesOf(op.getLhs())[1];

  // The corner of each of this warp's blocks is its own plus a slot's.
  int64_t inBlock = (side - 1) * columns + side - 1;
  Expr warpRow = threads.share(layout, layout.maskOf(0) & ~inBlock) / columns;
  Expr warpColumn = threads.share(layout, layout.maskOf(1) & ~inBlock);
  SetVector<int64_t> tops, lefts;
  for (int64_t slot : layout.slots()) {
    tops.insert((slot & ~inBlock) / columns);
    lefts.insert((slot & ~inBlock) % columns);
  }
  // Where the thread's pair of elements is, in the 8 x 8 block at this place.
  auto pairAt = [&](int64_t row, const Expr &column) {
    return Index{threads.indexOf(layout, 0)[0] + row,
                 threads.share(layout, side - 1) + column + lanes(2)};
  };

  Layout held = layoutOf(op.getLhs());
  bool holdsLeft = warpColumn == 0 && held.width == 2 &&
                   threads.indexOf(held, 0) == pairAt(0, 0) &&
                   !op.getLhs().getDefiningOp<tile::TransposeOp>();
  if (op->getParentOfType<LoopLikeOpInterface>())
    gpu.barrier();
  std::optional<SharedTile> lhs;
  if (!holdsLeft)
    lhs = stage(op.getLhs());
  SharedTile rhs = stage(op.getRhs());
  gpu.barrier();

  auto leftAt = [&](int64_t top, int64_t step) {
    if (lhs)
      return lhs->loadLeft(warpRow + top, step);
    Vals pairs;
    for (int64_t i : llvm::seq(4)) {
      Val pair = at(op.getLhs(), pairAt(top + i % 2 * 8, step + i / 2 * 8))
                     .broadcast(2);
      pairs.push_back(
          k.arithmetic.toMemory(pair, element).bitcast(k.builder.getI32Type()));
    }
    return pairs;
  };
  std::map<std::pair<int64_t, int64_t>, Val> sums;
  for (int64_t top : tops)
    for (int64_t left : lefts)
      for (int64_t column : {left, left + 8})
        sums[{top, column}] = concatenate(
            {at(op.getSums(), pairAt(top, warpColumn + column)).broadcast(2),
             at(op.getSums(), pairAt(top + 8, warpColumn + column))
                 .broadcast(2)});
  for (int64_t step = 0; step < depth; step += side) {
    auto rows = llvm::map_to_vector(
        tops, [&](int64_t top) { return leftAt(top, step); });
    for (int64_t left : lefts) {
      std::array<Vals, 2> halves = rhs.loadRight(step, warpColumn + left);
      for (auto [top, row] : llvm::zip_equal(tops, rows)) {
        for (int64_t half : {0, 1}) {
          Val &sum = sums[{top, left + 8 * half}];
          sum = multiplyFragments(gpu, element, row, halves[half], sum);
        }
      }
    }
  }

  HomePointer result = createHome(op);
  for (auto &[corner, sum] : sums)
    for (int64_t half : {0, 1})
      result->write(pairAt(corner.first + 8 * half, warpColumn + corner.second),
                    sum.slice(2 * half, 2));
  define(op, result);
}

} // namespace ferrule::generator
