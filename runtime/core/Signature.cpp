#include "runtime/core/Signature.h"

#include "runtime/core/Error.h"

#include <algorithm>

namespace ferrule::runtime {
namespace {

constexpr int64_t unknown = -1;

std::string describe(const Symbol &symbol, int64_t times) {
  // The compiler writes 2^62 for a size with no upper bound.
  bool bounded = symbol.max < int64_t{1} << 62;
  std::string range = "?";
  if (symbol.min == symbol.max)
    return std::to_string(symbol.min * times);
  if (bounded || symbol.min > 0)
    range = std::to_string(symbol.min) + ".." +
            (bounded ? std::to_string(symbol.max) : "");
  return times == 1 ? range : std::to_string(times) + "*(" + range + ")";
}

std::string nameTensor(const char *role, size_t index, const TensorSpec &spec,
                       const EntryPoint &entry) {
  return role + std::to_string(index) +
         (spec.name.empty() ? "" : " ('" + spec.name + "')") + " of '" +
         entry.name + "'";
}

/// The input that gave a symbol its value.
size_t firstUser(const EntryPoint &entry, size_t symbol) {
  auto uses = [&](const TensorSpec &input) {
    return std::ranges::count(input.multiples, symbol,
                              &TensorSpec::Multiple::symbol) > 0;
  };
  return std::ranges::find_if(entry.inputs, uses) - entry.inputs.begin();
}

void checkInput(const EntryPoint &entry, size_t index,
                const FerruleTensor &input, std::span<int64_t> values) {
  const TensorSpec &spec = entry.inputs[index];
  if (!conforms(input, *spec.type, spec.shape))
    refuse(nameInput(entry, index), describe(spec, entry.symbols), input);
  for (auto [axis, symbol, times] : spec.multiples) {
    int64_t value = input.shape[axis] / times;
    if (input.shape[axis] % times != 0 || value < entry.symbols[symbol].min ||
        value > entry.symbols[symbol].max)
      refuse(nameInput(entry, index), describe(spec, entry.symbols), input);
    if (values[symbol] != unknown && values[symbol] != value)
      refuse(nameInput(entry, index),
             describe(spec, entry.symbols) + " with dimension " +
                 std::to_string(axis) + " equal to " +
                 std::to_string(values[symbol] * times) +
                 ", to agree with input " +
                 std::to_string(firstUser(entry, symbol)),
             input);
    values[symbol] = value;
  }
}

} // namespace

std::string describe(const TensorSpec &spec, std::span<const Symbol> symbols) {
  std::vector<std::string> sizes;
  sizes.reserve(spec.shape.size());
  for (int64_t size : spec.shape)
    sizes.push_back(size == TensorSpec::dynamic ? "?" : std::to_string(size));
  for (auto [axis, symbol, times] : spec.multiples)
    if (symbol < symbols.size())
      sizes[axis] = describe(symbols[symbol], times);
  std::string text = std::string(spec.type->name) + "[";
  for (size_t axis = 0; axis < sizes.size(); ++axis)
    text.append(axis ? ", " : "").append(sizes[axis]);
  return text + "]";
}

std::string describe(const FerruleTensor &tensor) {
  if (!tensor.type)
    return "a tensor whose type is null";
  if (!tensor.shape && tensor.rank > 0)
    return "a tensor whose shape is null";
  bool lacksData = !tensor.data && std::ranges::count(shapeOf(tensor), 0) == 0;
  return format::describe(tensor.type, shapeOf(tensor)) +
         (lacksData ? " whose data is null" : "");
}

std::string nameInput(const EntryPoint &entry, size_t index) {
  return nameTensor("input ", index, entry.inputs[index], entry);
}

std::string nameOutput(const EntryPoint &entry, size_t index) {
  return nameTensor("output ", index, entry.outputs[index], entry);
}

bool conforms(const FerruleTensor &tensor, const ElementType &type,
              std::span<const int64_t> shape) {
  if (!tensor.type || type.name != tensor.type || tensor.rank != shape.size() ||
      (!tensor.shape && tensor.rank > 0))
    return false;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    if (shape[axis] != TensorSpec::dynamic && shape[axis] != tensor.shape[axis])
      return false;
  std::optional<int64_t> bytes = format::byteSize(type, shapeOf(tensor));
  return bytes && (tensor.data || *bytes == 0);
}

void refuse(const std::string &subject, const std::string &needed,
            const FerruleTensor &given) {
  throw Error(ErrorCode::InvalidArgument,
              subject + " must be " + needed + "; got " + describe(given));
}

void checkInputs(const EntryPoint &entry, std::span<const FerruleTensor> inputs,
                 std::vector<int64_t> &values) {
  if (inputs.size() != entry.inputs.size()) {
    std::string message = "'" + entry.name + "' takes " +
                          plural(entry.inputs.size(), "input") + "; got " +
                          std::to_string(inputs.size());
    if (size_t next = inputs.size(); next < entry.inputs.size())
      message += ", so " + nameInput(entry, next) + ", " +
                 describe(entry.inputs[next], entry.symbols) + ", is missing";
    throw Error(ErrorCode::InvalidArgument, message);
  }
  values.assign(entry.symbols.size(), unknown);
  for (size_t index = 0; index < inputs.size(); ++index)
    checkInput(entry, index, inputs[index], values);
}

std::string plural(size_t count, const std::string &noun) {
  return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
}

} // namespace ferrule::runtime
