// Random numbers. They are drawn anew by each call, from the model's seed.

#include "compiler/Dialect/Stablehlo/Seed.h"
#include "compiler/Import/Onnx/Ops/Families.h"
#include "compiler/Import/Onnx/Ops/Shared.h"
#include "compiler/Import/Tensors/Indexing.h"

#include <bit>

namespace ferrule::onnx {
namespace {

using stablehlo::RngDistribution;

/// Uniform from `a` up to `b`, or normal with the mean `a` and the deviation
/// `b`.
Tensor draw(Node &node, RngDistribution distribution, const Shape &shape,
            Type element, double a = 0, double b = 1) {
  if (!isa<FloatType>(element))
    node.fail("random numbers must be floats, but are " + spell(element));
  if (node.hasFailed())
    return node.full(shape, element, 0);
  Value sizes = node.vectorOfSizes(shape);
  Value first = node.scalar(a, element), second = node.scalar(b, element);
  auto op = stablehlo::RngOp::create(node.getBuilder(), node.getLoc(),
                                     tensorOf(shape, element), first, second,
                                     sizes, distribution);
  if (node.has("seed"))
    op->setAttr(seedAttrName,
                node.getBuilder().getI64IntegerAttr(
                    node.type() == "Dropout"
                        ? static_cast<uint32_t>(node.integer("seed"))
                        : std::bit_cast<uint32_t>(
                              static_cast<float>(node.number("seed")))));
  return node.wrap(op);
}

/// With no input, the shape is an attribute.
template <RngDistribution distribution> Results random(Node &node) {
  Tensor model = node.input(0);
  Shape shape = model ? model.shape() : Shape();
  if (!model)
    llvm::append_range(
        shape, sizeAttributes(node, "shape", node.integers("shape").size(), 0));
  Type element =
      node.elementType("dtype", model ? model.element() : node.f32());
  bool isNormal = distribution == RngDistribution::NORMAL;
  return {draw(node, distribution, shape, element,
               node.number(isNormal ? "mean" : "low", 0),
               node.number(isNormal ? "scale" : "high", 1))};
}

Results bernoulli(Node &node) {
  Tensor p = node.input(0).widened();
  return {(draw(node, RngDistribution::UNIFORM, p.shape(), p.element()) < p)
              .to(node.elementType("dtype", node.input(0).element()))};
}

/// The greatest of the logits plus Gumbel noise has the wanted distribution.
Results multinomial(Node &node) {
  Tensor logits = node.input(0).widened();
  int64_t samples = sizeAttribute(node, "sample_size", 1, 1);
  if (!node.requireRank(logits, 2, "the input"))
    return {};
  Tensor uniform =
      draw(node, RngDistribution::UNIFORM,
           {logits.size(0), samples, logits.size(1)}, logits.element());
  if (node.hasFailed())
    return {};
  Tensor noise =
      -log(-log(maximum(uniform, std::numeric_limits<float>::min())));
  Tensor chosen =
      positionOfExtremum(unsqueeze(logits, 1) + noise, 2, Extremum::Greatest);
  return {squeeze(chosen, 2).to(node.elementType("dtype", node.i32()))};
}

Results dropout(Node &node) {
  Tensor x = node.input(0);
  Type maskType = node.opset() < 10 ? x.element() : node.boolean();
  Tensor trains = node.input(2);
  if (!trains || node.knownIntegers(trains) == Axes{0})
    return {x, node.full(x.shape(), maskType, 1)};
  Tensor wide = x.widened(), ratio = node.scalar(0.5, wide.element());
  if (node.input(1))
    ratio = node.asScalar(node.input(1), "the ratio").to(wide.element());
  ratio = where(node.asScalar(trains, "the training mode"), ratio, 0);
  Tensor kept =
      draw(node, RngDistribution::UNIFORM, x.shape(), wide.element()) >= ratio;
  return {(wide * kept.to(wide.element()) / (1 - ratio)).to(x.element()), kept};
}

} // namespace

void addRandom(Operators &ops) {
  ops.add("Bernoulli", 1, bernoulli);
  ops.add("Dropout", 1, dropout);
  ops.add("Multinomial", 1, multinomial);
  ops.add("RandomNormal", 0, random<RngDistribution::NORMAL>);
  ops.add("RandomNormalLike", 1, random<RngDistribution::NORMAL>);
  ops.add("RandomUniform", 0, random<RngDistribution::UNIFORM>);
  ops.add("RandomUniformLike", 1, random<RngDistribution::UNIFORM>);
}

} // namespace ferrule::onnx
