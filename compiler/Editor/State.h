// What an editor's handles stand for.

#pragma once

#include "compiler/Driver/Workspace.h"
#include "compiler/Editor/Editor.h"

namespace ferrule {

struct Editor::State {
  std::string source;
  /// Null if the module is a compile's.
  std::unique_ptr<Workspace> workspace;
  /// Null once the editor is closed.
  ModuleOp module;
  std::string name = "<module>";

  Handle handleOf(Operation *op);
  Handle handleOf(Block *block) { return handleOf(block, Kind::Block); }
  Handle handleOf(Value value) {
    return handleOf(value.getAsOpaquePointer(), Kind::Value);
  }
  Handle handleOf(Attribute attribute) {
    return handleOf(attribute.getAsOpaquePointer(), Kind::Attribute);
  }

  /// Each is null if the handle is stale, or of another kind.
  Operation *op(Handle handle) const {
    return static_cast<Operation *>(find(handle, Kind::Operation));
  }
  Block *block(Handle handle) const {
    return static_cast<Block *>(find(handle, Kind::Block));
  }
  Value value(Handle handle) const {
    return Value::getFromOpaquePointer(find(handle, Kind::Value));
  }
  Attribute attribute(Handle handle) const {
    return Attribute::getFromOpaquePointer(find(handle, Kind::Attribute));
  }
  void *find(Handle handle, Kind kind) const;
  /// Why a handle was not found.
  format::Failure stale() const;

  /// Makes stale the handles of an op and of all that it holds.
  void forget(Operation *op);
  /// Makes all but the root and the attributes stale.
  void forgetAll();

  /// Runs `work` under guard, and gives its diagnostics if it fails.
  Status attempt(function_ref<LogicalResult()> work);
  Result<Attribute> attributeFrom(const AttributeSource &source);
  Result<SmallVector<Type>> typesFrom(ArrayRef<std::string> texts);

private:
  Handle handleOf(const void *object, Kind kind);

  DenseMap<Handle, const void *> objects;
  DenseMap<const void *, Handle> handles;
  Handle count = 0;
  llvm::StringMap<Attribute> parsed;
};

} // namespace ferrule
