// RUN: ferrule-opt %s --tensorrt-raise | FileCheck %s --implicit-check-not=tensorrt.unary --implicit-check-not=tensorrt.reduce

!row = tensor<2x4xf32>
!one = tensor<1x1xf32>

// CHECK-LABEL: @activations
// CHECK-DAG: activation_type<kCLIP>, alpha = 0.000000e+00 : f32, beta = 6.000000e+00 : f32} %arg0
// CHECK-DAG: activation_type<kSIGMOID>} %arg0
// CHECK-DAG: activation_type<kLEAKY_RELU>, alpha = 5.000000e-01 : f32} %arg0
// CHECK-DAG: activation_type<kGELU_ERF>} %arg0
// CHECK-DAG: tensorrt.element_wise <kMAX>(%arg0
func.func @activations(%x: !row) -> (!row, !row, !row, !row, !row) {
  %zero = tensorrt.constant dense<0.0> : !one
  %half = tensorrt.constant dense<0.5> : !one
  %root = tensorrt.constant dense<0.70710678> : !one
  %unit = tensorrt.constant dense<1.0> : !one
  %six = tensorrt.constant dense<6.0> : !one
  %0 = tensorrt.element_wise <kMAX>(%zero, %x : !one, !row) -> !row
  %clip = tensorrt.element_wise <kMIN>(%0, %six : !row, !one) -> !row

  %1 = tensorrt.unary {unaryOperation = #tensorrt.unary_operation<kNEG>} %x : !row
  %2 = tensorrt.unary {unaryOperation = #tensorrt.unary_operation<kEXP>} %1 : !row
  %3 = tensorrt.element_wise <kSUM>(%unit, %2 : !one, !row) -> !row
  %sigmoid = tensorrt.element_wise <kDIV>(%unit, %3 : !one, !row) -> !row

  %4 = tensorrt.element_wise <kGREATER>(%x, %zero : !row, !one) -> tensor<2x4xi1>
  %5 = tensorrt.element_wise <kPROD>(%x, %half : !row, !one) -> !row
  %leaky = tensorrt.select ins(%4, %x, %5 : tensor<2x4xi1>, !row, !row) -> !row

  %6 = tensorrt.element_wise <kPROD>(%x, %root : !row, !one) -> !row
  %7 = tensorrt.unary {unaryOperation = #tensorrt.unary_operation<kERF>} %6 : !row
  %8 = tensorrt.element_wise <kSUM>(%7, %unit : !row, !one) -> !row
  %gelu = tensorrt.element_wise <kPROD>(%8, %5 : !row, !row) -> !row

  %other = tensorrt.element_wise <kMAX>(%x, %half : !row, !one) -> !row
  return %clip, %sigmoid, %leaky, %gelu, %other : !row, !row, !row, !row, !row
}

// CHECK-LABEL: @norm
// CHECK-NEXT: tensorrt.normalization {axis = array<i64: 1>, eps = 1.250000e-01 : f32}(%arg0 : {{.*}}, %arg1 : {{.*}}, %arg2 :
// CHECK-NEXT: return
func.func @norm(%x: !row, %gain: tensor<1x4xf32>, %bias: tensor<1x4xf32>) -> !row {
  %epsilon = tensorrt.constant dense<0.125> : !one
  %0 = tensorrt.reduce <kAVG> %x {keepDimensions = true, reduceAxes = array<i64: 1>} : !row -> tensor<2x1xf32>
  %1 = tensorrt.element_wise <kSUB>(%x, %0 : !row, tensor<2x1xf32>) -> !row
  %2 = tensorrt.element_wise <kPROD>(%1, %1 : !row, !row) -> !row
  %3 = tensorrt.reduce <kAVG> %2 {keepDimensions = true, reduceAxes = array<i64: 1>} : !row -> tensor<2x1xf32>
  %4 = tensorrt.element_wise <kSUM>(%3, %epsilon : tensor<2x1xf32>, !one) -> tensor<2x1xf32>
  %5 = tensorrt.unary {unaryOperation = #tensorrt.unary_operation<kSQRT>} %4 : tensor<2x1xf32>
  %6 = tensorrt.element_wise <kDIV>(%1, %5 : !row, tensor<2x1xf32>) -> !row
  %7 = tensorrt.element_wise <kPROD>(%gain, %6 : tensor<1x4xf32>, !row) -> !row
  %8 = tensorrt.element_wise <kSUM>(%7, %bias : !row, tensor<1x4xf32>) -> !row
  return %8 : !row
}
