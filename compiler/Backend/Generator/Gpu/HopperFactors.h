// The factors of a product, as the copy engine of sm_90 sees them. It counts
// in 16 bits: two FP8, or half an f32.

#pragma once

#include "compiler/Backend/Generator/Core/Contraction.h"
#include "compiler/Backend/Generator/Gpu/PickedMatrices.h"

namespace ferrule::generator {

struct HopperFactors {
  /// Fails unless the engine can read both where they lie. For f32 the right
  /// one must be stored as pieces (Pieces.h).
  static std::optional<HopperFactors> of(const Contraction &product);
  /// The same for the left one alone.
  static std::optional<BulkSource> left(const Contraction &product);
  /// Whether it could read them if they were laid out well.
  static bool suitShape(const Contraction &product);

  /// Whether `transposed` may be used.
  bool canTranspose(const Contraction &product) const;
  /// Those of the product's transpose.
  HopperFactors transposed() const;

  Expr steps() const { return product(stepShape); }

  BulkSource lhs, rhs;
  /// A convolution's taps, and then the tiles along one run of the depth.
  Shape stepShape;
  int64_t stepDepth;
  /// If set, `rhs` is its stack.
  std::optional<PickedMatrices> picked;
  /// If set, `lhs` is f32, and the outermost axis of `rhs` numbers its pieces.
  bool inPieces;
  /// Those of a ragged product, whose `rhs` has a matrix for each; else null.
  Value groupSizes;
};

} // namespace ferrule::generator
