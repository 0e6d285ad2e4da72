// RUN: ferrule-compile %s --target=cuda:sm_90 --backends=generator --entrypoint=chains --stop-after=host -o - | FileCheck %s
// RUN: ferrule-compile %s --target=cuda:sm_90 --backends=generator --entrypoint=donated --stop-after=host -o - | FileCheck %s --check-prefix=SERIAL
// RUN: ferrule-compile %s --target=cuda:sm_90 --backends=generator --entrypoint=large --stop-after=host -o - | FileCheck %s --check-prefix=SERIAL

// SERIAL: "launch_gpu"
// SERIAL-NOT: "branch"

!m = tensor<64x64xbf16>

// In order, %c would take the memory of %a. Beside it, the arena holds all three.
// CHECK: %[[BYTES:.*]] = arith.constant 24576
// CHECK: "arena"(%[[BYTES]])
// CHECK-COUNT-3: "branch"
// CHECK: "launch_gpu"
// CHECK: "branch"
// CHECK: "launch_gpu"
// CHECK-NOT: "branch"
func.func @chains(%x: !m, %y: !m) -> !m {
  %a = stablehlo.dot %x, %x : (!m, !m) -> !m
  %b = stablehlo.dot %a, %x : (!m, !m) -> !m
  %c = stablehlo.dot %y, %y : (!m, !m) -> !m
  %d = stablehlo.dot %b, %c : (!m, !m) -> !m
  return %d : !m
}

// No value flows between the two, but the second may write over what the first reads.
func.func @donated(%x: !m {tf.aliasing_output = 1 : i32}) -> (!m, !m) {
  %a = stablehlo.dot %x, %x : (!m, !m) -> !m
  %b = stablehlo.tanh %x : !m
  return %a, %b : !m, !m
}

// Each fills the GPU for long.
!large = tensor<4096x4096xbf16>
func.func @large(%x: !large, %y: !large) -> (!large, !large) {
  %a = stablehlo.dot %x, %x : (!large, !large) -> !large
  %b = stablehlo.dot %y, %y : (!large, !large) -> !large
  return %a, %b : !large, !large
}
