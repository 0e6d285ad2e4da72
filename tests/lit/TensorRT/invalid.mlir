// RUN: ferrule-opt %s --split-input-file --verify-diagnostics

func.func @ranks(%a: tensor<2x3xf32>, %b: tensor<3xf32>) {
  // expected-error @+1 {{needs operands of one rank}}
  %0 = tensorrt.element_wise <kSUM>(%a, %b : tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @sizes(%a: tensor<2x3xf32>, %b: tensor<2x2xf32>) {
  // expected-error @+1 {{needs sizes that are equal, or 1}}
  %0 = tensorrt.element_wise <kSUM>(%a, %b : tensor<2x3xf32>, tensor<2x2xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @bitwise(%a: tensor<2xi32>) {
  // expected-error @+1 {{needs booleans}}
  %0 = tensorrt.element_wise <kAND>(%a, %a : tensor<2xi32>, tensor<2xi32>) -> tensor<2xi32>
  return
}

// -----

func.func @doubles(%a: tensor<2xf64>) {
  // expected-error @+1 {{operand #0 must be ranked tensor of}}
  %0 = tensorrt.softmax {axis = 0 : i64} %a : tensor<2xf64>
  return
}

// -----

func.func @nine_axes(%a: tensor<1xf32>) {
  // expected-error @+1 {{needs a rank of at most 8}}
  %0 = tensorrt.expand_rank %a : tensor<1xf32> to tensor<1x1x1x1x1x1x1x1x1xf32>
  return
}

// -----

func.func @no_alpha(%a: tensor<2xf32>) {
  // expected-error @+1 {{needs an alpha}}
  %0 = tensorrt.activation {activationType = #tensorrt.activation_type<kELU>} %a : tensor<2xf32>
  return
}

// -----

func.func @large_k(%a: tensor<1x5000xf32>) {
  // expected-error @+1 {{needs a k from 1 to 3840}}
  %0:2 = tensorrt.top_k <kMAX> {k = 3841 : i64, axis = 1 : i64} %a : tensor<1x5000xf32> -> tensor<1x3841xf32>, tensor<1x3841xi32>
  return
}

// -----

func.func @outside(%a: tensor<4xf32>) {
  // expected-error @+1 {{needs to stay inside its input, or else a mode}}
  %0 = tensorrt.slice %a[1][3][2] : tensor<4xf32> to tensor<3xf32>
  return
}

// -----

func.func @two_unknown_sizes(%a: tensor<?x?xf32>) {
  // expected-error @+1 {{needs a shape operand}}
  %0 = tensorrt.reshape %a : tensor<?x?xf32> to tensor<?x2x?xf32>
  return
}

// -----

func.func @depths(%a: tensor<2x3xf32>) {
  // expected-error @+1 {{needs factors of one depth}}
  %0 = tensorrt.matrix_multiply {op0 = #tensorrt.matrix_operation<kNONE>, op1 = #tensorrt.matrix_operation<kNONE>}
      ins(%a, %a : tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @window(%x: tensor<1x3x8x8xf32>, %w: tensor<4x3x3x3xf32>) {
  // expected-error @+1 {{needs a result of type tensor<1x4x3x6xf32>}}
  %0 = tensorrt.convolution {stride = array<i64: 2, 1>, pre_padding = array<i64: 0, 0>, post_padding = array<i64: 0, 0>}
      in(%x : tensor<1x3x8x8xf32>) kernel(%w : tensor<4x3x3x3xf32>) -> tensor<1x4x4x6xf32>
  return
}

// -----

func.func @dynamic_channels(%x: tensor<1x?x8x8xf32>, %w: tensor<4x3x1x1xf32>) {
  // expected-error @+1 {{needs static channels}}
  %0 = tensorrt.convolution {stride = array<i64: 1, 1>, pre_padding = array<i64: 0, 0>, post_padding = array<i64: 0, 0>}
      in(%x : tensor<1x?x8x8xf32>) kernel(%w : tensor<4x3x1x1xf32>) -> tensor<1x4x8x8xf32>
  return
}

// -----

func.func @causal_and_masked(%x: tensor<1x2x4x8xf16>, %m: tensor<1x1x4x4xi1>) {
  // expected-error @+1 {{needs no mask if it is causal}}
  %0 = tensorrt.attention {causal} ins(%x, %x, %x, %m : tensor<1x2x4x8xf16>, tensor<1x2x4x8xf16>, tensor<1x2x4x8xf16>, tensor<1x1x4x4xi1>) -> tensor<1x2x4x8xf16>
  return
}

// -----

func.func @blocks(%x: tensor<6x4xi8>, %s: tensor<4x4xf32>) {
  // expected-error @+1 {{needs a scalar scale, a vector with an axis, or one for each block}}
  %0 = tensorrt.dequantize in(%x : tensor<6x4xi8>) scale(%s : tensor<4x4xf32>) -> tensor<6x4xf32>
  return
}

// -----

func.func @branches(%c: tensor<i1>, %a: tensor<2xf32>, %b: tensor<2xi32>) {
  // expected-error @+1 {{needs what a region gives to have the types of its results}}
  %0 = tensorrt.if (%c : tensor<i1>) -> tensor<2xf32> {
    tensorrt.yield %a : tensor<2xf32>
  } else {
    tensorrt.yield %b : tensor<2xi32>
  }
  return
}

// -----

func.func @missing(%a: tensor<2xf32>) {
  // expected-error @+1 {{names no function: @engines::@f}}
  %0 = tensorrt.call @engines::@f(%a : tensor<2xf32>) outs(%a : tensor<2xf32>) -> tensor<2xf32>
  return
}
