// Sets the depth of every matmul's blocks, and unrolls the loop of each register tile once more.
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%graph: !transform.any_op) {
    %products = transform.structured.match ops{["fused.matmul"]} in %graph : (!transform.any_op) -> !transform.any_op
    %schedule = transform.param.constant {template = "matmul", block_depth = 128} -> !transform.any_param
    transform.annotate %products "plan.schedule" = %schedule : !transform.any_op, !transform.any_param
    transform.yield
  }
  transform.named_sequence @kernels(%module: !transform.any_op) {
    %sums = transform.structured.match ops{["llvm.intr.fmuladd"]} in %module : (!transform.any_op) -> !transform.any_op
    %loops = transform.get_parent_op %sums {op_name = "scf.for", deduplicate} : (!transform.any_op) -> !transform.any_op
    transform.loop.unroll %loops {factor = 2} : !transform.any_op
    transform.yield
  }
}
