// The custom calls of JAX's that mean a few ordinary ops.

#include "compiler/Expand/Expansions.h"

namespace ferrule::expand {
namespace {

using namespace stablehlo;

/// Its contents are unspecified, but a run must repeat.
Values allocateBuffer(Graph &g, CustomCallOp op) {
  if (op.getNumOperands() != 0 || op.getNumResults() != 1)
    return {};
  return {g.splatLike(op.getResult(0), 0)};
}

Values threefryCall(Graph &g, CustomCallOp op) {
  if (op.getNumOperands() != 4 || op.getNumResults() != 2 ||
      !elementOf(op.getResult(0)).isUnsignedInteger(32) ||
      !llvm::all_equal(llvm::to_vector(
          llvm::concat<Type>(op.getOperandTypes(), op.getResultTypes()))))
    return {};
  auto word = [&](unsigned i) { return g.term(op.getOperand(i)); };
  auto [first, second] = threefry({word(0), word(1)}, {word(2), word(3)});
  return {first.value(), second.value()};
}

/// [B, M, K] times [B, N, K], each with a scale for every block along K, and
/// perhaps one for the whole product.
Values blockScaledDot(Graph &g, CustomCallOp op) {
  size_t count = op.getNumOperands();
  if (count < 4 || count > 5 || op.getNumResults() != 1 ||
      (count == 5 && elementCount(op.getOperand(4)) != 1) ||
      !llvm::all_of(op.getOperands().take_front(4),
                    [](Value x) { return rankOf(x) == 3; }))
    return {};
  Type f32 = g.builder.getF32Type();
  Values factors;
  for (unsigned side : {0, 1}) {
    Value x = op.getOperand(side), scales = op.getOperand(side + 2);
    Shape shape = shapeOf(x), blocks = shapeOf(scales);
    if (blocks[0] != shape[0] || blocks[1] != shape[1] || blocks[2] == 0 ||
        shape[2] % blocks[2] != 0)
      return {};
    blocks.push_back(shape[2] / blocks[2]);
    factors.push_back(g.multiply(
        g.convert(x, f32),
        g.reshape(g.broadcast(g.convert(scales, f32), blocks, {0, 1, 2}),
                  shape)));
  }
  Shape lhs = shapeOf(factors[0]), rhs = shapeOf(factors[1]);
  Shape shape = {lhs[0], lhs[1], rhs[1]};
  if (lhs[0] != rhs[0] || lhs[2] != rhs[2] || shape != shapeOf(op.getResult(0)))
    return {};
  Value dot = DotGeneralOp::create(
      g.builder, tensorOf(shape, f32), factors[0], factors[1],
      DotDimensionNumbersAttr::get(op.getContext(), Axes{0}, Axes{0}, Axes{2},
                                   Axes{2}),
      nullptr, nullptr);
  if (count == 5)
    dot = g.multiply(
        dot, g.broadcast(g.convert(g.reshape(op.getOperand(4), {}), f32), shape,
                         {}));
  return {g.convert(dot, elementOf(op.getResult(0)))};
}

constexpr std::pair<StringLiteral, Values (*)(Graph &, CustomCallOp)> calls[] =
    {
        {"AllocateBuffer", allocateBuffer},
        {"__op$block_scaled_dot", blockScaledDot},
        {"cu_threefry2x32", threefryCall},
        {"cu_threefry2x32_ffi", threefryCall},
};

} // namespace

LogicalResult expandCall(Graph &g, CustomCallOp op) {
  for (auto [name, expand] : calls) {
    if (name != op.getCallTargetName())
      continue;
    Values values = expand(g, op);
    if (values.empty())
      return emitError(op.getLoc())
             << "the custom call '" << name
             << "' needs the operands and results that JAX gives it, but has "
             << g.builder.getFunctionType(op.getOperandTypes(),
                                          op.getResultTypes());
    op->replaceAllUsesWith(values);
    op.erase();
    return success();
  }
  return expandSolverCall(g, op);
}

} // namespace ferrule::expand
