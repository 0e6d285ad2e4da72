// One new op for JAX, PyTorch, ONNX and Triton: the Snake activation of audio
// models. docs/plugins.md shows how each of them calls it.

#include "ferrule/plugin.hpp"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

static Value snake(OpBuilder &b, Location loc, ValueRange operands) {
  Value x = operands[0], a = operands[1];
  if (!isa<FloatType>(x.getType()))
    return {};
  Value wave = math::SinOp::create(b, loc, arith::MulFOp::create(b, loc, a, x));
  Value square = arith::MulFOp::create(b, loc, wave, wave);
  return arith::AddFOp::create(b, loc, x,
                               arith::DivFOp::create(b, loc, square, a));
}

FERRULE_PLUGIN("snake", ferrule::offerOp("example.snake", 2, snake,
                                         "x + sin(a * x)^2 / a"))
