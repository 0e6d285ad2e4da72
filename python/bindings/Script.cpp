#include "python/bindings/Script.h"

#include "compiler/Import/Tensors/Script.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <exception>

namespace nb = nanobind;

namespace ferrule::python {
namespace {

using namespace tensors;

/// One call of a script. `owner` makes the objects for tensors and sizes.
class Call {
public:
  explicit Call(nb::handle owner) : owner(owner) {}

  nb::object run(Script &script, std::string_view function, nb::handle all) {
    Item result = script.call(function, readAll(all));
    if (thrown)
      std::rethrow_exception(thrown);
    if (!script.error().empty())
      throw nb::value_error(script.error().c_str());
    return write(result);
  }

private:
  Items readAll(nb::handle list) {
    Items items;
    for (nb::handle element : list)
      items.push_back(read(element));
    return items;
  }

  Item read(nb::handle x) {
    PyObject *object = x.ptr();
    if (x.is_none())
      return {};
    if (PyLong_Check(object))
      return {nb::cast<int64_t>(x)};
    if (PyFloat_Check(object))
      return {nb::cast<double>(x)};
    if (PyUnicode_Check(object))
      return {nb::cast<std::string>(x)};
    if (PyBytes_Check(object))
      return {std::string(PyBytes_AsString(object), PyBytes_Size(object))};
    if (PyTuple_Check(object) || PyList_Check(object))
      return {readAll(x)};
    if (nb::hasattr(x, "tensor_handle"))
      return {TensorItem{nb::cast<size_t>(x.attr("tensor_handle")), {}, {}}};
    if (nb::hasattr(x, "size_handle"))
      return {SizeItem{nb::cast<size_t>(x.attr("size_handle"))}};
    if (PyCallable_Check(object))
      return {callbackOf(nb::borrow(x))};
    return read(owner.attr("simplify")(x));
  }

  /// An exception cannot pass through the compiler, so it waits here.
  Callback callbackOf(const nb::object &function) {
    return [this, function](const Items &arguments) -> Item {
      try {
        return thrown ? Item() : read(function(*writeAll(arguments)));
      } catch (...) {
        thrown = std::current_exception();
        return {};
      }
    };
  }

  nb::tuple writeAll(const Items &items) {
    nb::list list;
    for (const Item &item : items)
      list.append(write(item));
    return nb::tuple(list);
  }

  nb::object write(const Item &item) {
    if (const auto *x = std::get_if<TensorItem>(&item.value))
      return owner.attr("wrap_tensor")(x->handle, x->element,
                                       writeAll(x->shape));
    if (const auto *size = std::get_if<SizeItem>(&item.value))
      return owner.attr("wrap_size")(size->handle);
    if (const auto *whole = std::get_if<int64_t>(&item.value))
      return nb::int_(*whole);
    if (const auto *text = std::get_if<std::string>(&item.value))
      return nb::bytes(text->data(), text->size());
    if (const auto *list = std::get_if<Items>(&item.value))
      return writeAll(*list);
    return nb::none();
  }

  nb::handle owner;
  std::exception_ptr thrown;
};

} // namespace

void bindScript(nb::module_ &module) {
  nb::class_<Script>(module, "Script")
      .def(nb::init<>())
      .def("call", [](Script &script, nb::handle owner,
                      std::string_view function, nb::handle arguments) {
        return Call(owner).run(script, function, arguments);
      });
}

} // namespace ferrule::python
