#include "runtime/onnx_mlir/Tensor.h"

#include "runtime/format/Elements.h"

#include <algorithm>
#include <cstring>

using namespace ferrule;
using namespace ferrule::runtime;
using namespace ferrule::runtime::onnx_mlir;

namespace {

/// MLIR's names, in the order of OM_DATA_TYPE.
constexpr std::string_view typeNames[] = {
    "",     "f32",      "ui8",          "i8",
    "ui16", "i16",      "i32",          "i64",
    "",     "i1",       "f16",          "f64",
    "ui32", "ui64",     "complex<f32>", "complex<f64>",
    "bf16", "f8E4M3FN", "f8E4M3FNUZ",   "f8E5M2",
    "ui4",  "i4"};

std::vector<int64_t> denseStrides(std::span<const int64_t> shape) {
  std::vector<int64_t> strides(shape.size());
  uint64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0; stride *= shape[axis])
    strides[axis] = static_cast<int64_t>(stride);
  return strides;
}

template <typename T> std::span<T> array(T *first, int64_t count) {
  require(count >= 0, "a rank or a count must not be negative");
  require(first || count == 0, "an array must not be null");
  return {first, static_cast<size_t>(count)};
}

/// Applies a function to a handle that may be null.
template <typename T, typename Body> auto with(T *handle, Body body) {
  return guarded([&] {
    require(handle, "a tensor or a list must not be null");
    return body(*handle);
  });
}

std::string print(std::string_view message, const OMTensor &tensor) {
  const format::ElementType &type = tensor.element();
  std::string text;
  for (; !message.empty() && !message.starts_with("%e");
       message.remove_prefix(1)) {
    if (message.starts_with("%t")) {
      text += type.name;
    } else if (message.starts_with("%s")) {
      text += format::describe(type.name, tensor.shape);
    } else if (message.starts_with("%d")) {
      std::unique_ptr<OMTensor> copy = tensor.compacted();
      const auto *first = static_cast<char *>(copy ? copy->data : tensor.data);
      text += format::printElements(
          {&type, tensor.shape, {first, static_cast<size_t>(tensor.bytes())}});
    } else {
      text += message.front();
      continue;
    }
    message.remove_prefix(1);
  }
  return text;
}

} // namespace

OM_DATA_TYPE onnx_mlir::dataTypeOf(std::string_view name) {
  const auto *found = std::ranges::find(typeNames, name);
  if (found == std::end(typeNames))
    throw Error(ErrorCode::InvalidArgument,
                "an OMTensor cannot hold " + std::string(name));
  return static_cast<OM_DATA_TYPE>(found - typeNames);
}

void onnx_mlir::report() noexcept {
  try {
    throw;
  } catch (const Error &error) {
    fprintf(stderr, "ferrule: %s\n", error.what());
    errno = error.code == ErrorCode::InvalidArgument ? EINVAL
            : error.code == ErrorCode::OutOfMemory   ? ENOMEM
                                                     : EPERM;
  } catch (...) {
    errno = ENOMEM;
  }
}

OMTensor::OMTensor(void *data, std::span<const int64_t> shape,
                   OM_DATA_TYPE type)
    : data(data), shape(shape.begin(), shape.end()),
      strides(denseStrides(shape)), type(type) {}

OMTensor::OMTensor(std::span<const int64_t> shape, OM_DATA_TYPE type)
    : OMTensor(nullptr, shape, type) {
  constexpr size_t cacheLine = 64;
  if (posix_memalign(&data, cacheLine, std::max<int64_t>(bytes(), 1)) != 0)
    throw std::bad_alloc();
  owning = true;
}

OMTensor::~OMTensor() {
  if (owning)
    free(data);
}

const format::ElementType &OMTensor::element() const {
  auto index = static_cast<size_t>(type);
  if (index >= std::size(typeNames) || typeNames[index].empty())
    throw Error(ErrorCode::InvalidArgument,
                "a tensor must hold numbers or booleans; got OM_DATA_TYPE " +
                    std::to_string(type));
  return *format::findElementType(typeNames[index]);
}

int64_t OMTensor::bytes() const {
  std::optional<int64_t> size = format::byteSize(element(), shape);
  require(size.has_value(), "a tensor's shape is negative or too large");
  return *size;
}

std::unique_ptr<OMTensor> OMTensor::compacted() const {
  int64_t width = element().bytes, count = bytes() / width;
  require(data || count == 0, "a tensor's data must not be null");
  if (count == 0 || strides == denseStrides(shape))
    return nullptr;
  auto copy = std::make_unique<OMTensor>(shape, type);
  for (int64_t i = 0; i < count; ++i) {
    int64_t from = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis)
      from += i / copy->strides[axis] % shape[axis] * strides[axis];
    std::memcpy(static_cast<char *>(copy->data) + i * width,
                static_cast<char *>(data) + from * width, width);
  }
  return copy;
}

// A model's library has functions of these names that lead here, and a program
// may see those first. So none of these calls another.

OMTensor *omTensorCreate(void *data, const int64_t *shape, int64_t rank,
                         OM_DATA_TYPE type) {
  return guarded([&] { return new OMTensor(data, array(shape, rank), type); });
}

OMTensor *omTensorCreateWithOwnership(void *data, const int64_t *shape,
                                      int64_t rank, OM_DATA_TYPE type,
                                      int64_t owning) {
  return guarded([&] {
    auto *tensor = new OMTensor(data, array(shape, rank), type);
    tensor->owning = owning;
    return tensor;
  });
}

OMTensor *omTensorCreateEmpty(const int64_t *shape, int64_t rank,
                              OM_DATA_TYPE type) {
  return guarded([&] { return new OMTensor(array(shape, rank), type); });
}

void omTensorDestroy(OMTensor *tensor) { delete tensor; }

void *omTensorGetDataPtr(const OMTensor *tensor) {
  return with(tensor, [](auto &t) { return t.data; });
}

void *omTensorGetAllocatedPtr(const OMTensor *tensor) {
  return with(tensor, [](auto &t) { return t.data; });
}

int64_t omTensorGetRank(const OMTensor *tensor) {
  return with(tensor, [](auto &t) { return std::ssize(t.shape); });
}

int64_t omTensorGetNumElems(const OMTensor *tensor) {
  return with(tensor, [](auto &t) { return t.bytes() / t.element().bytes; });
}

int64_t omTensorGetBufferSize(const OMTensor *tensor) {
  return with(tensor, [](auto &t) { return t.bytes(); });
}

const int64_t *omTensorGetShape(const OMTensor *tensor) {
  return with(tensor, [](auto &t) { return t.shape.data(); });
}

void omTensorSetShape(OMTensor *tensor, const int64_t *shape) {
  with(tensor, [&](auto &t) {
    std::ranges::copy(array(shape, t.shape.size()), t.shape.begin());
    std::ranges::copy(denseStrides(t.shape), t.strides.begin());
  });
}

const int64_t *omTensorGetStrides(const OMTensor *tensor) {
  return with(tensor, [](auto &t) { return t.strides.data(); });
}

void omTensorSetStrides(OMTensor *tensor, const int64_t *strides) {
  with(tensor, [&](auto &t) {
    std::ranges::copy(array(strides, t.shape.size()), t.strides.begin());
  });
}

void omTensorSetStridesWithPyArrayStrides(OMTensor *tensor,
                                          const int64_t *stridesInBytes) {
  with(tensor, [&](auto &t) {
    std::ranges::transform(
        array(stridesInBytes, t.shape.size()), t.strides.begin(),
        [&](int64_t stride) { return stride / t.element().bytes; });
  });
}

OM_DATA_TYPE omTensorGetDataType(const OMTensor *tensor) {
  return with(tensor, [](auto &t) { return t.type; });
}

void omTensorSetDataType(OMTensor *tensor, OM_DATA_TYPE type) {
  with(tensor, [&](auto &t) { t.type = type; });
}

int64_t omTensorGetOwning(const OMTensor *tensor) {
  return with(tensor, [](auto &t) { return t.owning; });
}

void omTensorSetOwning(OMTensor *tensor, int64_t owning) {
  with(tensor, [&](auto &t) { t.owning = owning; });
}

void omTensorPrint(const char *message, const OMTensor *tensor) {
  with(tensor, [&](auto &t) {
    fputs(print(message ? message : "%s = %d\n", t).c_str(), stdout);
  });
}

OMTensorList *omTensorListCreate(OMTensor **tensors, int64_t count) {
  return guarded([&] {
    std::span given = array(tensors, count);
    return new OMTensorList{{given.begin(), given.end()}};
  });
}

void omTensorListDestroy(OMTensorList *list) {
  if (!list)
    return;
  // One tensor may be given for several inputs.
  std::ranges::sort(list->tensors);
  std::for_each(list->tensors.begin(),
                std::ranges::unique(list->tensors).begin(),
                std::default_delete<OMTensor>());
  delete list;
}

void omTensorListDestroyShallow(OMTensorList *list) { delete list; }

OMTensor **omTensorListGetOmtArray(const OMTensorList *list) {
  return with(
      list, [](auto &l) { return const_cast<OMTensor **>(l.tensors.data()); });
}

int64_t omTensorListGetSize(const OMTensorList *list) {
  return with(list, [](auto &l) { return std::ssize(l.tensors); });
}

OMTensor *omTensorListGetOmtByIndex(const OMTensorList *list, int64_t index) {
  return with(list, [&](auto &l) {
    require(index >= 0 && index < std::ssize(l.tensors),
            "an index must lie within its list");
    return l.tensors[index];
  });
}

#define FERRULE_OM_FUNCTION(name, type)                                        \
  extern "C" [[gnu::alias(#name),                                              \
               gnu::visibility("default")]] decltype(name) ferrule_##name;
#include "runtime/onnx_mlir/Functions.def"
