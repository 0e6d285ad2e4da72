// The functions that a linked model exports, and the FerruleLinkedModel that
// they hand to the runtime.

#pragma once

#include "compiler/Host/Targets/Deployment.h"
#include "compiler/Host/Targets/Names.h"

#include <variant>

namespace ferrule::deploy {

/// An exported function. Each only calls one of the runtime's.
struct Export {
  enum class Result : uint8_t { Nothing, Status, Word };
  /// A pointer, as C declares it: {"const char *", "folder"}.
  struct Parameter {
    StringRef type, name;
  };
  /// The address of the model's FerruleLinkedModel.
  struct Linked {};
  /// That address, a parameter by its name, or a number.
  using Argument = std::variant<Linked, StringRef, int64_t>;

  std::string name, comment;
  Result result;
  std::vector<Parameter> parameters;
  StringRef callee;
  std::vector<Argument> arguments;
  /// Whether another definition of the name may take its place.
  bool isWeak = false;

  std::string declaration() const;
};

class Interface {
public:
  /// Gives every symbol of the module a name that no other model has, and packs
  /// the embedded sections.
  explicit Interface(Deployment &deployment);

  std::string header() const;
  /// Adds it to the files, unless the model has ONNX-MLIR's interface.
  void offerHeader() const;
  /// The exports in the LLVM dialect. Unless the module `holdsData`, another
  /// object must define it.
  OwningOpRef<ModuleOp> lower(bool holdsData) const;

  std::vector<Export> exports;
  /// For each host function, its symbol in the manifest and in the code.
  std::vector<std::pair<std::string, std::string>> functions;
  std::string dataSymbol, linkedSymbol;
  Pieces data;

private:
  void addExports();
  void renameSymbols();
  std::string prefixed(const Twine &text);

  Deployment &deployment;
  Identifiers identifiers;
};

} // namespace ferrule::deploy
