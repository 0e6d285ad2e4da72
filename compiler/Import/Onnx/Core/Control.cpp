// If, Loop and Scan.

#include "compiler/Import/Onnx/Core/Loop.h"

namespace ferrule::onnx {
namespace {

using Values = SizeBuilder::Values;

FailureOr<Data> run(Node &n, Block &graph, ArrayRef<Datum> inputs,
                    size_t outputs) {
  FailureOr<Data> results = n.getConverter().convertGraph(graph, inputs);
  if (failed(results) || results->size() == outputs)
    return results;
  n.fail("a graph must give " + Twine(outputs) + " outputs, but gives " +
         Twine(results->size()));
  return failure();
}

/// An empty list after an error.
SmallVector<Tensor> tensorsOf(Node &n, ArrayRef<Datum> data,
                              const Twine &what) {
  if (llvm::all_of(data, std::mem_fn(&Datum::isTensor)))
    return llvm::map_to_vector(
        data, [&](const Datum &x) { return n.wrap(x.values[0]); });
  n.fail(what + " must be a tensor");
  return {};
}

Tensor asCondition(Node &n, Tensor x) {
  return n.asScalar(x, "the condition").to(n.boolean());
}

Data convertIf(Node &n) {
  Block *graphs[] = {graphOf(n, "then_branch", 0),
                     graphOf(n, "else_branch", 0)};
  Tensor condition = asCondition(n, n.input(0));
  if (n.hasFailed())
    return {};
  // The branch that is not taken need not even make sense.
  if (std::optional<Axes> known = n.knownIntegers(condition))
    return run(n, *graphs[known->front() == 0], {}, n.outputCount())
        .value_or(Data());

  SmallVector<Layout> layouts(n.outputCount(), Layout(n, nextSymbol(n)));
  auto build = [&](unsigned branch) -> FailureOr<Values> {
    Translation::Scope scope(n.getTranslation());
    FailureOr<Data> outputs = run(n, *graphs[branch], {}, n.outputCount());
    if (failed(outputs))
      return failure();
    Values values;
    for (auto [i, layout, output] : llvm::enumerate(layouts, *outputs)) {
      if (std::optional<std::string> conflict = layout.admit(output)) {
        n.fail("output " + Twine(i) + " " + *conflict +
               ", depending on the branch" +
               n.getConverter().adviseOn(condition.value()));
        return failure();
      }
      layout.flatten(output, values);
    }
    return values;
  };
  // What one branch returns may depend on what the other has.
  if (n.getConverter().hasContainers() &&
      failed(tryOut(n, [&] { return build(1); })))
    return {};
  FailureOr<Values> values = n.sizes().branch(n, condition, 2, build);
  if (failed(values))
    return {};
  ValueRange rest = *values;
  return llvm::map_to_vector<1>(
      layouts, [&](const Layout &layout) { return layout.unflatten(rest); });
}

Data convertLoop(Node &n) {
  size_t carried = std::max<size_t>(n.inputCount(), 2) - 2;
  Block *body = graphOf(n, "body", carried + 2);
  Loop loop;
  if (Tensor limit = n.input(0); limit && n.requireInteger(limit, "the limit"))
    loop.limit = n.asScalar(limit, "the limit").to(n.i64());
  if (Tensor condition = n.input(1))
    loop.starts = asCondition(n, condition);
  if (n.outputCount() < carried)
    n.fail("it carries " + Twine(carried) + " values, but has " +
           Twine(n.outputCount()) + " outputs");
  if (n.hasFailed())
    return {};
  for (size_t i : llvm::seq(carried))
    loop.initial.push_back(n.datum(i + 2));

  loop.step = [&](Tensor index,
                  ArrayRef<Datum> state) -> FailureOr<Loop::Step> {
    Data inputs = {index, n.scalar(1, n.boolean())};
    llvm::append_range(inputs, state);
    // Some exporters declare those two as vectors of one element.
    for (unsigned i : {0, 1})
      if (auto type =
              dyn_cast<RankedTensorType>(body->getArgument(i).getType()))
        inputs[i] =
            reshape(n.wrap(inputs[i].values[0]), Shape(type.getRank(), 1));
    FailureOr<Data> outputs = run(n, *body, inputs, n.outputCount() + 1);
    if (failed(outputs))
      return failure();
    ArrayRef<Datum> all = *outputs;
    SmallVector<Tensor> goesOn =
        tensorsOf(n, all.take_front(), "the condition");
    // With a limit and no condition it is a `for` loop, which nothing cuts
    // short.
    bool isCounted = loop.limit && !loop.starts;
    return Loop::Step{
        goesOn.empty() || isCounted ? Tensor() : asCondition(n, goesOn[0]),
        Data(all.slice(1, carried)),
        tensorsOf(n, all.drop_front(carried + 1), "a scan output")};
  };
  return loop.build(n).value_or(Data());
}

/// An attribute with a number for each of `count` tensors, by default 0.
Axes listFor(Node &n, StringRef name, size_t count) {
  Axes list = n.integers(name);
  if (!list.empty() && list.size() != count)
    n.fail("'" + name + "' must have " + Twine(count) + " entries, but has " +
           Twine(list.size()));
  list.resize(count);
  return list;
}

/// Runs `body` along the first axis of `sequences`, which have one length.
FailureOr<Data> scan(Node &n, Block &body, ArrayRef<Tensor> state,
                     ArrayRef<Tensor> sequences) {
  Expr length = sequences.front().size(0);
  for (Tensor sequence : sequences)
    n.requireEqual(sequence.size(0), length, "the length of each scan input");
  Loop loop{n.scalar(length, n.i64()), {}, llvm::to_vector_of<Datum, 1>(state)};
  loop.step = [&](Tensor index, ArrayRef<Datum> now) -> FailureOr<Loop::Step> {
    Data inputs(now);
    for (Tensor sequence : sequences)
      inputs.emplace_back(squeeze(sliceAt(sequence, 0, index, 1), 0));
    FailureOr<Data> outputs = run(n, body, inputs, n.outputCount());
    if (failed(outputs))
      return failure();
    ArrayRef<Datum> all = *outputs;
    return Loop::Step{
        {},
        Data(all.take_front(state.size())),
        tensorsOf(n, all.drop_front(state.size()), "a scan output")};
  };
  return loop.build(n);
}

/// Opset 8 scans each item of a batch by itself, to a length of its own.
Data scanBatch(Node &n, Block &body, ArrayRef<Tensor> state,
               ArrayRef<Tensor> sequences) {
  Axes backwards = listFor(n, "directions", sequences.size());
  for (Tensor x : state)
    n.requireRankAtLeast(x, 1, "a state");
  for (Tensor x : sequences)
    n.requireRankAtLeast(x, 2, "a scan input");
  if (n.hasFailed())
    return {};
  Expr batch = sequences.front().size(0), longest = sequences.front().size(1);
  Loop loop{n.scalar(batch, n.i64())};
  loop.step = [&](Tensor index, ArrayRef<Datum>) -> FailureOr<Loop::Step> {
    auto itemOf = [&](Tensor x) {
      n.requireEqual(x.size(0), batch, "the size of the batch");
      return squeeze(sliceAt(x, 0, index, 1), 0);
    };
    Expr length = longest;
    if (Tensor lengths = n.input(0))
      length = n.sizesFrom(n.asScalar(
          itemOf(n.conform(lengths, {batch}, "the lengths")), "a length"))[0];
    SmallVector<Tensor> items;
    for (auto [x, reversed] : llvm::zip(sequences, backwards)) {
      Tensor item = slice(itemOf(x), 0, 0, length);
      items.push_back(reversed ? reverse(item, 0) : item);
    }
    FailureOr<Data> outputs =
        scan(n, body, llvm::map_to_vector(state, itemOf), items);
    if (failed(outputs))
      return failure();
    Loop::Step step{.scanned = tensorsOf(n, *outputs, "an output")};
    for (Tensor &output : MutableArrayRef(step.scanned)
                              .take_back(n.outputCount() - state.size())) {
      Shape none(output.rank(), 0), missing = none;
      missing[0] = longest - output.size(0);
      output = pad(output, 0, none, missing);
    }
    return step;
  };
  return loop.build(n).value_or(Data());
}

Data convertScan(Node &n) {
  bool isBatched = n.opset() < 9;
  SmallVector<Tensor> inputs;
  for (size_t i = isBatched; i < n.inputCount(); ++i)
    if (!inputs.emplace_back(n.input(i)))
      n.fail("input " + Twine(i) + " is required, but is not given");
  int64_t count = n.integer("num_scan_inputs");
  if (count < 1 || count > std::ssize(inputs) ||
      inputs.size() - count > n.outputCount())
    n.fail("'num_scan_inputs' is " + Twine(count) + ", which does not fit " +
           Twine(inputs.size()) + " inputs and " + Twine(n.outputCount()) +
           " outputs");
  Block *body = graphOf(n, "body", inputs.size());
  if (n.hasFailed())
    return {};
  ArrayRef<Tensor> state = ArrayRef(inputs).drop_back(count);
  MutableArrayRef<Tensor> sequences = MutableArrayRef(inputs).take_back(count);
  if (isBatched)
    return scanBatch(n, *body, state, sequences);

  for (auto [x, given, reversed] :
       llvm::zip(sequences, listFor(n, "scan_input_axes", count),
                 listFor(n, "scan_input_directions", count))) {
    int64_t axis = n.axis(given, x.rank());
    if (n.hasFailed())
      return {};
    x = moveAxis(reversed ? reverse(x, axis) : x, axis, 0);
  }
  FailureOr<Data> outputs = scan(n, *body, state, sequences);
  if (failed(outputs))
    return {};
  size_t stacks = n.outputCount() - state.size();
  for (auto [output, given, reversed] :
       llvm::zip(MutableArrayRef(*outputs).take_back(stacks),
                 listFor(n, "scan_output_axes", stacks),
                 listFor(n, "scan_output_directions", stacks))) {
    Tensor x = n.wrap(output.values[0]);
    output = moveAxis(reversed ? reverse(x, 0) : x, 0, n.axis(given, x.rank()));
  }
  return *outputs;
}

} // namespace

void addControlOperators(Operators &ops) {
  ops.addGeneral("Identity", 0, [](Node &n) {
    // An empty optional is nothing too, so the table cannot require the input.
    if (n.inputCount() == 0)
      n.fail("input 0 is required, but is not given");
    return Data{n.datum(0)};
  });
  ops.addGeneral("If", 1, convertIf);
  ops.addGeneral("Loop", 0, convertLoop);
  ops.addGeneral("Scan", 0, convertScan);
}

} // namespace ferrule::onnx
