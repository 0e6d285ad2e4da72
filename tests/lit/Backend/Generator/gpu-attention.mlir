// RUN: ferrule-compile %s --target=cuda:sm_90 --entrypoint=decode --stop-after=kernel -o - | FileCheck %s --check-prefix=DECODE
// RUN: ferrule-compile %s --target=cuda:sm_90 --entrypoint=prefill --stop-after=kernel -o - | FileCheck %s --check-prefix=HOPPER
// RUN: ferrule-compile %s --target=cuda:sm_80 --entrypoint=prefill --backends=generator --stop-after=kernel -o - | FileCheck %s --check-prefix=AMPERE
// RUN: ferrule-compile %s --target=cuda:sm_90 --entrypoint=few_queries --stop-after=kernel -o - | FileCheck %s --check-prefix=SPLIT

// The cache is not copied: one dispatch reads it, and merges the splits.
// DECODE-NOT: plan.dispatch
// DECODE: plan.dispatch [@decoding_attention_{{[0-9]+}}, @merge_attention_{{[0-9]+}}]
// DECODE-NOT: plan.dispatch
func.func @decode(%q: tensor<1x1x8x64xbf16>, %cache: tensor<1x1000x2x64xbf16>, %new: tensor<1x1x2x64xbf16>) -> tensor<1x1x8x64xbf16> {
  %kv = stablehlo.concatenate %cache, %new, dim = 1 : (tensor<1x1000x2x64xbf16>, tensor<1x1x2x64xbf16>) -> tensor<1x1001x2x64xbf16>
  %0 = fused.attention %q, %kv, %kv {scale = 0.125 : f64} : (tensor<1x1x8x64xbf16>, tensor<1x1001x2x64xbf16>, tensor<1x1001x2x64xbf16>) -> tensor<1x1x8x64xbf16>
  return %0 : tensor<1x1x8x64xbf16>
}

// HOPPER: plan.dispatch [@hopper_attention_{{[0-9]+}}]
// HOPPER-NOT: library
// AMPERE: plan.dispatch [@flash_attention_{{[0-9]+}}]
func.func @prefill(%x: tensor<2x300x4x64xf16>) -> tensor<2x300x4x64xf16> {
  %0 = fused.attention %x, %x, %x {scale = 0.125 : f64, causal} : (tensor<2x300x4x64xf16>, tensor<2x300x4x64xf16>, tensor<2x300x4x64xf16>) -> tensor<2x300x4x64xf16>
  return %0 : tensor<2x300x4x64xf16>
}

// SPLIT: plan.dispatch [@flash_attention_{{[0-9]+}}, @merge_attention_{{[0-9]+}}]
func.func @few_queries(%q: tensor<1x4x32x128xbf16>, %kv: tensor<1x4096x8x128xbf16>) -> tensor<1x4x32x128xbf16> {
  %0 = fused.attention %q, %kv, %kv {scale = 0.125 : f64} : (tensor<1x4x32x128xbf16>, tensor<1x4096x8x128xbf16>, tensor<1x4096x8x128xbf16>) -> tensor<1x4x32x128xbf16>
  return %0 : tensor<1x4x32x128xbf16>
}
