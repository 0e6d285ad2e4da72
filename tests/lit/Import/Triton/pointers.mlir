// RUN: ferrule-opt %s --split-input-file --ferrule-import-triton | FileCheck %s

// A mask that compares an index with a scalar becomes a bound. Only what is written is a result, and it leads.

// CHECK-LABEL: tile.launch "bounded"(%arg2, %arg1, %arg3)
// CHECK-SAME: -> tensor<?xf32,
// CHECK: ^bb0(%[[OUT:.*]]: memref<?xf32>, %[[X:.*]]: memref<?xf32>, %[[COUNT:.*]]: i32):
// CHECK: %[[TILE:.*]] = tile.load %[[X]][%c0_i64] strides[%c1_i64] from[%c0_i64] to[%[[END:.*]]] else
// CHECK: tile.store %[[OUT]][%c0_i64] strides[%c1_i64] from[%c0_i64] to[%[[END]]] = %[[TILE]]
tt.func @bounded(%x: !tt.ptr<f32>, %out: !tt.ptr<f32>, %count: i32) {
  %at = tt.make_range {start = 0 : i32, end = 8 : i32} : tensor<8xi32>
  %counts = tt.splat %count : i32 -> tensor<8xi32>
  %inside = arith.cmpi slt, %at, %counts : tensor<8xi32>
  %xs = tt.splat %x : !tt.ptr<f32> -> tensor<8x!tt.ptr<f32>>
  %from = tt.addptr %xs, %at : tensor<8x!tt.ptr<f32>>, tensor<8xi32>
  %tile = tt.load %from, %inside : tensor<8x!tt.ptr<f32>>
  %outs = tt.splat %out : !tt.ptr<f32> -> tensor<8x!tt.ptr<f32>>
  %to = tt.addptr %outs, %at : tensor<8x!tt.ptr<f32>>, tensor<8xi32>
  tt.store %to, %tile, %inside : tensor<8x!tt.ptr<f32>>
  tt.return
}

// -----

// A loop carries no pointer that it advances evenly. The part that is not linear stays a tile.

// CHECK-LABEL: tile.launch "advancing"
// CHECK: %[[SQUARES:.*]] = arith.extsi %{{.*}} : tensor<8xi32> to tensor<8xi64>
// CHECK: scf.for %[[I:.*]] = %c0_i32 to %{{.*}} step %c1_i32 : i32 {
// CHECK-NEXT: %[[TURN:.*]] = arith.extsi %[[I]]
// CHECK-NEXT: %[[OFFSET:.*]] = arith.muli %[[TURN]], %c64_i64
// CHECK-NEXT: tile.store %{{.*}}[%[[OFFSET]]] strides[%c0_i64] from[%c0_i64] to[%c8_i64] scattered %[[SQUARES]]
tt.func @advancing(%x: !tt.ptr<i32>, %turns: i32) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %step = arith.constant dense<64> : tensor<8xi32>
  %at = tt.make_range {start = 0 : i32, end = 8 : i32} : tensor<8xi32>
  %squares = arith.muli %at, %at : tensor<8xi32>
  %xs = tt.splat %x : !tt.ptr<i32> -> tensor<8x!tt.ptr<i32>>
  %first = tt.addptr %xs, %squares : tensor<8x!tt.ptr<i32>>, tensor<8xi32>
  %last = scf.for %i = %zero to %turns step %one iter_args(%p = %first) -> tensor<8x!tt.ptr<i32>> : i32 {
    tt.store %p, %at : tensor<8x!tt.ptr<i32>>
    %next = tt.addptr %p, %step : tensor<8x!tt.ptr<i32>>, tensor<8xi32>
    scf.yield %next : tensor<8x!tt.ptr<i32>>
  }
  tt.return
}
