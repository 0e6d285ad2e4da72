// What the user says about the inputs of an ONNX model.

#pragma once

#include "compiler/Support/Expr.h"
#include "llvm/Support/Error.h"

#include <map>
#include <set>
#include <string>

namespace ferrule::onnx {

struct InputOptions {
  /// By the name of a symbolic dimension.
  std::map<std::string, Bounds> dimensions;

  // The rest are by the name of an input. Item 0 of the sequence "x" is "x[0]".

  /// A size that is left out stays as the model declares it.
  std::map<std::string, SmallVector<std::optional<Bounds>>> shapes;
  /// The elements, as text: what they mean depends on the input's type.
  std::map<std::string, SmallVector<std::string>> values;
  std::map<std::string, int64_t> lengths;
  std::set<std::string> omitted;

  /// Each takes the value of a flag: `batch=1..8`, `x=?,3,1..8`, `axes=0,-1`
  /// and `items=3`.
  llvm::Error addDimension(StringRef text);
  llvm::Error addShape(StringRef text);
  llvm::Error addValues(StringRef text);
  llvm::Error addLength(StringRef text);

  bool empty() const {
    return dimensions.empty() && shapes.empty() && values.empty() &&
           lengths.empty() && omitted.empty();
  }
};

} // namespace ferrule::onnx
