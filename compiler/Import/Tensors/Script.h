// The tensor builder, for a front end that is written in another language.
// This header includes no MLIR, so what includes it need not link MLIR.

#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace ferrule::tensors {

struct Item;
using Items = std::vector<Item>;

/// A size that is not constant. Equal expressions have one handle.
struct SizeItem {
  size_t handle;
};

/// In an argument, only the handle is read.
struct TensorItem {
  size_t handle;
  std::string element;
  Items shape;
};

/// Builds a region. One that fails gives nothing, which ends the script.
using Callback = std::function<Item(const Items &)>;

/// An argument or a result. A type is a string, as MLIR spells it.
struct Item {
  std::variant<std::monostate, int64_t, double, std::string, SizeItem,
               TensorItem, Items, Callback>
      value;
};

/// Builds a module with one function, `main`, by calls of the functions that
/// Script.cpp lists.
class Script {
public:
  Script();
  ~Script();

  Item call(std::string_view function, const Items &arguments);
  /// The first error, after which every call does nothing.
  const std::string &error() const;

  struct State;

private:
  std::unique_ptr<State> state;
};

} // namespace ferrule::tensors
