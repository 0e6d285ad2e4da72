// RUN: ferrule-opt %s --ferrule-graph-phase --convert-to-tensorrt --tensorrt-eliminate-movement --tensorrt-raise | FileCheck %s

// Between two convolutions nothing is transposed, and nothing is broadcast.
// CHECK-LABEL: @convolutions
// CHECK:      tensorrt.convolution
// CHECK-NOT:  {{tensorrt.(broadcast|transpose).*8x8}}
// CHECK:      tensorrt.element_wise <kSUM>({{.*}} : tensor<1x4x8x8xf32>, tensor<1x4x1x1xf32>)
// CHECK-NOT:  {{tensorrt.(broadcast|transpose).*8x8}}
// CHECK:      activation_type<kTANH>
// CHECK-NOT:  {{tensorrt.(broadcast|transpose).*8x8}}
// CHECK:      tensorrt.convolution
func.func @convolutions(%x: tensor<1x8x8x4xf32>, %w: tensor<3x3x4x4xf32>, %b: tensor<4xf32>) -> tensor<1x8x8x4xf32> {
  %0 = stablehlo.convolution(%x, %w) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f], window = {pad = [[1, 1], [1, 1]]}
      {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x8x8x4xf32>, tensor<3x3x4x4xf32>) -> tensor<1x8x8x4xf32>
  %1 = stablehlo.broadcast_in_dim %b, dims = [3] : (tensor<4xf32>) -> tensor<1x8x8x4xf32>
  %2 = stablehlo.add %0, %1 : tensor<1x8x8x4xf32>
  %3 = stablehlo.tanh %2 : tensor<1x8x8x4xf32>
  %4 = stablehlo.convolution(%3, %w) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f], window = {pad = [[1, 1], [1, 1]]}
      {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x8x8x4xf32>, tensor<3x3x4x4xf32>) -> tensor<1x8x8x4xf32>
  return %4 : tensor<1x8x8x4xf32>
}

// CHECK-LABEL: @product
// CHECK-NOT: tensorrt.transpose
// CHECK:     op0 = #tensorrt.matrix_operation<kNONE>, op1 = #tensorrt.matrix_operation<kTRANSPOSE>
func.func @product(%a: tensor<2x3x4xf32>, %b: tensor<2x5x4xf32>) -> tensor<2x3x5xf32> {
  %0 = stablehlo.dot_general %a, %b, batching_dims = [0] x [0], contracting_dims = [2] x [2]
      : (tensor<2x3x4xf32>, tensor<2x5x4xf32>) -> tensor<2x3x5xf32>
  return %0 : tensor<2x3x5xf32>
}

// What TensorRT would not accept stays.
// CHECK-LABEL: @stays
// CHECK: stablehlo.add {{.*}} tensor<2xf64>
// CHECK: stablehlo.and {{.*}} tensor<2xi32>
// CHECK: tensorrt.element_wise <kPROD>
func.func @stays(%a: tensor<2xf64>, %b: tensor<2xi32>, %c: tensor<2xi32>) -> (tensor<2xf64>, tensor<2xi32>) {
  %0 = stablehlo.add %a, %a : tensor<2xf64>
  %1 = stablehlo.and %b, %c : tensor<2xi32>
  %2 = stablehlo.multiply %1, %c : tensor<2xi32>
  return %0, %2 : tensor<2xf64>, tensor<2xi32>
}
