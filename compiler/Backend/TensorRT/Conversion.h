// The layers for each op of the graph level. A rule that cannot keep an op's
// meaning fails its builder, with the reason.

#pragma once

#include "compiler/Backend/TensorRT/Passes.h"
#include "compiler/Dialect/TensorRT/NetworkBuilder.h"

namespace ferrule::tensorrt {

/// Builds the layers of one op. It may also build ops of the graph level, which
/// are converted in their turn.
class Conversion : public NetworkBuilder {
public:
  Conversion(OpBuilder &builder, Location loc, ValueRange inputs,
             const ConversionOptions &options)
      : NetworkBuilder(builder, loc, inputs), options(options) {}

  bool has(StringRef layer) const {
    return !options.missingLayers.contains(layer.str());
  }

  const ConversionOptions &options;
};

/// Each family gives the result of an op of its own, and null for any other.
Value convertElementwise(Conversion &n, Operation *op);
Value convertMovement(Conversion &n, Operation *op);
Value convertLayer(Conversion &n, Operation *op);

/// `x` with `fill` round it and between its elements, as `stablehlo.pad` says.
Value pad(NetworkBuilder &n, Value x, Value fill, ArrayRef<int64_t> low,
          ArrayRef<int64_t> interior, const Shape &shape);
Value reverse(NetworkBuilder &n, Value x, ArrayRef<int64_t> axes);

} // namespace ferrule::tensorrt
