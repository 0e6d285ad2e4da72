// Bytes times a weight of bytes, on a CPU that multiplies and adds pairs of
// 16-bit integers in one instruction.
//
// The weight is stored at load in panels, with the two bytes of each pair of
// steps side by side, and is widened as it is read. A thread widens a block of
// rows once, and runs its panels over the whole depth.

#include "compiler/Backend/Generator/Core/Contraction.h"
#include "compiler/Backend/Generator/Cpu/RegisterTile.h"
#include "compiler/Backend/Generator/Templates.h"
#include "compiler/Dialect/Stablehlo/GraphBuilder.h"
#include "compiler/Plan/Indexing.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/Support/FormatVariadic.h"

namespace ferrule::generator {
namespace {

/// The weight's layout is in another segment by the time that the kernel is.
constexpr StringLiteral pairedAttrName = "ferrule.paired";
constexpr int64_t mostDepth = 32768;
constexpr int64_t mostBlockRows = 96;
constexpr int64_t mostBlockBytes = 192 << 10;
constexpr int64_t blockColumns = 128;

/// Lane `i` is `a[2i] * b[2i] + a[2i + 1] * b[2i + 1]`.
Val multiplyPairs(Val a, Val b) {
  ImplicitLocOpBuilder &builder = a.builder();
  StringRef name = a.lanes() == 32 ? "llvm.x86.avx512.pmaddw.d.512"
                                   : "llvm.x86.avx2.pmadd.wd";
  Type type = VectorType::get(a.lanes() / 2, builder.getI32Type());
  return {builder, LLVM::CallIntrinsicOp::create(
                       builder, type, builder.getStringAttr(name),
                       ValueRange{a.value(), b.value()})
                       .getResult(0)};
}

class IntegerMatmul {
public:
  IntegerMatmul(Job &job, Operation *op)
      : c(op), k(job, "integer_matmul"), i16(k.builder.getIntegerType(16)),
        tile(RegisterTile::of(k.target, c.accumulator)),
        width(registerLanes(k.target, c.accumulator)),
        pairs(llvm::divideCeilSigned(c.depth.constantTerm(), 2)),
        // The padding keeps rows from sharing the same cache sets.
        lhsRowStride(2 * (llvm::alignTo(pairs, 32) + 16)),
        blockRows(chooseBlockRows()),
        lhsBlock(k.scratch(i16, blockRows * lhsRowStride)),
        sums(k.scratch(c.accumulator, blockRows * blockColumns)) {}

  void emit() {
    Expr rowBlocks = ceilDiv(c.rows, blockRows), strips = c.batch * rowBlocks;
    Expr panels = ceilDiv(c.columns, tile.columns);
    Expr cycles = c.batch * (c.rows + 4) * panels * pairs;
    auto [begin, end] = k.launch(strips * panels, cycles);
    k.forEach(ceilDiv(end, panels) - begin / panels, [&](const Expr &i) {
      Expr strip = k.within(begin / panels + i, strips);
      Index place = delinearize(strip, {c.batch, rowBlocks});
      Expr firstRow = place[1] * blockRows;
      Rows rows = {place[0], firstRow, k.minimum(c.rows - firstRow, blockRows)};
      widen(rows);
      Expr from = k.maximum(begin - strip * panels, 0);
      Expr to = k.minimum(end - strip * panels, panels);
      int64_t blockPanels = blockColumns / tile.columns;
      k.forEach(ceilDiv(to - from, blockPanels), [&](const Expr &group) {
        Expr panel = k.within(from + group * blockPanels, panels);
        multiply(rows, panel, k.minimum(to - panel, blockPanels));
      });
    });
  }

private:
  struct Rows {
    Expr batch, first, count;
  };

  int64_t chooseBlockRows() const {
    int64_t most = std::min({mostBlockBytes / (2 * lhsRowStride), mostBlockRows,
                             c.rows.bounds().max + tile.rows - 1});
    return std::max<int64_t>(most / tile.rows, 1) * tile.rows;
  }

  /// Of an odd depth, the last pair's second half meets a zero in the weight.
  void widen(const Rows &rows) {
    k.forEach(rows.count, [&](const Expr &row) {
      Expr m = k.within(rows.first + row, c.rows);
      k.forEach(c.depth / c.depthRun, [&](const Expr &run) {
        k.forEachVector(c.depthRun, 2 * width, [&](const Expr &i) {
          Expr step = run * c.depthRun + i;
          k.store(lhsBlock, row * lhsRowStride + step,
                  c.lhsAt(k.elements, rows.batch, m, step).resize(i16));
        });
      });
    });
  }

  void multiply(const Rows &rows, const Expr &firstPanel, const Expr &panels) {
    Expr firstColumn = firstPanel * tile.columns;
    k.forEach(panels, [&](const Expr &panel) {
      Expr column = panel * tile.columns;
      Elemental::Place weights = *k.elements.locate(
          c.rhs, c.rhsIndex(rows.batch, 0, firstColumn + column));
      auto call = [&](int64_t height, const Expr &row) {
        k.callShared(
            llvm::formatv("pairs_{0}x{1}_{2}", height, tile.columns, pairs)
                .str(),
            {k.address(lhsBlock, row * lhsRowStride),
             k.address(weights.buffer, weights.position),
             k.address(sums, row * blockColumns + column)},
            [&](CodeBuilder &callee, ArrayRef<Val> arguments) {
              defineTile(callee, arguments, height);
            });
      };
      Expr tiles = rows.count / tile.rows;
      k.forEach(tiles, [&](const Expr &i) { call(tile.rows, i * tile.rows); });
      k.forEach(rows.count % tile.rows,
                [&](const Expr &i) { call(1, tiles * tile.rows + i); });
    });
    Expr columns = k.minimum(c.columns - firstColumn, panels * tile.columns);
    k.forEach(rows.count, [&](const Expr &row) {
      k.forEachVector(columns, width, [&](const Expr &column) {
        Index index =
            c.resultIndex(rows.batch, k.within(rows.first + row, c.rows),
                          k.within(firstColumn + column, c.columns));
        k.finish(c.result, index, k.load(sums, row * blockColumns + column),
                 c.accumulator);
      });
    });
  }

  void defineTile(CodeBuilder &code, ArrayRef<Val> arguments,
                  int64_t height) const {
    Buffer lhs = {arguments[0], c.accumulator, 4},
           rhs = {arguments[1], c.element, 1};
    Buffer out = {arguments[2], c.accumulator, 4};
    int64_t vectors = tile.columns / width, unrolled = std::gcd(pairs, 2);
    auto step = [&](const Expr &pair, Vals &totals) {
      Vals right;
      for (int64_t v : llvm::seq(vectors))
        right.push_back(code.load(rhs, 2 * (pair * tile.columns + v * width) +
                                           lanes(2 * width))
                            .resize(i16));
      for (int64_t row : llvm::seq(height)) {
        Val left = code.load(lhs, row * lhsRowStride / 2 + pair)
                       .broadcast(width)
                       .bitcast(i16);
        for (int64_t v : llvm::seq(vectors))
          totals[row * vectors + v] =
              totals[row * vectors + v] + multiplyPairs(left, right[v]);
      }
    };
    Vals totals =
        code.fold(pairs / unrolled,
                  Vals(height * vectors, code.splat(c.accumulator, 0, width)),
                  [&](const Expr &i, ArrayRef<Val> before) {
                    Vals next(before);
                    for (int64_t j : llvm::seq(unrolled))
                      step(i * unrolled + j, next);
                    return next;
                  });
    for (int64_t i : llvm::seq(height * vectors))
      code.store(
          out, i / vectors * blockColumns + i % vectors * width + lanes(width),
          totals[i]);
  }

  Contraction c;
  CpuKernel k;
  Type i16;
  RegisterTile tile;
  int64_t width, pairs, lhsRowStride, blockRows;
  Buffer lhsBlock, sums;
};

/// Stores the weight as [batch, panel, pair, column in the panel, 2].
void packWeight(Operation *op, RewriterBase &rewriter, const Target &target) {
  Contraction c(op);
  int64_t width = RegisterTile::of(target, c.accumulator).columns;
  Shape padded = {c.batch, roundUp(c.depth, 2), roundUp(c.columns, width)};
  GraphBuilder graph(rewriter, op->getLoc());
  Value split =
      graph.reshape(graph.padHigh(c.rhsAsMatrices(rewriter), padded),
                    {c.batch, padded[1] / 2, 2, padded[2] / width, width});
  Value packed =
      graph.reshape(storeInOrder(rewriter, split, {0, 3, 1, 4, 2}), padded);
  op->setOperand(1, c.rhsFromMatrices(
                        rewriter, graph.slice(packed, {0, 0, 0},
                                              {c.batch, c.depth, c.columns})));
  op->setAttr(pairedAttrName, rewriter.getUnitAttr());
}

bool accepts(Operation *op, const Target &target) {
  if (op->hasAttr(pairedAttrName))
    return true;
  if (!Contraction::matches(op) ||
      !target.has(target.has("avx512f") ? "avx512bw" : "avx2"))
    return false;
  Contraction c(op);
  return c.element.isSignlessInteger(8) &&
         c.accumulator.isSignlessInteger(32) && c.depth.isConstant() &&
         c.depth != 0 && c.depth.constantTerm() <= mostDepth &&
         c.columns.bounds().max > 2 && isKnownAtLoad(c.rhs);
}

} // namespace

const Template cpuIntegerMatmul = {
    .accepts = accepts,
    .rule = {FusionRule::Role::Anchor, FusionRule::Reads::Repeatedly},
    .emit = [](Job &job, Operation *op) { IntegerMatmul(job, op).emit(); },
    .prepare = packWeight,
};

} // namespace ferrule::generator
