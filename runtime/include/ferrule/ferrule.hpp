// ferrule.h for C++17: objects that free what they own, and exceptions in place
// of statuses. It is all in this header, so it adds nothing to the runtime's
// binary interface. docs/c-api.md shows it in use.

#ifndef FERRULE_FERRULE_HPP
#define FERRULE_FERRULE_HPP

#include "ferrule.h"

#include <complex>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace ferrule {
// A program may link the compiler too, whose own names must not meet these.
inline namespace v1 {

class Error : public std::runtime_error {
public:
  Error(FerruleStatus status, const std::string &message)
      : std::runtime_error(message), status(status) {}

  FerruleStatus status;
};

/// Throws unless a function of the C API succeeded.
inline void check(FerruleStatus status) {
  if (status != FERRULE_OK)
    throw Error(status, ferrule_last_error());
}

/// Ferrule's name for a C++ type.
template <typename T> constexpr const char *typeName() {
  using Plain = std::remove_cv_t<T>;
  if constexpr (std::is_same_v<Plain, bool>) {
    return "i1";
  } else if constexpr (std::is_integral_v<Plain>) {
    static_assert(sizeof(T) <= 8, "no integer is this wide");
    const char *name = sizeof(T) == 1   ? "ui8"
                       : sizeof(T) == 2 ? "ui16"
                       : sizeof(T) == 4 ? "ui32"
                                        : "ui64";
    return std::is_signed_v<Plain> ? name + 1 : name;
  } else if constexpr (std::is_same_v<Plain, float>) {
    return "f32";
  } else if constexpr (std::is_same_v<Plain, double>) {
    return "f64";
  } else if constexpr (std::is_same_v<Plain, std::complex<float>>) {
    return "complex<f32>";
  } else {
    static_assert(std::is_same_v<Plain, std::complex<double>>,
                  "give the element type's name, such as \"bf16\"");
    return "complex<f64>";
  }
}

/// A dense, row-major array: a view of the caller's memory, or a result that
/// lives as long as any copy of this object. Copies share the elements.
class Tensor {
public:
  /// An output for a call to fill in.
  Tensor() = default;
  Tensor(std::string type, const void *data, std::vector<int64_t> shape,
         FerruleDevice device = {FERRULE_CPU, 0})
      : elementType(std::move(type)), sizes(std::move(shape)),
        address(const_cast<void *>(data)), place(device) {}
  template <typename T>
  Tensor(const T *data, std::vector<int64_t> shape,
         FerruleDevice device = {FERRULE_CPU, 0})
      : Tensor(typeName<T>(), data, std::move(shape), device) {}

  const std::string &type() const { return elementType; }
  const std::vector<int64_t> &shape() const { return sizes; }
  FerruleDevice device() const { return place; }
  /// The number of elements.
  int64_t size() const {
    int64_t count = 1;
    for (int64_t each : sizes)
      count *= each;
    return count;
  }

  /// An address on `device()`.
  void *data() const { return address; }
  /// The same, if the elements are of this type.
  template <typename T> T *data() const {
    if (elementType != typeName<T>())
      throw Error(FERRULE_INVALID_ARGUMENT,
                  "the tensor holds " + elementType + ", not " + typeName<T>());
    return static_cast<T *>(address);
  }

  Tensor copyTo(FerruleDevice device) const {
    FerruleTensor from = raw(), to{};
    to.device = device;
    check(ferrule_copy(&from, &to));
    return adopt(to);
  }

  /// This tensor, marked FERRULE_DONATED or FERRULE_BORROWED.
  Tensor with(uint32_t flag) const {
    Tensor marked = *this;
    marked.flags |= flag;
    return marked;
  }

  /// For the C API. It refers to this object, and must not be released.
  FerruleTensor raw() const {
    return {elementType.c_str(),
            sizes.size(),
            sizes.data(),
            address,
            place,
            flags,
            nullptr};
  }

  /// Takes over a tensor that the C API filled in, and zeroes it.
  static Tensor adopt(FerruleTensor &filled) {
    Tensor tensor(filled.type, filled.data,
                  {filled.shape, filled.shape + filled.rank}, filled.device);
    tensor.owner = std::make_shared<Owner>();
    tensor.owner->tensor = std::exchange(filled, {});
    return tensor;
  }

private:
  friend class Model;

  struct Owner {
    Owner() = default;
    Owner(const Owner &) = delete;
    ~Owner() { ferrule_release(&tensor); }

    FerruleTensor tensor{};
    /// What holds the memory, if a donated input does.
    std::shared_ptr<Owner> donor;
  };

  std::string elementType;
  std::vector<int64_t> sizes;
  void *address = nullptr;
  FerruleDevice place{};
  uint32_t flags = 0;
  std::shared_ptr<Owner> owner;
};

/// The methods do as their namesakes in ferrule.h.
class Model {
public:
  /// Takes over a model, such as the `NAME_load` of a host target gives.
  explicit Model(FerruleModel *model) : model(model, ferrule_destroy) {}

  static Model loadFile(const std::string &path) {
    FerruleModel *model = nullptr;
    check(ferrule_load_file(path.c_str(), &model));
    return Model(model);
  }
  /// The bytes must outlive the model.
  static Model loadMemory(const void *bytes, size_t size) {
    FerruleModel *model = nullptr;
    check(ferrule_load_memory(bytes, size, &model));
    return Model(model);
  }

  FerruleModel *get() const { return model.get(); }

  const FerruleModelInfo &inspect() const {
    if (!model)
      throw Error(FERRULE_INVALID_ARGUMENT, "'model' must not be null");
    return *ferrule_inspect(get());
  }
  size_t findEntry(const char *name = nullptr) const {
    size_t index = 0;
    check(ferrule_find_entry(get(), name, &index));
    return index;
  }

  /// `key` is a name or a position. A weight that owns its memory is kept for
  /// as long as the model may read it.
  void bindWeight(const std::string &key, const Tensor &weight) {
    size_t index = 0;
    check(ferrule_find_weight(get(), key.c_str(), &index));
    FerruleTensor raw = weight.raw();
    (raw.flags & FERRULE_BORROWED ? borrowed : bound).push_back(weight);
    check(ferrule_bind_weight(get(), index, &raw));
  }
  void bindSafetensors(const std::string &path) {
    check(ferrule_bind_safetensors(get(), path.c_str()));
  }
  void initialize(int ordinal = 0) {
    check(ferrule_initialize(get(), ordinal));
    bound.clear();
  }
  void setSeed(uint64_t seed) { check(ferrule_set_seed(get(), seed)); }

  /// Writes to the outputs that have data, and fills in the others.
  void call(size_t entry, const std::vector<Tensor> &inputs,
            std::vector<Tensor> &outputs,
            const FerruleCallOptions &options = {}) const {
    RawTensors raw;
    raw.reserve(inputs.size() + outputs.size());
    for (const Tensor &input : inputs)
      raw.push_back(input.raw());
    for (const Tensor &output : outputs)
      raw.push_back(output.raw());
    FerruleTensor *results = raw.data() + inputs.size();
    check(ferrule_call(get(), entry, raw.data(), inputs.size(), results,
                       outputs.size(), &options));
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!results[i].buffer)
        continue;
      Tensor result = Tensor::adopt(results[i]);
      // A chain of donations keeps only the owner at its start.
      for (const Tensor &input : inputs)
        if (input.owner && input.address == result.address)
          result.owner->donor =
              input.owner->donor ? input.owner->donor : input.owner;
      outputs[i] = std::move(result);
    }
  }

  /// Calls the only entry point, or else "main", and gives its results.
  std::vector<Tensor> operator()(const std::vector<Tensor> &inputs,
                                 const FerruleCallOptions &options = {}) const {
    size_t entry = findEntry();
    std::vector<Tensor> outputs(inspect().entries[entry].output_count);
    call(entry, inputs, outputs, options);
    return outputs;
  }

private:
  /// Releases the results that an exception kept from being adopted.
  struct RawTensors : std::vector<FerruleTensor> {
    ~RawTensors() {
      for (FerruleTensor &tensor : *this)
        ferrule_release(&tensor);
    }
  };

  // The model reads these, so it is destroyed first.
  std::vector<Tensor> bound, borrowed;
  std::unique_ptr<FerruleModel, void (*)(FerruleModel *)> model;
};

inline void setThreadCount(int count) {
  check(ferrule_set_thread_count(count));
}
inline int threadCount() { return ferrule_thread_count(); }

} // namespace v1
} // namespace ferrule

#endif
