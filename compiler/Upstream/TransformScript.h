// A script in MLIR's transform dialect.

#pragma once

#include "compiler/Support/LLVM.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace ferrule {

class TransformScript {
public:
  static constexpr llvm::StringLiteral defaultEntry = "__transform_main";

  /// `name` is what locations call the text. This loads dialects, so no other
  /// thread may be using the context.
  static FailureOr<TransformScript> parse(StringRef text, StringRef name,
                                          MLIRContext *context);

  /// Runs the named sequence `entry` on `payload`. It is an error, at the line
  /// of the step, if one of its steps fails, searches and finds nothing, or
  /// leaves invalid IR. The payload may then be half changed.
  LogicalResult apply(Operation *payload, StringRef entry = defaultEntry) const;

  ModuleOp module() const { return *script; }

private:
  explicit TransformScript(OwningOpRef<ModuleOp> script)
      : script(std::move(script)) {}

  OwningOpRef<ModuleOp> script;
};

} // namespace ferrule
