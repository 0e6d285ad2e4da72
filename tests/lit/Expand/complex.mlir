// RUN: ferrule-opt %s --split-input-file --verify-diagnostics --ferrule-graph-phase | FileCheck %s

// CHECK-LABEL: @interleaved
// CHECK-SAME: tensor<3xf32>, %{{.*}}: tensor<3x2xf64> {ferrule.complex})
// CHECK-SAME: -> (tensor<3xf32>, tensor<3x2xf64> {ferrule.complex})
// CHECK-NOT: complex<
func.func @interleaved(%x: tensor<3xf32>, %z: tensor<3xcomplex<f64>>) -> (tensor<3xf32>, tensor<3xcomplex<f64>>) {
  %0 = stablehlo.multiply %z, %z : tensor<3xcomplex<f64>>
  return %x, %0 : tensor<3xf32>, tensor<3xcomplex<f64>>
}

// -----

func.func @remainder(%z: tensor<complex<f32>>) -> tensor<complex<f32>> {
  // expected-error @+1 {{'stablehlo.remainder' on complex numbers is not supported yet}}
  %0 = stablehlo.remainder %z, %z : tensor<complex<f32>>
  return %0 : tensor<complex<f32>>
}
