// Matmul and convolution by ordinary multiplications, for the types that tensor
// cores would round or do not take: f32, f64 and integers.

#include "compiler/Backend/Generator/Gpu/ByteFloats.h"
#include "compiler/Backend/Generator/Gpu/ProductTiles.h"
#include "compiler/Backend/Generator/Templates.h"

namespace ferrule::generator {
namespace {

constexpr Parameter parameters[] = {
    {"tile", "The side of a block's square tile"},
    {"depth", "The steps of the sum in shared memory at a time"},
};

/// A block's threads form a square of this side.
constexpr int64_t side = 16;

/// One factor's tile in shared memory, as [depth, size], in two stages.
class Panel {
public:
  using Element = std::function<Val(const Expr &outer, const Expr &depth)>;

  /// With `alongDepth`, neighbouring threads fetch neighbouring steps of k.
  Panel(GpuKernel &k, Type type, int64_t size, int64_t depth, bool alongDepth)
      : k(k), size(size), depth(depth), pitch(size + 16 / bytesOf(type)),
        alongDepth(alongDepth), buffer(k.shared(type, 2 * depth * pitch)) {}

  /// This thread's share of a tile, in registers.
  Vals fetch(const Element &element) const {
    return llvm::map_to_vector<4>(places(), [&](const Index &place) {
      return element(place[1], place[0]);
    });
  }

  void store(const Expr &stage, ArrayRef<Val> values) const {
    for (auto [place, value] : llvm::zip_equal(places(), values))
      k.store(buffer, (stage * depth + place[0]) * pitch + place[1], value);
  }

  Val load(const Expr &stage, const Expr &step, const Expr &outer) const {
    return k.load(buffer, (stage * depth + step) * pitch + outer);
  }

private:
  SmallVector<Index> places() const {
    SmallVector<Index> all;
    for (int64_t first = 0; first < size * depth; first += k.threads) {
      Expr item = first + k.thread;
      all.push_back(alongDepth ? Index{item % depth, item / depth}
                               : Index{item / size, item % size});
    }
    return all;
  }

  GpuKernel &k;
  int64_t size, depth, pitch;
  bool alongDepth;
  Buffer buffer;
};

/// The side of the largest square tile that still gives the GPU enough blocks.
int64_t chooseTile(const Contraction &product, const Target &target) {
  int64_t rows = typicalSize(product.rows),
          columns = typicalSize(product.columns);
  int64_t tile = bytesOf(product.accumulator) > 4 ? 64 : 128;
  while (tile > side && (tile >= 2 * std::min(rows, columns) ||
                         typicalSize(TileGrid(product, tile, tile).count()) <
                             multiprocessors(target)))
    tile /= 2;
  return tile;
}

bool areNeighbours(GpuKernel &k, Value tensor, const Index &a, const Index &b) {
  auto first = k.elements.locate(tensor, a),
       second = k.elements.locate(tensor, b);
  return first && second->position - first->position == 1;
}

void emit(Job &job, Operation *anchor) {
  Contraction product(anchor);
  Type type = product.accumulator;
  Choices choices(anchor, plainGpuMatmul);
  int64_t tile = choices.pick("tile", chooseTile(product, job.target),
                              powersOfTwo(side, bytesOf(type) > 4 ? 64 : 128));
  // Every thread fetches as many elements of a panel.
  int64_t depth = choices.pick("depth",
                               tile == 128  ? 8
                               : tile == 64 ? 16
                                            : 32,
                               powersOfTwo(tile == side ? side : 8, 32));
  TileGrid grid(product, tile, tile);
  GpuKernel k(job, product.convolution ? "convolution" : "matmul", side * side);
  TileOrigin origin = grid.origin(k, k.launch(grid.count()));
  Panel a(k, type, tile, depth,
          !areNeighbours(k, product.lhs, product.lhsIndex(0, 0, 0),
                         product.lhsIndex(0, 1, 0)));
  Panel b(k, type, tile, depth,
          areNeighbours(k, product.rhs, product.rhsIndex(0, 0, 0),
                        product.rhsIndex(0, 1, 0)));

  // An index beyond an edge repeats it. Only the depth must then be zeroed.
  auto clamp = [&](const Expr &index, const Expr &size) {
    return k.within(k.minimum(index, size - 1), size);
  };
  auto fetch = [&](const Expr &step) {
    auto widen = [&](Val value, const Expr &inner) {
      return select(k.less(step * depth + inner, product.depth),
                    k.arithmetic.convert(value, product.element, type), 0);
    };
    auto at = [&](const Expr &inner) {
      return clamp(step * depth + inner, product.depth);
    };
    Vals lefts = a.fetch([&](const Expr &row, const Expr &inner) {
      return widen(product.lhsAt(k.elements, origin.batch,
                                 clamp(origin.row + row, product.rows),
                                 at(inner)),
                   inner);
    });
    Vals rights = b.fetch([&](const Expr &column, const Expr &inner) {
      Expr n = clamp(origin.column + column, product.columns);
      return widen(k.elements.at(product.rhs,
                                 product.rhsIndex(origin.batch, at(inner), n)),
                   inner);
    });
    return std::pair(lefts, rights);
  };

  // A thread's rows, and its columns, are vectors that lie a block's width
  // apart.
  int64_t width = std::min(tile / side, 16 / bytesOf(type));
  int64_t vectors = tile / side / width;
  auto rowOf = [&](const Expr &i) {
    return (i / width * side + k.thread / side) * width + i % width;
  };
  auto columnOf = [&](const Expr &j) {
    return (j * side + k.thread % side) * width;
  };
  auto multiply = [&](const Expr &stage, ArrayRef<Val> before) {
    Vals sums(before);
    for (int64_t step : llvm::seq(depth)) {
      Vals lefts, rights;
      for (int64_t i : llvm::seq(vectors)) {
        lefts.push_back(a.load(stage, step, rowOf(i * width) + lanes(width)));
        rights.push_back(b.load(stage, step, columnOf(i) + lanes(width)));
      }
      for (int64_t i : llvm::seq(vectors * width))
        for (int64_t j : llvm::seq(vectors))
          sums[i * vectors + j] = multiplyAdd(lefts[i / width].lane(i % width),
                                              rights[j], sums[i * vectors + j]);
    }
    return sums;
  };

  k.waitForInputs();
  k.when(k.less(0, product.depth), [&] {
    auto [lefts, rights] = fetch(0);
    a.store(0, lefts);
    b.store(0, rights);
  });
  Vals zeros(vectors * width * vectors,
             k.splat(Arithmetic::registerType(type), 0, width));
  Vals sums = k.fold(ceilDiv(product.depth, depth), zeros,
                     [&](const Expr &step, ArrayRef<Val> before) {
                       k.barrier();
                       auto [lefts, rights] = fetch(step + 1);
                       Vals after = multiply(step % 2, before);
                       a.store((step + 1) % 2, lefts);
                       b.store((step + 1) % 2, rights);
                       return after;
                     });

  // Each band of rows passes through shared memory, so that the epilogue is a
  // loop.
  k.reuseShared();
  int64_t band = side * width;
  StagedSums staged(k, type, band, tile);
  k.forEach(vectors, [&](const Expr &number) {
    k.barrier();
    for (int64_t i : llvm::seq(vectors * width))
      k.when(equal(k.emit(number), i / width), [&] {
        for (int64_t j : llvm::seq(vectors))
          k.store(staged.buffer,
                  staged.position(rowOf(i % width), columnOf(j) + lanes(width)),
                  sums[i * vectors + j]);
      });
    k.barrier();
    TileFinisher{k, product, band, tile, type, k.thread, k.threads}.run(
        {origin.batch, origin.row + number * band, origin.column},
        [&](const Expr &row, const Expr &column) {
          return staged.load(row, column);
        });
  });
  k.keepLoopsRolled();
}

bool accepts(Operation *op, const Target &target) {
  if (!target.isCuda() || !Contraction::matches(op))
    return false;
  Contraction product(op);
  return !product.accumulator.isInteger(1) && isWorthTiling(product);
}

/// Tensor cores are much faster, even after a pass to convert the factors.
void prepare(Operation *op, RewriterBase &rewriter, const Target &) {
  if (Contraction product(op);
      isByteFloat(product.element) && product.accumulator.isF32())
    widenFactors(op, rewriter);
}

} // namespace

const Template plainGpuMatmul = {
    .accepts = accepts,
    .rule = {FusionRule::Role::Anchor, FusionRule::Reads::Memory},
    .emit = emit,
    .prepare = prepare,
    .name = "plain_matmul",
    .parameters = parameters,
};

} // namespace ferrule::generator
