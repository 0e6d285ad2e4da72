#include "compiler/Backend/Generator/Gpu/AttentionTiles.h"

#include "compiler/Backend/Generator/Arithmetic/Primitives.h"
#include "compiler/Backend/Generator/Gpu/TensorCore.h"
#include "compiler/Dialect/Ferrule/FerruleOps.h"

#include <cmath>
#include <numbers>

namespace ferrule::generator {
namespace {

/// What the keys and values in use may take of the L2 cache.
constexpr int64_t cacheBytes = 16 << 20;

/// Combines as a tree, whose branches run side by side.
Val reduceTree(ArrayRef<Val> values, function_ref<Val(Val, Val)> combine) {
  if (values.size() == 1)
    return values.front();
  Val first = reduceTree(values.take_front(values.size() / 2), combine);
  return combine(first,
                 reduceTree(values.drop_front(values.size() / 2), combine));
}

/// The thread's elements of one of its two rows.
Vals rowOf(ArrayRef<Val> blocks, int64_t half) {
  Vals elements;
  for (Val block : blocks)
    elements.append({block.lane(2 * half), block.lane(2 * half + 1)});
  return elements;
}

/// A factor for each row, spread over the lanes of a block.
Val forBlock(ArrayRef<Val> perRow) {
  return concatenate({perRow[0], perRow[0], perRow[1], perRow[1]});
}

/// What takes a row's products to exponents of 2, given a peak so scaled. A
/// fused multiply-add leaves the peak's own exponent at that peak's rounding
/// error, which for a vast one would overflow. Scores are too coarse by then to
/// notice a factor under 2, so there it is a power of two, and rounds nothing.
Val slopeAt(Val scaledPeak, double toExponent) {
  constexpr double vast = 0x1p26;
  return select(absolute(scaledPeak) < vast, scaledPeak.literal(toExponent),
                std::exp2(std::ceil(std::log2(toExponent))));
}

/// Two neighbouring threads each have a word of two blocks. Afterwards the
/// first has both words of the first block, and the second those of the second.
Val tradeWords(GpuKernel &k, Val ofFirst, Val ofSecond) {
  Val isFirst = k.less(k.thread % 2, 1);
  Val received = k.shuffleXor(select(isFirst, ofSecond, ofFirst), 1);
  return concatenate({select(isFirst, ofFirst, received),
                      select(isFirst, received, ofSecond)});
}

} // namespace

SmallVector<int64_t> sectionSizes(const Attention &a) {
  SmallVector<int64_t> sizes{1};
  int64_t fitting = cacheBytes / bytesOf(a.element) / (a.depth + a.valueDepth) /
                    a.keys.bounds().max;
  for (int64_t size = 2; a.op.getCausal() && size <= fitting; ++size)
    if ((a.batch * a.keyHeads).isMultipleOf(size))
      sizes.push_back(size);
  return sizes;
}

RowTile tileInOrder(const Attention &a, const Expr &heads, const Expr &tiles,
                    int64_t section, const Expr &position) {
  Index place =
      delinearize(position, {a.batch * heads / section, tiles, section});
  Index head = delinearize(place[0] * section + place[2], {a.batch, heads});
  return {head[0], head[1], a.op.getCausal() ? tiles - 1 - place[1] : place[1]};
}

Expr keysSeenBy(Kernel &k, const Attention &a, const Expr &query) {
  return a.op.getCausal() ? k.minimum(a.keys, query + 1) : a.keys;
}

Vals asBlocks(ArrayRef<Val> scalars) {
  Vals blocks;
  for (; !scalars.empty(); scalars = scalars.drop_front(4))
    blocks.push_back(concatenate(scalars.take_front(4)));
  return blocks;
}

Vals FragmentSoftmax::initialState(GpuKernel &k) {
  Val peak = k.splat(k.builder.getF32Type(), unseen);
  return {peak, peak, peak.literal(0.0), peak.literal(0.0)};
}

FragmentSoftmax::FragmentSoftmax(GpuKernel &k, const Attention &a,
                                 const Expr &firstRow, const Expr &rowCount,
                                 function_ref<Index(const Expr &)> rowAt)
    : k(k), a(a) {
  for (int64_t half : {0, 1}) {
    Expr row = firstRow + fragmentRow(k, half);
    rows[half] = rowAt(k.minimum(row, rowCount - 1));
    exists[half] = k.less(row, rowCount);
  }
}

bool FragmentSoftmax::defersScale() const {
  return !a.element.isF32() && hasPlainScores(a.op) &&
         a.op.getScale().convertToDouble() > 0;
}

Vals FragmentSoftmax::score(ArrayRef<Val> products,
                            const Expr &firstKey) const {
  if (defersScale())
    return Vals(products);
  int64_t width = a.keys.isMultipleOf(2) ? 2 : 1;
  Vals scores;
  for (auto [number, block] : llvm::enumerate(products)) {
    Vals parts;
    for (int64_t lane = 0; lane < 4; lane += width) {
      Expr key = firstKey + 8 * static_cast<int64_t>(number) +
                 fragmentColumn(k) + lane % 2;
      key = k.minimum(key, a.keys - width) + lanes(width);
      parts.push_back(
          a.score(k, block.slice(lane, width), rows[lane / 2], key));
    }
    scores.push_back(concatenate(parts));
  }
  return scores;
}

Vals FragmentSoftmax::hideUnseen(ArrayRef<Val> scores,
                                 const Expr &firstKey) const {
  // Counting from the thread's first key leaves comparisons with constants.
  Vals ends;
  for (const Index &row : rows)
    ends.push_back(
        k.emit(keysSeenBy(k, a, row[1]) - firstKey - fragmentColumn(k)));
  Vals visible;
  for (auto [number, block] : llvm::enumerate(scores)) {
    Vals parts;
    for (int64_t lane : llvm::seq(4))
      parts.push_back(select(ends[lane / 2] > 8 * number + lane % 2,
                             block.lane(lane), unseen));
    visible.push_back(concatenate(parts));
  }
  return visible;
}

Val FragmentSoftmax::absorb(MutableArrayRef<Val> scores,
                            MutableArrayRef<Val> state) const {
  // A deferred scale takes the peak, too, to the exponent of 2.
  double toExponent = a.op.getScale().convertToDouble() * std::numbers::log2e;
  Vals bases, decays, slopes;
  for (int64_t half : {0, 1}) {
    Val peak = reduceTree(rowOf(scores, half), higher);
    for (int64_t mask : {1, 2})
      peak = higher(peak, k.shuffleXor(peak, mask));
    if (defersScale())
      peak = peak * slopeAt(peak * toExponent, toExponent);
    Val old = state[half];
    state[half] = higher(old, peak);
    Val base = bases.emplace_back(baseline(state[half]));
    decays.push_back(defersScale() ? k.arithmetic.exp2(old - base)
                                   : weigh(k, old, base));
    if (defersScale())
      slopes.push_back(slopeAt(base, toExponent));
  }
  Val base = forBlock(bases);
  for (Val &block : scores)
    block = defersScale()
                ? k.arithmetic.exp2(multiplyAdd(block, forBlock(slopes), -base))
                : weigh(k, block, base);
  for (int64_t half : {0, 1}) {
    Val sum =
        reduceTree(rowOf(scores, half), [](Val x, Val y) { return x + y; });
    state[2 + half] = multiplyAdd(state[2 + half], decays[half], sum);
  }
  return forBlock(decays);
}

Val FragmentSoftmax::totalOf(ArrayRef<Val> state, int64_t half) const {
  Val total = state[2 + half];
  for (int64_t mask : {1, 2})
    total = total + k.shuffleXor(total, mask);
  return total;
}

void FragmentSoftmax::finishSplit(ArrayRef<Val> sums, ArrayRef<Val> state,
                                  const KeySplits &splits,
                                  const Expr &split) const {
  for (int64_t half : {0, 1}) {
    Val peak = defersScale() ? state[half] * std::numbers::ln2 : state[half];
    Val total = totalOf(state, half);
    k.when(exists[half], [&] {
      for (int64_t i : llvm::seq(a.valueDepth / 8))
        splits.store(k, rows[half], split, 8 * i + fragmentColumn(k) + lanes(2),
                     {peak, total, sums[i].slice(2 * half, 2)});
    });
  }
}

void FragmentSoftmax::finish(ArrayRef<Val> sums, ArrayRef<Val> state) const {
  // Trading makes runs of four columns, so that a store fills whole sectors.
  int64_t blocks = a.valueDepth / 8;
  bool trades = blocks % 2 == 0 && !a.element.isF32();
  Expr column = trades ? k.thread % 2 * 8 + k.thread % 4 / 2 * 4 + lanes(4)
                       : fragmentColumn(k) + lanes(2);
  for (int64_t half : {0, 1}) {
    Val normalizer = a.normalizer(k, totalOf(state, half));

    Vals words;
    for (Val block : sums.take_front(blocks)) {
      Val pair = k.arithmetic.toMemory(block.slice(2 * half, 2) * normalizer,
                                       a.element);
      words.push_back(pair.bitcast(k.builder.getI32Type()));
    }
    Vals runs;
    for (int64_t i = 0; i < blocks; i += trades ? 2 : 1)
      runs.push_back(trades ? tradeWords(k, words[i], words[i + 1]) : words[i]);
    k.when(exists[half], [&] {
      for (auto [i, run] : llvm::enumerate(runs)) {
        Val bits = run.bitcast(Arithmetic::memoryType(a.element));
        k.finish(
            a.op.getResult(),
            elementIn(rows[half],
                      (trades ? 16 : 8) * static_cast<int64_t>(i) + column),
            k.arithmetic.fromMemory(bits, a.element), a.element);
      }
    });
  }
}

} // namespace ferrule::generator
