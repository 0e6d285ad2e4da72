// RUN: ferrule-opt %s --graph | FileCheck %s --check-prefix=CAUSAL
// RUN: sed 's/0xFF800000/-3.0e38/' %s | ferrule-opt --graph | FileCheck %s --check-prefix=CAUSAL
// RUN: sed 's/compare GE/compare GT/' %s | ferrule-opt --graph | FileCheck %s --check-prefix=MASKED
// RUN: sed 's/0xFF800000/-1.0e4/' %s | ferrule-opt --graph | FileCheck %s --check-prefix=BIASED
// RUN: sed 's/%%queries, %%keys/%%queries, %%first/' %s | ferrule-opt --graph | FileCheck %s --check-prefix=PLAIN

// CAUSAL: fused.attention %arg0, %arg1, %arg2 {causal, scale
// MASKED: fused.attention %arg0, %arg1, %arg2 mask %{{[0-9]+}} {scale
// BIASED: fused.attention %arg0, %arg1, %arg2 bias %{{[0-9]+}} {scale
// PLAIN: fused.attention %arg0, %arg1, %arg2 {scale

!heads = tensor<2x512x3x8xf32>
!grid = tensor<512x512xf32>
!positions = tensor<512x512xi64>

func.func @main(%q: !heads, %k: !heads, %v: !heads) -> !heads {
  %zero = stablehlo.constant dense<0.0> : !grid
  %hidden = stablehlo.constant dense<0xFF800000> : !grid
  %first = stablehlo.constant dense<0> : !positions
  %queries = stablehlo.iota dim = 0 : !positions
  %keys = stablehlo.iota dim = 1 : !positions
  %0 = stablehlo.compare GE, %queries, %keys : (!positions, !positions) -> tensor<512x512xi1>
  %1 = stablehlo.select %0, %zero, %hidden : tensor<512x512xi1>, !grid
  %2 = stablehlo.broadcast_in_dim %1, dims = [2, 3] : (!grid) -> tensor<2x3x512x512xf32>
  %3 = fused.attention %q, %k, %v bias %2 {scale = 0.5 : f64} : (!heads, !heads, !heads, tensor<2x3x512x512xf32>) -> !heads
  return %3 : !heads
}
