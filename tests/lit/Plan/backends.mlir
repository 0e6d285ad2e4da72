// RUN: ferrule-compile %s --target=cuda:sm_90 --explain -o %t 2>&1 | FileCheck %s
// RUN: ferrule-compile %s --target=cuda:sm_90 --backends=generator --explain -o %t 2>&1 | FileCheck %s --check-prefix=ALONE
// RUN: ferrule-compile %s --target=cuda:sm_90 --stop-after=kernel -o - | FileCheck %s --check-prefix=KERNEL

// CHECK: main: 3 segments, an arena of 16384 bytes
// CHECK-NEXT: 0 library f32[1, 64, 64] matmul
// CHECK-NEXT: 1 library f32[1, 64, 64] matmul
// CHECK-NEXT: 2 generator f32[64, 64] cosine

// ALONE: main: 2 segments
// ALONE-NEXT: 0 generator f32[1, 64, 64]
// ALONE-NEXT: 1 generator f32[64, 64] {{.*}}, cosine

// A library reads the transpose through strides, and has a fallback.
// KERNEL: plan.dispatch [@{{.*}}](%arg0) {{.*}}role = "rhs", shape = array<i64: 1, 64, 64>, strides = array<i64: 4096, 1, 64>
func.func @main(%a: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %0 = stablehlo.dot_general %a, %a, contracting_dims = [1] x [1] : (tensor<64x64xf32>, tensor<64x64xf32>) -> tensor<64x64xf32>
  %1 = stablehlo.dot_general %0, %a, contracting_dims = [1] x [0] : (tensor<64x64xf32>, tensor<64x64xf32>) -> tensor<64x64xf32>
  %2 = stablehlo.cosine %1 : tensor<64x64xf32>
  return %2 : tensor<64x64xf32>
}
