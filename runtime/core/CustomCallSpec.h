// A custom call, as the manifest describes it.

#pragma once

#include "runtime/format/Tensor.h"

namespace ferrule::runtime {

struct CustomCallSpec {
  struct Tensor {
    const format::ElementType *type = nullptr;
    int64_t rank = 0;
    /// Results only: the operand whose memory it has, or -1.
    int64_t alias = -1;
  };
  struct Attribute {
    /// `type` is an element type, or "string".
    std::string name, type;
    std::vector<int64_t> shape;
    /// The elements. They start on an address that suits any type.
    std::vector<char> bytes;
  };

  /// Null if the call has none of that name.
  const Attribute *find(std::string_view attribute) const;
  // These throw Error if the attribute is absent or of another kind. A boolean
  // counts as an integer.
  int64_t integer(std::string_view attribute) const;
  std::vector<int64_t> integers(std::string_view attribute) const;
  double real(std::string_view attribute) const;
  std::string_view string(std::string_view attribute) const;

  std::string name;
  std::vector<Tensor> operands, results;
  std::vector<Attribute> attributes;
};

} // namespace ferrule::runtime
