#include "compiler/Backend/Generator/Gpu/RowGroups.h"

#include "compiler/Dialect/Ferrule/FerruleOps.h"

namespace ferrule::generator {

int64_t RowGroups::sharedBytes(int64_t count) {
  return 3 * roundUp(4 * (count + 2), 16).constantTerm();
}

RowGroups::RowGroups(GpuKernel &kernel, Value sizes, int64_t rows,
                     int64_t tileRows)
    : count(elementCount(sizes).constantTerm()), kernel(kernel), rows(rows),
      tileRows(tileRows) {
  GpuKernel &k = kernel;
  Type word = k.builder.getI32Type();
  int64_t entries = count + 2;
  Buffer wanted = k.shared(word, entries);
  firstRows = k.shared(word, entries);
  firstTiles = k.shared(word, entries);
  auto forEachEntry = [&](function_ref<void(const Expr &)> body) {
    k.forEach(ceilDiv(entries, k.threads), [&](const Expr &round) {
      Expr entry = round * k.threads + k.thread;
      k.when(k.less(entry, entries), [&] { body(k.within(entry, entries)); });
    });
    k.barrier();
  };

  k.waitForInputs();
  forEachEntry([&](const Expr &group) {
    Expr size =
        k.elements.clampedIndex(sizes, k.minimum(group, count - 1), 0, rows);
    k.store(wanted, group,
            select(k.less(group, count), k.emit(size).resize(word), rows));
  });
  forEachEntry([&](const Expr &group) {
    Vals totals =
        k.fold(group, Vals(2, k.splat(word, 0)),
               [&](const Expr &earlier, ArrayRef<Val> before) {
                 Val size = lesser(k.load(wanted, earlier), rows - before[0]);
                 return Vals{before[0] + size,
                             before[1] + (size + (tileRows - 1)) / tileRows};
               });
    k.store(firstRows, group, totals[0]);
    k.store(firstTiles, group, totals[1]);
  });
  int64_t mostTiles = std::min(rows, rows / tileRows + count + 1);
  paddedRows = k.bind(k.load(firstTiles, count + 1), {1, mostTiles}) * tileRows;
}

TileOrigin RowGroups::place(const TileOrigin &padded) const {
  GpuKernel &k = kernel;
  auto entry = [&](const Buffer &table, const Expr &group) {
    return k.bind(k.load(table, group), {0, rows});
  };
  // The last group that starts no later than the tile.
  Expr tile = padded.row / tileRows, group = 0;
  for (auto step = static_cast<int64_t>(llvm::bit_floor<uint64_t>(count));
       step > 0; step /= 2) {
    Expr next = k.minimum(group + step, count);
    group = k.bind(select(k.less(tile, entry(firstTiles, next)), k.emit(group),
                          k.emit(next)),
                   {0, count});
  }
  Expr row =
      entry(firstRows, group) + (tile - entry(firstTiles, group)) * tileRows;
  return {.batch = group,
          .row = k.within(row, rows),
          .column = padded.column,
          .endRow = entry(firstRows, group + 1)};
}

} // namespace ferrule::generator
