#include "compiler/Import/Onnx/Datum.h"

namespace ferrule::onnx {

using namespace tensors;
using Kind = Datum::Kind;

Layout::Part Layout::partOf(Type element, ArrayRef<Expr> shape) const {
  Part part{element};
  for (const Expr &size : shape) {
    bool isLocal = false;
    size.forEachSymbol(
        [&](unsigned id, Bounds) { isLocal |= id >= firstLocal; });
    part.sizes.push_back(isLocal ? std::nullopt : std::optional(size));
  }
  return part;
}

std::optional<std::string> Layout::merge(Part &part, const Part &other) {
  if (part.element != other.element)
    return "holds " + spell(part.element) + " or " + spell(other.element);
  if (part.sizes.size() != other.sizes.size())
    return "has rank " + std::to_string(part.sizes.size()) + " or " +
           std::to_string(other.sizes.size());
  for (auto [size, given] : llvm::zip(part.sizes, other.sizes)) {
    if (size && size != given) {
      size.reset();
      widenings += kind == Kind::Stack;
    }
  }
  return std::nullopt;
}

std::optional<std::string> Layout::admit(const Datum &datum) {
  if (!mayBeEmpty && (datum.kind == Kind::Nothing || datum.isFull)) {
    mayBeEmpty = true;
    ++widenings;
  }
  if (datum.kind == Kind::Nothing)
    return std::nullopt;
  auto given = llvm::map_to_vector<1>(datum.values, [&](Value value) {
    return partOf(
        getElementTypeOrSelf(value),
        ArrayRef(shapeOf(value)).drop_front(datum.kind == Kind::Stack));
  });
  if (kind == Kind::Nothing) {
    kind = datum.kind;
    parts = given;
    ++widenings;
    return std::nullopt;
  }
  if ((kind == Kind::Tensor) != (datum.kind == Kind::Tensor))
    return "is a tensor or a sequence";
  if (kind == datum.kind && parts.size() == given.size()) {
    for (auto [part, other] : llvm::zip(parts, given))
      if (std::optional<std::string> conflict = merge(part, other))
        return conflict;
    return std::nullopt;
  }
  // Lengths differ, so all the items must fit one stack.
  widenings += std::exchange(kind, Kind::Stack) != Kind::Stack;
  parts.append(given);
  for (; parts.size() > 1; parts.pop_back())
    if (std::optional<std::string> conflict =
            merge(parts.front(), parts.back()))
      return "is a sequence with an item that " + *conflict;
  return std::nullopt;
}

bool Layout::isRagged() const {
  return kind == Kind::Stack &&
         llvm::is_contained(parts.front().sizes, std::nullopt);
}

/// What stands in for a value that is not there.
Value Layout::placeholder(const Part &part) const {
  Shape shape(kind == Kind::Stack, 0);
  for (const std::optional<Expr> &size : part.sizes)
    shape.push_back(size.value_or(0));
  return g->splat(shape, part.element, 0);
}

void Layout::flatten(const Datum &datum, SmallVectorImpl<Value> &values) const {
  if (datum.values.empty())
    for (const Part &part : parts)
      values.push_back(placeholder(part));
  else if (kind == Kind::Stack && datum.kind == Kind::List)
    values.push_back(stack(g->wrapAll(datum.values), 0));
  else
    llvm::append_range(values, datum.values);
  if (mayBeEmpty)
    values.push_back(
        datum.isFull ? datum.isFull
                     : g->splat({}, g->boolean(), datum.kind != Kind::Nothing));
}

Datum Layout::unflatten(ValueRange &values) const {
  Datum datum(kind, values.take_front(parts.size()));
  if (mayBeEmpty && kind != Kind::Nothing)
    datum.isFull = values[parts.size()];
  values = values.drop_front(parts.size() + mayBeEmpty);
  return datum;
}

Tensor append(Tensor stack, Tensor item) {
  TensorBuilder &g = stack.builder();
  item = unsqueeze(item, 0);
  Shape shape = item.shape();
  shape.front() = stack.size(0);
  if (stack.rank() != item.rank())
    return concatenate({stack, item}, 0);
  for (auto [size, needed] : llvm::zip(stack.shape(), shape))
    g.sizes().require(
        g, shape.front() * (size - needed), /*isEquality=*/true,
        {"items that are stacked need one shape, but have sizes of ", " and ",
         ""},
        {size, needed});
  return concatenate({reshape(stack, shape), item}, 0);
}

} // namespace ferrule::onnx
