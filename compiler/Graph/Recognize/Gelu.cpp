// x / 2 * (1 + tanh(slope * (x + cubic * x^3)))  =>  approximate fused.gelu.
// x / 2 * (1 + erf(x / sqrt 2)), x / 2 * erfc(-x / sqrt 2)  =>  fused.gelu.
//
// The product and the argument of its gate function are multiplied out into
// polynomials, so no grouping or order of their terms matters.

#include "compiler/Graph/Recognize/Matching.h"

#include <map>
#include <numbers>

namespace ferrule::graph {
namespace {

using namespace stablehlo;

/// Coefficients, by the powers of x and of the gate. A term that cancels stays,
/// and so matches nothing: it would not cancel at infinity.
using Polynomial = std::map<std::pair<int, int>, double>;

Polynomial operator+(Polynomial a, const Polynomial &b) {
  for (auto [powers, coefficient] : b)
    a[powers] += coefficient;
  return a;
}

Polynomial operator*(const Polynomial &a, const Polynomial &b) {
  Polynomial result;
  for (auto [p, c] : a)
    for (auto [q, d] : b)
      result[{p.first + q.first, p.second + q.second}] += c * d;
  return result;
}

Polynomial constant(double value) { return {{{0, 0}, value}}; }

/// What `value` is a rounding or a widening of, among f32, bf16 and f16.
/// PyTorch widens a narrow float for each step that has a constant.
Value beneathConverts(Value value, Value stop = {}) {
  auto isShortFloat = [](Value x) {
    return isa<Float32Type, BFloat16Type, Float16Type>(getElementTypeOrSelf(x));
  };
  auto convert = value.getDefiningOp<ConvertOp>();
  return value != stop && convert && isShortFloat(value) &&
                 isShortFloat(convert.getOperand())
             ? beneathConverts(convert.getOperand(), stop)
             : value;
}

/// Multiplies out an expression in `x` and one gate function.
struct Expansion {
  Value x;
  Operation *gate = nullptr;

  std::optional<Polynomial> of(Value value, int depth = 6) {
    value = beneathConverts(value, x);
    if (value == x)
      return Polynomial{{{1, 0}, 1}};
    if (std::optional<double> number = numberOf(value))
      return constant(*number);
    Operation *op = value.getDefiningOp();
    if (isa_and_present<TanhOp, chlo::ErfOp, chlo::ErfcOp>(op) &&
        (!gate || gate == op)) {
      gate = op;
      return Polynomial{{{0, 1}, 1}};
    }
    if (depth == 0 ||
        !isa_and_present<AddOp, SubtractOp, MulOp, DivOp, PowOp, NegOp>(op))
      return std::nullopt;

    std::optional<Polynomial> a = of(op->getOperand(0), depth - 1);
    if (!a || isa<NegOp>(op))
      return a ? std::optional(*a * constant(-1)) : std::nullopt;
    if (isa<DivOp, PowOp>(op)) {
      std::optional<double> number = numberOf(op->getOperand(1));
      if (isa<DivOp>(op) && number)
        return *a * constant(1 / *number);
      return number == 3 ? std::optional(*a * *a * *a) : std::nullopt;
    }
    std::optional<Polynomial> b = of(op->getOperand(1), depth - 1);
    if (!b)
      return std::nullopt;
    return isa<MulOp>(op) ? *a * *b
                          : *a + *b * constant(isa<AddOp>(op) ? 1 : -1);
  }
};

/// Whether the coefficients agree to one unit in the last place of `type`.
bool matches(const std::optional<Polynomial> &actual,
             const Polynomial &expected, FloatType type) {
  double tolerance =
      std::ldexp(1, 1 - static_cast<int>(type.getFPMantissaWidth()));
  return actual && llvm::equal(*actual, expected, [&](auto a, auto b) {
           return a.first == b.first && std::abs(a.second - b.second) <=
                                            tolerance * std::abs(b.second);
         });
}

Value matchGeluOf(GraphBuilder &g, Value root, Value x) {
  // A widened x stands for the narrow one, if the result is narrow too.
  if (auto widen = x.getDefiningOp<ConvertOp>();
      widen && x.getType() != root.getType())
    x = widen.getOperand();
  if (x.getType() != root.getType())
    return {};
  Expansion expansion{x};
  std::optional<Polynomial> product = expansion.of(root);
  Operation *gate = expansion.gate;
  if (!product || !gate || !onlyFeeds(gate->getResult(0), root))
    return {};

  using fused::GeluOp;
  constexpr double halfRoot = std::numbers::sqrt2 / 2;
  Polynomial outer = {{{1, 0}, 0.5}, {{1, 1}, 0.5}},
             inner = {{{1, 0}, halfRoot}};
  if (isa<TanhOp>(gate)) {
    inner = {{{1, 0}, GeluOp::slope}, {{3, 0}, GeluOp::slope * GeluOp::cubic}};
  } else if (isa<chlo::ErfcOp>(gate)) {
    outer = {{{1, 1}, 0.5}};
    inner = {{{1, 0}, -halfRoot}};
  }
  auto type = cast<FloatType>(getElementTypeOrSelf(root));
  if (product != outer ||
      !matches(expansion.of(gate->getOperand(0)), inner, type))
    return {};
  return GeluOp::create(g.getBuilder(), g.getLoc(), x.getType(), x,
                        /*approximate=*/isa<TanhOp>(gate));
}

/// Tries each factor of `product`, and each factor of those, as the x.
Value matchFactors(GraphBuilder &g, Value root, Value product, int depth) {
  Operation *op = beneathConverts(product).getDefiningOp();
  if (depth == 0 || !isa_and_present<MulOp, DivOp>(op))
    return {};
  for (Value factor : op->getOperands()) {
    if (Value gelu = matchGeluOf(g, root, factor))
      return gelu;
    if (Value gelu = matchFactors(g, root, factor, depth - 1))
      return gelu;
  }
  return {};
}

template <typename Op> Value recognize(GraphBuilder &g, Op op) {
  if (!isStandardFloat(getElementTypeOrSelf(op.getType())))
    return {};
  return matchFactors(g, op, op, /*depth=*/2);
}

} // namespace

void addGeluRules(Rules &rules) {
  rules.add(recognize<MulOp>);
  rules.add(recognize<DivOp>);
}

} // namespace ferrule::graph
