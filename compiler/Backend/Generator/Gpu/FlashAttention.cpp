// Attention on the tensor cores of sm_80 and later. A block keeps a tile of
// rows and walks the keys, copying the next tile of them while it uses this
// one. Each warp has rows of its own, so scores never leave their registers.
// Where the tiles are too few to fill the GPU, blocks divide up the keys too.

#include "compiler/Backend/Generator/Gpu/AttentionTiles.h"
#include "compiler/Backend/Generator/Gpu/TensorCore.h"
#include "compiler/Backend/Generator/Templates.h"

namespace ferrule::generator {
namespace {

constexpr Parameter parameters[] = {
    {"slabs", "The groups of 16 queries that a warp has"},
    {"tile_keys", "The keys of a step"},
};

constexpr Parameter splitParameters[] = {
    {"tile_keys", "The keys of a step"},
    {"splits", "The blocks that share a tile of queries"},
};

constexpr int64_t warps = 4;
constexpr int64_t maxDepth = 256;
constexpr int64_t sharedBytes = 96 << 10;

/// The blocks for each tile of rows that would fill the GPU.
int64_t splitsToFill(const Attention &a, const Target &target) {
  int64_t tiles = ceilDiv(a.rows(), warps * 16).bounds().max;
  int64_t wanted = 2 * multiprocessors(target) / a.mostKeyHeads() /
                   std::max<int64_t>(tiles, 1);
  return std::min(wanted, KeySplits::most(a));
}

struct Schedule {
  Schedule(const Attention &a, const Target &target, const Template &owner)
      : depth(roundUp(a.depth, 16).constantTerm()),
        valueDepth(roundUp(a.valueDepth, 16).constantTerm()) {
    int64_t widest = std::max(depth, valueDepth), keys = a.keys.bounds().max;
    // A second slab halves the reads of shared memory, and the number of
    // blocks.
    int64_t largeTiles =
        (a.batch * a.keyHeads * (a.rows() / (warps * 32))).bounds().max;
    slabs = widest <= (hasPlainScores(a.op) ? 128 : 64) &&
                    largeTiles >= 2 * multiprocessors(target)
                ? 2
                : 1;
    Choices choices(a.op, owner);
    bool isSplit = &owner == &gpuSplitAttention;
    if (!isSplit)
      slabs = choices.pick("slabs", slabs, between(1, widest <= 128 ? 2 : 1));
    tileRows = warps * slabs * 16;
    tileKeys = widest > 128 ? 32 : 64;
    if (widest <= 64 && slabs == 1 && keys <= 128)
      tileKeys = 128;
    if (keys < tileKeys)
      tileKeys = roundUp(keys, 16).constantTerm();
    // The queries, and two stages of keys and values, are in shared memory.
    int64_t room =
        (sharedBytes / 2 - tileRows * depth) / (2 * (depth + valueDepth));
    tileKeys = choices.pick(
        "tile_keys", tileKeys,
        multiplesOf(16, std::min<int64_t>({room, keys + 15, 128})));
    stages = keys > tileKeys ? 2 : 1;
    if (!isSplit)
      return;
    int64_t steps = llvm::divideCeilSigned(keys, tileKeys);
    splits = choices.pick("splits",
                          KeySplits::evenOut(steps, splitsToFill(a, target)),
                          between(1, std::min(steps, KeySplits::most(a))));
  }

  /// The head sizes, padded with zeros.
  int64_t depth, valueDepth;
  /// The groups of 16 rows that a warp has.
  int64_t slabs;
  int64_t tileRows, tileKeys, stages;
  int64_t splits = 1;
};

class FlashAttention {
public:
  FlashAttention(Job &job, const Attention &a, const Schedule &s,
                 const KeySplits &splits)
      : a(a), s(s), splits(splits), k(job, "flash_attention", warps * warpSize),
        tiles(ceilDiv(a.rows(), s.tileRows)),
        block(k.launch(a.batch * a.keyHeads * tiles * s.splits)),
        tile(tileInOrder(a, a.keyHeads, tiles, sectionSizes(a).back(),
                         block / s.splits)),
        split(block % s.splits),
        query{a.op.getQuery(), a.rows(), a.depth,
              [this](const Expr &row, const Expr &column) {
                return elementIn(rowAt(row), column);
              }},
        key(ofKeyHead(a.op.getKey(), a.depth)),
        value(ofKeyHead(a.op.getValue(), a.valueDepth)),
        queryTile(k, a.element, s.tileRows, s.depth,
                  query.bestOrder(k.elements)),
        keyTiles(k, a.element, s.tileKeys, s.depth, key.bestOrder(k.elements),
                 s.stages),
        valueTiles(k, a.element, s.tileKeys, s.valueDepth,
                   value.bestOrder(k.elements), s.stages) {}

  void emit() {
    Expr firstRow = tile.number * s.tileRows;
    Expr seenByAll = keysSeenBy(k, a, firstRow / a.group);
    Expr steps =
        ceilDiv(keysSeenBy(k, a, (firstRow + s.tileRows - 1) / a.group),
                s.tileKeys * s.splits);
    auto firstKeyOf = [&](const Expr &step) {
      return (split * steps + step) * s.tileKeys;
    };
    auto request = [&](const Expr &step) {
      keyTiles.stage(step % s.stages).fill(key, firstKeyOf(step), 0);
      valueTiles.stage(step % s.stages).fill(value, firstKeyOf(step), 0);
      commitCopies(k);
    };
    SmallVector<FragmentSoftmax, 2> softmaxes;
    Vals state;
    for (int64_t slab : llvm::seq(s.slabs)) {
      softmaxes.emplace_back(k, a, firstRow + slabRow(slab), a.rows(),
                             [&](const Expr &row) { return rowAt(row); });
      state.append(FragmentSoftmax::initialState(k));
      state.append(zeros(s.valueDepth));
    }

    k.waitForInputs();
    queryTile.fill(query, firstRow, 0);
    request(0);
    state = k.fold(steps, state, [&](const Expr &step, ArrayRef<Val> carried) {
      // Past the barrier, every warp is also done with the other stage.
      waitForCopies(k, 0);
      k.barrier();
      k.when(k.less(step + 1, steps), [&] { request(step + 1); });

      Expr firstKey = firstKeyOf(step);
      Vals next(carried);
      SmallVector<Vals, 2> scores =
          multiplyKeys(keyTiles.stage(step % s.stages));
      for (auto [slab, softmax] : llvm::enumerate(softmaxes)) {
        Vals all = softmax.score(scores[slab], firstKey);
        scores[slab] = k.choose(
            k.less(seenByAll, firstKey + s.tileKeys),
            [&] { return softmax.hideUnseen(all, firstKey); },
            [&] { return all; });
      }
      for (auto [slab, softmax] : llvm::enumerate(softmaxes)) {
        Val decay = softmax.absorb(scores[slab], statisticsIn(next, slab));
        for (Val &sum : sumsIn(next, slab))
          sum = sum * decay;
      }
      mixValues(scores, valueTiles.stage(step % s.stages), next);
      return next;
    });
    for (auto [slab, softmax] : llvm::enumerate(softmaxes))
      if (s.splits == 1)
        softmax.finish(sumsIn(state, slab), statisticsIn(state, slab));
      else
        softmax.finishSplit(sumsIn(state, slab), statisticsIn(state, slab),
                            splits, split);
  }

private:
  Index rowAt(const Expr &row) const {
    return a.rowAt(tile.sequence, tile.head, row);
  }
  /// The first row in the tile of one of this warp's slabs.
  Expr slabRow(int64_t slab) const {
    return (k.thread / warpSize * s.slabs + slab) * 16;
  }

  MatrixView ofKeyHead(Value tensor, int64_t columns) const {
    return {tensor, a.keys, columns,
            [this](const Expr &row, const Expr &column) {
              return Index{tile.sequence, row, tile.head, column};
            }};
  }

  Vals zeros(int64_t columns) {
    return Vals(columns / 8, k.splat(k.builder.getF32Type(), 0, 4));
  }

  // The loop carries each slab's statistics, and then its sums.
  MutableArrayRef<Val> partOf(MutableArrayRef<Val> state, size_t slab) const {
    return state.slice(slab * state.size() / s.slabs, state.size() / s.slabs);
  }
  MutableArrayRef<Val> statisticsIn(MutableArrayRef<Val> state,
                                    size_t slab) const {
    return partOf(state, slab).take_front(FragmentSoftmax::stateSize);
  }
  MutableArrayRef<Val> sumsIn(MutableArrayRef<Val> state, size_t slab) const {
    return partOf(state, slab).drop_front(FragmentSoftmax::stateSize);
  }

  /// sums[slab] += left[slab] * right, for 16 of `right`'s rows from `row` on.
  void accumulate(ArrayRef<Vals> left, const SharedTile &right, int64_t row,
                  function_ref<MutableArrayRef<Val>(size_t slab)> sums) {
    for (int64_t column = 0; column < right.columns; column += 16)
      for (auto [half, factor] : llvm::enumerate(right.loadRight(row, column)))
        for (auto [slab, fragment] : llvm::enumerate(left)) {
          Val &sum = sums(slab)[column / 8 + half];
          sum = multiplyFragments(k, a.element, fragment, factor, sum);
        }
  }

  SmallVector<Vals, 2> multiplyKeys(const SharedTile &keys) {
    SmallVector<Vals, 2> products(s.slabs, zeros(s.tileKeys));
    for (int64_t first = 0; first < s.depth; first += 16) {
      SmallVector<Vals, 2> queries;
      for (int64_t slab : llvm::seq(s.slabs))
        queries.push_back(queryTile.loadLeft(slabRow(slab), first));
      accumulate(queries, keys.transposed(), first,
                 [&](size_t slab) { return MutableArrayRef(products[slab]); });
    }
    return products;
  }

  void mixValues(ArrayRef<Vals> weights, const SharedTile &values,
                 MutableArrayRef<Val> state) {
    for (int64_t first = 0; first < s.tileKeys; first += 16) {
      SmallVector<Vals, 2> rounded;
      for (const Vals &blocks : weights)
        rounded.push_back(
            sumsAsLeft(k, a.element, blocks[first / 8], blocks[first / 8 + 1]));
      accumulate(rounded, values, first,
                 [&](size_t slab) { return sumsIn(state, slab); });
    }
  }

  const Attention &a;
  const Schedule &s;
  const KeySplits &splits;
  GpuKernel k;
  const Expr tiles, block;
  const RowTile tile;
  const Expr split;
  const MatrixView query, key, value;
  const SharedTile queryTile, keyTiles, valueTiles;
};

bool accepts(Operation *op, const Target &target) {
  std::optional<Attention> a = Attention::match(op, target);
  auto fits = [](int64_t depth) {
    return depth % chunkSize == 0 && depth <= maxDepth;
  };
  return a && target.computeCapability() >= 80 &&
         (a->element.isBF16() || a->element.isF16()) && fits(a->depth) &&
         fits(a->valueDepth);
}

/// Plain arithmetic is faster for very few rows, and reads a cache that has to
/// be concatenated as it lies. Full tiles that nearly fill the GPU are not
/// worth a second kernel.
bool acceptsSplit(Operation *op, const Target &target) {
  std::optional<Attention> a = Attention::match(op, target);
  if (!a || !accepts(op, target) || a->op.getCausal() ||
      (isConcatenation(a->op.getKey()) &&
       gpuDecodingAttention.accepts(op, target)))
    return false;
  int64_t rows = a->rows().bounds().max;
  return rows > 2 && a->keys.bounds().max >= (rows <= 4 ? 1024 : 512) &&
         splitsToFill(*a, target) >= (rows <= 32 ? 1 : 6);
}

template <const Template &Owner> void emit(Job &job, Operation *anchor) {
  std::optional<Attention> a = Attention::match(anchor, job.target);
  if (!a)
    return;
  Schedule schedule(*a, job.target, Owner);
  KeySplits splits(job, *a, schedule.splits);
  FlashAttention(job, *a, schedule, splits).emit();
  splits.emitMerge();
}

} // namespace

const Template gpuFlashAttention = {
    .accepts = accepts,
    .rule = {FusionRule::Role::Anchor, FusionRule::Reads::Repeatedly},
    .emit = emit<gpuFlashAttention>,
    .name = "flash_attention",
    .parameters = parameters,
};

const Template gpuSplitAttention = {
    .accepts = acceptsSplit,
    .rule = {FusionRule::Role::Anchor, FusionRule::Reads::Repeatedly},
    .emit = emit<gpuSplitAttention>,
    .benefit = [](Operation *, const Target &) -> int {
      return Benefit::tuned;
    },
    .name = "split_attention",
    .parameters = splitParameters,
};

} // namespace ferrule::generator
