// Comparators that order records by a number, which a radix sort can use.

#pragma once

#include "compiler/Backend/Generator/Core/Merge.h"
#include "compiler/Dialect/Stablehlo/StablehloOps.h"

namespace ferrule::generator {

/// A comparator of the form `f(a) < f(b)` or `f(a) > f(b)`.
class SortKey {
public:
  static constexpr int64_t digitBits = 8, radix = 1 << digitBits;

  static std::optional<SortKey> of(stablehlo::SortOp op);

  int64_t digits() const { return bytesOf(element) * 8 / digitBits; }
  /// An integer whose unsigned order is the comparator's.
  Val bits(Kernel &k, ArrayRef<Val> record) const;
  /// One of its digits, counted from the least significant.
  static Expr digit(Kernel &k, Val bits, int64_t place);

  /// Sorts `count` records on one thread, back and forth between two sets of
  /// arrays, and says in which they end up. `counts` holds `radix` i32s for
  /// each digit.
  Arrays sort(Kernel &k, Arrays from, Arrays to, const Buffer &counts,
              const Expr &count) const;

private:
  /// The comparator, changed to return `f(a)`.
  std::shared_ptr<Region> function;
  Type element;
  bool descends = false, isTotal = false;
};

} // namespace ferrule::generator
