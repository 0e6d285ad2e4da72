// ONNX-MLIR's C interface, among the exports of a linked model.

#pragma once

#include "compiler/Support/LLVM.h"
#include "mlir/IR/BuiltinOps.h"

namespace ferrule::deploy {

/// Adds run_main_graph and the functions of OnnxMlirRuntime.h to a module of
/// the LLVM dialect that defines `linked`, a FerruleLinkedModel. Unless `tag`
/// is empty, the model's own functions get a second name that ends with it.
void addOnnxMlirExports(ModuleOp exports, StringRef linked, StringRef tag);

} // namespace ferrule::deploy
