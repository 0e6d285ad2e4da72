// RUN: ferrule-opt %s --tensorrt-apply-workarounds | FileCheck %s

// CHECK-LABEL: @halves
// CHECK: tensorrt.matrix_multiply {{.*}} tensor<2x2xf32>) -> tensor<2x2xf32>
// CHECK: tensorrt.reduce <kSUM> {{.*}} -> tensor<2xf32>
// CHECK: tensorrt.reduce <kMAX> {{.*}} -> tensor<f16>
func.func @halves(%x: tensor<2x2xf16>) -> tensor<f16> {
  %0 = tensorrt.matrix_multiply {op0 = #tensorrt.matrix_operation<kNONE>, op1 = #tensorrt.matrix_operation<kNONE>}
      ins(%x, %x : tensor<2x2xf16>, tensor<2x2xf16>) -> tensor<2x2xf16>
  %1 = tensorrt.reduce <kSUM> %0 {reduceAxes = array<i64: 0>} : tensor<2x2xf16> -> tensor<2xf16>
  %2 = tensorrt.reduce <kMAX> %1 {reduceAxes = array<i64: 0>} : tensor<2xf16> -> tensor<f16>
  return %2 : tensor<f16>
}

// CHECK-LABEL: @outputs
// CHECK-NEXT: %[[CAST:.*]] = tensorrt.cast
// CHECK-NEXT: %[[INPUT:.*]] = tensorrt.identity %arg0
// CHECK-NEXT: %[[AGAIN:.*]] = tensorrt.identity %[[CAST]]
// CHECK-NEXT: return %[[INPUT]], %[[CAST]], %[[AGAIN]]
func.func @outputs(%x: tensor<2xf32>) -> (tensor<2xf32>, tensor<2xi32>, tensor<2xi32>) {
  %0 = tensorrt.identity %x : tensor<2xf32> to tensor<2xi32>
  return %x, %0, %0 : tensor<2xf32>, tensor<2xi32>, tensor<2xi32>
}
