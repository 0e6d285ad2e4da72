// ONNX's values: tensors, sequences and optionals, as lists of tensors.

#pragma once

#include "compiler/Import/Tensors/TensorBuilder.h"

namespace ferrule::onnx {

/// An optional that is known to be full is just its content, and one that is
/// known to be empty is nothing, as an omitted input is.
struct Datum {
  enum class Kind : uint8_t {
    Nothing,
    Tensor,
    /// A sequence whose length is known: a value for each item.
    List,
    /// Any other sequence: one value, with the items along its first axis.
    Stack
  };

  Datum() = default;
  Datum(tensors::Tensor x) {
    if (x)
      *this = {Kind::Tensor, x.value()};
  }
  Datum(Kind kind, ValueRange values) : kind(kind), values(values) {}

  bool isSequence() const { return kind == Kind::List || kind == Kind::Stack; }
  bool isTensor() const { return kind == Kind::Tensor && !isFull; }

  Kind kind = Kind::Nothing;
  SmallVector<Value, 1> values;
  /// A boolean scalar, for an optional that only a call decides.
  Value isFull;
};

using Data = SmallVector<Datum, 1>;

/// A form that each of several data fits in, so that the branches of an `If`,
/// or the steps of a loop, can pass it on as the same list of tensors.
class Layout {
public:
  /// Symbols from `firstLocal` up belong to the regions, and not to the node.
  Layout(tensors::TensorBuilder &g, unsigned firstLocal)
      : g(&g), firstLocal(firstLocal) {}

  /// Widens this to fit `datum`. Returns what prevents that, if anything.
  std::optional<std::string> admit(const Datum &datum);
  /// Counts the widenings that changed the list of tensors or their use.
  unsigned version() const { return widenings; }
  /// Whether it is a stack whose items may differ in shape.
  bool isRagged() const;

  /// Appends the tensors of a datum that was admitted.
  void flatten(const Datum &datum, SmallVectorImpl<Value> &values) const;
  /// Takes one datum from the start of `values`.
  Datum unflatten(ValueRange &values) const;

private:
  /// A tensor or an item, with the sizes that are always the same.
  struct Part {
    Type element;
    SmallVector<std::optional<Expr>> sizes;
  };

  Part partOf(Type element, ArrayRef<Expr> shape) const;
  std::optional<std::string> merge(Part &part, const Part &other);
  Value placeholder(const Part &part) const;

  tensors::TensorBuilder *g;
  unsigned firstLocal;
  Datum::Kind kind = Datum::Kind::Nothing;
  SmallVector<Part, 1> parts;
  bool mayBeEmpty = false;
  unsigned widenings = 0;
};

/// `stack` with `item` after its last. Until it has an item, a stack's other
/// sizes mean nothing.
tensors::Tensor append(tensors::Tensor stack, tensors::Tensor item);

} // namespace ferrule::onnx
