// RUN: ferrule-opt %s --graph-simplify | FileCheck %s

// CHECK-LABEL: @views_cancel
// CHECK-NEXT: return %arg0
func.func @views_cancel(%x: tensor<6x4xf32>) -> tensor<6x4xf32> {
  %0 = stablehlo.reshape %x : (tensor<6x4xf32>) -> tensor<2x3x4xf32>
  %1 = stablehlo.transpose %0, dims = [2, 0, 1] : (tensor<2x3x4xf32>) -> tensor<4x2x3xf32>
  %2 = stablehlo.reshape %1 : (tensor<4x2x3xf32>) -> tensor<4x6xf32>
  %3 = stablehlo.transpose %2, dims = [1, 0] : (tensor<4x6xf32>) -> tensor<6x4xf32>
  return %3 : tensor<6x4xf32>
}

// The reshape between them cuts across both dimensions.
// CHECK-LABEL: @transposes_that_do_not_cancel
// CHECK-COUNT-2: stablehlo.transpose
func.func @transposes_that_do_not_cancel(%x: tensor<2x3xf32>) -> tensor<3x2xf32> {
  %0 = stablehlo.transpose %x, dims = [1, 0] : (tensor<2x3xf32>) -> tensor<3x2xf32>
  %1 = stablehlo.reshape %0 : (tensor<3x2xf32>) -> tensor<2x3xf32>
  %2 = stablehlo.transpose %1, dims = [1, 0] : (tensor<2x3xf32>) -> tensor<3x2xf32>
  return %2 : tensor<3x2xf32>
}

// CHECK-LABEL: @only_unit_dimensions_move
// CHECK-NEXT: stablehlo.reshape %arg0 : (tensor<4x5xf32>) -> tensor<1x4x5xf32>
// CHECK-NEXT: return
func.func @only_unit_dimensions_move(%x: tensor<4x5xf32>) -> tensor<1x4x5xf32> {
  %0 = stablehlo.broadcast_in_dim %x, dims = [0, 2] : (tensor<4x5xf32>) -> tensor<4x1x5xf32>
  %1 = stablehlo.transpose %0, dims = [1, 0, 2] : (tensor<4x1x5xf32>) -> tensor<1x4x5xf32>
  return %1 : tensor<1x4x5xf32>
}

// CHECK-LABEL: @broadcast_last
// CHECK-NEXT: %[[SMALL:.+]] = stablehlo.exponential %arg0 : tensor<5xf32>
// CHECK-NEXT: stablehlo.broadcast_in_dim %[[SMALL]], dims = [1]
func.func @broadcast_last(%x: tensor<5xf32>) -> tensor<9x5xf32> {
  %0 = stablehlo.broadcast_in_dim %x, dims = [1] : (tensor<5xf32>) -> tensor<9x5xf32>
  %1 = stablehlo.exponential %0 : tensor<9x5xf32>
  return %1 : tensor<9x5xf32>
}

// CHECK-LABEL: @slices
// CHECK-NEXT: stablehlo.slice %arg1 [3:8:4]
// CHECK-NEXT: return
func.func @slices(%x: tensor<4xf32>, %y: tensor<12xf32>) -> tensor<2xf32> {
  %0 = stablehlo.concatenate %x, %y, dim = 0 : (tensor<4xf32>, tensor<12xf32>) -> tensor<16xf32>
  %1 = stablehlo.slice %0 [3:16:2] : (tensor<16xf32>) -> tensor<7xf32>
  %2 = stablehlo.slice %1 [2:5:2] : (tensor<7xf32>) -> tensor<2xf32>
  return %2 : tensor<2xf32>
}

// CHECK-LABEL: @constant_start_is_clamped
// CHECK-NEXT: stablehlo.slice %arg0 [5:8]
func.func @constant_start_is_clamped(%x: tensor<8xf32>) -> tensor<3xf32> {
  %start = stablehlo.constant dense<7> : tensor<i32>
  %0 = stablehlo.dynamic_slice %x, %start, sizes = [3] : (tensor<8xf32>, tensor<i32>) -> tensor<3xf32>
  return %0 : tensor<3xf32>
}

// Adding +0 turns -0 into +0, so only that one stays.
// CHECK-LABEL: @signed_zeros
// CHECK: %[[SUM:.+]] = stablehlo.add %arg0
// CHECK-NEXT: return %[[SUM]], %arg0, %arg0
func.func @signed_zeros(%x: tensor<f32>) -> (tensor<f32>, tensor<f32>, tensor<f32>) {
  %plus = stablehlo.constant dense<0.0> : tensor<f32>
  %minus = stablehlo.constant dense<-0.0> : tensor<f32>
  %0 = stablehlo.add %x, %plus : tensor<f32>
  %1 = stablehlo.add %minus, %x : tensor<f32>
  %2 = stablehlo.subtract %x, %plus : tensor<f32>
  return %0, %1, %2 : tensor<f32>, tensor<f32>, tensor<f32>
}

// An infinite part times the zero part is NaN.
// CHECK-LABEL: @complex_one
// CHECK: stablehlo.multiply
func.func @complex_one(%x: tensor<complex<f32>>) -> tensor<complex<f32>> {
  %one = stablehlo.constant dense<(1.0, 0.0)> : tensor<complex<f32>>
  %0 = stablehlo.multiply %x, %one : tensor<complex<f32>>
  return %0 : tensor<complex<f32>>
}

// CHECK-LABEL: @round_trips
// CHECK-NEXT: stablehlo.convert %arg0 : (tensor<bf16>) -> tensor<f16>
// CHECK-NEXT: %[[BACK:.+]] = stablehlo.convert
// CHECK-NEXT: return %arg0, %[[BACK]]
func.func @round_trips(%x: tensor<bf16>) -> (tensor<bf16>, tensor<bf16>) {
  %0 = stablehlo.convert %x : (tensor<bf16>) -> tensor<f32>
  %1 = stablehlo.convert %0 : (tensor<f32>) -> tensor<bf16>
  %2 = stablehlo.convert %x : (tensor<bf16>) -> tensor<f16>
  %3 = stablehlo.convert %2 : (tensor<f16>) -> tensor<bf16>
  return %1, %3 : tensor<bf16>, tensor<bf16>
}

// CHECK-LABEL: @equal_ops_merge_but_draws_do_not
// CHECK: %[[SHARED:.+]] = stablehlo.tanh
// CHECK-NOT: stablehlo.tanh
// CHECK-COUNT-2: stablehlo.rng %[[SHARED]], %[[SHARED]]
func.func @equal_ops_merge_but_draws_do_not(%x: tensor<f32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %shape = stablehlo.constant dense<4> : tensor<1xi64>
  %0 = stablehlo.tanh %x : tensor<f32>
  %1 = stablehlo.tanh %x : tensor<f32>
  %2 = stablehlo.rng %0, %1, %shape, distribution = NORMAL : (tensor<f32>, tensor<f32>, tensor<1xi64>) -> tensor<4xf32>
  %3 = stablehlo.rng %0, %1, %shape, distribution = NORMAL : (tensor<f32>, tensor<f32>, tensor<1xi64>) -> tensor<4xf32>
  return %2, %3 : tensor<4xf32>, tensor<4xf32>
}

// CHECK-LABEL: @symbolic_views_cancel
// CHECK-NEXT: return %arg0
!rows = tensor<?x4xf32, #ferrule.sizes<()[s0] -> (s0 + 1, 4), [0, 99]>>
!split = tensor<?x2x2xf32, #ferrule.sizes<()[s0] -> (s0 + 1, 2, 2), [0, 99]>>
!moved = tensor<2x2x?xf32, #ferrule.sizes<()[s0] -> (2, 2, s0 + 1), [0, 99]>>
!columns = tensor<4x?xf32, #ferrule.sizes<()[s0] -> (4, s0 + 1), [0, 99]>>
func.func @symbolic_views_cancel(%x: !rows) -> !rows {
  %0 = stablehlo.reshape %x : (!rows) -> !split
  %1 = stablehlo.transpose %0, dims = [1, 2, 0] : (!split) -> !moved
  %2 = stablehlo.reshape %1 : (!moved) -> !columns
  %3 = stablehlo.transpose %2, dims = [1, 0] : (!columns) -> !rows
  return %3 : !rows
}

// CHECK-LABEL: @equal_gathers_merge
// CHECK-NEXT: %[[ROW:.*]] = "stablehlo.gather"
// CHECK-NEXT: return %[[ROW]], %[[ROW]]
func.func @equal_gathers_merge(%x: tensor<4x8xf32>, %at: tensor<1xi32>) -> (tensor<8xf32>, tensor<8xf32>) {
  %0 = "stablehlo.gather"(%x, %at) {dimension_numbers = #stablehlo.gather<offset_dims = [0], collapsed_slice_dims = [0], start_index_map = [0]>, slice_sizes = array<i64: 1, 8>} : (tensor<4x8xf32>, tensor<1xi32>) -> tensor<8xf32>
  %1 = "stablehlo.gather"(%x, %at) {dimension_numbers = #stablehlo.gather<offset_dims = [0], collapsed_slice_dims = [0], start_index_map = [0]>, slice_sizes = array<i64: 1, 8>} : (tensor<4x8xf32>, tensor<1xi32>) -> tensor<8xf32>
  return %0, %1 : tensor<8xf32>, tensor<8xf32>
}
