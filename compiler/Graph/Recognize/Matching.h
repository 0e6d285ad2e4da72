// Reads a formula off the graph, whatever views and converts it is spelled
// with.
//
// Each term is a View in the order of the formula's result, so two terms are
// the same at every position exactly when their views are equal.

#pragma once

#include "compiler/Graph/Constants.h"
#include "compiler/Graph/Rewriting.h"
#include "compiler/Graph/View.h"

namespace ferrule::graph {

/// Skips views and converts that lose nothing: an input of a formula.
View inputOf(const View &term);

/// Also skips roundings among f32, bf16 and f16, which a recognised op is free
/// to leave out: a step inside a formula.
View stepOf(const View &term);

inline std::optional<double> numberOf(const View &term) {
  return numberOf(term.source());
}

/// A step of a formula that `Op` computes.
template <typename Op> struct Step {
  Op op;
  View view;

  explicit Step(const View &term) : view(stepOf(term)) {
    op = view.source().template getDefiningOp<Op>();
  }
  explicit operator bool() const { return static_cast<bool>(op); }
  /// An operand that has the shape of the result.
  View operator[](unsigned operand) { return view.on(op->getOperand(operand)); }
};

/// Calls `match(a, b)`, and `match(b, a)` if that finds nothing.
template <typename Op, typename Match>
auto eitherWay(Step<Op> step, Match match)
    -> decltype(match(step[0], step[1])) {
  if (!step)
    return {};
  auto found = match(step[0], step[1]);
  return found ? found : match(step[1], step[0]);
}

/// `input` cut into consecutive rows of `length` elements.
struct Rows {
  View input;
  Expr length;

  bool operator==(const Rows &) const = default;
};

/// The rows whose sum, or maximum, `term` repeats along each row.
std::optional<Rows> matchRowSum(const View &term);
std::optional<Rows> matchRowMaximum(const View &term);

/// Whether every use of `step` leads to `root` and nowhere else. If not, as in
/// a gradient, a fused op would compute the step a second time.
bool onlyFeeds(Value step, Value root);

/// The `x` of `1 / x`.
std::optional<View> matchReciprocal(const View &term);

/// Builds a fused row op on `rows`, with the type of `like`.
Value buildRowOp(GraphBuilder &g, const Rows &rows, Value like,
                 function_ref<Value(Value)> build);

void addSoftmaxRules(Rules &rules);
void addNormRules(Rules &rules);
void addGeluRules(Rules &rules);
void addNanGuardRules(Rules &rules);
void addMaskRules(Rules &rules);
void addAttentionRules(Rules &rules);

} // namespace ferrule::graph
