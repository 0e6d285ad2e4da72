// NVIDIA's assembler miscompiles the packed 16-bit integer instructions.

// RUN: ferrule-compile %s --target=cuda:sm_90 -o %t
// RUN: llvm-strings %t | FileCheck %s --implicit-check-not=16x2

// CHECK: add.s16
func.func @main(%a: tensor<64xi16>) -> tensor<64xi16> {
  %one = stablehlo.constant dense<1> : tensor<64xi16>
  %0 = stablehlo.add %a, %one : tensor<64xi16>
  %1 = stablehlo.maximum %0, %a : tensor<64xi16>
  return %1 : tensor<64xi16>
}
