// Where the TensorRT backend joins the pipeline.

#pragma once

#include "compiler/Driver/Options.h"
#include "mlir/Pass/PassManager.h"

namespace ferrule {

/// Adds the passes that come before the planner's own, if the options ask for
/// the backend.
void buildTensorRTPipeline(OpPassManager &passes, const Options &options);

} // namespace ferrule
