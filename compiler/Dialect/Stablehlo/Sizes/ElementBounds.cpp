#include "compiler/Dialect/Stablehlo/Sizes/ElementBounds.h"

#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

namespace ferrule {
namespace {

using namespace stablehlo;

constexpr Bounds everything = {-Bounds::unbounded, Bounds::unbounded};

Bounds boundsOfType(Type element) {
  if (!isa<IntegerType>(element))
    return everything;
  unsigned bits = element.getIntOrFloatBitWidth();
  if (bits == 64)
    return everything;
  if (bits == 1 || element.isUnsignedInteger())
    return {0, static_cast<int64_t>(llvm::maxUIntN(bits))};
  return {llvm::minIntN(bits), llvm::maxIntN(bits)};
}

Bounds hull(Bounds a, Bounds b) {
  return {std::min(a.min, b.min), std::max(a.max, b.max)};
}
Bounds greater(Bounds a, Bounds b) {
  return {std::max(a.min, b.min), std::max(a.max, b.max)};
}
Bounds lesser(Bounds a, Bounds b) {
  return {std::min(a.min, b.min), std::min(a.max, b.max)};
}
bool isFinite(Bounds bounds) {
  return bounds.min > everything.min && bounds.max < everything.max;
}

/// The bounds of `f(a, b)`, which the algebra works out.
Bounds combine(Bounds a, Bounds b, auto f) {
  if (!llvm::isInt<32>(a.min) || !llvm::isInt<32>(b.min) || !isFinite(a) ||
      !isFinite(b))
    return everything;
  return f(Expr::symbol(0, a), Expr::symbol(1, b)).bounds();
}

class Search {
public:
  Bounds of(Value value) {
    Type element = getElementTypeOrSelf(value);
    Bounds all = boundsOfType(element);
    Operation *op = value.getDefiningOp();
    // The order of 64-bit unsigned integers is not that of Bounds.
    if (!op || !isa<IntegerType>(element) || element.isInteger(1) ||
        element.isUnsignedInteger(64) || --budget < 0)
      return all;
    // What does not fit the type may have wrapped.
    Bounds found = of(op);
    return hull(found, all) == all ? found : all;
  }

private:
  Bounds of(Operation *op) {
    auto operand = [&](unsigned i) { return of(op->getOperand(i)); };
    auto binary = [&](auto f) {
      Bounds first = operand(0);
      return combine(first, operand(1), f);
    };
    return TypeSwitch<Operation *, Bounds>(op)
        .Case([&](ConstantOp constant) { return ofConstant(constant); })
        .Case(
            [](SizeOp size) { return size.getValue().getSizes()[0].bounds(); })
        .Case([](IotaOp iota) {
          Expr size = shapeOf(iota.getType())[iota.getIotaDimension()];
          return Bounds{0, size.bounds().max};
        })
        .Case<BroadcastInDimOp, ConvertOp, DynamicSliceOp, GatherOp, ReshapeOp,
              ReverseOp, SliceOp, TransposeOp>([&](auto) { return operand(0); })
        .Case<ConcatenateOp, PadOp, SelectOp>([&](auto) {
          Bounds all = operand(op->getNumOperands() - 1);
          for (Value part : op->getOperands().drop_front(isa<SelectOp>(op)))
            all = hull(all, of(part));
          return all;
        })
        .Case([&](AddOp) { return binary(std::plus<>()); })
        .Case([&](SubtractOp) { return binary(std::minus<>()); })
        .Case([&](MulOp) { return binary(std::multiplies<>()); })
        .Case([&](MaxOp) { return greater(operand(0), operand(1)); })
        .Case([&](MinOp) { return lesser(operand(0), operand(1)); })
        .Case([&](ClampOp) {
          return lesser(greater(operand(0), operand(1)), operand(2));
        })
        .Case([&](ReduceOp reduce) { return ofSum(reduce); })
        .Default(everything);
  }

  static Bounds ofConstant(ConstantOp op) {
    auto elements = dyn_cast<DenseIntElementsAttr>(op.getValue());
    if (!elements || elements.empty())
      return everything;
    Bounds all = {everything.max, everything.min};
    bool isUnsigned = elements.getElementType().isUnsignedInteger();
    for (const APInt &element : elements) {
      int64_t value =
          std::clamp(isUnsigned ? static_cast<int64_t>(element.getZExtValue())
                                : element.getSExtValue(),
                     everything.min, everything.max);
      all = hull(all, {value, value});
      if (elements.isSplat())
        break;
    }
    return all;
  }

  Bounds ofSum(ReduceOp op) {
    Block &body = op.getBody().front();
    if (op.getNumResults() != 1 ||
        !matchPattern(body.getTerminator()->getOperand(0),
                      m_Op<AddOp>(matchers::m_Val(body.getArgument(0)),
                                  matchers::m_Val(body.getArgument(1)))) ||
        of(op.getInitValues()[0]) != Bounds{0, 0})
      return everything;
    Value input = op.getInputs()[0];
    int64_t count =
        product(permute(shapeOf(input), op.getDimensions())).bounds().max;
    return combine(of(input), {0, count}, std::multiplies<>());
  }

  /// The ops that may still be visited.
  int budget = 64;
};

} // namespace

Bounds boundsOfElements(Value integers) { return Search().of(integers); }

} // namespace ferrule
