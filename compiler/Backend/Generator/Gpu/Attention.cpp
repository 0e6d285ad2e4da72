#include "compiler/Backend/Generator/Gpu/Attention.h"

#include "compiler/Dialect/Ferrule/FerruleOps.h"
#include "compiler/Dialect/Stablehlo/StablehloOps.h"
#include "compiler/Plan/Indexing.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

#include <numbers>

namespace ferrule::generator {

std::optional<Attention> Attention::match(Operation *op, const Target &target) {
  auto attention = dyn_cast<fused::AttentionOp>(op);
  if (!attention || !target.isCuda())
    return std::nullopt;
  Shape query = shapeOf(attention.getQuery()),
        value = shapeOf(attention.getValue());
  if (!query[3].isConstant() || !value[3].isConstant() ||
      product(query) * product(value) == 0)
    return std::nullopt;
  return Attention{.op = attention,
                   .element = getElementTypeOrSelf(attention.getResult()),
                   .batch = query[0],
                   .queries = query[1],
                   .keys = value[1],
                   .keyHeads = value[2],
                   .group = query[2] / value[2],
                   .depth = query[3].constantTerm(),
                   .valueDepth = value[3].constantTerm()};
}

Val Attention::score(Kernel &k, Val product, ArrayRef<Expr> row,
                     const Expr &key) const {
  return scoreOf(k, op, product, {row[0], row[2], row[1], key});
}

Val Attention::normalizer(Kernel &k, Val total) const {
  return select(k.less(0, keys), 1 / total, 0);
}

bool isConcatenation(Value tensor) {
  Value source = lookThroughViews(tensor, Index(shapeOf(tensor).size())).tensor;
  return isa_and_present<stablehlo::ConcatenateOp>(source.getDefiningOp());
}

Index elementIn(ArrayRef<Expr> row, const Expr &column) {
  Index index(row);
  index.push_back(column);
  return index;
}

Val higher(Val a, Val b) { return a.apply<arith::MaxNumFOp>(b.value()); }

Val weigh(Kernel &k, Val score, Val baseline) {
  return k.arithmetic.exp2((score - baseline) * std::numbers::log2e);
}

} // namespace ferrule::generator
