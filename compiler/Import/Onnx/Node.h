// One ONNX node, as the function that converts it sees it.

#pragma once

#include "compiler/Import/Tensors/TensorBuilder.h"
#include "llvm/ADT/StringMap.h"

namespace ferrule::onnx {

using namespace tensors;

class Converter;
struct Datum;

/// A node's outputs, in order. Those that the model does not use may be null or
/// left off the end. After an error, return `{}`.
using Results = SmallVector<Tensor, 2>;

/// Errors name the node and its op. As in the builder, an accessor that fails
/// records the error and returns something harmless.
class Node : public TensorBuilder {
public:
  Node(Converter &converter, Operation *op, int64_t version,
       ArrayRef<Datum> operands);

  /// "Conv".
  StringRef type() const;
  /// The version of the node's domain that the model imports.
  int64_t opset() const { return version; }
  /// Records an error: `return node.error("...");`.
  Results error(const Twine &message);

  //===--- Inputs and outputs ---------------------------------------------===//

  /// Counts the omitted ones before the last, too.
  size_t inputCount() const;
  /// Null if it is omitted. The required ones are always there.
  Tensor input(size_t index);
  SmallVector<Tensor> inputs();
  size_t outputCount() const { return op->getNumResults(); }
  /// Whether the model names this output.
  bool hasOutput(size_t index) const;

  /// Each is whether that holds, and an error if not.
  bool requireRank(Tensor x, int64_t rank, const Twine &what);
  bool requireRankAtLeast(Tensor x, int64_t rank, const Twine &what);
  bool requireFloat(Tensor x, const Twine &what);
  bool requireInteger(Tensor x, const Twine &what);
  /// A tensor of one element, with rank 0.
  Tensor asScalar(Tensor x, const Twine &what);

  /// The elements of a tensor that decides a rank or axes. If they depend on
  /// the model's inputs, the error says which inputs to fix. Prefer
  /// `sizesFrom`, which needs nothing fixed.
  std::optional<Axes> fixedIntegers(Tensor x, const Twine &what);
  std::optional<SmallVector<double>> fixedNumbers(Tensor x, const Twine &what);
  /// `sizesFrom` of a vector whose length decides a rank, with the same advice.
  Shape sizeList(Tensor x, const Twine &what,
                 Bounds bounds = SizeBuilder::anySize);

  //===--- Attributes -----------------------------------------------------===//
  // One without a fallback is required.

  bool has(StringRef name) const { return op->hasAttr(name); }
  int64_t integer(StringRef name, std::optional<int64_t> fallback = {});
  bool flag(StringRef name, bool fallback = false) {
    return integer(name, fallback) != 0;
  }
  double number(StringRef name, std::optional<double> fallback = {});
  StringRef string(StringRef name, std::optional<StringRef> fallback = {});
  /// A string that must be one of `choices`; by default the first.
  StringRef choice(StringRef name, ArrayRef<StringRef> choices);
  /// These are empty if the attribute is absent.
  Axes integers(StringRef name);
  SmallVector<double> numbers(StringRef name);
  SmallVector<StringRef> strings(StringRef name);
  /// Null if it is absent.
  Tensor tensor(StringRef name);
  /// The element type that an integer attribute such as `to` names.
  Type elementType(StringRef name, Type fallback = {});

  /// Checks an axis, and counts a negative one from `rank`.
  int64_t axis(int64_t given, int64_t rank);
  /// The same for several, which must differ. Their order is kept.
  Axes axes(ArrayRef<int64_t> given, int64_t rank);

  //===--- Other ops ------------------------------------------------------===//

  /// Converts another op of the default domain, at the newest opset, as a part
  /// of this node. Attributes are i64, f32, strings and `ArrayAttr`s of them.
  /// After an error every result is null.
  Results call(StringRef type, ArrayRef<Tensor> inputs,
               ArrayRef<NamedAttribute> attributes = {}, size_t outputs = 1);

  //===--- Graphs, sequences and optionals --------------------------------===//

  const Datum &datum(size_t index) const;
  Operation *getOperation() const { return op; }
  Converter &getConverter() const { return converter; }

private:
  Converter &converter;
  Operation *op;
  int64_t version;
  ArrayRef<Datum> operands;
};

/// How each op is converted. An op of another domain is "com.microsoft.Gelu".
class Operators {
public:
  using OnTensors = std::function<Results(Node &)>;
  using OnData = std::function<SmallVector<Datum, 1>(Node &)>;
  struct Entry {
    size_t requiredInputs;
    OnTensors onTensors;
    OnData onData;
  };

  /// `convert` is called only if the first `requiredInputs` inputs are there,
  /// and all that are there are tensors.
  void add(StringRef name, size_t requiredInputs, OnTensors convert) {
    entries[name] = {requiredInputs, std::move(convert), {}};
  }
  /// For an op that takes or gives sequences or optionals.
  void addGeneral(StringRef name, size_t requiredInputs, OnData convert) {
    entries[name] = {requiredInputs, {}, std::move(convert)};
  }
  const Entry *find(StringRef name) const {
    auto found = entries.find(name);
    return found == entries.end() ? nullptr : &found->second;
  }

private:
  llvm::StringMap<Entry> entries;
};

/// Adds the families under Ops/, which compute on tensors.
void addComputeOperators(Operators &operators);

} // namespace ferrule::onnx
