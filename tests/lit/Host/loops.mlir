// RUN: split-file %s %t
// RUN: ferrule-compile %t/counted.mlir --target=cuda --stop-after=host -o - | FileCheck %s
// RUN: ferrule-compile %t/small.mlir --target=cuda --explain -o %t/out 2>&1 | FileCheck %s --check-prefix=SMALL
// RUN: ferrule-compile %t/small.mlir --explain -o %t/out 2>&1 | FileCheck %s --check-prefix=SMALL
// RUN: ferrule-compile %t/open.mlir --target=cuda --stop-after=host -o - | FileCheck %s --check-prefix=OPEN

//--- counted.mlir
// The host counts the turns itself, so the whole loop can be one CUDA graph.
// CHECK-LABEL: @ferrule_entry_0
// CHECK: %[[TURNS:.*]] = arith.constant 334
// CHECK: scf.for {{.*}} to %[[TURNS]]
// The new state is written over the old.
// CHECK-NOT: host.call "{{read|copy}}"
func.func @main(%x: tensor<800000xf32>) -> tensor<800000xf32> {
  %first = stablehlo.constant dense<0> : tensor<i32>
  %limit = stablehlo.constant dense<1000> : tensor<i32>
  %step = stablehlo.constant dense<3> : tensor<i32>
  %0:2 = stablehlo.while(%i = %first, %y = %x) : tensor<i32>, tensor<800000xf32>
  cond {
    %more = stablehlo.compare LT, %i, %limit : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %next = stablehlo.add %i, %step : tensor<i32>
    %z = stablehlo.sine %y : tensor<800000xf32>
    stablehlo.return %next, %z : tensor<i32>, tensor<800000xf32>
  }
  return %0#1 : tensor<800000xf32>
}

//--- small.mlir
// SMALL: main: 1 segment
// SMALL-NEXT: while
func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
  %first = stablehlo.constant dense<0> : tensor<i32>
  %limit = stablehlo.constant dense<1000> : tensor<i32>
  %step = stablehlo.constant dense<3> : tensor<i32>
  %0:2 = stablehlo.while(%i = %first, %y = %x) : tensor<i32>, tensor<8xf32>
  cond {
    %more = stablehlo.compare LT, %i, %limit : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %next = stablehlo.add %i, %step : tensor<i32>
    %z = stablehlo.sine %y : tensor<8xf32>
    stablehlo.return %next, %z : tensor<i32>, tensor<8xf32>
  }
  return %0#1 : tensor<8xf32>
}

//--- open.mlir
// The GPU tests the condition itself.
// OPEN-LABEL: @ferrule_entry_0
// OPEN-NOT: host.call "read"
// OPEN: host.call "test_loop"
func.func @main(%limit: tensor<i32>, %x: tensor<800000xf32>) -> tensor<800000xf32> {
  %first = stablehlo.constant dense<0> : tensor<i32>
  %step = stablehlo.constant dense<3> : tensor<i32>
  %0:2 = stablehlo.while(%i = %first, %y = %x) : tensor<i32>, tensor<800000xf32>
  cond {
    %more = stablehlo.compare LT, %i, %limit : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %next = stablehlo.add %i, %step : tensor<i32>
    %z = stablehlo.sine %y : tensor<800000xf32>
    stablehlo.return %next, %z : tensor<i32>, tensor<800000xf32>
  }
  return %0#1 : tensor<800000xf32>
}
