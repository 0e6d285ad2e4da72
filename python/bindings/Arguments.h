// Sees Python's arrays as tensors, with no copy where their layout allows.

#pragma once

#include "python/bindings/Types.h"

#include <optional>
#include <vector>

namespace ferrule::python {

/// A list of tensors, with whatever keeps them alive. Those from `add` are
/// ready for work on CUDA's default stream. Destroy it with the GIL held.
class Arguments {
public:
  enum class Lifetime : uint8_t {
    /// The caller holds the arrays, and nobody frees their memory meanwhile.
    Call,
    /// The tensors stay valid even if the arrays are deleted or donated.
    Lasting
  };

  Arguments(size_t count, Lifetime lifetime);

  /// `wanted` is the type that a Python number is to take, or null. If `object`
  /// is no array, throws an Error whose message only says what it is.
  void add(nb::handle object, const char *wanted = nullptr);

  /// Adds a row-major array that has DLPack's exchange API, and orders nothing:
  /// it is ready only on `producerStream()`. Returns false for any other.
  bool addInPlace(nb::handle array);
  void *producerStream() const { return currentStream.value_or(nullptr); }

  /// Valid until the next `add`.
  std::span<FerruleTensor> tensors();

private:
  // Each returns false if it cannot take the object as it is.
  bool addAsItIs(nb::handle object);
  bool addNumpy(nb::handle array);
  bool addExchanged(nb::handle array, const dlpack::ExchangeApi &api);
  bool addJax(nb::handle array);
  bool addThroughCapsule(nb::handle array, bool onStream);
  bool addDlpack(const dlpack::Tensor &tensor);

  void append(FerruleTensor tensor);

  Lifetime lifetime;
  std::vector<FerruleTensor> list;
  /// The shapes, end to end. An array's own may change once the GIL is
  /// released.
  std::vector<int64_t> sizes;
  std::vector<nb::object> owners;
  /// A producer's stream that the default stream already waits for.
  void *orderedStream = nullptr;
  std::optional<void *> currentStream;
};

size_t byteSize(const FerruleTensor &tensor);

} // namespace ferrule::python
