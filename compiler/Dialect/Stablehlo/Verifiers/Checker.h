// The vocabulary that verifiers are written in. A comment such as (C2) is the
// number of a constraint in the op's section of the StableHLO specification.

#pragma once

#include "compiler/Dialect/Stablehlo/StablehloOps.h"
#include "compiler/Support/Lists.h"
#include "compiler/Support/Types.h"
#include "mlir/IR/TypeUtilities.h"

namespace ferrule::stablehlo {

using Dims = ArrayRef<int64_t>;
using DimList = SmallVector<int64_t>;
inline constexpr int64_t unknown = ShapedType::kDynamic;

inline Dims sizesOf(Value value) {
  return cast<RankedTensorType>(value.getType()).getShape();
}

/// An unknown size may be any size.
inline bool mayEqual(int64_t a, int64_t b) {
  return a == unknown || b == unknown || a == b;
}
inline bool mayFitIn(int64_t a, int64_t b) {
  return a == unknown || b == unknown || a <= b;
}
/// Equality, but for unknown sizes and the parameters of quantization.
bool mayEqual(Type a, Type b);

/// The bits in an element.
unsigned widthOf(Type element);

/// The entries of `sizes` at `dims`, and those not at `dims`.
DimList pick(Dims sizes, Dims dims);
DimList omit(Dims sizes, Dims dims);

/// The number of elements, and a size after padding. Both saturate where they
/// would overflow.
int64_t countOf(Dims sizes);
int64_t paddedSize(int64_t size, int64_t low, int64_t high, int64_t interior);

/// A window that slides over padded and dilated dimensions.
struct Window {
  Dims sizes;
  std::optional<Dims> strides, baseDilations, windowDilations;
  std::optional<DenseIntElementsAttr> padding;
};

/// Each method says whether a constraint holds, and reports it if not. Join
/// them with `&&`, so that each can rely on those before it.
class Checker {
public:
  explicit Checker(Operation *op) : op(op) {}

  template <typename... Parts>
  bool that(bool holds, const Parts &...message) const {
    if (!holds) {
      InFlightDiagnostic error = op->emitOpError();
      (append(error, message), ...);
    }
    return holds;
  }

  bool count(StringRef what, size_t found, size_t needed) const;
  bool atLeast(StringRef what, Dims values, int64_t least) const;
  bool sorted(StringRef what, Dims dims) const;
  /// That they are dimensions of a tensor of that rank, each named once.
  bool dims(StringRef what, Dims dims, int64_t rank) const;

  bool rank(StringRef what, Value value, int64_t needed) const;
  bool shape(StringRef what, Value value, Dims needed) const;
  bool element(StringRef what, Value value, Type needed) const;
  bool tensor(StringRef what, Value value, Dims sizes, Type element) const;
  bool types(StringRef what, TypeRange found, TypeRange needed) const;
  /// That the only result has these sizes and the elements of `like`.
  bool result(Dims sizes, Value like) const;
  /// That there is at least one value, and that all have one shape.
  bool oneShape(StringRef what, ValueRange values) const;

  bool signature(StringRef what, Region &region, TypeRange arguments,
                 TypeRange results) const;
  /// That `region` combines two scalars for each of `inputs` into one, in their
  /// types or wider ones, which become `elements`.
  bool reducer(StringRef what, Region &region, ValueRange inputs,
               SmallVectorImpl<Type> &elements) const;
  /// That there is one result of these sizes for each of `elements`.
  bool results(Dims sizes, TypeRange elements) const;
  /// That `window` is well formed. `positions` are its places along `base`.
  bool window(const Window &window, Dims base, DimList &positions) const;

private:
  static void append(InFlightDiagnostic &error, Dims dims);
  template <typename Part>
  static void append(InFlightDiagnostic &error, const Part &part) {
    if constexpr (std::is_same_v<Part, DimList>)
      append(error, Dims(part));
    else
      error << part;
  }

  Operation *op;
};

} // namespace ferrule::stablehlo
