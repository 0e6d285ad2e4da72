// The meaning of each layer that has no region, a family to a file. The
// formulas are those of TensorRT's API reference.

#pragma once

#include "compiler/Dialect/TensorRT/TensorRTOps.h"
#include "compiler/Import/Tensors/TensorBuilder.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/TypeSwitch.h"

namespace ferrule::tensorrt::layers {

using namespace tensors;
using Results = SmallVector<Tensor>;

inline double numberOr(FloatAttr given, double otherwise) {
  return given ? given.getValueAsDouble() : otherwise;
}

/// A base for a class with a `lower` for each of its layers.
class Family {
public:
  Family(TensorBuilder &g, const IRMapping &lowered) : g(g), lowered(lowered) {}

protected:
  Tensor in(Value x) {
    return x ? g.wrap(lowered.lookupOrDefault(x)) : Tensor();
  }
  Tensor in(Value x, ElementsAttr fixed) {
    if (!fixed)
      return in(x);
    return g.wrap(
        stablehlo::ConstantOp::create(g.getBuilder(), g.getLoc(), fixed));
  }
  Tensor in(Value x, FloatAttr fixed, double otherwise, Type element) {
    return x ? in(x) : g.scalar(numberOr(fixed, otherwise), element);
  }

  /// The shape that an operand gives a result, or else its type.
  Shape sizesOf(Value shape, Value result) {
    if (std::optional<Shape> known =
            shape ? g.knownSizes(in(shape)) : std::nullopt)
      return *known;
    return hasKnownShape(result.getType()) ? shapeOf(result)
                                           : g.sizesFrom(in(shape));
  }

  TensorBuilder &g;
  const IRMapping &lowered;
};

/// A single result is converted to the op's element type.
template <typename... Ops>
std::optional<Results> lowerAnyOf(auto family, Operation *any) {
  return llvm::TypeSwitch<Operation *, std::optional<Results>>(any)
      .Case<Ops...>([&](auto op) {
        if constexpr (std::is_same_v<decltype(family.lower(op)), Results>)
          return family.lower(op);
        else
          return Results{
              family.lower(op).to(getElementTypeOrSelf(op.getType()))};
      })
      .Default(std::nullopt);
}

/// Each gives nothing for an op of another family.
using LowerFamily = std::optional<Results>(TensorBuilder &g, Operation *op,
                                           const IRMapping &lowered);
LowerFamily lowerElementwise, lowerMovement, lowerProducts, lowerReductions;

} // namespace ferrule::tensorrt::layers
