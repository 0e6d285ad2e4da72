// The backend that gives whole regions to TensorRT. docs/tensorrt.md describes
// it.

#pragma once

#include "compiler/Backend/TensorRT/Passes.h"
#include "compiler/Backend/TensorRT/Settings.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace ferrule::tensorrt {

/// Replaces each region that TensorRT takes by a call of its engine.
std::unique_ptr<Pass>
createOffloadPass(const Settings &settings,
                  const std::function<ConversionOptions(ModuleOp)> &optionsFor);

/// The steps of Passes.h, for `ferrule-opt`.
void registerPasses();

/// A function's name, and its serialised engine.
using NamedEngine = std::pair<std::string, std::string>;
/// Legalises each function of the module, which must hold only layers, and
/// builds it. A network that the builder rejects is an error.
FailureOr<std::vector<NamedEngine>>
translate(ModuleOp module, StringRef architecture, const Settings &settings);

} // namespace ferrule::tensorrt
