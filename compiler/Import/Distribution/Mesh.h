// Meshes of processes, and shardings over them.
//
// Text and bytecode both give them as plain attributes:
//   a mesh       [[[name, size]...], [process...]]
//   an axis      [name] or, for a part of one, [name, size before, size]
//   a sharding   [a mesh or its symbol, [[axis...] for each dimension]]

#pragma once

#include "compiler/Support/LLVM.h"
#include "mlir/IR/BuiltinAttributes.h"

namespace ferrule::importer {

inline constexpr int64_t mostProcesses = 1 << 16;

class Mesh {
public:
  /// Nothing if the attribute is no mesh, or has too many processes.
  static std::optional<Mesh> from(Attribute description);

  int64_t size() const { return std::ssize(processes); }

  /// A row for each set of processes that differ only along `axes`, ordered by
  /// those with the first as the slowest. Null unless the mesh has them all,
  /// and they are distinct.
  DenseIntElementsAttr groupsAlong(ArrayRef<Attribute> axes) const;

private:
  explicit Mesh(MLIRContext *context) : context(context) {}

  MLIRContext *context;
  SmallVector<std::pair<StringAttr, int64_t>> sizes;
  /// In row-major order.
  SmallVector<int64_t> processes;
};

/// The item of a list, if there is one of that kind.
template <typename Kind = ArrayAttr> Kind itemOf(Attribute list, size_t index) {
  auto items = dyn_cast_if_present<ArrayAttr>(list);
  return items && index < items.size() ? dyn_cast<Kind>(items[index]) : Kind();
}

/// A collective holds its groups as numbers, so a reader must know a mesh by
/// its symbol before the module is whole. The `sdy` dialect keeps them.
void declareMesh(StringAttr name, Attribute mesh);
/// `reference` is a mesh, or the name or the symbol of one.
std::optional<Mesh> findMesh(Attribute reference);

} // namespace ferrule::importer
