// Hands the runtime's tensors to Python.

#pragma once

#include "python/bindings/Types.h"

#include <memory>

namespace ferrule::python {

/// A tensor that the runtime allocated. A DLPack consumer shares it without
/// holding a Python object, so it can let go of it from any thread.
struct DeviceArray {
  /// Takes the tensor over, and zeroes it.
  explicit DeviceArray(FerruleTensor &filled);

  /// The same for a tensor that lies in the memory of `donor`, which is left
  /// empty.
  DeviceArray(FerruleTensor &filled, DeviceArray &donor);

  /// Whether nothing else shares its memory, so that it can be donated.
  bool isSoleOwner() const { return tensor.use_count() == 1; }

  std::shared_ptr<FerruleTensor> tensor;
};

/// Takes a result over: as a HostArray, which is a NumPy array, or else as a
/// DeviceArray.
nb::object wrapResult(FerruleTensor &result);

nb::object copyToNumpy(const FerruleTensor &tensor);

/// Adds DeviceArray and `export_dlpack`.
void bindResults(nb::module_ &module);

} // namespace ferrule::python
