// Several kernels for one segment, of which the sizes of a call pick one. The
// host program launches them all, and the others have grids of no blocks.

#pragma once

#include "compiler/Backend/Generator/Core/Kernel.h"

namespace ferrule::generator {

// A condition on sizes is an Expr that is 1 where it holds, and 0 elsewhere. So
// a product is a conjunction, and static sizes decide it at once.

/// `limit` must be positive.
inline Expr isBelow(const Expr &size, const Expr &limit) {
  return 1 / (size / limit + 1);
}
inline Expr isZero(const Expr &size) { return isBelow(size, 1); }
inline Expr isAtLeast(const Expr &size, const Expr &limit) {
  return isZero(isBelow(size, limit));
}
inline Expr atMost(const Expr &size, int64_t limit) {
  return isBelow(size, limit) * (size % limit - limit) + limit;
}

/// Each call adds a variant for the sizes that no earlier one took. A variant
/// that needs a workspace must come first.
class Variants {
public:
  using Emit = function_ref<void(Job &)>;

  explicit Variants(const Job &job) : job(job) {}

  void add(const Expr &condition, Emit emit);
  /// For a condition that no later one overlaps, which keeps those short.
  void addExclusive(const Expr &condition, Emit emit);
  /// Its kernels are loaded only if a call needs them.
  void addRare(const Expr &condition, Emit emit);
  /// Where the bounds allow it, adds a variant for tensors too large for 32-bit
  /// indices, so that the later ones can use those.
  void addForHugeTensors(Emit emit);

private:
  Job job;
  Expr isLeft = 1;
};

} // namespace ferrule::generator
