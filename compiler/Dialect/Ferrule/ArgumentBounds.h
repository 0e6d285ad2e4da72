// What a model says of the sizes that its entry point takes, before the graph
// phase builds that into the types.

#pragma once

#include "compiler/Support/Expr.h"
#include "mlir/IR/BuiltinAttributes.h"

namespace ferrule {

/// On an argument: the bounds of each dimension, or of each element. Each is a
/// pair of arrays, the least values and the greatest.
inline constexpr StringLiteral shapeBoundsAttrName = "ferrule.shape_bounds",
                               valueBoundsAttrName = "ferrule.value_bounds";

/// None if the attribute is null, or is no such pair.
inline std::optional<SmallVector<Bounds>> decodeBounds(Attribute attribute) {
  auto pair = dyn_cast_if_present<ArrayAttr>(attribute);
  if (!pair || pair.size() != 2)
    return std::nullopt;
  auto least = dyn_cast<DenseI64ArrayAttr>(pair[0]),
       most = dyn_cast<DenseI64ArrayAttr>(pair[1]);
  if (!least || !most || least.size() != most.size())
    return std::nullopt;
  auto limit = [](int64_t value) {
    return std::clamp(value, -Bounds::unbounded, Bounds::unbounded);
  };
  SmallVector<Bounds> bounds;
  for (auto [min, max] : llvm::zip(least.asArrayRef(), most.asArrayRef()))
    bounds.push_back({limit(min), limit(max)});
  return bounds;
}

} // namespace ferrule
