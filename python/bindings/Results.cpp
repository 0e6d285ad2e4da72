#include "python/bindings/Results.h"

#include "python/bindings/Arguments.h"

#include <string>
#include <vector>

namespace ferrule::python {
namespace {

using namespace nb::literals;

void destroy(FerruleTensor *tensor) noexcept {
  ferrule_release(tensor);
  delete tensor;
}

FerruleTensor *takeOver(FerruleTensor &filled) {
  return new FerruleTensor(std::exchange(filled, {}));
}

int32_t dlpackDeviceType(FerruleDevice device) {
  return device.kind == FERRULE_CPU ? dlpack::Cpu : dlpack::Cuda;
}

/// What a capsule's consumer owns.
template <typename Managed> struct Export {
  Managed managed{};
  std::vector<int64_t> shape, strides;
  std::shared_ptr<void> owner;
};

template <typename Managed>
nb::object makeCapsule(const FerruleTensor &tensor, std::shared_ptr<void> owner,
                       uint64_t flags) {
  const Type &type = *Type::find(tensor.type);
  if (type.dlpackBits == 0)
    throw nb::buffer_error("DLPack cannot hold this element type");
  auto state = std::make_unique<Export<Managed>>();
  state->owner = std::move(owner);
  state->shape.assign(tensor.shape, tensor.shape + tensor.rank);
  state->strides.assign(tensor.rank, 1);
  for (size_t axis = tensor.rank; axis-- > 1;)
    state->strides[axis - 1] = state->strides[axis] * tensor.shape[axis];

  Managed &managed = state->managed;
  managed.tensor = {.data = tensor.data,
                    .deviceType = dlpackDeviceType(tensor.device),
                    .deviceId = tensor.device.ordinal,
                    .rank = static_cast<int32_t>(tensor.rank),
                    .typeCode = type.dlpackCode,
                    .typeBits = type.dlpackBits,
                    .typeLanes = 1,
                    .shape = state->shape.data(),
                    .strides = state->strides.data()};
  managed.release = [](Managed *self) {
    delete static_cast<Export<Managed> *>(self->context);
  };
  if constexpr (std::is_same_v<Managed, dlpack::ManagedVersioned>) {
    managed.version = {1, 1};
    managed.flags = flags;
  }
  auto releaseIfUnconsumed = [](PyObject *capsule) {
    if (!PyCapsule_IsValid(capsule, Managed::capsuleName))
      return;
    auto *self = static_cast<Managed *>(
        PyCapsule_GetPointer(capsule, Managed::capsuleName));
    self->release(self);
  };
  nb::object capsule =
      own(PyCapsule_New(&managed, Managed::capsuleName, releaseIfUnconsumed));
  managed.context = state.release();
  return capsule;
}

nb::object exportTensor(const FerruleTensor &tensor,
                        std::shared_ptr<void> owner, nb::handle maxVersion,
                        uint64_t flags = 0) {
  if (!maxVersion.is_none() && nb::cast<int>(maxVersion[0]) >= 1)
    return makeCapsule<dlpack::ManagedVersioned>(tensor, std::move(owner),
                                                 flags);
  return makeCapsule<dlpack::Managed>(tensor, std::move(owner), flags);
}

DeviceArray copyTo(const FerruleTensor &tensor, FerruleDevice device) {
  FerruleTensor copy{.device = device};
  nb::gil_scoped_release unlocked;
  check(ferrule_copy(&tensor, &copy));
  return DeviceArray(copy);
}

nb::tuple dlpackDevice(const DeviceArray &array) {
  FerruleDevice device = array.tensor->device;
  return nb::make_tuple(dlpackDeviceType(device), device.ordinal);
}

/// A result is complete when its call returns, so no stream has to wait.
nb::object exportDeviceArray(const DeviceArray &array, nb::handle /*stream*/,
                             nb::handle maxVersion, nb::handle device,
                             nb::handle copy) {
  bool moves = !device.is_none() && !dlpackDevice(array).equal(device);
  if (!moves && !copy.is(Py_True))
    return exportTensor(*array.tensor, array.tensor, maxVersion);
  if (moves && (copy.is(Py_False) || nb::cast<int>(device[0]) != dlpack::Cpu))
    throw nb::buffer_error("this array can move only to the CPU, as a copy");
  DeviceArray copied =
      copyTo(*array.tensor, moves ? FerruleDevice{} : array.tensor->device);
  return exportTensor(*copied.tensor, copied.tensor, maxVersion,
                      dlpack::ManagedVersioned::copied);
}

/// NumPy cannot export the types of ml_dtypes by itself.
nb::object exportNumpy(nb::handle array, nb::handle maxVersion) {
  std::shared_ptr<Arguments> owner(
      new Arguments(1, Arguments::Lifetime::Lasting), [](Arguments *held) {
        if (!nb::is_alive())
          return;
        nb::gil_scoped_acquire locked;
        delete held;
      });
  owner->add(array);
  return exportTensor(owner->tensors()[0], owner, maxVersion);
}

nb::tuple shapeOf(const DeviceArray &array) {
  nb::list sizes;
  for (int64_t size : std::span(array.tensor->shape, array.tensor->rank))
    sizes.append(size);
  return nb::tuple(sizes);
}

nb::object toNumpy(const DeviceArray &array, nb::handle dtype,
                   nb::handle copy) {
  if (copy.is(Py_False))
    throw nb::value_error("an array on a device cannot be read without a copy");
  nb::object values = copyToNumpy(*array.tensor);
  return dtype.is_none() ? values
                         : values.attr("astype")(dtype, "copy"_a = false);
}

} // namespace

DeviceArray::DeviceArray(FerruleTensor &filled)
    : tensor(takeOver(filled), destroy) {}

DeviceArray::DeviceArray(FerruleTensor &filled, DeviceArray &donor) {
  // Each heir keeps the first owner, so that no chain of them grows.
  struct Heir {
    void operator()(FerruleTensor *own) const { destroy(own); }
    std::shared_ptr<FerruleTensor> first;
  };
  const Heir *earlier = std::get_deleter<Heir>(donor.tensor);
  tensor.reset(takeOver(filled), Heir{earlier ? earlier->first : donor.tensor});
  static constexpr int64_t nothing = 0;
  donor.tensor = std::make_shared<FerruleTensor>(
      FerruleTensor{Type::find(donor.tensor->type)->name, 1, &nothing, nullptr,
                    donor.tensor->device});
}

nb::object wrapResult(FerruleTensor &result) {
  if (result.device.kind != FERRULE_CPU)
    return nb::cast(DeviceArray(result));
  static PyObject *hostArray = nullptr;
  if (!hostArray)
    hostArray = nb::object(arraysModule().attr("HostArray")).release().ptr();
  FerruleTensor *tensor = takeOver(result);
  nb::capsule owner(tensor, [](void *held) noexcept {
    destroy(static_cast<FerruleTensor *>(held));
  });
  return makeNumpy(*Type::find(tensor->type), {tensor->shape, tensor->rank},
                   tensor->data, std::move(owner), nullptr,
                   reinterpret_cast<PyTypeObject *>(hostArray));
}

nb::object copyToNumpy(const FerruleTensor &tensor) {
  nb::object array =
      makeNumpy(*Type::find(tensor.type), {tensor.shape, tensor.rank});
  FerruleTensor copy{tensor.type, tensor.rank, tensor.shape,
                     PyArray_DATA(asNumpy(array))};
  {
    nb::gil_scoped_release unlocked;
    check(ferrule_copy(&tensor, &copy));
  }
  return array;
}

void bindResults(nb::module_ &module) {
  auto optional = [](const char *name) { return nb::arg(name) = nb::none(); };
  nb::class_<DeviceArray>(module, "DeviceArray",
                          "A result on a GPU, or one that can be donated.")
      .def_prop_ro("shape", shapeOf)
      .def_prop_ro("ndim", [](DeviceArray &self) { return self.tensor->rank; })
      .def_prop_ro("dtype",
                   [](DeviceArray &self) {
                     return Type::find(self.tensor->type)->dtype();
                   })
      .def("block_until_ready", [](nb::handle self) { return self; })
      .def("__array__", toNumpy, optional("dtype"), optional("copy"))
      .def("__dlpack_device__", dlpackDevice)
      .def("__dlpack__", exportDeviceArray, optional("stream"),
           optional("max_version"), optional("dl_device"), optional("copy"))
      .def("__repr__", [](nb::handle self) {
        return nb::str("DeviceArray(shape={}, dtype={})")
            .format(self.attr("shape"), self.attr("dtype"));
      });

  module.def("export_dlpack", exportNumpy, "array"_a, optional("max_version"));
  module.def("copy_to", [](nb::handle array, int32_t kind, int32_t ordinal) {
    Arguments arguments(1, Arguments::Lifetime::Call);
    arguments.add(array);
    return copyTo(arguments.tensors()[0], {kind, ordinal});
  });
}

} // namespace ferrule::python
