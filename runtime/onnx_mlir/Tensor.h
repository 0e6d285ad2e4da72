// What lies behind the handles of OnnxMlirRuntime.h.

#pragma once

#include "OnnxMlirRuntime.h"
#include "runtime/core/Error.h"
#include "runtime/format/Tensor.h"

#include <cerrno>
#include <memory>

struct OMTensor {
  OMTensor(void *data, std::span<const int64_t> shape, OM_DATA_TYPE type);
  /// With memory of its own.
  OMTensor(std::span<const int64_t> shape, OM_DATA_TYPE type);
  OMTensor(const OMTensor &) = delete;
  OMTensor &operator=(const OMTensor &) = delete;
  ~OMTensor();

  /// Throws if no model can take it.
  const ferrule::format::ElementType &element() const;
  int64_t bytes() const;
  /// A copy in row-major order; null if the tensor is in that order already.
  std::unique_ptr<OMTensor> compacted() const;

  void *data;
  std::vector<int64_t> shape, strides;
  OM_DATA_TYPE type;
  bool owning = false;
};

struct OMTensorList {
  std::vector<OMTensor *> tensors;
};

namespace ferrule::runtime::onnx_mlir {

/// From MLIR's name. Throws if ONNX-MLIR has none for it.
OM_DATA_TYPE dataTypeOf(std::string_view name);

inline void require(bool holds, const char *problem) {
  if (!holds)
    throw Error(ErrorCode::InvalidArgument, problem);
}

/// Prints the current exception, and sets errno.
void report() noexcept;

/// Gives a zero of the body's type if it throws.
template <typename Body> auto guarded(Body body) noexcept -> decltype(body()) {
  try {
    return body();
  } catch (...) {
    report();
    return decltype(body())();
  }
}

} // namespace ferrule::runtime::onnx_mlir
