#pragma once

#include "compiler/Dialect/Stablehlo/GraphBuilder.h"
#include "compiler/Support/Lists.h"

namespace ferrule {

/// A window's strides or dilations, which are ones if they are not given.
inline Axes valuesOrOnes(std::optional<ArrayRef<int64_t>> values,
                         size_t count) {
  return values && !values->empty() ? Axes(*values) : Axes(count, 1);
}

} // namespace ferrule
