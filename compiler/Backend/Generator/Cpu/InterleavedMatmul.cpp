// A product with a narrow weight, on a CPU whose instructions multiply and add
// several neighbouring steps of the depth at once: AMX for bf16 and bytes, VNNI
// for four bytes, or else pairs of 16-bit integers for bytes.
//
// The weight is stored at load in panels, with each group of steps side by
// side. A thread packs a block of rows once, and runs its panels over the whole
// depth.

#include "compiler/Backend/Generator/Core/Contraction.h"
#include "compiler/Backend/Generator/Cpu/Amx.h"
#include "compiler/Backend/Generator/Templates.h"
#include "compiler/Dialect/Stablehlo/GraphBuilder.h"
#include "compiler/Plan/Indexing.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/Support/FormatVariadic.h"

namespace ferrule::generator {
namespace {

/// The weight's layout is in another segment by the time that the kernel is.
constexpr StringLiteral interleavedAttrName = "ferrule.interleaved";
constexpr int64_t mostDepth = 32768;
constexpr int64_t blockColumns = 128;

/// It takes as long over a few rows as over a whole tile of them.
bool suitsAmx(const Contraction &c, const Target &target) {
  return c.rows.bounds().max > 4 &&
         amx::multiplies(target, c.element, c.accumulator);
}

/// What the instruction asks of the operands.
struct Layout {
  Layout(const Contraction &c, const Target &target)
      : usesAmx(suitsAmx(c, target)),
        usesVnni(!usesAmx && target.has("avx512vnni")),
        tile(usesAmx ? amx::sums : RegisterTile::of(target, c.accumulator)),
        left(usesAmx || usesVnni
                 ? c.element
                 : IntegerType::get(c.element.getContext(), 16)),
        group(4 / bytesOf(left)),
        depth(llvm::alignTo(c.depth.constantTerm(),
                            usesAmx ? amx::rowBytes / bytesOf(left) : group)) {}

  bool usesAmx, usesVnni;
  RegisterTile tile;
  /// The elements of the packed rows.
  Type left;
  /// The steps that lie side by side, and the depth once padded with zeros.
  int64_t group, depth;
};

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

/// Adds `a[4i + j] * b[4i + j]` to lane `i`, where the bytes of `a` are
/// unsigned.
Val addQuads(Val totals, Val a, Val b) {
  ImplicitLocOpBuilder &builder = a.builder();
  return {builder, LLVM::CallIntrinsicOp::create(
                       builder, totals.value().getType(),
                       builder.getStringAttr("llvm.x86.avx512.vpdpbusd.512"),
                       ValueRange{totals.value(), a.value(), b.value()})
                       .getResult(0)};
}

/// VNNI's left bytes are unsigned, so this is added to each. A spare row holds
/// only this, and its products are taken off the other rows'.
constexpr int vnniOffset = -128;

class InterleavedMatmul {
public:
  InterleavedMatmul(Job &job, Operation *op)
      : c(op), k(job, "interleaved_matmul"), layout(c, job.target),
        tile(layout.tile), width(registerLanes(k.target, c.accumulator)),
        // The padding keeps rows from sharing the same cache sets.
        lhsRowStride((llvm::alignTo(layout.depth / layout.group, 32) + 16) *
                     layout.group),
        blockRows(chooseBlockRows()),
        lhsBlock(k.scratch(layout.left, (blockRows + 1) * lhsRowStride)),
        sums(k.scratch(c.accumulator, (blockRows + 1) * blockColumns)) {}

  void emit() {
    Expr rowBlocks = ceilDiv(c.rows, blockRows), strips = c.batch * rowBlocks;
    Expr panels = ceilDiv(c.columns, tile.columns);
    Expr cycles = c.batch * (c.rows + 8) * panels *
                  ceilDiv(c.depth, layout.usesAmx ? 8 : 2);
    if (layout.usesAmx)
      amx::acquire(k);
    auto [begin, end] = k.launch(strips * panels, cycles);
    k.forEach(ceilDiv(end, panels) - begin / panels, [&](const Expr &i) {
      Expr strip = k.within(begin / panels + i, strips);
      Index place = delinearize(strip, {c.batch, rowBlocks});
      Expr firstRow = place[1] * blockRows;
      Rows rows = {place[0], firstRow, k.minimum(c.rows - firstRow, blockRows)};
      pack(rows);
      Expr from = k.maximum(begin - strip * panels, 0);
      Expr to = k.minimum(end - strip * panels, panels);
      int64_t blockPanels = blockColumns / tile.columns;
      k.forEach(ceilDiv(to - from, blockPanels), [&](const Expr &group) {
        Expr panel = k.within(from + group * blockPanels, panels);
        multiply(rows, panel, k.minimum(to - panel, blockPanels));
      });
    });
    if (layout.usesAmx)
      amx::release(k);
  }

private:
  struct Rows {
    Expr batch, first, count;
  };

  int64_t chooseBlockRows() const {
    // Half of the second-level cache, which is larger where there is AMX.
    int64_t bytes = layout.usesAmx ? 768 << 10 : 192 << 10;
    int64_t most = std::min(
        {bytes / (bytesOf(layout.left) * lhsRowStride),
         int64_t{layout.usesAmx ? 128 : 96},
         std::min<int64_t>(c.rows.bounds().max, 1 << 30) + tile.rows - 1});
    return std::max<int64_t>(most / tile.rows, 1) * tile.rows;
  }

  void pack(const Rows &rows) {
    k.forEach(rows.count, [&](const Expr &row) {
      Expr m = k.within(rows.first + row, c.rows);
      k.forEach(c.depth / c.depthRun, [&](const Expr &run) {
        k.forEachVector(c.depthRun, 2 * width, [&](const Expr &i) {
          Expr step = run * c.depthRun + i;
          Val value = k.arithmetic.convert(
              c.lhsAt(k.elements, rows.batch, m, step), c.element, layout.left);
          k.store(lhsBlock, row * lhsRowStride + step,
                  layout.usesVnni ? value + vnniOffset : value);
        });
      });
      k.forEachVector(layout.depth - c.depth, 2 * width, [&](const Expr &i) {
        k.store(lhsBlock, row * lhsRowStride + c.depth + i,
                k.splat(Arithmetic::registerType(layout.left), 0));
      });
    });
    if (layout.usesVnni)
      k.forEachVector(layout.depth, 4 * width, [&](const Expr &i) {
        k.store(lhsBlock, rows.count * lhsRowStride + i,
                k.splat(layout.left, vnniOffset));
      });
  }

  void multiply(const Rows &rows, const Expr &firstPanel, const Expr &panels) {
    Expr firstColumn = firstPanel * tile.columns;
    k.forEach(panels, [&](const Expr &panel) {
      Expr column = panel * tile.columns;
      Elemental::Place weights = *k.elements.locate(
          c.rhs, c.rhsIndex(rows.batch, 0, firstColumn + column));
      // The rows of AMX past the last are whatever the scratch memory holds.
      if (layout.usesAmx)
        return k.forEach(ceilDiv(rows.count, tile.rows), [&](const Expr &i) {
          amx::multiply(k, k.offset(lhsBlock, i * tile.rows * lhsRowStride),
                        lhsRowStride,
                        k.offset(weights.buffer, weights.position),
                        k.offset(sums, i * tile.rows * blockColumns + column),
                        blockColumns, layout.depth);
        });
      auto call = [&](int64_t height, const Expr &row) {
        k.callShared(llvm::formatv("groups_{0}x{1}_{2}", height, tile.columns,
                                   layout.depth)
                         .str(),
                     {k.address(lhsBlock, row * lhsRowStride),
                      k.address(weights.buffer, weights.position),
                      k.address(sums, row * blockColumns + column)},
                     [&](CodeBuilder &callee, ArrayRef<Val> arguments) {
                       defineTile(callee, arguments, height);
                     });
      };
      Expr count = rows.count + (layout.usesVnni ? 1 : 0);
      k.forEach(count / tile.rows,
                [&](const Expr &i) { call(tile.rows, i * tile.rows); });
      Expr rest = count % tile.rows;
      k.forEach(rest / 2,
                [&](const Expr &i) { call(2, count - rest + 2 * i); });
      k.forEach(rest % 2, [&](const Expr &) { call(1, count - 1); });
    });
    Expr columns = k.minimum(c.columns - firstColumn, panels * tile.columns);
    k.forEach(rows.count, [&](const Expr &row) {
      k.forEachVector(columns, width, [&](const Expr &column) {
        Index index =
            c.resultIndex(rows.batch, k.within(rows.first + row, c.rows),
                          k.within(firstColumn + column, c.columns));
        Val sum = k.load(sums, row * blockColumns + column);
        if (layout.usesVnni)
          sum = sum - k.load(sums, rows.count * blockColumns + column);
        k.finish(c.result, index, sum, c.accumulator);
      });
    });
  }

  void defineTile(CodeBuilder &code, ArrayRef<Val> arguments,
                  int64_t height) const {
    Buffer lhs = {arguments[0], c.accumulator, 4},
           rhs = {arguments[1], c.element, 1};
    Buffer out = {arguments[2], c.accumulator, 4};
    int64_t groups = layout.depth / layout.group,
            vectors = tile.columns / width, unrolled = std::gcd(groups, 2);
    auto step = [&](const Expr &group, Vals &totals) {
      Vals right;
      for (int64_t v : llvm::seq(vectors))
        right.push_back(
            code.load(rhs, layout.group * (group * tile.columns + v * width) +
                               lanes(layout.group * width))
                .resize(layout.left));
      for (int64_t row : llvm::seq(height)) {
        Val left = code.load(lhs, row * lhsRowStride / layout.group + group)
                       .broadcast(width)
                       .bitcast(layout.left);
        for (int64_t v : llvm::seq(vectors)) {
          Val &total = totals[row * vectors + v];
          total = layout.usesVnni ? addQuads(total, left, right[v])
                                  : total + multiplyPairs(left, right[v]);
        }
      }
    };
    Vals totals =
        code.fold(groups / unrolled,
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
  Layout layout;
  RegisterTile tile;
  int64_t width, lhsRowStride, blockRows;
  Buffer lhsBlock, sums;
};

/// Stores the weight as [batch, panel, group, column in the panel, step in the
/// group].
void packWeight(Operation *op, RewriterBase &rewriter, const Target &target) {
  Contraction c(op);
  Layout layout(c, target);
  int64_t width = layout.tile.columns;
  Shape padded = {c.batch, layout.depth, roundUp(c.columns, width)};
  GraphBuilder graph(rewriter, op->getLoc());
  Value split = graph.reshape(graph.padHigh(c.rhsAsMatrices(rewriter), padded),
                              {c.batch, layout.depth / layout.group,
                               layout.group, padded[2] / width, width});
  Value packed =
      graph.reshape(storeInOrder(rewriter, split, {0, 3, 1, 4, 2}), padded);
  op->setOperand(1, c.rhsFromMatrices(
                        rewriter, graph.slice(packed, {0, 0, 0},
                                              {c.batch, c.depth, c.columns})));
  op->setAttr(interleavedAttrName, rewriter.getUnitAttr());
}

bool accepts(Operation *op, const Target &target) {
  if (op->hasAttr(interleavedAttrName))
    return true;
  if (!Contraction::matches(op))
    return false;
  Contraction c(op);
  bool hasPairs = c.element.isSignlessInteger(8) &&
                  c.accumulator.isSignlessInteger(32) &&
                  target.has(target.has("avx512f") ? "avx512bw" : "avx2");
  return (hasPairs || suitsAmx(c, target)) && c.depth.isConstant() &&
         c.depth != 0 && c.depth.constantTerm() <= mostDepth &&
         c.columns.bounds().max > 2 && isKnownAtLoad(c.rhs);
}

} // namespace

const Template cpuInterleavedMatmul = {
    .accepts = accepts,
    .rule = {FusionRule::Role::Anchor, FusionRule::Reads::Repeatedly},
    .emit = [](Job &job, Operation *op) { InterleavedMatmul(job, op).emit(); },
    .prepare = packWeight,
    .name = "interleaved_matmul",
};

} // namespace ferrule::generator
