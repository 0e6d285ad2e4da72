// Attention on a CPU, with an online softmax: scores exist for one block of
// keys at a time.
//
// Everything is transposed so that the lanes of a vector are queries. Then keys
// and values are left operands, which need no packing, and the softmax needs no
// reduction across lanes.

#include "compiler/Backend/Generator/Core/AttentionScores.h"
#include "compiler/Backend/Generator/Cpu/FewQueries.h"
#include "compiler/Backend/Generator/Cpu/RegisterTile.h"
#include "compiler/Backend/Generator/Templates.h"
#include "compiler/Dialect/Fused/FusedOps.h"

namespace ferrule::generator {
namespace {

constexpr Parameter parameters[] = {
    RegisterTile::vectorsParameter,
    RegisterTile::rowsParameter,
    {"block_queries", "The most queries in a task"},
    {"block_keys", "The keys that are scored at a time"},
};

constexpr int64_t usualBlockKeys = 96;
constexpr int64_t leastBlockQueries = 64, mostBlockQueries = 256;
constexpr int64_t largestHead = 512;

class Attention {
public:
  Attention(Job &job, fused::AttentionOp op)
      : op(op), k(job, "attention"), f32(k.builder.getF32Type()) {
    Shape query = shapeOf(op.getQuery()), value = shapeOf(op.getValue());
    batch = query[0];
    heads = query[2];
    keys = value[1];
    headSize = query[3].constantTerm();
    valueSize = value[3].constantTerm();
    headsPerKey = heads / value[2];
    width = registerLanes(k.target, f32);
    // With few queries, the heads that share their keys read them together,
    // unless that leaves threads idle.
    bool keepsThreadsBusy =
        query[1].bounds().max > width / 2 ||
        (batch * value[2]).bounds().max >= plannedThreads(k.target);
    merged = query[1].bounds().max < leastBlockQueries && !op.getCausal() &&
                     keepsThreadsBusy
                 ? headsPerKey
                 : 1;
    queries = query[1] * merged;

    Choices choices(op, cpuAttention);
    tile = RegisterTile::of(k.target, f32,
                            /*narrow=*/queries.bounds().max <= width)
               .orScheduled(choices, k.target, f32);
    int64_t most = choices.pick("block_queries", chooseBlockQueries(),
                                multiplesOf(8, 512));
    blockQueries = static_cast<int64_t>(
        llvm::alignTo(std::min(queries.bounds().max, most), tile.columns));
    blockKeys =
        choices.pick("block_keys", usualBlockKeys, multiplesOf(tile.rows, 512));
    queryPanels = k.scratch(f32, blockQueries * headSize);
    keyBlock = k.scratch(f32, blockKeys * headSize);
    valueBlock = k.scratch(f32, blockKeys * valueSize);
    scores = k.scratch(f32, blockKeys * tile.columns);
    outPanels = k.scratch(f32, blockQueries * valueSize);
    maxima = k.scratch(f32, blockQueries);
    totals = k.scratch(f32, blockQueries);
  }

  void emit() {
    Shape grid = {batch, heads / merged, ceilDiv(queries, blockQueries)};
    Expr cycles = product(grid) * blockQueries * keys * (headSize + valueSize) /
                  (2 * width);
    int64_t few = width / 2;
    k.forEachTask(product(grid), cycles, [&](const Expr &number) {
      Index place = delinearize(number, grid);
      Expr first = place[2] * blockQueries;
      Task task{place[0], place[1], first,
                k.minimum(queries - first, blockQueries)};
      if (queries.bounds().min <= few)
        k.when(k.less(queries, few + 1), [&] {
          FewQueries(k, op, few)
              .attend(task.batch, task.count,
                      [&](const Expr &query) { return locate(task, query); });
        });
      if (queries.bounds().max > few)
        k.when(k.less(few, queries), [&] { attendInTiles(task); });
    });
  }

private:
  struct Task {
    Expr batch, head, first, count;
  };

  /// Each task copies the keys, so tasks are as large as leaves several to each
  /// thread.
  int64_t chooseBlockQueries() const {
    int64_t block = mostBlockQueries;
    while (block > leastBlockQueries &&
           (batch * (heads / merged) * ceilDiv(queries, block)).bounds().min <
               4 * plannedThreads(k.target))
      block /= 2;
    return block;
  }

  void attendInTiles(const Task &task) {
    start(task);
    Expr seen =
        op.getCausal() ? k.minimum(keys, task.first + task.count) : keys;
    k.forEach(ceilDiv(seen, blockKeys), [&](const Expr &block) {
      Expr firstKey = block * blockKeys,
           count = k.minimum(seen - firstKey, blockKeys);
      copyRows(task, op.getKey(), keyBlock, firstKey, count);
      copyRows(task, op.getValue(), valueBlock, firstKey, count);
      k.forEach(ceilDiv(task.count, tile.columns), [&](const Expr &panel) {
        attend(task, panel, firstKey, count);
      });
    });
    finish(task);
  }

  /// The position and the head of one of the task's queries.
  std::pair<Expr, Expr> locate(const Task &task, const Expr &query) {
    Expr number = k.within(task.first + query, queries);
    return {number / merged, task.head * merged + number % merged};
  }

  /// The place of (row, query) in panels that are `rows` deep.
  Expr inPanels(const Expr &query, const Expr &row, int64_t rows) const {
    return (query / tile.columns * rows + row) * tile.columns +
           query % tile.columns;
  }

  void fill(const Buffer &buffer, int64_t count, double value) {
    k.forEachVector(count, width, [&](const Expr &i) {
      k.store(buffer, i, k.splat(f32, value));
    });
  }

  void start(const Task &task) {
    fill(maxima, blockQueries, unseen);
    fill(totals, blockQueries, 0);
    fill(outPanels, blockQueries * valueSize, 0);
    // Lanes and rows past the end are computed too, and must not be slow junk.
    fill(queryPanels, blockQueries * headSize, 0);
    k.when(k.less(k.minimum(keys, task.first + task.count), blockKeys),
           [&] { fill(keyBlock, blockKeys * headSize, 0); });
    k.forEach(task.count, [&](const Expr &query) {
      auto [position, head] = locate(task, query);
      k.forEachVector(headSize, width, [&](const Expr &d) {
        k.store(
            queryPanels, inPanels(query, d, headSize),
            k.elements.at(op.getQuery(), {task.batch, position, head, d}, f32));
      });
    });
  }

  void copyRows(const Task &task, Value tensor, const Buffer &block,
                const Expr &firstKey, const Expr &count) {
    Expr size = shapeOf(tensor)[3], head = task.head * merged / headsPerKey;
    k.forEach(count, [&](const Expr &key) {
      Expr row = k.within(firstKey + key, keys);
      k.forEachVector(size, width, [&](const Expr &d) {
        k.store(block, key * size + d,
                k.elements.at(tensor, {task.batch, row, head, d}, f32));
      });
    });
  }

  /// Folds one block of keys into one panel of queries.
  void attend(const Task &task, const Expr &panel, const Expr &firstKey,
              const Expr &available) {
    Expr firstQuery = panel * tile.columns;
    Expr count = op.getCausal()
                     ? k.minimum(available, task.first + firstQuery +
                                                tile.columns - firstKey)
                     : available;
    k.when(k.less(0, count), [&] {
      Buffer out = k.offset(outPanels, firstQuery * valueSize);
      tile.multiply(k,
                    {.lhs = keyBlock,
                     .lhsRowStride = headSize,
                     .lhsDepthStride = 1,
                     .rhs = k.offset(queryPanels, firstQuery * headSize),
                     .out = scores,
                     .outRowStride = tile.columns,
                     .depth = headSize,
                     .accumulate = k.less(1, 0)},
                    roundUp(count, tile.rows), 0);
      if (!hasPlainScores(op))
        applyBiasAndMask(task, firstQuery, firstKey, count);
      softmax(task, firstQuery, firstKey, count, out);
      tile.multiply(k,
                    {.lhs = valueBlock,
                     .lhsRowStride = 1,
                     .lhsDepthStride = valueSize,
                     .rhs = scores,
                     .out = out,
                     .outRowStride = tile.columns,
                     .depth = count,
                     .accumulate = k.less(0, 1)},
                    valueSize, valueSize % tile.rows);
    });
  }

  void applyBiasAndMask(const Task &task, const Expr &firstQuery,
                        const Expr &firstKey, const Expr &count) {
    k.forEach(count, [&](const Expr &key) {
      k.forEachVector(k.minimum(task.count - firstQuery, tile.columns), width,
                      [&](const Expr &query) {
                        auto [position, head] =
                            locate(task, firstQuery + query);
                        Index index = {task.batch, head, position,
                                       k.within(firstKey + key, keys)};
                        Expr place = key * tile.columns + query;
                        k.store(scores, place,
                                scoreOf(k, op, k.load(scores, place), index));
                      });
    });
  }

  /// Turns scores into weights, and rescales what earlier blocks summed.
  void softmax(const Task &task, const Expr &firstQuery, const Expr &firstKey,
               const Expr &count, const Buffer &out) {
    Expr lane = lanes(tile.columns);
    auto at = [&](const Expr &row) { return row * tile.columns + lane; };
    Val before = k.load(maxima, firstQuery + lane);
    Val maximum =
        k.fold(count, before, [&](const Expr &key, ArrayRef<Val> state) {
          Val score = k.load(scores, at(key));
          if (hasPlainScores(op))
            score = score * op.getScale().convertToDouble();
          if (op.getCausal()) {
            Val lead =
                k.emit(k.maximum(firstKey + key - task.first - firstQuery, 0))
                    .resize(k.builder.getI32Type());
            score = select(k.emit(lane).resize(k.builder.getI32Type()) < lead,
                           unseen, score);
          }
          k.store(scores, at(key), score);
          return Vals{greater(score, state[0])};
        })[0];
    k.store(maxima, firstQuery + lane, maximum);

    Val shift = baseline(maximum);
    Val correction = k.arithmetic.exp(before - shift);
    Val total = k.fold(count, k.splat(f32, 0, tile.columns),
                       [&](const Expr &key, ArrayRef<Val> state) {
                         Val weight =
                             k.arithmetic.exp(k.load(scores, at(key)) - shift);
                         k.store(scores, at(key), weight);
                         return Vals{state[0] + weight};
                       })[0];
    k.store(totals, firstQuery + lane,
            multiplyAdd(k.load(totals, firstQuery + lane), correction, total));
    k.forEach(valueSize, [&](const Expr &d) {
      k.store(out, at(d), k.load(out, at(d)) * correction);
    });
  }

  void finish(const Task &task) {
    k.forEach(task.count, [&](const Expr &query) {
      auto [position, head] = locate(task, query);
      // With no keys, the result is an empty sum.
      Val total = select(k.less(0, keys), k.load(totals, query), 1);
      k.forEachVector(valueSize, width, [&](const Expr &d) {
        k.finish(op.getResult(), {task.batch, position, head, d},
                 k.load(outPanels, inPanels(query, d, valueSize)) / total, f32);
      });
    });
  }

  fused::AttentionOp op;
  CpuKernel k;
  Type f32;
  Expr batch, heads, keys, headsPerKey, merged, queries;
  int64_t headSize, valueSize, width, blockQueries, blockKeys;
  RegisterTile tile;
  Buffer queryPanels, keyBlock, valueBlock, scores, outPanels, maxima, totals;
};

bool accepts(Operation *any, const Target &) {
  auto op = dyn_cast<fused::AttentionOp>(any);
  auto fits = [](Value tensor) {
    Expr size = shapeOf(tensor)[3];
    return size.isConstant() && size.constantTerm() <= largestHead &&
           elementCount(tensor) != 0;
  };
  return op && fits(op.getKey()) && fits(op.getValue());
}

} // namespace

const Template cpuAttention = {
    .accepts = accepts,
    .rule = {FusionRule::Role::Anchor, FusionRule::Reads::Repeatedly},
    .emit =
        [](Job &job, Operation *op) {
          Attention(job, cast<fused::AttentionOp>(op)).emit();
        },
    .name = "attention",
    .parameters = parameters,
};

} // namespace ferrule::generator
