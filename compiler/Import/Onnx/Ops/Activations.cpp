// Activation functions, and the softmax family.

#include "compiler/Import/Onnx/Ops/Families.h"
#include "compiler/Import/Tensors/Indexing.h"
#include "compiler/Import/Tensors/Layers.h"

namespace ferrule::onnx {
namespace {

Tensor elu(Tensor x, double alpha) { return where(x < 0, alpha * expm1(x), x); }
/// Unlike log(1 + e^x), this does not overflow.
Tensor softplus(Tensor x) { return maximum(x, 0) + log1p(exp(-abs(x))); }
Tensor swish(Tensor x, double alpha) { return x * logistic(alpha * x); }

/// A formula on floats, which is computed in f32 or wider and rounded once.
struct Formula {
  StringRef name;
  Tensor (*function)(Node &, Tensor);
};

const Formula formulas[] = {
    {"Celu",
     [](Node &n, Tensor x) {
       double alpha = n.number("alpha", 1);
       return maximum(x, 0) + minimum(alpha * expm1(x / alpha), 0);
     }},
    {"Elu", [](Node &n, Tensor x) { return elu(x, n.number("alpha", 1)); }},
    {"HardSigmoid",
     [](Node &n, Tensor x) {
       return clamp(n.number("alpha", 0.2F) * x + n.number("beta", 0.5), 0, 1);
     }},
    {"HardSwish",
     [](Node &, Tensor x) { return x * clamp(x * (1.0 / 6) + 0.5, 0, 1); }},
    {"LeakyRelu",
     [](Node &n, Tensor x) {
       return where(x < 0, n.number("alpha", 0.01F) * x, x);
     }},
    {"Mish", [](Node &, Tensor x) { return x * tanh(softplus(x)); }},
    {"Selu",
     [](Node &n, Tensor x) {
       return n.number("gamma", 1.05070102214813232421875) *
              elu(x, n.number("alpha", 1.67326319217681884765625));
     }},
    {"Softplus", [](Node &, Tensor x) { return softplus(x); }},
    {"Softsign", [](Node &, Tensor x) { return x / (1 + abs(x)); }},
    {"Swish", [](Node &n, Tensor x) { return swish(x, n.number("alpha", 1)); }},
    {"ThresholdedRelu",
     [](Node &n, Tensor x) { return where(x > n.number("alpha", 1), x, 0); }},
    {"com.microsoft.QuickGelu",
     [](Node &n, Tensor x) { return swish(x, n.number("alpha", 1.702F)); }},
};

Results shrink(Node &node) {
  Tensor input = node.input(0);
  Tensor x = input.isFloat() ? input.widened() : input.to(node.f64());
  double bias = node.number("bias", 0), limit = node.number("lambd", 0.5);
  return {where(x < -limit, x + bias, where(x > limit, x - bias, 0))
              .to(input.element())};
}

Results swiGlu(Node &node) {
  Tensor gate = node.input(0);
  if (!node.requireFloat(gate, "the gate"))
    return {};
  Tensor linear = node.conform(node.input(1), gate.shape(), "the second input");
  return {(swish(gate.widened(), node.number("alpha", 1)) * linear.widened())
              .to(gate.element())};
}

Tensor hardmax(Tensor x, int64_t axis) {
  TensorBuilder &g = x.builder();
  return equal(g.positions(x.shape(), g.i64(), axis),
               positionOfExtremum(x, axis, Extremum::Greatest))
      .to(x.element());
}

/// Before opset 13 these take `axis` and all that follow it as one.
template <Tensor (*function)(Tensor, int64_t)> Results alongAxis(Node &node) {
  Tensor x = node.input(0);
  bool joins = node.opset() < 13;
  int64_t axis = node.axis(node.integer("axis", joins ? 1 : -1), x.rank());
  if (!node.requireFloat(x, "the input") || node.hasFailed())
    return {};
  if (!joins)
    return {function(x, axis)};
  return {
      onJoinedAxes(x, axis, [&](Tensor rows) { return function(rows, axis); })};
}

} // namespace

void addActivations(Operators &ops) {
  for (const Formula &formula : formulas)
    ops.add(formula.name, 1, [&formula](Node &node) -> Results {
      Tensor x = node.input(0);
      if (!node.requireFloat(x, "the input"))
        return {};
      return {formula.function(node, x.widened()).to(x.element())};
    });
  ops.add("Gelu", 1, [](Node &n) -> Results {
    return {
        gelu(n.input(0), n.choice("approximate", {"none", "tanh"}) == "tanh")};
  });
  ops.add("PRelu", 2, [](Node &n) -> Results {
    Tensor x = n.input(0);
    return {where(x < 0, x * broadcastTo(n.input(1), x.shape()), x)};
  });
  ops.add("Relu", 1,
          [](Node &n) -> Results { return {maximum(n.input(0), 0)}; });
  ops.add("Shrink", 1, shrink);
  ops.add("SwiGLU", 2, swiGlu);
  ops.add("Hardmax", 1, alongAxis<hardmax>);
  ops.add("LogSoftmax", 1, alongAxis<logSoftmax>);
  ops.add("Softmax", 1, alongAxis<softmax>);
}

} // namespace ferrule::onnx
