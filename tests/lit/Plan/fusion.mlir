// RUN: ferrule-opt %s --split-input-file --ferrule-plan-phase | FileCheck %s

// A whole softmax, with what comes before and after it, is one row kernel.
// CHECK-LABEL: @rows
// CHECK: plan.segment "generator"(%arg0, %arg1)
// CHECK: stablehlo.add
// CHECK-COUNT-2: stablehlo.reduce
// CHECK: stablehlo.tanh
// CHECK-NOT: plan.segment
func.func @rows(%a: tensor<4x64xf32>, %b: tensor<4x64xf32>) -> tensor<4x64xf32> {
  %0 = stablehlo.add %a, %b : tensor<4x64xf32>
  %1 = fused.softmax %0 : tensor<4x64xf32>
  %2 = stablehlo.tanh %1 : tensor<4x64xf32>
  return %2 : tensor<4x64xf32>
}

// -----

// An epilogue may move elements. A prologue would run again for each block.
// CHECK-LABEL: @epilogue
// CHECK: plan.segment
// CHECK: stablehlo.exponential
// CHECK: plan.segment
// CHECK: fused.matmul
// CHECK-NEXT: stablehlo.transpose
// CHECK-NEXT: stablehlo.tanh
// CHECK-NOT: plan.segment
func.func @epilogue(%a: tensor<1x8x16xf32>, %b: tensor<1x16x32xf32>) -> tensor<1x32x8xf32> {
  %0 = stablehlo.exponential %a : tensor<1x8x16xf32>
  %1 = fused.matmul %0, %b : (tensor<1x8x16xf32>, tensor<1x16x32xf32>) -> tensor<1x8x32xf32>
  %2 = stablehlo.transpose %1, dims = [0, 2, 1] : (tensor<1x8x32xf32>) -> tensor<1x32x8xf32>
  %3 = stablehlo.tanh %2 : tensor<1x32x8xf32>
  return %3 : tensor<1x32x8xf32>
}

// -----

// A product that is read at two different indices has to be in memory.
// CHECK-LABEL: @two_paths
// CHECK: fused.matmul
// CHECK-NEXT: plan.yield
func.func @two_paths(%a: tensor<1x8x8xf32>) -> tensor<1x8x8xf32> {
  %0 = fused.matmul %a, %a : (tensor<1x8x8xf32>, tensor<1x8x8xf32>) -> tensor<1x8x8xf32>
  %1 = stablehlo.transpose %0, dims = [0, 2, 1] : (tensor<1x8x8xf32>) -> tensor<1x8x8xf32>
  %2 = stablehlo.add %0, %1 : tensor<1x8x8xf32>
  return %2 : tensor<1x8x8xf32>
}

// -----

// Work on weights alone, packing included, runs once at load.
// CHECK-LABEL: @ferrule.initialize() -> tensor<
// CHECK: ferrule.weight "w"
// CHECK: stablehlo.sqrt
// CHECK: stablehlo.transpose
// CHECK-LABEL: @weights
// CHECK-NEXT: %[[PACKED:.*]] = plan.prepared 0
// CHECK-NEXT: plan.segment "generator"(%arg0, %[[PACKED]]) {stable = array<i64: 1>}
// CHECK-NOT: stablehlo.sqrt
func.func @weights(%a: tensor<1x8x16xf32>) -> tensor<1x8x128xf32> {
  %w = ferrule.weight "w" : tensor<1x16x128xf32>
  %0 = stablehlo.sqrt %w : tensor<1x16x128xf32>
  %1 = fused.matmul %a, %0 : (tensor<1x8x16xf32>, tensor<1x16x128xf32>) -> tensor<1x8x128xf32>
  return %1 : tensor<1x8x128xf32>
}

// -----

// A product that must be stored is rounded first.
// CHECK-LABEL: @rounded
// CHECK: fused.matmul
// CHECK-NEXT: stablehlo.convert
// CHECK: plan.segment
// CHECK: stablehlo.reduce
func.func @rounded(%a: tensor<1x8x16xbf16>, %b: tensor<1x16x64xbf16>) -> tensor<1x8x64xbf16> {
  %0 = fused.matmul %a, %b : (tensor<1x8x16xbf16>, tensor<1x16x64xbf16>) -> tensor<1x8x64xf32>
  %1 = stablehlo.convert %0 : (tensor<1x8x64xf32>) -> tensor<1x8x64xbf16>
  %2 = fused.softmax %1 : tensor<1x8x64xbf16>
  return %2 : tensor<1x8x64xbf16>
}
