// The one loop that Loop, Scan and SequenceMap are built from.

#pragma once

#include "compiler/Import/Onnx/Converter.h"

namespace ferrule::onnx {

struct Loop {
  /// What one step gives.
  struct Step {
    /// A boolean scalar; null for true.
    Tensor continues;
    Data state;
    /// Each is stacked with those of the other steps.
    SmallVector<Tensor> scanned;
  };

  /// An i64 scalar, and a boolean one. Either may be null.
  Tensor limit, starts;
  Data initial;
  /// Takes the number of the step, as an i64 scalar. It is built several times.
  std::function<FailureOr<Step>(Tensor, ArrayRef<Datum>)> step;

  /// The last state, and then the stacks.
  FailureOr<Data> build(Node &node) const;
};

/// The graph that was the attribute `name`, if it takes this many inputs. Null
/// after an error.
Block *graphOf(Node &node, StringRef name, size_t inputs);

/// Lets `build` look at what it builds, and then erases all that.
LogicalResult tryOut(Node &node, function_ref<LogicalResult()> build);

/// The number of a symbol that comes after all that exist.
unsigned nextSymbol(Node &node);

} // namespace ferrule::onnx
