// Every method keeps the GIL, which is what lets any thread hold a handle.

#include "python/bindings/Editor.h"

#include "compiler/Editor/Editor.h"
#include "python/bindings/Plugins.h"
#include "python/bindings/Unwrap.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;

namespace ferrule::python {
namespace {

using python::toPython;
nb::object toPython(const format::Success &) { return nb::none(); }
nb::object toPython(const Editor::Array &array) {
  return nb::make_tuple(array.type, array.shape,
                        nb::bytes(array.bytes.data(), array.bytes.size()));
}
template <typename T> nb::object toPython(const T &value) {
  return nb::cast(value);
}
nb::object toPython(const Editor::Contents &contents) {
  return std::visit([](const auto &held) { return toPython(held); }, contents);
}

/// The method, raising `ferrule.Error` for a failure.
template <typename T, typename... Arguments>
auto raising(format::Result<T> (Editor::*method)(Arguments...)) {
  return [method](Editor &editor, Arguments... arguments) {
    return toPython(unwrap((editor.*method)(arguments...)));
  };
}

std::string toString(const nb::bytes &bytes) {
  return {bytes.c_str(), bytes.size()};
}

} // namespace

void bindEditor(nb::module_ &module) {
  using Link = Editor::Link;
  using Text = Editor::Text;
  using NewOp = Editor::NewOp;
  nb::enum_<Link>(module, "Link")
      .value("OWNER", Link::Owner)
      .value("INPUTS", Link::Inputs)
      .value("RESULTS", Link::Results)
      .value("USERS", Link::Users)
      .value("CHILDREN", Link::Children)
      .value("NESTED", Link::Nested);
  nb::enum_<Text>(module, "Text")
      .value("NAME", Text::Name)
      .value("LOCATION", Text::Location)
      .value("PRINTED", Text::Printed)
      .value("WITH_LOCATIONS", Text::WithLocations);
  nb::class_<Editor>(module, "Editor")
      .def_static("read",
                  [](const nb::bytes &source, const std::string &name,
                     const std::string &pipeline) {
                    loadInstalledPlugins();
                    return unwrap(
                        Editor::read(toString(source), name, pipeline));
                  })
      .def("create",
           [](Editor &editor, Editor::Place place, std::string name,
              Editor::Handles operands, decltype(NewOp::resultTypes) types,
              decltype(NewOp::attributes) attributes,
              decltype(NewOp::regions) regions) {
             return unwrap(editor.create(
                 place, {std::move(name), std::move(operands), std::move(types),
                         std::move(attributes), std::move(regions)}));
           })
      .def("is_valid", &Editor::isValid)
      .def("follow", raising(&Editor::follow))
      .def("describe", raising(&Editor::describe))
      .def("attributes", raising(&Editor::attributes))
      .def("set_attribute", raising(&Editor::setAttribute), nb::arg(),
           nb::arg(), nb::arg().none())
      .def("contents", raising(&Editor::contents))
      .def("move", raising(&Editor::move))
      .def("erase", raising(&Editor::erase))
      .def("set_operand", raising(&Editor::setOperand))
      .def("replace_uses", raising(&Editor::replaceUses))
      .def("verify", raising(&Editor::verify))
      .def("run", raising(&Editor::run))
      .def("replace", raising(&Editor::replace));
}

} // namespace ferrule::python
