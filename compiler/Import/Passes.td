#ifndef FERRULE_IMPORT_PASSES
#define FERRULE_IMPORT_PASSES

include "mlir/Pass/PassBase.td"

class ImportPass<string name> : Pass<"import-" # name, "::mlir::ModuleOp"> {
  let dependentDialects = ["::ferrule::stablehlo::StablehloDialect"];
}

def InlineManualComputationsPass : ImportPass<"inline-manual-computations"> {
  let summary = "Has each process run its own part of a shard_map";
}

def DropShardingPass : ImportPass<"drop-sharding"> {
  let summary = "Removes the annotations that spread a program over devices";
}

def FlattenTuplesPass : ImportPass<"flatten-tuples"> {
  let summary = "Passes the leaves of each tuple in its place";
}

def LowerChecksPass : ImportPass<"lower-checks"> {
  let summary = "Turns a self-checking program's comparisons into calls";
}

def LowerCollectivesPass : ImportPass<"lower-collectives"> {
  let summary = "Turns what passes between processes into calls";
}

def LowerTokensPass : ImportPass<"lower-tokens"> {
  let summary = "Turns tokens into empty tensors, and transfers into calls";
}

def SelectEntryPointPass : ImportPass<"select-entry-point"> {
  let summary = "Keeps one public function, and describes its signature";
  let options = [Option<"entrypoint", "name", "std::string", "",
                        "The function; by default main, or the only public one">];
}

def ExpandChloPass : ImportPass<"expand-chlo"> {
  let summary = "Writes chlo ops in StableHLO, except for erf and erfc";
}

def ExpandStablehloPass : ImportPass<"expand-stablehlo"> {
  let summary = "Writes shorthand ops in terms of the core ones";
  let dependentDialects = ["::ferrule::FerruleDialect",
                           "::ferrule::stablehlo::StablehloDialect"];
}

def OutlineConstantsPass : ImportPass<"outline-constants"> {
  let summary = "Turns large constants into resources";
}

#endif
