// Matmul and convolution on a CPU.
//
// The right operand is cut into panels as wide as a register tile; a weight is
// stored that way at load. A task is a panel or a few times one block of rows,
// and a thread takes neighbouring tasks together: it brings a block of the left
// operand into its second-level cache, and runs each panel's share of the depth
// over it from the first level. Sums gather in scratch memory, tile after tile.
// The epilogue follows each tile's last step, and what it reads and writes is
// fetched a panel earlier, so the multipliers do not wait for memory.

#include "compiler/Backend/Generator/Core/Contraction.h"
#include "compiler/Backend/Generator/Cpu/RegisterTile.h"
#include "compiler/Backend/Generator/Templates.h"
#include "compiler/Dialect/Stablehlo/GraphBuilder.h"
#include "compiler/Plan/Indexing.h"

namespace ferrule::generator {
namespace {

constexpr Parameter parameters[] = {
    RegisterTile::vectorsParameter,
    RegisterTile::rowsParameter,
    {"block_rows", "The most rows in a block of the left operand"},
    {"block_depth", "The most steps of the sum in a block"},
    {"block_columns", "The most columns that run over one block"},
};

constexpr int64_t mostBlockRows = 144, leastBlockRows = 36;
constexpr int64_t mostBlockDepth = 320;
constexpr int64_t mostBlockColumns = 1536;
/// Of a right operand that each call packs.
constexpr int64_t columnsPackedAtOnce = 128;
constexpr int64_t leastPackedColumns = 64;
/// With one tile of rows nothing is reused, so only accuracy limits a block.
constexpr int64_t mostStreamedDepth = 1024;

/// The size of equal blocks, multiples of `unit`, that cover `size`.
int64_t balancedBlock(const Expr &size, int64_t most, int64_t unit) {
  int64_t units = llvm::divideCeilSigned(
      std::min<int64_t>(size.bounds().max, 1 << 30), unit);
  int64_t blocks =
      llvm::divideCeilSigned(units, std::max<int64_t>(most / unit, 1));
  return llvm::divideCeilSigned(units, blocks) * unit;
}

RegisterTile chooseTile(Choices &choices, const Contraction &c,
                        const Target &target) {
  RegisterTile tile = RegisterTile::of(target, c.accumulator);
  int64_t width = registerLanes(target, c.accumulator);
  // A narrower tile is taller, and serves where it leaves far fewer lanes idle.
  if (std::optional<int64_t> columns = c.columns.constant())
    for (int64_t each = tile.columns - width; each > 0; each -= width)
      if (8 * llvm::alignTo(*columns, each) <
          7 * llvm::alignTo(*columns, tile.columns))
        tile = {std::min<int64_t>(
                    (target.vectorRegisters() - 4) * width / each - 1, 12),
                each};
  return tile.orScheduled(choices, target, c.accumulator);
}

class Matmul {
public:
  Matmul(Job &job, Operation *op)
      : c(op), k(job, c.convolution ? "convolution" : "matmul"),
        choices(op, cpuMatmul), tile(chooseTile(choices, c, k.target)),
        width(registerLanes(k.target, c.accumulator)),
        panels(ceilDiv(c.columns, tile.columns)), rhsIsPacked(isPacked()),
        blockRows(chooseBlockRows()), blockDepth(chooseBlockDepth()),
        blockPanels(chooseBlockPanels()),
        groupPanels(rhsIsPacked
                        ? blockPanels
                        : std::min(llvm::divideCeilSigned(columnsPackedAtOnce,
                                                          tile.columns),
                                   blockPanels)),
        lhsRowStride(directRowStride()) {
    sums = k.scratch(c.accumulator, blockRows * tile.columns *
                                        (hasOneStep() ? 1 : blockPanels));
    if (!lhsRowStride)
      lhsBlock = k.scratch(c.accumulator, blockRows * packedRowStride());
    if (!rhsIsPacked)
      rhsBlock =
          k.scratch(c.accumulator, groupPanels * blockDepth * tile.columns);
  }

  void emit() {
    Expr rowBlocks = ceilDiv(c.rows, blockRows), strips = c.batch * rowBlocks;
    Expr cycles =
        c.batch * (c.rows + 8) * panels * c.depth * (tile.columns / width) / 2;
    // Packing the left operand is worth it only for several panels at once.
    int64_t taskPanels =
        lhsRowStride ? 1
                     : std::max<int64_t>(leastPackedColumns / tile.columns, 1);
    Expr stripTasks = ceilDiv(panels, taskPanels);
    auto [begin, end] = k.launch(strips * stripTasks, cycles);
    // Blocks are equal, so that none reads the whole weight for a few rows.
    Expr height =
        c.rows.isConstant()
            ? Expr(blockRows)
            : k.minimum(roundUp(ceilDiv(c.rows, rowBlocks), tile.rows),
                        blockRows);
    k.forEach(
        ceilDiv(end, stripTasks) - begin / stripTasks, [&](const Expr &i) {
          Expr strip = k.within(begin / stripTasks + i, strips);
          Index place = delinearize(strip, {c.batch, rowBlocks});
          Expr from = k.maximum(begin - strip * stripTasks, 0) * taskPanels;
          Expr to = k.minimum((end - strip * stripTasks) * taskPanels, panels);
          k.forEach(ceilDiv(to - from, blockPanels), [&](const Expr &group) {
            Expr row = place[1] * height,
                 panel = k.within(from + group * blockPanels, panels);
            emitBlock({place[0], row, k.minimum(c.rows - row, height), panel,
                       k.minimum(to - panel, blockPanels)});
          });
        });
  }

private:
  struct Block {
    Expr batch, firstRow, rows, firstPanel, panels;
  };

  bool hasOneStep() const { return c.depth.bounds().max <= blockDepth; }

  void emitBlock(const Block &block) {
    // With no depth, one empty step gives the zeros.
    k.forEach(
        k.maximum(ceilDiv(c.depth, blockDepth), 1), [&](const Expr &step) {
          Expr start = step * blockDepth,
               depth = k.minimum(c.depth - start, blockDepth);
          if (!lhsRowStride)
            packLhs(block, start, depth);
          k.forEach(ceilDiv(block.panels, groupPanels), [&](const Expr &group) {
            Expr first = group * groupPanels,
                 count = k.minimum(block.panels - first, groupPanels);
            if (!rhsIsPacked)
              packRhs(block, first, count, start, depth);
            k.forEach(count, [&](const Expr &i) {
              multiplyPanel(block, first + i, start, depth);
            });
          });
        });
  }

  void multiplyPanel(const Block &block, const Expr &panel, const Expr &start,
                     const Expr &depth) {
    RegisterTile::Operands operands{
        .lhs = lhsRowStride
                   ? inMemory(c.lhs, {block.batch, block.firstRow, start})
                   : lhsBlock,
        .lhsRowStride = lhsRowStride.value_or(packedRowStride()),
        .lhsDepthStride = 1,
        .rhs = rhsIsPacked ? packedPanel(block, panel, start)
                           : k.offset(rhsBlock, panel % groupPanels *
                                                    blockDepth * tile.columns),
        .out =
            k.offset(sums, hasOneStep() ? 0 : panel * blockRows * tile.columns),
        .outRowStride = tile.columns,
        .depth = depth,
        .accumulate = k.less(0, start)};
    if (rhsIsPacked && blockRows > tile.rows) {
      // Next come the following panel, then the next step of the depth, and
      // last the first step of the following block.
      Expr next = panel + 1, ahead = start + blockDepth;
      operands.upcoming = select(
          k.less(next, block.panels), packedPanel(block, next, start).pointer,
          select(k.less(ahead, c.depth), packedPanel(block, 0, ahead).pointer,
                 packedPanel(block, next, 0).pointer));
      operands.upcomingBytes = blockDepth * tile.columns * bytesOf(c.element);
    }
    Val isLast = k.less(c.depth, start + blockDepth + 1);
    tile.multiply(k, operands, block.rows, (c.rows % tile.rows).constant(),
                  [&](const Expr &first, const Expr &height,
                      function_ref<void()> multiply) {
                    k.when(isLast, [&] {
                      prefetchEpilogue(block, panel, first, height);
                    });
                    if (lhsRowStride && blockRows > tile.rows)
                      k.when(k.less(panel, 1), [&] {
                        prefetchLhs(operands.lhs, first + tile.rows);
                      });
                    multiply();
                    k.when(isLast, [&] {
                      finishTile(block, panel, first, height, operands.out);
                    });
                  });
  }

  /// The first panel finds the left operand outside the cache.
  void prefetchLhs(const Buffer &lhs, const Expr &first) {
    int64_t line = cacheLineBytes / bytesOf(lhs.element);
    k.forEach(ceilDiv(blockDepth, line), [&](const Expr &i) {
      for (int64_t row : llvm::seq(tile.rows))
        prefetch(k.address(lhs, (first + row) * *lhsRowStride + i * line));
    });
  }

  /// For the same rows of the next panel.
  void prefetchEpilogue(const Block &block, const Expr &panel,
                        const Expr &first, const Expr &height) {
    SmallVector<Buffer> buffers = {k.outputs.front()};
    Value left = lookThroughViews(c.lhs, c.lhsIndex(0, 0, 0)).tensor;
    for (auto [tensor, buffer] :
         llvm::zip_equal(k.job.segment.getBlock().getArguments(), k.inputs))
      if (tensor != left && elementCount(tensor) == elementCount(c.result))
        buffers.push_back(buffer);
    k.forEach(height, [&](const Expr &row) {
      Expr position =
          linearize(c.resultIndex(block.batch, rowAt(block, first + row),
                                  columnAt(block, panel * tile.columns)),
                    shapeOf(c.result));
      for (const Buffer &buffer : buffers)
        k.prefetchRun(buffer, position + tile.columns, tile.columns);
    });
  }

  void finishTile(const Block &block, const Expr &panel, const Expr &first,
                  const Expr &height, const Buffer &out) {
    Expr columns =
        c.columns.isMultipleOf(tile.columns)
            ? Expr(tile.columns)
            : k.minimum(c.columns - (block.firstPanel + panel) * tile.columns,
                        tile.columns);
    k.forEach(height, [&](const Expr &row) {
      k.forEachVector(columns, width, [&](const Expr &column) {
        Index index =
            c.resultIndex(block.batch, rowAt(block, first + row),
                          columnAt(block, panel * tile.columns + column));
        k.finish(c.result, index,
                 k.load(out, (first + row) * tile.columns + column),
                 c.accumulator);
      });
    });
  }

  void packLhs(const Block &block, const Expr &start, const Expr &depth) {
    // A convolution's padding is tested once for each run of channels.
    Expr run = c.convolution && c.depth.isConstant()
                   ? Expr(std::gcd(c.depthRun.divisor(), blockDepth))
                   : depth;
    k.forEach(block.rows, [&](const Expr &row) {
      Expr m = rowAt(block, row);
      auto copy = [&](const Expr &length, bool mayBePadding) {
        k.forEach(length == depth ? 1 : depth / length, [&](const Expr &piece) {
          k.forEachVector(length, width, [&](const Expr &i) {
            Expr step = k.within(start + piece * length + i, c.depth);
            Val value =
                mayBePadding
                    ? c.lhsAt(k.elements, block.batch, m, step)
                    : k.elements.at(c.lhs, c.lhsIndex(block.batch, m, step));
            k.store(lhsBlock, row * packedRowStride() + piece * length + i,
                    k.arithmetic.convert(value, c.element, c.accumulator));
          });
        });
        return Vals();
      };
      if (run == depth || !hasOneStep() || run.constantTerm() >= width) {
        copy(run, true);
        return;
      }
      // Few channels fill no vector, but a whole row of a window does.
      k.choose(
          isInside(block.batch, m),
          [&] { return copy(c.depth / shapeOf(c.rhs)[0], false); },
          [&] { return copy(run, true); });
    });
  }

  /// Whether a pixel's window has no padding in it.
  Val isInside(const Expr &batch, const Expr &pixel) {
    Index first = c.lhsIndex(batch, pixel, 0),
          last = c.lhsIndex(batch, pixel, c.depth - 1);
    Shape size = shapeOf(c.lhs);
    return k.less(-1, first[1]) & k.less(-1, first[2]) &
           k.less(last[1], size[1]) & k.less(last[2], size[2]);
  }

  void packRhs(const Block &block, const Expr &firstPanel, const Expr &count,
               const Expr &start, const Expr &depth) {
    Expr first = firstPanel * tile.columns;
    Expr columns =
        k.minimum(c.columns - block.firstPanel * tile.columns - first,
                  count * tile.columns);
    k.forEach(depth, [&](const Expr &step) {
      // Idle lanes are multiplied too, and subnormal junk there would be slow.
      if (!c.columns.isMultipleOf(tile.columns))
        k.store(rhsBlock,
                ((count - 1) * blockDepth + step) * tile.columns +
                    lanes(tile.columns),
                k.splat(Arithmetic::registerType(c.accumulator), 0));
      k.forEachVector(columns, width, [&](const Expr &column) {
        Index index = c.rhsIndex(block.batch, k.within(start + step, c.depth),
                                 columnAt(block, first + column));
        k.store(rhsBlock,
                (column / tile.columns * blockDepth + step) * tile.columns +
                    column % tile.columns,
                k.elements.at(c.rhs, index, c.accumulator));
      });
    });
  }

  Expr rowAt(const Block &block, const Expr &row) {
    return k.within(block.firstRow + row, c.rows);
  }
  Expr columnAt(const Block &block, const Expr &column) {
    return k.within(block.firstPanel * tile.columns + column, c.columns);
  }
  int64_t packedRowStride() const { return blockDepth + 16; }

  Buffer inMemory(Value tensor, ArrayRef<Expr> index) {
    Elemental::Place place = *k.elements.locate(tensor, index);
    return k.offset(place.buffer, place.position);
  }

  Buffer packedPanel(const Block &block, const Expr &panel, const Expr &start) {
    Buffer first =
        inMemory(c.rhs, c.rhsIndex(block.batch, 0,
                                   (block.firstPanel + panel) * tile.columns));
    return k.offset(first, start * tile.columns);
  }

  /// Whether the right operand lies in memory as whole panels.
  bool isPacked() {
    Expr step = probe(0, c.depth),
         column = probe(1, panels) * tile.columns + lanes(tile.columns);
    Index index = c.rhsIndex(probe(2, c.batch), step, column);
    Element element = lookThroughViews(c.rhs, index);
    Expr first = lookThroughViews(
                     c.rhs, c.rhsIndex(probe(2, c.batch), 0, atLane(column, 0)))
                     .position;
    return k.elements.locate(c.rhs, index) &&
           element.position ==
               first + step * tile.columns + lanes(tile.columns) &&
           element.position.bounds().max <
               elementCount(element.tensor).bounds().min;
  }

  /// The stride of the left operand's rows, if tiles can read it where it lies.
  std::optional<int64_t> directRowStride() {
    std::optional<StridedView> view =
        c.convolution ? std::nullopt : asStridedView(c.lhs);
    if (!view || c.element != c.accumulator ||
        !isa<BlockArgument>(view->tensor) || view->strides[2] != 1)
      return std::nullopt;
    std::optional<int64_t> stride = view->strides[1].constant();
    // Rows that are whole pages apart would evict each other.
    bool conflicts = stride && *stride * bytesOf(c.element) % 4096 == 0 &&
                     blockRows > tile.rows;
    return stride && *stride >= 0 && !conflicts ? stride : std::nullopt;
  }

  /// Lower blocks read the right operand more often, but give each thread work.
  int64_t chooseBlockRows() {
    int64_t most = mostBlockRows;
    while (rhsIsPacked && most / 2 >= leastBlockRows &&
           (c.batch * ceilDiv(c.rows, most) * panels).bounds().max <
               2 * plannedThreads(k.target))
      most /= 2;
    most = choices.pick("block_rows", most, multiplesOf(4, 1024));
    return balancedBlock(c.rows, most, tile.rows);
  }

  int64_t chooseBlockDepth() {
    bool streams = blockRows == tile.rows && rhsIsPacked;
    int64_t most = choices.pick("block_depth",
                                streams ? mostStreamedDepth : mostBlockDepth,
                                multiplesOf(16, mostStreamedDepth));
    // Blocks hold whole runs of a convolution's channels, or parts of one.
    int64_t run = c.convolution && !streams ? c.depthRun.divisor() : width;
    while (run > most && run % 2 == 0)
      run /= 2;
    return balancedBlock(c.depth, most, run > most ? width : run);
  }

  int64_t chooseBlockPanels() {
    int64_t most =
        choices.pick("block_columns", mostBlockColumns, multiplesOf(16, 2048));
    return std::min(std::max<int64_t>(most / tile.columns, 1),
                    panels.bounds().max);
  }

  Contraction c;
  CpuKernel k;
  Choices choices;
  RegisterTile tile;
  int64_t width;
  Expr panels;
  bool rhsIsPacked;
  int64_t blockRows, blockDepth, blockPanels, groupPanels;
  std::optional<int64_t> lhsRowStride;

  Buffer sums, lhsBlock, rhsBlock;
};

/// Stores a weight as [batch, panel, depth, column in the panel]. So too any
/// other right operand that several blocks of rows would each pack.
void packWeight(Operation *op, RewriterBase &rewriter, const Target &target) {
  Contraction c(op);
  if (!isKnownAtLoad(c.rhs) && c.rows.bounds().min <= 2 * mostBlockRows)
    return;
  Choices choices(op, cpuMatmul);
  int64_t width = chooseTile(choices, c, target).columns;
  Shape padded = {c.batch, c.depth, roundUp(c.columns, width)};
  GraphBuilder graph(rewriter, op->getLoc());
  Value panels = graph.reshape(graph.padHigh(c.rhsAsMatrices(rewriter), padded),
                               {c.batch, c.depth, padded[2] / width, width});
  Value packed =
      graph.reshape(storeInOrder(rewriter, panels, {0, 2, 1, 3}), padded);
  op->setOperand(1, c.rhsFromMatrices(
                        rewriter, graph.slice(packed, {0, 0, 0},
                                              {c.batch, c.depth, c.columns})));
}

bool accepts(Operation *op, const Target &) {
  if (!Contraction::matches(op))
    return false;
  Contraction c(op);
  // A depthwise convolution has no columns to share a left element.
  return !c.accumulator.isInteger(1) && c.depth != 0 &&
         c.columns.bounds().max > 2;
}

} // namespace

const Template cpuMatmul = {
    .accepts = accepts,
    .rule = {FusionRule::Role::Anchor, FusionRule::Reads::Repeatedly},
    .emit = [](Job &job, Operation *op) { Matmul(job, op).emit(); },
    .prepare = packWeight,
    .name = "matmul",
    .parameters = parameters,
};

} // namespace ferrule::generator
