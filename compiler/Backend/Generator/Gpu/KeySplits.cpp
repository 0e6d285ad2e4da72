#include "compiler/Backend/Generator/Gpu/KeySplits.h"

#include <numeric>

namespace ferrule::generator {
namespace {

constexpr int64_t mergingThreads = 128;
/// The partials that one thread of the merging kernel loads.
constexpr int64_t loadsPerThread = 4;
/// More cost the merging kernel more than they save.
constexpr int64_t maxSplits = 64;
constexpr int64_t maxSlots = 1 << 19;
constexpr int64_t f32Bytes = 4;

Shape rowsOf(const Attention &a) {
  return {a.batch, a.queries, a.keyHeads * a.group};
}

int64_t mostRows(const Attention &a) {
  return std::max<int64_t>(product(rowsOf(a)).bounds().max, 1);
}

/// Merges `count` partials in a fixed order. Each aligned group of `sharers`
/// threads divides them up, and all of it gets the result.
Partial merge(GpuKernel &k, int64_t count, int64_t sharers,
              function_ref<Partial(const Expr &)> partialAt) {
  SmallVector<Partial> own;
  for (int64_t first = 0; first < count; first += sharers) {
    Expr number = first + k.thread % sharers;
    Partial &partial =
        own.emplace_back(partialAt(k.minimum(number, count - 1)));
    partial.peak = select(k.less(number, count), partial.peak, unseen);
  }
  Val peak = own.front().peak;
  for (const Partial &partial : llvm::drop_begin(own))
    peak = higher(peak, partial.peak);
  for (int64_t mask = sharers / 2; mask > 0; mask /= 2)
    peak = higher(peak, k.shuffleXor(peak, mask));

  Val base = baseline(peak), total = peak.literal(0.0), mixed = total;
  for (const Partial &partial : own) {
    Val weight = weigh(k, partial.peak, base);
    total = multiplyAdd(weight, partial.total, total);
    mixed = multiplyAdd(weight, partial.mixed, mixed);
  }
  for (int64_t mask = sharers / 2; mask > 0; mask /= 2) {
    total = total + k.shuffleXor(total, mask);
    mixed = mixed + k.shuffleXor(mixed, mask);
  }
  return {peak, total, mixed};
}

} // namespace

void PartialArray::store(Kernel &k, const Expr &slot, const Expr &column,
                         const Partial &partial) const {
  k.store(mixed, slot * columns + column, partial.mixed);
  k.when(k.less(atLane(column, 0), 1), [&] {
    k.store(statistics, slot * 2 + lanes(2),
            concatenate({partial.peak, partial.total}));
  });
}

Partial PartialArray::load(Kernel &k, const Expr &slot,
                           const Expr &column) const {
  Val pair = k.load(statistics, slot * 2 + lanes(2));
  return {pair.lane(0), pair.lane(1), k.load(mixed, slot * columns + column)};
}

int64_t mergedWidth(const Attention &a) {
  return std::gcd<int64_t>(a.valueDepth, 4);
}

void mergeRows(GpuKernel &k, const Attention &a, const Expr &rows,
               const Expr &thread, int64_t count, int64_t sharers,
               const PartialArray &partials,
               function_ref<void(Expr row, Expr column, Partial)> use) {
  int64_t width = mergedWidth(a);
  Shape shape = {rows, a.valueDepth / width};
  // Spare threads repeat the last item, because shuffles need whole warps.
  Index place =
      delinearize(k.minimum(thread / sharers, product(shape) - 1), shape);
  Expr column = place[1] * width + lanes(width);
  Partial whole = merge(k, count, sharers, [&](const Expr &i) {
    return partials.load(k, place[0] * count + i, column);
  });
  k.when(k.less(thread / sharers, product(shape)) &
             k.less(k.thread % sharers, 1),
         [&] { use(place[0], column, whole); });
}

int64_t KeySplits::most(const Attention &a) {
  return std::clamp<int64_t>(maxSlots / mostRows(a), 1, maxSplits);
}

int64_t KeySplits::evenOut(int64_t steps, int64_t wanted) {
  return llvm::divideCeilSigned(steps, llvm::divideCeilSigned(steps, wanted));
}

KeySplits::KeySplits(Job &job, const Attention &a, int64_t count)
    : job(job), a(a), count(count) {
  if (count > 1)
    job.lowering.workspaceBytes = statisticsOffset() + slots() * 2 * f32Bytes;
}

int64_t KeySplits::slots() const { return mostRows(a) * count; }

int64_t KeySplits::statisticsOffset() const {
  return roundUp(slots() * a.valueDepth * f32Bytes, 256).constantTerm();
}

PartialArray KeySplits::inWorkspace(Kernel &k) const {
  Type f32 = k.builder.getF32Type();
  return {k.workspace(f32, statisticsOffset()), k.workspace(f32, 0),
          a.valueDepth};
}

void KeySplits::finish(Kernel &k, ArrayRef<Expr> row, const Expr &column,
                       const Partial &whole) const {
  k.finish(a.op.getResult(), elementIn(row, column),
           whole.mixed * a.normalizer(k, whole.total), k.builder.getF32Type());
}

void KeySplits::store(Kernel &k, ArrayRef<Expr> row, const Expr &split,
                      const Expr &column, const Partial &partial) const {
  if (count == 1)
    return finish(k, row, column, partial);
  inWorkspace(k).store(k, linearize(row, rowsOf(a)) * count + split, column,
                       partial);
}

void KeySplits::emitMerge() const {
  if (count == 1)
    return;
  GpuKernel k(job, "merge_attention", mergingThreads);
  // With registers to spare, ptxas starts all the loads at once.
  k.setResidentBlocks(1);
  Shape rows = rowsOf(a);
  int64_t sharers =
      powerOfTwoAbove(llvm::divideCeilSigned(count, loadsPerThread));
  Expr block = k.launch(ceilDiv(
      product(rows) * (a.valueDepth / mergedWidth(a)) * sharers, k.threads));
  k.waitForInputs();
  mergeRows(k, a, product(rows), block * k.threads + k.thread, count, sharers,
            inWorkspace(k),
            [&](const Expr &row, const Expr &column, const Partial &whole) {
              finish(k, delinearize(row, rows), column, whole);
            });
}

} // namespace ferrule::generator
