// What a script has built, and the conversions between its items and the
// builder's types.

#pragma once

#include "compiler/Import/Tensors/Products.h"
#include "compiler/Import/Tensors/Script.h"
#include "compiler/Import/Tensors/Windows.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace ferrule::tensors {

using Tensors = SmallVector<Tensor>;

struct Script::State {
  State();

  /// Builds what follows at `loc`.
  void moveTo(Location loc) { g.emplace(builder, loc, *translation); }
  /// What `callback` makes of these arguments, or `fallback` if it fails.
  Tensors run(const Callback &callback, const Items &arguments,
              ArrayRef<Tensor> fallback);

  // An item of the wrong kind is an error, and leaves `out` unusable.
  void read(const Item &item, int64_t &out) { out = get<int64_t>(item); }
  void read(const Item &item, bool &out) { out = get<int64_t>(item) != 0; }
  void read(const Item &item, double &out);
  void read(const Item &item, std::string &out) {
    out = get<std::string>(item);
  }
  void read(const Item &item, Callback &out) { out = get<Callback>(item); }
  void read(const Item &item, Expr &out);
  /// A type may be left out.
  void read(const Item &item, Type &out);
  void read(const Item &item, Tensor &out);
  void read(const Item &item, Operand &out);
  void read(const Item &item, Roles &out) {
    readFields(item, out.batch, out.depth);
  }
  void read(const Item &item, Window &out) {
    readFields(item, out.sizes, out.strides, out.dilations, out.low, out.high);
  }
  template <typename A, typename B>
  void read(const Item &item, std::pair<A, B> &out) {
    readFields(item, out.first, out.second);
  }
  template <typename T> void read(const Item &item, std::optional<T> &out) {
    if (!std::holds_alternative<std::monostate>(item.value))
      read(item, out.emplace());
  }
  template <typename T> void read(const Item &item, SmallVectorImpl<T> &out) {
    for (const Item &element : get<Items>(item))
      read(element, out.emplace_back(blank<T>()));
  }
  void readAll(const Items &items, auto &...fields) {
    if (items.size() != sizeof...(fields))
      return refuse();
    [[maybe_unused]] const Item *next = items.data();
    (read(*next++, fields), ...);
  }
  /// Something to read into.
  template <typename T> static T blank() {
    if constexpr (std::is_same_v<T, Operand>)
      return 0;
    else
      return T();
  }

  Item write(const Expr &size);
  Item write(Tensor x);
  Item write(std::string text) { return {std::move(text)}; }
  template <typename T> Items writeAll(const T &list) {
    Items items;
    for (const auto &element : list)
      items.push_back(write(element));
    return items;
  }
  template <typename T> Item write(const SmallVectorImpl<T> &list) {
    return {writeAll(list)};
  }

  MLIRContext context{MLIRContext::Threading::DISABLED};
  OpBuilder builder{&context};
  OwningOpRef<ModuleOp> module;
  func::FuncOp function;
  std::string error;
  std::optional<Translation> translation;
  /// It stays at one address, which every `Tensor` holds.
  std::optional<TensorBuilder> g;

private:
  void refuse() { g->fail("the builder was given the wrong kind of argument"); }
  template <typename T> const T &get(const Item &item) {
    static const T none{};
    const T *found = std::get_if<T>(&item.value);
    if (!found)
      refuse();
    return found ? *found : none;
  }
  void readFields(const Item &item, auto &...fields) {
    readAll(get<Items>(item), fields...);
  }

  struct ExprOrder {
    bool operator()(const Expr &a, const Expr &b) const {
      return std::is_lt(Expr::order(a, b));
    }
  };
  SmallVector<Value> values;
  SmallVector<Expr> sizes;
  std::map<Expr, size_t, ExprOrder> handleOfSize;
  llvm::StringMap<Type> types;
};

} // namespace ferrule::tensors
