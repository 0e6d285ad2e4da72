// A 3x3 convolution on a CPU by Winograd's F(2x2, 3x3): 16 products for each
// 2x2 tile of the result, in place of 36. Larger tiles would lose accuracy.
//
// A thread transforms the 4x4 inputs of a block of tiles into scratch memory,
// multiplies each of the 16 points by its part of the filter, transformed at
// load, and transforms back. The transforms subtract, which turns an infinity
// into a NaN, so a result that is not finite is computed again directly.

#include "compiler/Backend/Generator/Core/Contraction.h"
#include "compiler/Backend/Generator/Cpu/RegisterTile.h"
#include "compiler/Backend/Generator/Templates.h"
#include "compiler/Dialect/Stablehlo/GraphBuilder.h"
#include "compiler/Plan/Indexing.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <array>

namespace ferrule::generator {
namespace {

constexpr Parameter parameters[] = {
    RegisterTile::vectorsParameter,
    RegisterTile::rowsParameter,
    {"block_tiles", "The most 2x2 tiles that are transformed together"},
};

constexpr int64_t points = 16, taps = 9;
/// Fewer channels do not repay the transforms, nor fewer tiles the larger
/// filter.
constexpr int64_t leastChannels = 32, mostChannels = 512, leastTiles = 36;
/// What a block's transformed inputs should take of the second-level cache.
constexpr int64_t blockBytes = 256 << 10;

/// On an op whose filter `packFilter` has stored.
constexpr StringLiteral transformedAttrName = "ferrule.winograd";

using Line = std::array<Val, 4>;

Line transformInput(const Line &d) {
  return {d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]};
}
std::array<Val, 2> transformOutput(const Line &m) {
  return {m[0] + m[1] + m[2], m[1] - m[2] - m[3]};
}
/// [3, 3, C, K]  =>  [16, C, K], rounded once.
Value transformFilter(GraphBuilder &g, Value filter) {
  constexpr std::array<std::array<double, 3>, 4> line = {
      {{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}}};
  SmallVector<double> factors;
  for (int64_t point : llvm::seq(points))
    for (int64_t tap : llvm::seq(taps))
      factors.push_back(line[point / 4][tap / 3] * line[point % 4][tap % 3]);
  Type wide = g.getBuilder().getF64Type();
  Shape shape = shapeOf(filter);
  shape[0] = points;
  shape[1] = taps;
  Value table = g.constant(DenseElementsAttr::get(
      tensorOf({points, taps}, wide), ArrayRef(factors)));
  Value flat = g.reshape(g.convert(filter, wide), {taps, shape[2], shape[3]});
  Value terms = g.multiply(g.broadcast(table, shape, {0, 1}),
                           g.broadcast(flat, shape, {1, 2, 3}));
  return g.convert(g.sum(terms, 1), g.getBuilder().getF32Type());
}

/// Panels stay narrow, since few tiles leave nothing else to share out.
RegisterTile registerTileFor(const Target &target, Type element) {
  return RegisterTile::of(target, element,
                          /*narrow=*/target.vectorBytes() > 32);
}

RegisterTile chooseTile(Choices &choices, const Contraction &c,
                        const Target &target) {
  return registerTileFor(target, c.element)
      .orScheduled(choices, target, c.element, c.columns);
}

Shape tilesOf(Value result) {
  Shape shape = shapeOf(result);
  return {shape[0], ceilDiv(shape[1], 2), ceilDiv(shape[2], 2)};
}

class Winograd {
public:
  Winograd(Job &job, Operation *op)
      : c(op), k(job, "winograd"), choices(op, cpuWinograd),
        tile(chooseTile(choices, c, k.target)),
        width(registerLanes(k.target, c.element)), shape(shapeOf(c.result)),
        grid(tilesOf(c.result)), tiles(product(grid)),
        channels(c.depthRun.constantTerm()), rowStride(channels + 16) {
    // The filter is read once for each block, so those of few tiles are one.
    int64_t most = choices.pick(
        "block_tiles",
        std::max(blockBytes / (points * rowStride * 4), 2 * leastTiles),
        between(1, 256));
    int64_t all = std::min<int64_t>(tiles.bounds().max, 1 << 30);
    blockTiles = llvm::alignTo(
        llvm::divideCeil(all, llvm::divideCeil(all, most)), tile.rows);
    // The padding keeps the points from sharing the same cache sets.
    inputsStride = blockTiles * rowStride + 16;
    sumsStride = blockTiles * tile.columns + 16;
    inputs = k.scratch(c.element, points * inputsStride);
    sums = k.scratch(c.element, points * sumsStride);
  }

  /// A task is a few panels of one block. Neighbouring ones share their
  /// transform.
  void emit() {
    Expr blocks = ceilDiv(tiles, blockTiles), panels = c.columns / tile.columns;
    Expr groups =
        std::min(panels.constantTerm(),
                 llvm::divideCeilSigned(
                     plannedThreads(k.target),
                     std::min<int64_t>(blocks.bounds().max, 1 << 30)));
    Expr groupPanels = ceilDiv(panels, groups);
    auto [begin, end] = k.launch(blocks * groups, tiles * points * channels *
                                                      c.columns / width / 2);
    k.forEach(ceilDiv(end, groups) - begin / groups, [&](const Expr &i) {
      Expr block = k.within(begin / groups + i, blocks),
           first = block * blockTiles;
      Expr count = k.minimum(tiles - first, blockTiles);
      Expr from = k.maximum(begin - block * groups, 0) * groupPanels;
      Expr to = k.minimum((end - block * groups) * groupPanels, panels);
      k.forEach(count, [&](const Expr &row) { loadTile(first, row); });
      k.forEach(to - from, [&](const Expr &j) {
        Expr panel = k.within(from + j, panels);
        multiply(panel, count);
        k.forEach(count,
                  [&](const Expr &row) { finishTile(first, row, panel); });
      });
    });
  }

private:
  Index placeOf(const Expr &number) {
    return delinearize(k.within(number, tiles), grid);
  }

  void loadTile(const Expr &first, const Expr &row) {
    Index place = placeOf(first + row);
    Shape size = shapeOf(c.lhs);
    ArrayRef<int64_t> low = c.convolution.getPaddingLow();
    Expr top = place[1] * 2 - low[0], left = place[2] * 2 - low[1];
    auto transform = [&](function_ref<Val(Expr, Expr, Expr)> at) {
      k.forEachVector(channels, width, [&](const Expr &channel) {
        std::array<Line, 4> rows;
        for (int y : llvm::seq(4)) {
          for (int x : llvm::seq(4))
            rows[y][x] = at(top + y, left + x, channel);
          rows[y] = transformInput(rows[y]);
        }
        for (int x : llvm::seq(4))
          for (auto [y, value] : llvm::enumerate(transformInput(
                   {rows[0][x], rows[1][x], rows[2][x], rows[3][x]})))
            k.store(inputs,
                    (static_cast<int64_t>(y) * 4 + x) * inputsStride +
                        row * rowStride + channel,
                    value);
      });
      return Vals();
    };
    k.choose(
        k.less(-1, top) & k.less(top + 3, size[1]) & k.less(-1, left) &
            k.less(left + 3, size[2]),
        [&] {
          return transform(
              [&](const Expr &y, const Expr &x, const Expr &channel) {
                return k.elements.at(c.lhs, {place[0], y, x, channel});
              });
        },
        [&] {
          return transform(
              [&](const Expr &y, const Expr &x, const Expr &channel) {
                return k.elements.paddedAt(c.lhs, {place[0], y, x, channel},
                                           k.splat(c.element, 0));
              });
        });
  }

  void multiply(const Expr &panel, const Expr &count) {
    Elemental::Place place =
        *k.elements.locate(c.rhs, {0, 0, 0, panel * tile.columns});
    int64_t pointSize = channels * tile.columns;
    k.forEach(points, [&](const Expr &point) {
      Buffer filter =
          k.offset(place.buffer, place.position + (taps + point) * pointSize);
      // After the last point come the next panel's taps, which are not read.
      Expr following = (1 + (point + 1) / points * taps) * pointSize;
      tile.multiply(k,
                    {.lhs = k.offset(inputs, point * inputsStride),
                     .lhsRowStride = rowStride,
                     .lhsDepthStride = 1,
                     .rhs = filter,
                     .out = k.offset(sums, point * sumsStride),
                     .outRowStride = tile.columns,
                     .depth = channels,
                     .accumulate = k.less(0, 0),
                     .upcoming = k.address(filter, following),
                     .upcomingBytes = pointSize * 4},
                    count, (tiles % tile.rows).constant());
    });
  }

  void finishTile(const Expr &first, const Expr &row, const Expr &panel) {
    Index place = placeOf(first + row);
    k.forEachVector(tile.columns, width, [&](const Expr &column) {
      std::array<Line, 2> halves;
      for (int x : llvm::seq(4)) {
        Line line;
        for (int y : llvm::seq(4))
          line[y] = k.load(sums, (y * 4 + x) * sumsStride + row * tile.columns +
                                     column);
        auto [upper, lower] = transformOutput(line);
        halves[0][x] = upper;
        halves[1][x] = lower;
      }
      for (int y : {0, 1})
        for (auto [x, sum] : llvm::enumerate(transformOutput(halves[y])))
          finishPixel({place[0], place[1] * 2 + y,
                       place[2] * 2 + static_cast<int64_t>(x)},
                      panel * tile.columns + column, sum);
    });
  }

  void finishPixel(Index index, const Expr &column, Val sum) {
    k.when(k.less(index[1], shape[1]) & k.less(index[2], shape[2]), [&] {
      for (int d : {1, 2})
        index[d] = k.within(index[d], shape[d]);
      Expr pixel = linearize(index, ArrayRef(shape).drop_back());
      auto directly = [&] {
        return k.fold(c.depth, k.splat(c.element, 0, width),
                      [&](const Expr &step, ArrayRef<Val> partial) {
                        return Vals{multiplyAdd(
                            c.lhsAt(k.elements, 0, pixel, step),
                            k.elements.at(c.rhs, c.rhsIndex(0, step, column)),
                            partial[0])};
                      });
      };
      Val isFinite = k.wrap(
          vector::ReductionOp::create(k.builder, vector::CombiningKind::AND,
                                      equal(sum - sum, 0.0).value()));
      Val value = k.choose(isFinite, [&] { return Vals{sum}; }, directly)[0];
      index.push_back(column);
      k.finish(c.result, index, value, c.element);
    });
  }

  Contraction c;
  CpuKernel k;
  Choices choices;
  RegisterTile tile;
  int64_t width;
  Shape shape, grid;
  Expr tiles;
  int64_t channels, rowStride, blockTiles, inputsStride, sumsStride;
  Buffer inputs, sums;
};

bool accepts(Operation *any, const Target &target) {
  auto op = dyn_cast<fused::ConvolutionOp>(any);
  if (!op)
    return false;
  Contraction c(op);
  Shape filter = shapeOf(c.rhs);
  Axes ones = {1, 1};
  return filter[0] == 3 && filter[1] == 3 && op.getGroups() == 1 &&
         op.getStrides() == ArrayRef(ones) &&
         op.getDilations() == ArrayRef(ones) && c.element.isF32() &&
         c.accumulator.isF32() && filter[2].isConstant() &&
         filter[2].constantTerm() >= leastChannels &&
         filter[2].constantTerm() <= mostChannels && filter[3].isConstant() &&
         filter[3].constantTerm() >= leastChannels &&
         filter[3].isMultipleOf(registerTileFor(target, c.element).columns) &&
         product(tilesOf(c.result)).bounds().max >= leastTiles &&
         (op->hasAttr(transformedAttrName) ||
          (!op->getParentOfType<plan::SegmentOp>() && isKnownAtLoad(c.rhs)));
}

/// Stores [panel, the 9 taps and then the 16 points, channel, column in the
/// panel]. The op reads the taps, so its meaning is unchanged.
void packFilter(Operation *op, RewriterBase &rewriter, const Target &target) {
  Value filter = op->getOperand(1);
  Expr channels = shapeOf(filter)[2], columns = shapeOf(filter)[3];
  Choices choices(op, cpuWinograd);
  int64_t width = chooseTile(choices, Contraction(op), target).columns;
  GraphBuilder g(rewriter, op->getLoc());
  Value transformed = transformFilter(g, filter);
  auto inPanels = [&](Value part, int64_t count) {
    return g.reshape(part, {count, channels, columns / width, width});
  };
  Value stored = storeInOrder(
      rewriter,
      g.concatenate({inPanels(filter, taps), inPanels(transformed, points)}, 0),
      {2, 0, 1, 3});
  op->setOperand(1, g.reshape(g.slice(stored, {0, 0, 0, 0},
                                      {taps, channels, columns / width, width}),
                              shapeOf(filter)));
  op->setAttr(transformedAttrName, rewriter.getUnitAttr());
}

} // namespace

const Template cpuWinograd = {
    .accepts = accepts,
    .rule = {FusionRule::Role::Anchor, FusionRule::Reads::Repeatedly},
    .emit = [](Job &job, Operation *op) { Winograd(job, op).emit(); },
    .prepare = packFilter,
    .name = "winograd",
    .parameters = parameters,
};

} // namespace ferrule::generator
