// What the vendor's libraries get wrong goes to the generator.

// RUN: ferrule-compile %s --target=cuda:sm_80 --start-after=graph --explain -o %t 2>&1 | FileCheck %s

// CHECK: library f32[1, 64, 64] matmul{{$}}
// CHECK-NEXT: generator f32[1, 64, 64] gelu
// CHECK: generator f16[1, 8, 8, 8] convolution{{$}}
// CHECK: library f16[1, 8, 8, 8] convolution+relu
// CHECK: generator bf16[1, 64, 2, 64] attention
// CHECK: library bf16[1, 64, 64] matmul{{$}}
// CHECK-NEXT: generator bf16[1, 64, 64] maximum
// CHECK: generator bf16[1, 8, 8, 32] convolution
func.func @main(%a: tensor<1x64x64xf32>, %x: tensor<1x9x9x8xf16>, %w: tensor<2x2x8x8xf16>, %q: tensor<1x64x2x64xbf16>,
                %b: tensor<1x64x64xbf16>, %y: tensor<1x9x9x32xbf16>, %v: tensor<2x2x8x32xbf16>)
    -> (tensor<1x64x64xf32>, tensor<1x8x8x8xf16>, tensor<1x8x8x8xf16>, tensor<1x64x2x64xbf16>, tensor<1x64x64xbf16>,
        tensor<1x8x8x32xbf16>) {
  %0 = fused.matmul %a, %a activation gelu_tanh : (tensor<1x64x64xf32>, tensor<1x64x64xf32>) -> tensor<1x64x64xf32>
  %1 = fused.convolution %x, %w
      {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, padding_low = array<i64: 0, 0>,
       padding_high = array<i64: 0, 0>, groups = 1 : si64}
      : (tensor<1x9x9x8xf16>, tensor<2x2x8x8xf16>) -> tensor<1x8x8x8xf16>
  %2 = fused.convolution %x, %w activation relu
      {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, padding_low = array<i64: 0, 0>,
       padding_high = array<i64: 0, 0>, groups = 1 : si64}
      : (tensor<1x9x9x8xf16>, tensor<2x2x8x8xf16>) -> tensor<1x8x8x8xf16>
  %3 = fused.attention %q, %q, %q {scale = -0.125}
      : (tensor<1x64x2x64xbf16>, tensor<1x64x2x64xbf16>, tensor<1x64x2x64xbf16>) -> tensor<1x64x2x64xbf16>
  %4 = fused.matmul %b, %b activation relu : (tensor<1x64x64xbf16>, tensor<1x64x64xbf16>) -> tensor<1x64x64xbf16>
  %5 = fused.convolution %y, %v
      {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, padding_low = array<i64: 0, 0>,
       padding_high = array<i64: 0, 0>, groups = 4 : si64}
      : (tensor<1x9x9x32xbf16>, tensor<2x2x8x32xbf16>) -> tensor<1x8x8x32xbf16>
  return %0, %1, %2, %3, %4, %5 : tensor<1x64x64xf32>, tensor<1x8x8x8xf16>, tensor<1x8x8x8xf16>,
      tensor<1x64x2x64xbf16>, tensor<1x64x64xbf16>, tensor<1x8x8x32xbf16>
}
