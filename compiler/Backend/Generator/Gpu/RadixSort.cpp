// A stable radix sort of long rows on a GPU, from the least significant digit.
//
// Each digit takes three kernels. One counts its values in every tile, and one
// turns the counts into running totals over the tiles of a row. The last ranks
// a tile's records, gathers them by digit in shared memory, and writes each
// group where the totals say.

#include "compiler/Backend/Generator/Gpu/RadixSort.h"

#include "compiler/Backend/Generator/Gpu/GpuKernel.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/IR/TypeUtilities.h"

namespace ferrule::generator {
namespace {

/// A block has a thread for each value of a digit.
constexpr int64_t radix = SortKey::radix, threads = radix,
                  warps = threads / warpSize;
constexpr int64_t mostTiles = 1 << 18;

/// The sum of `value` over this thread and those before it in its warp.
Val scanWarp(GpuKernel &k, Val value) {
  Type word = value.type();
  for (int64_t distance = 1; distance < warpSize; distance *= 2) {
    Val earlier = k.wrap(NVVM::ShflOp::create(
        k.builder, word, k.splat(word, -1), value, value.literal(distance),
        k.splat(word, 0), NVVM::ShflKind::up, UnitAttr()));
    value =
        select(k.less(k.thread % warpSize, distance), value, value + earlier);
  }
  return value;
}

/// The sum over the threads before this one in its block, and over all.
std::pair<Val, Val> scanBlock(GpuKernel &k, Val value) {
  Buffer sums = k.shared(value.type(), warps);
  Val inWarp = scanWarp(k, value);
  k.when(k.less(warpSize - 2, k.thread % warpSize),
         [&] { k.store(sums, k.thread / warpSize, inWarp); });
  k.barrier();
  Val before = inWarp - value, total = value.literal(int64_t{0});
  for (int64_t warp : llvm::seq(warps)) {
    Val sum = k.load(sums, warp);
    before = before + select(k.less(warp, k.thread / warpSize), sum, 0);
    total = total + sum;
  }
  return {before, total};
}

/// The lanes of this warp that have the same digit, as a mask.
Val lanesLike(GpuKernel &k, const Expr &digit) {
  Type word = k.builder.getI32Type();
  Val value = k.emit(digit).resize(word), alike = k.splat(word, -1);
  for (int64_t bit : llvm::seq(SortKey::digitBits)) {
    Val isSet = notEqual(value & (1 << bit), 0);
    Val others = k.wrap(NVVM::VoteSyncOp::create(
        k.builder, word, k.splat(word, -1), isSet, NVVM::VoteSyncKind::ballot));
    alike = alike & select(isSet, others, ~others);
  }
  return alike;
}

class RadixSort {
public:
  RadixSort(Job &job, ValueRange operands, const SortKey &key)
      : job(job), operands(operands), key(key), shape(shapeOf(operands[0])),
        length(shape.back()), rows(product(ArrayRef(shape).drop_back())),
        word(IntegerType::get(job.segment.getContext(), 32)) {
    int64_t words = 0;
    for (Value operand : operands)
      words +=
          llvm::divideCeilSigned(bytesOf(getElementTypeOrSelf(operand)), 4);
    perThread = std::max<int64_t>(16 / words, 1);
    tile = perThread * threads;
    tiles = ceilDiv(length, tile);
  }

  bool emit() {
    int64_t allTiles = (rows * tiles).bounds().max;
    if (allTiles > mostTiles || operands.size() > 8)
      return false;
    totalsOffset = allTiles * radix * 4;
    job.lowering.workspaceBytes = totalsOffset + rows.bounds().max * radix * 4;
    for (int64_t place : llvm::seq(key.digits())) {
      count(place);
      accumulate();
      move(place);
    }
    return true;
  }

private:
  /// By row, digit and tile.
  Buffer counts(Kernel &k) const { return k.workspace(word, 0); }
  /// By row and digit.
  Buffer totals(Kernel &k) const { return k.workspace(word, totalsOffset); }

  /// Where a pass writes. The last writes the results.
  Arrays arraysAfter(Kernel &k, int64_t place) const {
    return Arrays(ArrayRef(k.outputs).slice(
        (key.digits() - 1 - place) % 2 * operands.size(), operands.size()));
  }

  /// This thread's `item`th position in the tile. A warp's are consecutive.
  Expr slotOf(GpuKernel &k, int64_t item) const {
    return (k.thread / warpSize * perThread + item) * warpSize +
           k.thread % warpSize;
  }

  struct Record {
    Vals values;
    Val exists;
    Expr digit;
  };

  /// Past the end of the row are records with the last digit, so they stay
  /// last.
  SmallVector<Record> loadTile(GpuKernel &k, ArrayRef<Expr> block,
                               int64_t place) const {
    SmallVector<Record> records(perThread);
    for (auto [item, record] : llvm::enumerate(records)) {
      Expr position = block[1] * tile + slotOf(k, static_cast<int64_t>(item));
      record.exists =
          (length % tile) == 0 ? k.less(0, 1) : k.less(position, length);
      Index index = delinearize(block[0], ArrayRef(shape).drop_back());
      index.push_back(k.minimum(position, length - 1));
      if (place > 0)
        record.values =
            loadRecord(k, arraysAfter(k, place - 1), linearize(index, shape));
      else
        for (Value operand : operands)
          record.values.push_back(k.elements.at(operand, index));
    }
    for (Record &record : records)
      record.digit = SortKey::digit(
          k, select(record.exists, key.bits(k, record.values), -1), place);
    return records;
  }

  void count(int64_t place) {
    GpuKernel k(job, "count_digits", threads);
    Index block = delinearize(k.launch(rows * tiles), {rows, tiles});
    // Each warp has its own counters, so that fewer additions collide.
    Buffer histogram = k.shared(word, warps * radix);
    for (int64_t warp : llvm::seq(warps))
      k.store(histogram, warp * radix + k.thread, k.splat(word, 0));
    k.barrier();
    k.waitForInputs();
    for (const Record &record : loadTile(k, block, place))
      LLVM::AtomicRMWOp::create(
          k.builder, LLVM::AtomicBinOp::add,
          k.address(histogram, k.thread / warpSize * radix + record.digit),
          select(record.exists, k.splat(word, 1), 0),
          LLVM::AtomicOrdering::monotonic);
    k.barrier();
    Val sum = k.splat(word, 0);
    for (int64_t warp : llvm::seq(warps))
      sum = sum + k.load(histogram, warp * radix + k.thread);
    k.store(counts(k), (block[0] * radix + k.thread) * tiles + block[1], sum);
  }

  /// A block takes one value of the digit, and each thread a run of tiles.
  void accumulate() {
    GpuKernel k(job, "add_counts", threads);
    Expr line = k.launch(rows * radix), run = ceilDiv(tiles, threads);
    k.waitForInputs();
    Buffer own = k.offset(counts(k), line * tiles + k.thread * run);
    Expr size = k.minimum(tiles - k.thread * run, run);
    Val sum =
        k.fold(size, k.splat(word, 0), [&](const Expr &i, ArrayRef<Val> s) {
          return Vals{s[0] + k.load(own, i)};
        })[0];
    auto [before, total] = scanBlock(k, sum);
    k.fold(size, before, [&](const Expr &i, ArrayRef<Val> s) {
      Val next = s[0] + k.load(own, i);
      k.store(own, i, s[0]);
      return Vals{next};
    });
    k.when(k.less(k.thread, 1), [&] { k.store(totals(k), line, total); });
  }

  void move(int64_t place) {
    GpuKernel k(job, "move_by_digit", threads);
    k.setResidentBlocks(3);
    Index block = delinearize(k.launch(rows * tiles), {rows, tiles});
    Buffer counters = k.shared(word, warps * radix),
           shifts = k.shared(word, radix);
    Arrays staged;
    for (Value operand : operands)
      staged.push_back(k.shared(getElementTypeOrSelf(operand), tile));
    for (int64_t warp : llvm::seq(warps))
      k.store(counters, warp * radix + k.thread, k.splat(word, 0));
    k.barrier();
    k.waitForInputs();

    SmallVector<Record> records = loadTile(k, block, place);
    Expr line = block[0] * radix + k.thread;
    Val inRow = k.load(totals(k), line);
    Val inEarlierTiles = k.load(counts(k), line * tiles + block[1]);
    Buffer ownCounters = k.offset(counters, k.thread / warpSize * radix);
    Vals ranks = rankInWarp(k, records, ownCounters);
    k.barrier();

    // Each thread now speaks for one digit. Its counters become the positions
    // in the tile where each warp's records with that digit start.
    Vals inEarlierWarps;
    Val inTile = k.splat(word, 0);
    for (int64_t warp : llvm::seq(warps)) {
      inEarlierWarps.push_back(inTile);
      inTile = inTile + k.load(counters, warp * radix + k.thread);
    }
    Val start = scanBlock(k, inTile).first;
    for (int64_t warp : llvm::seq(warps))
      k.store(counters, warp * radix + k.thread, start + inEarlierWarps[warp]);
    k.store(shifts, k.thread,
            scanBlock(k, inRow).first + inEarlierTiles - start);
    k.barrier();

    for (auto [record, rank] : llvm::zip_equal(records, ranks)) {
      Expr slot =
          k.bind(k.load(ownCounters, record.digit) + rank, {0, tile - 1});
      for (auto [array, value] : llvm::zip_equal(staged, record.values))
        k.store(array, slot, value);
    }
    k.barrier();

    for (int64_t item : llvm::seq(perThread)) {
      Expr slot = item * threads + k.thread;
      k.when(k.less(block[1] * tile + slot, length), [&] {
        Expr digit =
            SortKey::digit(k, key.bits(k, loadRecord(k, staged, slot)), place);
        Val position = k.load(shifts, digit) + k.emit(slot).resize(word);
        copyRecord(k, staged, slot, arraysAfter(k, place),
                   block[0] * length +
                       k.bind(position, {0, length.bounds().max - 1}));
      });
    }
  }

  /// How many earlier records of the warp have each one's digit.
  static Vals rankInWarp(GpuKernel &k, ArrayRef<Record> records,
                         const Buffer &counters) {
    Type word = counters.element;
    Val all = k.splat(word, -1);
    Val lower = ~(all << k.emit(k.thread % warpSize).resize(word));
    Vals ranks;
    for (const Record &record : records) {
      Val alike = lanesLike(k, record.digit);
      Val earlier = k.load(counters, record.digit);
      NVVM::SyncWarpOp::create(k.builder, all);
      // The lanes that share a counter all write the same number.
      k.store(counters, record.digit, earlier + alike.apply<LLVM::CtPopOp>());
      NVVM::SyncWarpOp::create(k.builder, all);
      ranks.push_back(earlier + (alike & lower).apply<LLVM::CtPopOp>());
    }
    return ranks;
  }

  Job &job;
  ValueRange operands;
  const SortKey &key;
  Shape shape;
  Expr length, rows, tiles;
  Type word;
  int64_t perThread, tile, totalsOffset = 0;
};

} // namespace

bool emitRadixSort(Job &job, ValueRange operands, const SortKey &key) {
  return RadixSort(job, operands, key).emit();
}

} // namespace ferrule::generator
