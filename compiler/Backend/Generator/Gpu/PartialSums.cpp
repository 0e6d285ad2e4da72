#include "compiler/Backend/Generator/Gpu/PartialSums.h"

#include <numeric>

namespace ferrule::generator {

PartialSums::PartialSums(const Contraction &product, const TileGrid &grid,
                         int64_t parts)
    : product(product), shape{parts, grid.batch, grid.rowTiles * grid.rows,
                              grid.columnTiles * grid.columns} {}

void PartialSums::reserveWorkspace(Job &job) const {
  job.lowering.workspaceBytes =
      ferrule::product(shape).constantTerm() * bytesOf(product.accumulator);
}

void PartialSums::store(GpuKernel &kernel, const Expr &part,
                        const TileOrigin &origin, const Expr &row,
                        const Expr &column, Val sums) const {
  Index index{part, origin.batch, origin.row + row,
              origin.column + column + lanes(sums.lanes())};
  // A tile that was moved inside the result still starts at a whole vector.
  Buffer place = kernel.offset(kernel.workspace(product.accumulator, 0),
                               atLane(linearize(index, shape), 0));
  place.alignment = sums.lanes() * bytesOf(product.accumulator);
  kernel.store(place, lanes(sums.lanes()), sums);
}

void PartialSums::emitTotal(Job &job) const {
  GpuKernel k(job, "add_parts", 128);
  Buffer parts = k.workspace(product.accumulator, 0);
  // Short vectors leave registers for many parts to be in flight at once.
  constexpr int64_t widest = 4, inFlight = 16;
  int64_t count = shape[0].constantTerm();
  k.forEachElement(
      {product.batch, product.rows, product.columns},
      std::gcd(product.columns.constantTerm(), widest), [&](ArrayRef<Expr> at) {
        auto add = [&](Val sum, const Expr &first, int64_t length) {
          Vals terms;
          for (int64_t i : llvm::seq(length))
            terms.push_back(k.load(
                parts, linearize({first + i, at[0], at[1], at[2]}, shape)));
          for (Val term : terms)
            sum = sum + term;
          return sum;
        };
        Val sum = k.fold(count / inFlight,
                         k.splat(product.accumulator, 0, widthOf(at)),
                         [&](const Expr &i, ArrayRef<Val> before) {
                           return Vals{add(before[0], i * inFlight, inFlight)};
                         })[0];
        sum = add(sum, count / inFlight * inFlight, count % inFlight);
        k.finish(product.result, product.resultIndex(at[0], at[1], at[2]), sum,
                 product.accumulator);
      });
}

} // namespace ferrule::generator
