// Each run changes one detail of the formulas, after which none may be found.

// RUN: ferrule-opt %s --graph | FileCheck %s
// RUN: ferrule-opt %s --graph=fold=false | FileCheck %s
// RUN: sed 's/dims = \[0\] : (!column/dims = [1] : (!column/; s/0.7071/0.7171/' %s | ferrule-opt --graph | FileCheck %s --check-prefix=NONE
// RUN: sed 's/dense<0.0>/dense<1.0>/; s/dense<0.5>/dense<0.25>/' %s | ferrule-opt --graph | FileCheck %s --check-prefix=NONE
// RUN: sed 's/dense<8.0>/dense<7.0>/; s/subtract %%x, %%peak/subtract %%peak, %%x/; s/chlo.erf /chlo.erfc /' %s | ferrule-opt --graph | FileCheck %s --check-prefix=NONE

// NONE-NOT: fused.

!square = tensor<8x8xf32>
!column = tensor<8xf32>

func.func private @sum(%x: !square) -> !square {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [1] : (!square, tensor<f32>) -> !column
  %1 = stablehlo.broadcast_in_dim %0, dims = [0] : (!column) -> !square
  return %1 : !square
}

func.func private @mean(%x: !square) -> !square {
  %count = stablehlo.constant dense<8.0> : !square
  %0 = call @sum(%x) : (!square) -> !square
  %1 = stablehlo.divide %0, %count : !square
  return %1 : !square
}

// CHECK-LABEL: @softmax
// CHECK-NEXT: fused.softmax %arg0
// CHECK-NEXT: return
func.func @softmax(%x: !square) -> !square {
  %lowest = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %0 = stablehlo.reduce(%x init: %lowest) applies stablehlo.maximum across dimensions = [1] : (!square, tensor<f32>) -> !column
  %peak = stablehlo.broadcast_in_dim %0, dims = [0] : (!column) -> !square
  %1 = stablehlo.subtract %x, %peak : !square
  %2 = stablehlo.exponential %1 : !square
  %3 = call @sum(%2) : (!square) -> !square
  %4 = stablehlo.divide %2, %3 : !square
  return %4 : !square
}

// This one overflows, and must go on doing so.
// CHECK-LABEL: @softmax_without_the_maximum
// CHECK-NOT: fused.
func.func @softmax_without_the_maximum(%x: !square) -> !square {
  %0 = stablehlo.exponential %x : !square
  %1 = call @sum(%0) : (!square) -> !square
  %2 = stablehlo.divide %0, %1 : !square
  return %2 : !square
}

// CHECK-LABEL: @rms_norm
// CHECK-NEXT: fused.rms_norm %arg0 {epsilon = 1.250000e-01 : f64}
// CHECK-NEXT: return
func.func @rms_norm(%x: !square) -> !square {
  %epsilon = stablehlo.constant dense<0.125> : !square
  %0 = stablehlo.multiply %x, %x : !square
  %1 = call @mean(%0) : (!square) -> !square
  %2 = stablehlo.add %epsilon, %1 : !square
  %3 = stablehlo.sqrt %2 : !square
  %4 = stablehlo.divide %x, %3 : !square
  return %4 : !square
}

// CHECK-LABEL: @layer_norm
// CHECK-NEXT: fused.layer_norm %arg0 {epsilon = 1.250000e-01 : f64}
// CHECK-NEXT: return
func.func @layer_norm(%x: !square) -> !square {
  %0 = call @mean(%x) : (!square) -> !square
  %1 = stablehlo.subtract %x, %0 : !square
  %2 = call @rms_norm(%1) : (!square) -> !square
  return %2 : !square
}

// CHECK-LABEL: @gelu
// CHECK-NEXT: fused.gelu %arg0 : tensor<8xbf16>
// CHECK-NEXT: return
func.func @gelu(%x: tensor<8xbf16>) -> tensor<8xbf16> {
  %half = stablehlo.constant dense<0.5> : tensor<8xbf16>
  %root = stablehlo.constant dense<0.7071> : tensor<8xbf16>
  %0 = stablehlo.multiply %x, %root : tensor<8xbf16>
  %1 = chlo.erf %0 : tensor<8xbf16> -> tensor<8xbf16>
  %2 = stablehlo.multiply %1, %half : tensor<8xbf16>
  %3 = stablehlo.add %half, %2 : tensor<8xbf16>
  %4 = stablehlo.multiply %3, %x : tensor<8xbf16>
  return %4 : tensor<8xbf16>
}

// -----

// Two views that are both narrowed share one convert.
// CHECK-LABEL: @narrowed_views
// CHECK: %[[NARROW:.*]] = stablehlo.convert %arg0
// CHECK-NOT: convert
// CHECK: stablehlo.transpose %[[NARROW]]
// CHECK-NOT: convert
// CHECK: stablehlo.reshape %[[NARROW]]
func.func @narrowed_views(%x: tensor<4x6xf32>) -> (tensor<6x4xbf16>, tensor<24xbf16>) {
  %0 = stablehlo.transpose %x, dims = [1, 0] : (tensor<4x6xf32>) -> tensor<6x4xf32>
  %1 = stablehlo.convert %0 : (tensor<6x4xf32>) -> tensor<6x4xbf16>
  %2 = stablehlo.reshape %x : (tensor<4x6xf32>) -> tensor<24xf32>
  %3 = stablehlo.convert %2 : (tensor<24xf32>) -> tensor<24xbf16>
  return %1, %3 : tensor<6x4xbf16>, tensor<24xbf16>
}
