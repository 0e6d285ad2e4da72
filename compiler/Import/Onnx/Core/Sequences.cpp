// Sequences and optionals. A sequence whose length is known costs nothing at
// run time; any other is a tensor, so its items need one shape.

#include "compiler/Import/Onnx/Core/Loop.h"

namespace ferrule::onnx {
namespace {

using Kind = Datum::Kind;

/// More items than this are stacked even if their number is known.
constexpr int64_t longestList = 4096;

Datum listOf(ArrayRef<Tensor> items) { return {Kind::List, valuesOf(items)}; }
Datum stackOf(Tensor items) { return {Kind::Stack, items.value()}; }

/// Input 0. After an error, an empty list.
Datum sequenceOf(Node &n) {
  if (n.datum(0).isSequence() && !n.datum(0).isFull)
    return n.datum(0);
  n.fail("input 0 must be a sequence");
  return listOf({});
}

Expr lengthOf(const Datum &sequence) {
  return sequence.kind == Kind::List ? std::ssize(sequence.values)
                                     : shapeOf(sequence.values[0]).front();
}

/// The input `index` counted from the start, or `fallback` if it is omitted.
/// It must be at most `last`.
Expr positionOf(Node &n, size_t index, const Expr &length, const Expr &last) {
  Expr position = last;
  if (Tensor given = n.input(index)) {
    Expr read = n.saturatedSizesFrom(n.asScalar(given, "the position")).front();
    position = n.sizes().choose(n, read, read, read + length);
  }
  n.requireAtLeast(position, 0, "the position from the start");
  n.requireAtMost(position, last, "the position from the start");
  return position;
}

/// `position` in a list, if it is known and valid.
std::optional<int64_t> placeIn(const Datum &sequence, const Expr &position,
                               int64_t slack = 0) {
  std::optional<int64_t> place = position.constant();
  bool isValid = sequence.kind == Kind::List && place && *place >= 0 &&
                 *place < std::ssize(sequence.values) + slack;
  return isValid ? place : std::nullopt;
}

/// The items along a first axis, for a `position` that only a call knows. Null
/// after an error.
Tensor stacked(Node &n, const Datum &sequence, Tensor position) {
  SmallVector<Tensor> items = n.wrapAll(sequence.values);
  if (sequence.kind == Kind::Stack)
    return items.front();
  if (!items.empty() && llvm::all_equal(ValueRange(sequence.values).getTypes()))
    return stack(items, 0);
  n.fail(
      items.empty()
          ? "the sequence is empty"
          : "the items may differ in shape, so the position must be known" +
                (position ? n.getConverter().adviseOn(position.value()) : ""));
  return {};
}

Data at(Node &n) {
  Datum sequence = sequenceOf(n);
  Expr length = lengthOf(sequence);
  Expr position = positionOf(n, 1, length, length - 1);
  if (std::optional<int64_t> place = placeIn(sequence, position))
    return {n.wrap(sequence.values[*place])};
  ValueRange items = sequence.values;
  // Items of one rank and any sizes are the branches of a `case`.
  if (sequence.kind == Kind::List && !llvm::all_equal(items.getTypes()) &&
      llvm::all_equal(llvm::map_range(items, rankOf))) {
    auto chosen = n.sizes().branch(
        n, n.size(position, n.i32()), items.size(),
        [&](unsigned i) { return SizeBuilder::Values{items[i]}; });
    return failed(chosen) ? Data() : Data{n.wrap(chosen->front())};
  }
  Tensor all = stacked(n, sequence, n.input(1));
  return all ? Data{squeeze(slice(all, 0, position, 1), 0)} : Data();
}

Data insert(Node &n) {
  Datum sequence = sequenceOf(n);
  Tensor item = n.input(1);
  Expr length = lengthOf(sequence), position = positionOf(n, 2, length, length);
  if (!sequence.values.empty() &&
      getElementTypeOrSelf(sequence.values[0]) != item.element())
    n.fail("the sequence holds " +
           spell(getElementTypeOrSelf(sequence.values[0])) +
           ", but the item holds " + spell(item.element()));
  if (std::optional<int64_t> place =
          placeIn(sequence, length == 0 ? length : position, 1)) {
    sequence.values.insert(sequence.values.begin() + *place, item);
    return {sequence};
  }
  if (sequence.kind == Kind::List)
    sequence.values.push_back(item);
  Tensor all = stacked(n, sequence, n.input(2));
  if (n.hasFailed())
    return {};
  if (sequence.kind == Kind::Stack)
    all = append(all, item);
  if (position == length)
    return {stackOf(all)};
  Tensor i = n.arange(length + 1, n.i64());
  Tensor source = where(i < position, i, where(i > position, i - 1, length));
  return {stackOf(take(all, source, 0))};
}

Data erase(Node &n) {
  Datum sequence = sequenceOf(n);
  Expr length = lengthOf(sequence);
  Expr position = positionOf(n, 1, length, length - 1);
  if (std::optional<int64_t> place = placeIn(sequence, position)) {
    sequence.values.erase(sequence.values.begin() + *place);
    return {sequence};
  }
  Tensor all = stacked(n, sequence, n.input(1));
  if (n.hasFailed())
    return {};
  Tensor i = n.arange(n.sizes().asSize(n, length - 1), n.i64());
  return {stackOf(take(all, where(i < position, i, i + 1), 0))};
}

Data join(Node &n) {
  Datum sequence = sequenceOf(n);
  SmallVector<Tensor> items = n.wrapAll(sequence.values);
  if (items.empty()) {
    n.fail("the sequence is empty");
    return {};
  }
  bool isNew = n.flag("new_axis"), isStack = sequence.kind == Kind::Stack;
  int64_t axis = n.axis(n.integer("axis"), items[0].rank() - isStack + isNew);
  if (n.hasFailed())
    return {};
  if (!isStack)
    return {isNew ? stack(items, axis) : concatenate(items, axis)};
  Tensor moved = moveAxis(items[0], 0, axis);
  Shape shape = moved.shape();
  if (!isNew) {
    shape[axis + 1] = shape[axis + 1] * shape[axis];
    shape.erase(shape.begin() + axis);
  }
  return {reshape(moved, shape)};
}

Data split(Node &n) {
  Tensor x = n.input(0), given = n.input(1);
  int64_t axis = n.axis(n.integer("axis", 0), x.rank());
  if (n.hasFailed())
    return {};
  Expr total = x.size(axis);
  if (given && given.rank() != 0)
    return {listOf(splitAlong(x, axis, n.sizeList(given, "the lengths")))};
  std::optional<Axes> fixed =
      given ? n.fixedIntegers(given, "the length of the parts") : Axes{1};
  if (!fixed)
    return {};
  int64_t length = std::min(fixed->front(), SizeBuilder::largest);
  if (length < 1) {
    n.fail("the length of the parts must be positive, but is " + Twine(length));
    return {};
  }
  bool keepsAxis = given || n.flag("keepdims", true);
  Expr count = ceilDiv(total, length);
  if (count.isConstant() && count.constantTerm() <= longestList) {
    Shape lengths(count.constantTerm(), length);
    if (!lengths.empty())
      lengths.back() = total - (count - 1) * length;
    Results parts = splitAlong(x, axis, lengths);
    for (Tensor &part : parts)
      part = keepsAxis ? part : squeeze(part, axis);
    return {listOf(parts)};
  }
  n.require(
      total % length * -1,
      "the last part may be shorter only if the number of parts is known" +
          n.getConverter().adviseOn(n.size(total, n.i64())));
  Shape shape = x.shape();
  shape[axis] = total / length;
  if (keepsAxis)
    shape.insert(shape.begin() + axis + 1, length);
  return {stackOf(moveAxis(reshape(x, shape), axis, 0))};
}

Data map(Node &n) {
  Datum first = sequenceOf(n);
  Block *body = graphOf(n, "body", n.inputCount());
  Expr length = lengthOf(first);
  Data operands;
  for (size_t i : llvm::seq(n.inputCount())) {
    if (operands.emplace_back(n.datum(i)).isSequence())
      n.requireEqual(lengthOf(operands.back()), length,
                     "the length of input " + Twine(i));
  }
  if (n.hasFailed())
    return {};
  auto apply = [&](Tensor index) -> FailureOr<SmallVector<Tensor>> {
    Data inputs = operands;
    for (Datum &input : inputs) {
      if (!input.isSequence())
        continue;
      Operation *op = n.getOperation();
      Datum pair[] = {input, index};
      Node lookup(n.getConverter(), op, n.opset(), pair);
      Data item = at(lookup);
      if (item.empty())
        return failure();
      input = item.front();
    }
    FailureOr<Data> outputs = n.getConverter().convertGraph(*body, inputs);
    if (failed(outputs))
      return failure();
    if (outputs->size() == n.outputCount() &&
        llvm::all_of(*outputs, std::mem_fn(&Datum::isTensor)))
      return llvm::map_to_vector(
          *outputs, [&](const Datum &x) { return n.wrap(x.values[0]); });
    n.fail("the graph must give " + Twine(n.outputCount()) + " tensors");
    return failure();
  };

  Data results(n.outputCount(), listOf({}));
  if (first.kind == Kind::List) {
    for (int64_t i : llvm::seq(length.constantTerm())) {
      FailureOr<SmallVector<Tensor>> items = apply(n.scalar(i, n.i64()));
      if (failed(items))
        return {};
      for (auto [result, item] : llvm::zip(results, *items))
        result.values.push_back(item);
    }
    return results;
  }
  Loop loop{n.scalar(length, n.i64())};
  loop.step = [&](Tensor index, ArrayRef<Datum>) -> FailureOr<Loop::Step> {
    FailureOr<SmallVector<Tensor>> items = apply(index);
    if (failed(items))
      return failure();
    return Loop::Step{.scanned = *items};
  };
  results = loop.build(n).value_or(Data());
  for (Datum &result : results)
    result.kind = Kind::Stack;
  return results;
}

Data hasElement(Node &n) {
  const Datum &optional = n.datum(0);
  return {optional.isFull
              ? n.wrap(optional.isFull)
              : n.scalar(optional.kind != Kind::Nothing, n.boolean())};
}

Data getElement(Node &n) {
  Datum content = n.datum(0);
  if (content.kind == Kind::Nothing)
    n.fail("the optional is empty");
  if (Value isFull = std::exchange(content.isFull, nullptr))
    n.require(n.sizesFrom(n.convert(isFull, n.i64())).front() - 1,
              "the optional is empty");
  return {content};
}

} // namespace

void addSequenceOperators(Operators &ops) {
  ops.addGeneral("SequenceEmpty", 0, [](Node &) { return Data{listOf({})}; });
  ops.addGeneral("SequenceConstruct", 1, [](Node &n) {
    SmallVector<Tensor> items = n.inputs();
    if (!llvm::all_equal(llvm::map_range(items, std::mem_fn(&Tensor::element))))
      n.fail("the items must have one element type");
    return Data{listOf(items)};
  });
  ops.addGeneral("SequenceLength", 1, [](Node &n) {
    return Data{n.scalar(lengthOf(sequenceOf(n)), n.i64())};
  });
  ops.addGeneral("SequenceAt", 2, at);
  ops.addGeneral("SequenceInsert", 2, insert);
  ops.addGeneral("SequenceErase", 1, erase);
  ops.addGeneral("SequenceMap", 1, map);
  ops.addGeneral("ConcatFromSequence", 1, join);
  ops.addGeneral("SplitToSequence", 1, split);
  ops.addGeneral("Optional", 0, [](Node &n) { return Data{n.datum(0)}; });
  ops.addGeneral("OptionalHasElement", 0, hasElement);
  ops.addGeneral("OptionalGetElement", 0, getElement);
}

} // namespace ferrule::onnx
