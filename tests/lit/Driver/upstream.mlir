// ferrule-opt offers upstream's structured dialects, passes and transform ops, and each pass of a phase.

// RUN: ferrule-opt %s --transform-interpreter | FileCheck %s --check-prefix=TILED
// RUN: ferrule-opt %s --pass-pipeline='builtin.module(func.func(tosa-to-linalg),one-shot-bufferize{bufferize-function-boundaries},convert-linalg-to-loops)' | FileCheck %s --check-prefix=LOOPS
// RUN: ferrule-opt --help | FileCheck %s --check-prefix=NAMES

// TILED: scf.for
// TILED: linalg.matmul ins({{.*}} : tensor<4x16xf32>, tensor<16x8xf32>)

// LOOPS-NOT: linalg.
// LOOPS: arith.mulf
// LOOPS: math.exp

// NAMES-DAG: --ferrule-form-segments
// NAMES-DAG: --ferrule-host-program

module attributes {transform.with_named_sequence} {
  func.func @main(%a: tensor<8x16xf32>, %b: tensor<16x8xf32>, %c: tensor<8x8xf32>) -> tensor<8x8xf32> {
    %0 = linalg.matmul ins(%a, %b : tensor<8x16xf32>, tensor<16x8xf32>) outs(%c : tensor<8x8xf32>) -> tensor<8x8xf32>
    %1 = tosa.exp %0 : (tensor<8x8xf32>) -> tensor<8x8xf32>
    return %1 : tensor<8x8xf32>
  }
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %product = transform.structured.match ops{["linalg.matmul"]} in %root : (!transform.any_op) -> !transform.any_op
    %tiled, %loop = transform.structured.tile_using_for %product tile_sizes [4] : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    transform.yield
  }
}
