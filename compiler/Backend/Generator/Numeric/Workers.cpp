#include "compiler/Backend/Generator/Numeric/Workers.h"

#include "compiler/Backend/Generator/Cpu/CpuKernel.h"
#include "compiler/Backend/Generator/Gpu/GpuKernel.h"
#include "compiler/Dialect/Ferrule/FerruleOps.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/IR/TypeUtilities.h"

#include <bit>

namespace ferrule::generator {
namespace {

/// An odd stride spreads a column over the banks, or the sets of a cache.
int64_t strideOf(int64_t columns) { return columns | 1; }

int64_t partsOf(Value tensor) { return shapeOf(tensor).back().constantTerm(); }

/// The least power of two that holds `count`, up to `limit`.
int64_t widthFor(int64_t count, int64_t limit) {
  return std::bit_ceil<uint64_t>(std::min(count, limit));
}

} // namespace

Expr Tile::placeOf(const Expr &row, const Expr &column, int64_t part) const {
  return ((row + part * rows) * strideOf(columns) + column) * width +
         lanes(width);
}

Number Tile::operator()(const Expr &row, const Expr &column) const {
  Number z;
  for (int64_t part : llvm::seq(parts))
    z.parts.push_back(k.load(memory, placeOf(row, column, part)));
  return z;
}

void Tile::set(const Expr &row, const Expr &column, const Number &z) const {
  for (int64_t part : llvm::seq(parts))
    k.store(memory, placeOf(row, column, part), z.parts[part]);
}

void Workers::run(Job &job, StringRef name, const Problems &problems,
                  function_ref<void(Workers &)> algorithm) {
  if (job.target.isCuda())
    return runOnGpu(job, name, problems, algorithm);
  CpuKernel k(job, name);
  runOnCpu(k, problems, algorithm);
}

void Workers::runOnCpu(CpuKernel &k, const Problems &problems,
                       function_ref<void(Workers &)> algorithm) {
  Type element = getElementTypeOrSelf(problems.model);
  int64_t parts = partsOf(problems.model),
          cycles = problems.work * parts * parts;
  int64_t width =
      widthFor(problems.count.bounds().max, registerLanes(k.target, element));
  Workers workers(k);
  for (auto [rows, columns] : problems.tiles) {
    Buffer memory =
        k.scratch(element, parts * rows * strideOf(columns) * width);
    workers.tiles.push_back({k, memory, rows, columns, parts, width});
    cycles += parts * rows * columns * width;
  }
  Expr tasks = ceilDiv(problems.count, width);
  k.forEachTask(tasks, tasks * cycles, [&](const Expr &task) {
    for (int64_t lane : llvm::seq(width))
      workers.problems.push_back(
          k.minimum(task * width + lane, problems.count - 1));
    algorithm(workers);
  });
}

void Workers::runOnGpu(Job &job, StringRef name, const Problems &problems,
                       function_ref<void(Workers &)> algorithm) {
  constexpr int64_t blockBytes = 32 << 10, mostWarps = 4;
  Type element = getElementTypeOrSelf(problems.model);
  int64_t parts = partsOf(problems.model), threads = 1, bytes = 0;
  for (auto [rows, columns] : problems.tiles) {
    threads = std::max(threads, widthFor(std::max(rows, columns), warpSize));
    bytes += parts * rows * strideOf(columns) * bytesOf(element);
  }
  int64_t perWarp = warpSize / threads;
  int64_t perBlock =
      perWarp *
      std::clamp<int64_t>(blockBytes / (bytes * perWarp), 1, mostWarps);

  GpuKernel k(job, name, perBlock * threads);
  Workers workers(k);
  workers.gpu = &k;
  workers.threads = threads;
  workers.member = k.thread % threads;
  Expr slot = k.thread / threads;
  for (auto [rows, columns] : problems.tiles) {
    int64_t size = parts * rows * strideOf(columns);
    Buffer memory = k.offset(k.shared(element, size * perBlock), slot * size);
    workers.tiles.push_back({k, memory, rows, columns, parts, 1});
  }
  Expr block = k.launch(ceilDiv(problems.count, perBlock));
  workers.problems = {k.minimum(block * perBlock + slot, problems.count - 1)};
  k.waitForInputs();
  algorithm(workers);
}

void Workers::forEachPiece(const Tile &tile,
                           function_ref<void(Expr, Expr)> body) {
  if (gpu) {
    // A fixed count lets the loop unroll, so that its loads overlap.
    int64_t count = tile.rows * tile.columns;
    return k.forEach(ceilDiv(count, threads), [&](const Expr &step) {
      Expr i = k.minimum(step * threads + member, count - 1);
      body(i / tile.columns, i % tile.columns);
    });
  }
  auto span = static_cast<int64_t>(
      std::bit_floor<uint64_t>(std::min(tile.columns, tile.width)));
  k.forEach(tile.rows, [&](const Expr &row) {
    forEachSpan(k, tile.columns, span,
                [&](const Expr &start) { body(row, start + lanes(span)); });
  });
}

void Workers::load(const Tile &tile, Value tensor, Corner corner) {
  auto corners = llvm::map_to_vector(problems, corner);
  forEachPiece(tile, [&](const Expr &row, const Expr &column) {
    auto pieces = llvm::map_to_vector(corners, [&](const Index &at) {
      return loadNumber(k, tensor, {at[0], at[1] + row, at[2] + column});
    });
    for (auto [lane, z] : llvm::enumerate(transposeLanes(pieces)))
      tile.set(row, atLane(column, lane), z);
  });
  sync();
}

void Workers::store(const Tile &tile, Corner corner) {
  auto corners = llvm::map_to_vector(problems, corner);
  Shape shape = shapeOf(k.job.segment.getResult(0));
  shape.pop_back();
  sync();
  forEachPiece(tile, [&](const Expr &row, const Expr &column) {
    Numbers elements;
    for (int64_t lane : llvm::seq(widthOf(column)))
      elements.push_back(tile(row, atLane(column, lane)));
    for (auto [at, z] : llvm::zip_equal(corners, transposeLanes(elements)))
      storeNumber(k, k.outputs.front(),
                  linearize({at[0], at[1] + row, at[2] + column}, shape), z);
  });
}

void Workers::share(const Expr &first, const Expr &end,
                    function_ref<void(Expr)> body) {
  k.forEach(ceilDiv(end - first - member, threads),
            [&](const Expr &step) { body(first + member + step * threads); });
}

Vals Workers::reduce(const Expr &first, const Expr &end, ArrayRef<Val> initial,
                     function_ref<Vals(Expr)> element,
                     function_ref<Vals(ArrayRef<Val>, ArrayRef<Val>)> combine) {
  Vals own =
      k.fold(ceilDiv(end - first - member, threads), initial,
             [&](const Expr &step, ArrayRef<Val> state) {
               return combine(state, element(first + member + step * threads));
             });
  if (!gpu)
    return own;
  auto types = llvm::map_to_vector(own, [](Val x) { return x.type(); });
  return gpu->reduceThreads(own, types, threads, combine);
}

void Workers::sync() {
  if (gpu)
    NVVM::SyncWarpOp::create(k.builder, k.splat(k.builder.getI32Type(), -1));
}

void Workers::subtract(const Expr &first, const Expr &end, const Expr &depth,
                       const Products &products) {
  auto together = [&](const Expr &start, int64_t count) {
    Numbers sums;
    for (int64_t i : llvm::seq(count))
      sums.push_back(products.start(start + i));
    sums =
        foldNumbers(k, depth, sums, [&](const Expr &t, ArrayRef<Number> old) {
          Number right = products.right(t);
          Numbers next;
          for (int64_t i : llvm::seq(count))
            next.push_back(
                subtractProduct(old[i], products.left(start + i, t), right));
          return next;
        });
    for (int64_t i : llvm::seq(count))
      products.finish(start + i, sums[i]);
  };
  if (gpu)
    return share(first, end, [&](const Expr &i) { together(i, 1); });
  // Several sums at once hide the latency of each.
  Expr next = first, left = end - first;
  for (int64_t count : {8, 4, 2, 1}) {
    if (count * tiles.front().parts > 8)
      continue;
    k.forEach(left / count,
              [&](const Expr &step) { together(next + step * count, count); });
    left = left % count;
    next = end - left;
  }
}

void forEachColumn(Job &job, StringRef name, const Expr &rows,
                   const Expr &columns, const Expr &cycles,
                   function_ref<void(Kernel &, Expr, Expr)> body) {
  if (job.target.isCuda()) {
    GpuKernel k(job, name, 64);
    Expr count = rows * columns;
    Expr item = k.launch(ceilDiv(count, k.threads)) * k.threads + k.thread;
    k.waitForInputs();
    return k.when(k.less(item, count), [&] {
      Index place = delinearize(k.within(item, count), {rows, columns});
      body(k, place[0], place[1]);
    });
  }
  CpuKernel k(job, name);
  int64_t width =
      registerLanes(k.target, getElementTypeOrSelf(job.segment.getResult(0)));
  k.forEachTask(
      rows, rows * ceilDiv(columns, width) * cycles, [&](const Expr &row) {
        k.forEachVector(columns, width,
                        [&](const Expr &column) { body(k, row, column); });
      });
}

} // namespace ferrule::generator
