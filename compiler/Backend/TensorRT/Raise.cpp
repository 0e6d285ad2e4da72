// Activations and normalisations, from the elementwise layers that spell them.
// Each raised layer is defined by the very formula that it replaces.

#include "compiler/Backend/TensorRT/Passes.h"
#include "compiler/Dialect/TensorRT/NetworkBuilder.h"

#include <numbers>

namespace ferrule::tensorrt {
namespace {

using enum ElementWiseOperation;

/// The one float that a constant repeats; NaN if it is anything else.
double numberOf(Value x) {
  auto constant = x ? x.getDefiningOp<ConstantOp>() : ConstantOp();
  auto splat = constant ? dyn_cast<DenseFPElementsAttr>(constant.getWeights())
                        : DenseFPElementsAttr();
  return splat && splat.isSplat()
             ? splat.getSplatValue<APFloat>().convertToDouble()
             : NAN;
}

// Each of these gives the operands of the layer that makes `x`, or nulls.

/// A number comes second, where the order does not matter.
std::pair<Value, Value> operandsOf(Value x, ElementWiseOperation kind) {
  auto op = x ? x.getDefiningOp<ElementWiseOp>() : ElementWiseOp();
  if (!op || op.getElementwiseOperation() != kind)
    return {};
  Value a = op.getInput1(), b = op.getInput2();
  if (llvm::is_contained({kSUM, kPROD, kMAX, kMIN}, kind) &&
      !std::isnan(numberOf(a)))
    std::swap(a, b);
  return {a, b};
}
Value operandOf(Value x, ElementWiseOperation kind, double number) {
  auto [a, b] = operandsOf(x, kind);
  return numberOf(b) == number ? a : Value();
}
Value operandOf(Value x, UnaryOperation kind) {
  auto op = x ? x.getDefiningOp<UnaryOp>() : UnaryOp();
  return op && op.getUnaryOperation() == kind ? op.getInput() : Value();
}
/// Of `a / b`, or of `a * recip(b)`.
std::pair<Value, Value> quotientOf(Value x) {
  auto [a, b] = operandsOf(x, kPROD);
  if (Value divisor = operandOf(b, UnaryOperation::kRECIP))
    return {a, divisor};
  if (Value divisor = operandOf(a, UnaryOperation::kRECIP))
    return {b, divisor};
  return operandsOf(x, kDIV);
}

/// Whether `x` can stand for `result`: no constant has widened the shape.
bool hasTypeOf(Value x, Value result) {
  return x && x.getType() == result.getType();
}

/// max(x, 0)  =>  relu(x)
Value raiseRelu(NetworkBuilder &n, ElementWiseOp op) {
  Value x = operandOf(op, kMAX, 0);
  return hasTypeOf(x, op) ? n.activate(ActivationType::kRELU, x) : Value();
}

/// min(max(x, low), high)  =>  clip(x)
Value raiseClip(NetworkBuilder &n, ElementWiseOp op) {
  auto [inner, high] = operandsOf(op, kMIN);
  auto [x, bound] = operandsOf(inner, kMAX);
  double low = numberOf(bound);
  if (auto relu = inner ? inner.getDefiningOp<ActivationOp>() : ActivationOp();
      relu && relu.getActivationType() == ActivationType::kRELU) {
    x = relu.getInput();
    low = 0;
  }
  return hasTypeOf(x, op) && low <= numberOf(high)
             ? n.activate(ActivationType::kCLIP, x, low, numberOf(high))
             : Value();
}

/// 1 / (1 + exp(-x))  =>  sigmoid(x)
Value raiseSigmoid(NetworkBuilder &n, Operation *op) {
  Value result = op->getResult(0);
  auto [one, divisor] = operandsOf(result, kDIV);
  if (numberOf(one) != 1)
    divisor = operandOf(result, UnaryOperation::kRECIP);
  Value x =
      operandOf(operandOf(operandOf(divisor, kSUM, 1), UnaryOperation::kEXP),
                UnaryOperation::kNEG);
  return hasTypeOf(x, result) ? n.activate(ActivationType::kSIGMOID, x)
                              : Value();
}

/// x > 0 ? x : x * slope  =>  leaky_relu(x). A positive slope keeps the sign of
/// a zero, whichever side takes it.
Value raiseLeakyRelu(NetworkBuilder &n, SelectOp op) {
  Value x = op.getThenInput();
  auto [scaled, slope] = operandsOf(op.getElseInput(), kPROD);
  return hasTypeOf(x, op) && scaled == x && numberOf(slope) > 0 &&
                 operandOf(op.getCondition(), kGREATER, 0) == x
             ? n.activate(ActivationType::kLEAKY_RELU, x, numberOf(slope))
             : Value();
}

/// x * 0.5 * (1 + erf(x * sqrt(0.5)))  =>  gelu(x), in any order of factors.
Value raiseGelu(NetworkBuilder &n, ElementWiseOp op) {
  auto [left, right] = operandsOf(op, kPROD);
  for (auto [pair, last] : {std::pair(left, right), std::pair(right, left)}) {
    auto [first, second] = operandsOf(pair, kPROD);
    Value factors[] = {first, second, last};
    for (Value gate : factors) {
      auto [x, root] = operandsOf(
          operandOf(operandOf(gate, kSUM, 1), UnaryOperation::kERF), kPROD);
      if (!hasTypeOf(x, op) || !llvm::is_contained(factors, x) ||
          llvm::none_of(factors, [](Value f) { return numberOf(f) == 0.5; }))
        continue;
      if (numberOf(root) ==
          FloatAttr::get(getElementTypeOrSelf(x), std::numbers::sqrt2 / 2)
              .getValueAsDouble())
        return n.activate(ActivationType::kGELU_ERF, x);
    }
  }
  return {};
}

ReduceOp meanOf(Value x) {
  auto op = x ? x.getDefiningOp<ReduceOp>() : ReduceOp();
  return op && op.getKeepDimensions() &&
                 op.getReduceOperation() == ReduceOperation::kAVG
             ? op
             : ReduceOp();
}

/// d / sqrt(mean(d * d) + epsilon), where d = x - mean(x)  =>  normalization(x)
Value raiseNormalization(NetworkBuilder &n, ElementWiseOp op) {
  auto [centred, deviation] = quotientOf(op);
  auto [x, centre] = operandsOf(centred, kSUB);
  auto [spread, epsilon] =
      operandsOf(operandOf(deviation, UnaryOperation::kSQRT), kSUM);
  ReduceOp mean = meanOf(centre), variance = meanOf(spread);
  if (!mean || !variance || mean.getInput() != x || !hasTypeOf(x, op) ||
      mean.getReduceAxes() != variance.getReduceAxes() ||
      operandsOf(variance.getInput(), kPROD) != std::pair(centred, centred) ||
      !(numberOf(epsilon) > 0))
    return {};
  Shape shape(rankOf(x), 1);
  for (int64_t axis : mean.getReduceAxes())
    shape[axis] = shapeOf(x)[axis];
  if (!product(shape).isConstant())
    return {};
  Type element = getElementTypeOrSelf(x);
  return n.add<NormalizationOp>(
      op.getType(), {x, n.splat(shape, element, 1), n.splat(shape, element, 0)},
      {{"axis", mean.getReduceAxesAttr()},
       {"eps",
        n.builder.getF32FloatAttr(static_cast<float>(numberOf(epsilon)))}});
}

/// normalization(x, 1, 0) * scale + bias  =>  normalization(x, scale, bias)
Value absorbScaleOrBias(NetworkBuilder &n, ElementWiseOp op) {
  bool scales = op.getElementwiseOperation() == kPROD;
  if (!scales && op.getElementwiseOperation() != kSUM)
    return {};
  for (unsigned side : {0U, 1U}) {
    auto norm = op.getOperand(side).getDefiningOp<NormalizationOp>();
    Value other = op.getOperand(1 - side);
    if (!norm || !norm->hasOneUse() || norm.getNumGroups().value_or(1) != 1 ||
        !hasTypeOf(other, norm.getScale()) || numberOf(norm.getBias()) != 0 ||
        (scales && numberOf(norm.getScale()) != 1))
      continue;
    Operation *copy = n.builder.clone(*norm);
    copy->setOperand(scales ? 1 : 2, other);
    return copy->getResult(0);
  }
  return {};
}

} // namespace

LogicalResult raiseLayers(Operation *root) {
  LayerRules rules(root, LayerRules::Shapes::Known);
  for (auto rule :
       {raiseRelu, raiseClip, raiseGelu, raiseNormalization, absorbScaleOrBias})
    rules.add(rule);
  rules.add(raiseLeakyRelu);
  rules.add(ElementWiseOp::getOperationName(), raiseSigmoid);
  rules.add(UnaryOp::getOperationName(), raiseSigmoid);
  return rules.apply();
}

} // namespace ferrule::tensorrt
