// RUN: ferrule-opt %s --split-input-file --ferrule-plan-phase --ferrule-kernel-phase --ferrule-host-phase | FileCheck %s

// An argument is copied before it is updated. Donated, it may be the output
// itself, and the copy then does nothing.
// CHECK: outputs = [{donor = 0
// CHECK-LABEL: @ferrule_entry_0
// CHECK: %[[IN:.*]] = host.call "input"
// CHECK: %[[OUT:.*]] = host.call "output"
// CHECK: host.call "copy"(%[[OUT]], %[[IN]],
// CHECK-NOT: "copy"
// CHECK-COUNT-2: host.call "launch_cpu"
// CHECK-NOT: "copy"
func.func @donated(%cache: tensor<64xf32> {ferrule.donated_to = 0}, %new: tensor<2xf32>, %i: tensor<i32>, %j: tensor<i32>) -> tensor<64xf32> {
  %0 = stablehlo.dynamic_update_slice %cache, %new, %i : (tensor<64xf32>, tensor<2xf32>, tensor<i32>) -> tensor<64xf32>
  %1 = stablehlo.dynamic_update_slice %0, %new, %j : (tensor<64xf32>, tensor<2xf32>, tensor<i32>) -> tensor<64xf32>
  return %1 : tensor<64xf32>
}

// -----

// An argument that the update also reads cannot give its memory away.
// CHECK: host.manifest
// CHECK-NOT: donor
// CHECK-LABEL: @ferrule_entry_0
func.func @still_read(%cache: tensor<64xf32> {ferrule.donated_to = 0}, %i: tensor<i32>) -> tensor<64xf32> {
  %0 = stablehlo.slice %cache [0:8] : (tensor<64xf32>) -> tensor<8xf32>
  %1 = stablehlo.dynamic_update_slice %cache, %0, %i : (tensor<64xf32>, tensor<8xf32>, tensor<i32>) -> tensor<64xf32>
  return %1 : tensor<64xf32>
}

// -----

// A bounded size is planned for its maximum, and read from the argument.
// CHECK: symbols = [{max = 16 : i64, min = 1 : i64}]
// CHECK-LABEL: @ferrule_entry_0
// CHECK: host.call "input_size"
// CHECK: %[[BYTES:.*]] = arith.constant 2048
// CHECK: host.call "arena"(%[[BYTES]])
!rows = tensor<?x32xf32, #ferrule.sizes<()[s0] -> (s0, 32), [1, 16]>>
func.func @bounded(%a: !rows) -> !rows {
  %0 = stablehlo.tanh %a : !rows
  %1 = plan.materialize %0 : !rows
  %2 = stablehlo.reverse %1, dims = [1] : !rows
  return %2 : !rows
}

// -----

// An elementwise result takes the memory of a donated argument that it reads,
// and a later result that of one which is dead by then.
// CHECK: outputs = [{donor = 0{{.*}}}, {donor = 1
// CHECK-LABEL: @ferrule_entry_0
// CHECK-NOT: "copy"
func.func @step(%p: tensor<64xf32> {ferrule.donated_to = 0}, %g: tensor<64xf32> {ferrule.donated_to = 1}) -> (tensor<64xf32>, tensor<64xf32>) {
  %r = stablehlo.reverse %g, dims = [0] : tensor<64xf32>
  %0 = stablehlo.subtract %p, %r : tensor<64xf32>
  %1 = stablehlo.reverse %0, dims = [0] : tensor<64xf32>
  return %0, %1 : tensor<64xf32>, tensor<64xf32>
}
