// RUN: ferrule-opt %s --ferrule-graph-phase | FileCheck %s

// CHECK-LABEL: @interleaved
// CHECK-SAME: tensor<3xf32>, %{{.*}}: tensor<3x2xf64> {ferrule.complex})
// CHECK-SAME: -> (tensor<3xf32>, tensor<3x2xf64> {ferrule.complex})
// CHECK-NOT: complex<
func.func @interleaved(%x: tensor<3xf32>, %z: tensor<3xcomplex<f64>>) -> (tensor<3xf32>, tensor<3xcomplex<f64>>) {
  %0 = stablehlo.multiply %z, %z : tensor<3xcomplex<f64>>
  return %x, %0 : tensor<3xf32>, tensor<3xcomplex<f64>>
}
