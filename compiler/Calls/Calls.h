// Calls from a program to handlers outside it. docs/custom-calls.md describes
// them.

#pragma once

#include "compiler/Dialect/Stablehlo/StablehloOps.h"
#include "compiler/Support/Expr.h"
#include "mlir/IR/BuiltinOps.h"

namespace ferrule {

/// On a custom call: the compiler wrote it, so the user need not declare it.
inline constexpr llvm::StringLiteral builtinAttrName = "ferrule.builtin";

/// On a custom call: it gives the same results for as long as a model is
/// loaded, so it may run at load.
inline constexpr llvm::StringLiteral invariantAttrName = "ferrule.invariant";

/// A result, and the operand whose memory it starts as. The operand is copied
/// if it is needed later.
using Alias = std::pair<unsigned, unsigned>;

/// A call to one of the handlers in runtime/handlers.
struct BuiltinCall {
  StringRef name;
  /// Numbers, booleans, strings, and arrays or dense tensors of numbers.
  SmallVector<NamedAttribute> attributes = {};
  SmallVector<Alias> aliases = {};
  /// Such a call is kept, and in its order among the others.
  bool hasSideEffect = false;

  stablehlo::CustomCallOp create(OpBuilder &builder, Location loc,
                                 TypeRange results, ValueRange operands) const;
};

void setAliases(stablehlo::CustomCallOp call, ArrayRef<Alias> aliases);
/// The operand whose memory a result has.
std::optional<unsigned> aliasOf(stablehlo::CustomCallOp call, unsigned result);

/// An operand or a result as the handler knows it: complex numbers are whole.
struct CallTensor {
  Value value;
  Type element;
  Shape shape;
};
/// The operands, then the results.
SmallVector<CallTensor> tensorsOf(stablehlo::CustomCallOp call);

/// An entry of the call's `backend_config`, or null.
Attribute configOf(stablehlo::CustomCallOp call, StringRef name);

/// Replaces the call's layouts by transposes around it.
void makeRowMajor(stablehlo::CustomCallOp call);

/// The call's `backend_config`, as the manifest lists it.
FailureOr<ArrayAttr> encodeAttributes(stablehlo::CustomCallOp call);

/// Refuses a call that is neither built in nor `declared`, or that cannot run.
LogicalResult checkCalls(ModuleOp module, ArrayRef<std::string> declared);

} // namespace ferrule
