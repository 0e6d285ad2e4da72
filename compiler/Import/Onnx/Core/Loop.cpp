#include "compiler/Import/Onnx/Core/Loop.h"

#include "compiler/Dialect/Onnx/OnnxOps.h"

namespace ferrule::onnx {
namespace {

using Values = SizeBuilder::Values;
using Kind = Datum::Kind;

/// A longer loop over sequences runs as a loop, with its items stacked.
constexpr int64_t mostUnrolledSteps = 256;

std::optional<int64_t> knownScalar(Tensor x) {
  std::optional<Axes> known = x.builder().knownIntegers(x);
  return known ? std::optional(known->front()) : std::nullopt;
}

bool isAlwaysTrue(Tensor x) { return !x || knownScalar(x) == 1; }

/// A loop of tensors. Its state is the step's number, whether to go on, the
/// flattened data, and the stacks.
class WhileBuilder {
public:
  WhileBuilder(Node &n, const Loop &loop) : n(n), loop(loop) {}

  FailureOr<Data> build();

private:
  LogicalResult learn();
  LogicalResult admit(Layout &layout, const Datum &datum, const Twine &what);
  FailureOr<Values> buildWhile();
  FailureOr<Values> buildStep(ValueRange now);
  unsigned version() const;
  std::string advice() const;

  Node &n;
  const Loop &loop;
  Tensor limit;
  /// The number of steps, if stacks need it and it is known before the first.
  std::optional<Expr> count;
  unsigned firstLocal = 0;
  SmallVector<Layout> state, stacks;
  bool exitsEarly = false;
};

std::string WhileBuilder::advice() const {
  SmallVector<Value> controls;
  for (Tensor control : {loop.limit, loop.starts})
    if (control)
      controls.push_back(control);
  return n.getConverter().adviseOn(controls);
}

unsigned WhileBuilder::version() const {
  unsigned total = exitsEarly;
  for (const Layout &layout : llvm::concat<const Layout>(state, stacks))
    total += layout.version();
  return total;
}

LogicalResult WhileBuilder::admit(Layout &layout, const Datum &datum,
                                  const Twine &what) {
  std::optional<std::string> conflict = layout.admit(datum);
  if (conflict)
    n.fail(what + " " + *conflict + ", depending on the step" + advice());
  return failure(conflict.has_value());
}

/// Builds the loop until a step fits all that is assumed of it.
LogicalResult WhileBuilder::learn() {
  firstLocal = nextSymbol(n);
  for (const Datum &datum : loop.initial)
    state.emplace_back(n, firstLocal).admit(datum);
  for (unsigned before = ~0U; before != version();) {
    before = version();
    if (failed(tryOut(n, [&] { return buildWhile(); })))
      return failure();
  }
  // Unrolled, the items of a sequence are free to differ.
  std::string flags = advice();
  if (!flags.empty() && llvm::any_of(state, std::mem_fn(&Layout::isRagged))) {
    n.fail("the items of a sequence may differ in shape only if the number of "
           "steps is known" +
           flags);
    return failure();
  }
  return success();
}

FailureOr<Values> WhileBuilder::buildStep(ValueRange now) {
  Translation::Scope scope(n.getTranslation());
  Tensor index = n.wrap(now[0]);
  ValueRange rest = now.drop_front(2);
  Data data;
  for (const Layout &layout : state)
    data.push_back(layout.unflatten(rest));
  FailureOr<Loop::Step> step = loop.step(index, data);
  if (failed(step) || n.hasFailed())
    return failure();

  unsigned before = version();
  exitsEarly |= !isAlwaysTrue(step->continues);
  for (auto [i, layout, datum] : llvm::enumerate(state, step->state))
    if (failed(admit(layout, datum, "carried value " + Twine(i))))
      return failure();
  stacks.resize(step->scanned.size(), Layout(n, firstLocal));
  for (auto [i, layout, item] : llvm::enumerate(stacks, step->scanned))
    if (failed(admit(layout, {Kind::Stack, unsqueeze(item, 0).value()},
                     "scan output " + Twine(i))))
      return failure();
  // The next trial starts from what this one has found.
  if (version() != before)
    return Values(now);

  Values next = {index + 1, exitsEarly && step->continues
                                ? step->continues.value()
                                : now[1]};
  for (auto [layout, datum] : llvm::zip(state, step->state))
    layout.flatten(datum, next);
  for (auto [layout, sofar, item] : llvm::zip(stacks, rest, step->scanned))
    next.push_back(count && !layout.isRagged()
                       ? updateAt(n.wrap(sofar), 0, index, unsqueeze(item, 0))
                       : append(n.wrap(sofar), item));
  return next;
}

FailureOr<Values> WhileBuilder::buildWhile() {
  Values first = {n.scalar(0, n.i64()),
                  loop.starts ? loop.starts : n.scalar(1, n.boolean())};
  for (auto [layout, datum] : llvm::zip(state, loop.initial))
    layout.flatten(datum, first);
  for (const Layout &layout : stacks) {
    layout.flatten({Kind::List, {}}, first);
    Shape shape = shapeOf(first.back());
    shape.front() = count && !layout.isRagged() ? *count : 0;
    first.back() = n.splat(shape, getElementTypeOrSelf(first.back()), 0);
  }
  auto holds = [&](ValueRange now) -> FailureOr<Values> {
    Translation::Scope scope(n.getTranslation());
    Tensor goesOn = n.wrap(now[1]);
    if (!limit)
      return Values{goesOn};
    Tensor hasSteps = n.wrap(now[0]) < limit;
    return Values{exitsEarly ? hasSteps & goesOn : hasSteps};
  };
  return n.sizes().loop(n, first, holds,
                        [&](ValueRange now) { return buildStep(now); });
}

FailureOr<Data> WhileBuilder::build() {
  limit = loop.limit;
  if (limit && !isAlwaysTrue(loop.starts))
    limit = where(loop.starts, limit, 0);
  if (failed(learn()))
    return failure();
  if (limit && !exitsEarly && !stacks.empty())
    count = n.sizes().asSize(n, n.max(n.saturatedSizesFrom(limit).front(), 0));
  FailureOr<Values> last = buildWhile();
  if (failed(last))
    return failure();
  ValueRange rest = ValueRange(*last).drop_front(2);
  Data results;
  for (const Layout &layout : state)
    results.push_back(layout.unflatten(rest));
  for (Value stack : rest)
    results.emplace_back(n.wrap(stack));
  return results;
}

/// Each step sees its own number as a constant, and so may index a sequence or
/// give it an item of any shape. It fails, with no error, if some step's
/// condition is not known.
FailureOr<Data> unroll(Node &n, const Loop &loop, int64_t steps) {
  Data state = loop.initial;
  SmallVector<SmallVector<Tensor>> stacks;
  for (int64_t i = 0; i < steps; ++i) {
    FailureOr<Loop::Step> step = loop.step(n.scalar(i, n.i64()), state);
    if (failed(step) || n.hasFailed())
      return failure();
    state = step->state;
    stacks.resize(step->scanned.size());
    for (auto [items, item] : llvm::zip(stacks, step->scanned))
      items.push_back(item);
    if (i + 1 == steps || isAlwaysTrue(step->continues))
      continue;
    if (!knownScalar(step->continues))
      return failure();
    break;
  }
  for (ArrayRef<Tensor> items : stacks)
    state.emplace_back(stack(items, 0));
  return state;
}

} // namespace

FailureOr<Data> Loop::build(Node &node) const {
  int64_t steps = limit ? knownScalar(limit).value_or(0) : 0;
  if (node.getConverter().hasContainers() && isAlwaysTrue(starts) &&
      steps > 0 && steps <= mostUnrolledSteps &&
      succeeded(tryOut(node, [&] { return unroll(node, *this, steps); })))
    return unroll(node, *this, steps);
  if (node.hasFailed())
    return failure();
  return WhileBuilder(node, *this).build();
}

Block *graphOf(Node &node, StringRef name, size_t inputs) {
  Operation *op = node.getOperation();
  SmallVector<StringRef> names = node.strings(graphsAttrName);
  size_t index = llvm::find(names, name) - names.begin();
  if (index >= std::min<size_t>(names.size(), op->getNumRegions())) {
    node.fail("the graph '" + name + "' is required");
    return nullptr;
  }
  Block &graph = op->getRegion(index).front();
  if (graph.getNumArguments() == inputs)
    return &graph;
  node.fail("the graph '" + name + "' must take " + Twine(inputs) +
            " inputs, but takes " + Twine(graph.getNumArguments()));
  return nullptr;
}

// It is built within a branch, because what is learnt of sizes ends with one.
LogicalResult tryOut(Node &node, function_ref<LogicalResult()> build) {
  Value selector = node.scalar(0, node.i32());
  LogicalResult result = failure();
  (void)node.sizes().branch(node, selector, 1, [&](unsigned) {
    Translation::Scope scope(node.getTranslation());
    result = build();
    return Values();
  });
  for (Operation *user : llvm::to_vector(selector.getUsers()))
    user->erase();
  return result;
}

unsigned nextSymbol(Node &node) {
  return symbolsOf(node.sizes().newSymbol()).begin()->first;
}

} // namespace ferrule::onnx
