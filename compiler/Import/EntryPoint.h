#pragma once

#include "compiler/Support/LLVM.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace ferrule::importer {

/// Upstream's way to name an argument or a result.
inline constexpr StringLiteral identifierAttrName = "ml_program.identifier";

/// The function named `requested`, or those that it lists with commas. When it
/// is empty: `main`, or else the only public function. If one is not found,
/// reports the choices and returns none.
SmallVector<func::FuncOp> findEntryPoints(ModuleOp module, StringRef requested);

} // namespace ferrule::importer
