// Protocol buffers, read in place, and the numbers of ONNX's fields.

#pragma once

#include "compiler/Support/LLVM.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringRef.h"

#include <optional>
#include <string>
#include <vector>

namespace ferrule::onnx::proto {

// NOLINTBEGIN(performance-enum-size)
struct Model {
  enum {
    irVersion = 1,
    producerName = 2,
    domain = 4,
    version = 5,
    description = 6,
    graph = 7,
    opsets = 8,
    metadata = 14,
    functions = 25
  };
};
struct Graph {
  enum {
    nodes = 1,
    name = 2,
    initializers = 5,
    description = 10,
    inputs = 11,
    outputs = 12,
    sparseInitializers = 15
  };
};
struct Function {
  enum {
    name = 1,
    inputs = 4,
    outputs = 5,
    nodes = 7,
    opsets = 9,
    domain = 10,
    defaults = 11,
    overload = 13
  };
};
struct Node {
  enum { inputs = 1, outputs, name, type, attributes, domain = 7, overload };
};
struct Attribute {
  enum {
    name = 1,
    number,
    integer,
    string,
    tensor,
    graph,
    numbers,
    integers,
    strings,
    type = 14,
    kind = 20,
    reference,
    sparseTensor
  };
};
struct Tensor {
  enum {
    dims = 1,
    dataType,
    floats = 4,
    int32s,
    int64s = 7,
    name,
    raw,
    doubles,
    uint64s,
    external = 13,
    location
  };
};
struct SparseTensor {
  enum { values = 1, indices, dims };
};
struct ValueInfo {
  enum { name = 1, type };
};
struct Type {
  enum { tensor = 1, sequence = 4, map, opaque = 7, sparseTensor, optional };
};
/// The type of a tensor, a sequence or an optional.
struct Container {
  enum { element = 1, shape };
};
struct Shape {
  enum { dims = 1 };
};
struct Dimension {
  enum { size = 1, name };
};
/// An opset's domain and version, or two strings.
struct Pair {
  enum { key = 1, value };
};
// NOLINTEND(performance-enum-size)

/// What is wrong with the encoding of a `ModelProto`, if anything.
std::optional<std::string> findDamage(StringRef model);

/// A message that has no damage. A field that is absent has its default value.
class Message {
public:
  Message() = default;
  explicit Message(StringRef encoded) : encoded(encoded) {}

  bool has(unsigned field) const;
  int64_t integer(unsigned field) const;
  StringRef string(unsigned field) const;
  Message message(unsigned field) const { return Message(string(field)); }

  SmallVector<int64_t> integers(unsigned field) const;
  SmallVector<StringRef> strings(unsigned field) const;
  std::vector<Message> messages(unsigned field) const;
  /// The runs of bytes that hold a repeated float or double.
  SmallVector<StringRef> runs(unsigned field) const { return strings(field); }
  SmallVector<float> floats(unsigned field) const;

private:
  StringRef encoded;
};

} // namespace ferrule::onnx::proto
