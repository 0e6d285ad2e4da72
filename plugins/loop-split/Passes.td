include "mlir/Pass/PassBase.td"

def LoopSplit : Pass<"loop-split"> {
  let summary = "Bisects a loop where a test of its induction variable changes";
  let dependentDialects = ["::mlir::arith::ArithDialect"];
  let options = [
    Option<"maxOps", "max-ops", "int64_t", /*default=*/"4096",
           "The most ops that splitting one loop may add">
  ];
}
