// The iterations of a nest of loops, as the axes of tensors. A tensor "over the
// space" has an axis for each loop, of size 1 if it does not vary along that
// loop, or else is a scalar.

#pragma once

#include "compiler/Import/Tensors/TensorBuilder.h"

namespace ferrule::raising {

using tensors::Tensor;

class Space {
public:
  explicit Space(Shape extents) : extents(std::move(extents)) {}

  int64_t rank() const { return std::ssize(extents); }
  /// A loop's position, as a symbol that no size uses.
  Expr symbol(int64_t loop) const;
  Index symbols() const;
  static Axes loopsIn(const Expr &index);
  /// How much `index` grows in a turn of the loop, if that is always the same.
  static std::optional<Expr> strideOf(const Expr &index, int64_t loop);
  Tensor positions(tensors::TensorBuilder &g, int64_t loop) const;

  /// The loops along which a tensor over the space varies.
  Axes loopsOf(Tensor x) const;
  /// `x`, whose axis `d` runs along `loops[d]`, as a tensor over the space.
  Tensor spread(Tensor x, ArrayRef<int64_t> loops) const;
  /// The inverse. `x` may vary along none but `loops`, and is repeated to fill
  /// them.
  Tensor collect(Tensor x, ArrayRef<int64_t> loops) const;

  /// `x[i0, i1, ...]` in each iteration. A subscript that is `known` and moves
  /// with at most one loop becomes a view. The others, which `compute` gives as
  /// tensors over the space, become one gather. Unless the subscripts are
  /// `inRange`, a view needs a proof that they are.
  Tensor read(Tensor x, ArrayRef<std::optional<Expr>> known, bool inRange,
              function_ref<Tensor(int64_t axis)> compute) const;

  Shape extents;

private:
  Tensor gather(Tensor x, ArrayRef<int64_t> loops,
                ArrayRef<tensors::Operand> subscripts) const;
};

} // namespace ferrule::raising
