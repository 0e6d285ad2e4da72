// RUN: ferrule-opt %s --graph-refine-shapes --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @equal_sizes_share_the_tighter_bound
// CHECK-SAME: %arg0: [[TYPE:tensor<\?xf32, #ferrule.sizes<\(\)\[s0\] -> \(s0\), \[0, 8\]>>]], %arg1: [[TYPE]]) -> [[TYPE]]
func.func @equal_sizes_share_the_tighter_bound(%x: tensor<?xf32, #stablehlo.bounds<16>>, %y: tensor<?xf32, #stablehlo.bounds<8>>) -> tensor<?xf32> {
  %0 = stablehlo.add %x, %y : (tensor<?xf32, #stablehlo.bounds<16>>, tensor<?xf32, #stablehlo.bounds<8>>) -> tensor<?xf32>
  return %0 : tensor<?xf32>
}

// -----

// CHECK-LABEL: @a_reshape_needs_a_multiple
// CHECK-SAME: %arg0: tensor<?xf32, #ferrule.sizes<()[s0] -> (s0 * 4), [1, 25]>>
// CHECK-NEXT: stablehlo.reshape %arg0 {{.*}} -> tensor<?x4xf32, #ferrule.sizes<()[s0] -> (s0, 4), [1, 25]>>
// CHECK-NEXT: ferrule.size <()[s0] -> (s0 * 4), [1, 25]>
// CHECK-NEXT: return
func.func @a_reshape_needs_a_multiple(%x: tensor<?xf32, #stablehlo.bounds<101>>) -> (tensor<?x4xf32>, tensor<i32>) {
  %four = stablehlo.constant dense<4> : tensor<i32>
  %size = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?xf32, #stablehlo.bounds<101>>) -> tensor<i32>
  %enough = stablehlo.compare GE, %size, %four : (tensor<i32>, tensor<i32>) -> tensor<i1>
  stablehlo.custom_call @shape_assertion(%enough) {has_side_effect = true} : (tensor<i1>) -> ()
  %rows = stablehlo.divide %size, %four : tensor<i32>
  %0 = stablehlo.reshape %rows : (tensor<i32>) -> tensor<1xi32>
  %1 = stablehlo.reshape %four : (tensor<i32>) -> tensor<1xi32>
  %2 = stablehlo.concatenate %0, %1, dim = 0 : (tensor<1xi32>, tensor<1xi32>) -> tensor<2xi32>
  %3 = stablehlo.dynamic_reshape %x, %2 : (tensor<?xf32, #stablehlo.bounds<101>>, tensor<2xi32>) -> tensor<?x4xf32>
  %4 = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?xf32, #stablehlo.bounds<101>>) -> tensor<i32>
  return %3, %4 : tensor<?x4xf32>, tensor<i32>
}

// -----

// CHECK-LABEL: @a_slice_sets_a_least_size
// CHECK-SAME: (s0), [5, 9]>
func.func @a_slice_sets_a_least_size(%x: tensor<?xf32, #stablehlo.bounds<9>>) -> tensor<3xf32> {
  %0 = stablehlo.slice %x [2:5] : (tensor<?xf32, #stablehlo.bounds<9>>) -> tensor<3xf32>
  return %0 : tensor<3xf32>
}

// -----

// CHECK-LABEL: @a_product_fixes_a_size
// CHECK-SAME: %arg0: tensor<2x8xf32>
func.func @a_product_fixes_a_size(%x: tensor<2x?xf32>, %y: tensor<8xf32>) -> tensor<2xf32> {
  %0 = stablehlo.dot_general %x, %y, contracting_dims = [1] x [0] : (tensor<2x?xf32>, tensor<8xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// -----

// CHECK-LABEL: @an_assertion_that_no_signature_implies
// CHECK-NEXT: ferrule.require <()[s0, s1] -> (-s0 + s1, s0), {{.*}}> else ["line {{[0-9]+}}: too many rows: ", ""]
// CHECK-NEXT: return
func.func @an_assertion_that_no_signature_implies(%x: tensor<?x?xf32>) {
  %0 = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?x?xf32>) -> tensor<i32>
  %1 = stablehlo.get_dimension_size %x, dim = 1 : (tensor<?x?xf32>) -> tensor<i32>
  %2 = stablehlo.compare LE, %0, %1 : (tensor<i32>, tensor<i32>) -> tensor<i1>
  stablehlo.custom_call @shape_assertion(%2, %0) {has_side_effect = true, error_message = "too many rows: {0}"} : (tensor<i1>, tensor<i32>) -> ()
  return
}

// -----

// CHECK-LABEL: @a_count_is_bounded_by_what_it_counts
// CHECK: ferrule.read_size <()[s0] -> (s0), [0, 12]>
// CHECK: stablehlo.iota dim = 0 : tensor<?xf32, #ferrule.sizes<()[s0] -> (s0), [0, 12]>>
func.func @a_count_is_bounded_by_what_it_counts(%mask: tensor<1x12xi1>) -> tensor<?xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %ones = stablehlo.convert %mask : (tensor<1x12xi1>) -> tensor<1x12xi32>
  %count = stablehlo.reduce(%ones init: %zero) applies stablehlo.add across dimensions = [1] : (tensor<1x12xi32>, tensor<i32>) -> tensor<1xi32>
  %0 = stablehlo.dynamic_iota %count, dim = 0 : (tensor<1xi32>) -> tensor<?xf32>
  return %0 : tensor<?xf32>
}

// -----

// CHECK-LABEL: @the_host_takes_a_maximum_of_sizes
// CHECK-NOT: ferrule.read_size
// CHECK: ferrule.define_size <()[s0, s1] -> (s1), [0, 0, 3, 9]>
// CHECK-NOT: ferrule.read_size
func.func @the_host_takes_a_maximum_of_sizes(%x: tensor<?xf32, #stablehlo.bounds<9>>) -> tensor<?xf32> {
  %three = stablehlo.constant dense<3> : tensor<i32>
  %size = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?xf32, #stablehlo.bounds<9>>) -> tensor<i32>
  %most = stablehlo.maximum %size, %three : tensor<i32>
  %shape = stablehlo.reshape %most : (tensor<i32>) -> tensor<1xi32>
  %0 = stablehlo.dynamic_iota %shape, dim = 0 : (tensor<1xi32>) -> tensor<?xf32>
  return %0 : tensor<?xf32>
}

// -----

func.func @a_slice_that_no_size_allows(%x: tensor<?xf32, #stablehlo.bounds<4>>) -> tensor<5xf32> {
  // expected-error @+1 {{a size must be at least 5; got s0}}
  %0 = stablehlo.slice %x [0:5] : (tensor<?xf32, #stablehlo.bounds<4>>) -> tensor<5xf32>
  return %0 : tensor<5xf32>
}

// -----

func.func @a_rank_is_static(%sizes: tensor<?xi32>) -> tensor<?xf32> {
  // expected-error @+1 {{a list of sizes must have a static length; got 'tensor<?xi32>'}}
  %0 = stablehlo.dynamic_iota %sizes, dim = 0 : (tensor<?xi32>) -> tensor<?xf32>
  return %0 : tensor<?xf32>
}
