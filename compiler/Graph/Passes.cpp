#include "compiler/Graph/Passes.h"

#include "compiler/Expand/Passes.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Transforms/Passes.h"

namespace ferrule {

namespace graph {
#define GEN_PASS_REGISTRATION
#include "compiler/Graph/Passes.h.inc"
} // namespace graph

namespace {

struct PipelineOptions : PassPipelineOptions<PipelineOptions> {
  Option<bool> fold{*this, "fold", llvm::cl::init(true),
                    llvm::cl::desc("Compute small constants")};
};

} // namespace

void buildShapePipeline(OpPassManager &passes) {
  passes.addPass(graph::createInlinePass());
  passes.addNestedPass<func::FuncOp>(graph::createRefineShapesPass());
  passes.addPass(createSymbolDCEPass());
}

void buildGraphPipeline(OpPassManager &passes, const GraphOptions &options) {
  using namespace graph;
  passes.addPass(createExpandPass());
  OpPassManager &function = passes.nest<func::FuncOp>();
  function.addPass(createSimplifyPass({options.fold}));
  function.addPass(createCanonicalizeContractionsPass());
  function.addPass(createPropagateLayoutsPass());
  function.addPass(createSimplifyPass({options.fold}));
  function.addPass(createRecognizePass());
  function.addPass(createSimplifyPass({options.fold}));
  function.addPass(createAbsorbEpiloguesPass());
  function.addPass(createSimplifyPass({options.fold}));
}

void registerGraphPasses() {
  graph::registerGraphPasses();
  PassPipelineRegistration<PipelineOptions>(
      "graph", "The whole graph phase",
      [](OpPassManager &passes, const PipelineOptions &options) {
        buildShapePipeline(passes);
        buildGraphPipeline(passes, {options.fold});
      });
}

} // namespace ferrule
