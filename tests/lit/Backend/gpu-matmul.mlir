// RUN: split-file %s %t

// On sm_90 the generator outbids the library, and reads a transpose in place.
// RUN: ferrule-compile %t/small.mlir --target=cuda:sm_90 --stop-after=kernel -o %t/kernel.mlir
// RUN: FileCheck %s --check-prefix=HOPPER < %t/kernel.mlir
// HOPPER-DAG: plan.dispatch [@hopper_matmul_{{[0-9]+}}]
// HOPPER-DAG: sizes = [4096, 64, 1], stride_bytes = [8192,
// HOPPER-DAG: sizes = [4096, 128, 1], stride_bytes = [8192,
// A long sum of few tiles is split over a cluster.
// HOPPER-DAG: cluster = {{[248]}}
// HOPPER-DAG: st.async

// Its tensor maps survive being printed and read back.
// RUN: ferrule-compile %t/small.mlir --target=cuda:sm_90 -o %t/whole
// RUN: ferrule-compile %t/kernel.mlir --start-after=kernel -o %t/resumed
// RUN: cmp %t/whole %t/resumed

// Without clusters, a second kernel adds the parts.
// RUN: ferrule-compile %t/small.mlir --target=cuda:sm_80 --backends=generator --stop-after=kernel -o - | FileCheck %s --check-prefix=AMPERE
// AMPERE-DAG: plan.dispatch [@matmul_{{[0-9]+}}, @add_parts_{{[0-9]+}}]
// AMPERE-DAG: cp.async.cg
// AMPERE-DAG: mma.sync

// Large factors of odd sizes are copied, with the depth padded and innermost.
// RUN: ferrule-compile %t/odd.mlir --target=cuda:sm_90 --stop-after=kernel -o - | FileCheck %s --check-prefix=ODD
// ODD-DAG: sizes = [576, 515, 1]
// ODD-DAG: sizes = [576, 519, 1]

// With symbolic sizes the host passes each tensor map its sizes, and picks among a few kernels.
// RUN: ferrule-compile %t/rows.mlir --target=cuda:sm_90 --stop-after=kernel -o %t/rows-kernel.mlir
// RUN: FileCheck %s --check-prefix=ROWS < %t/rows-kernel.mlir
// ROWS-DAG: plan.dispatch [@matmul_{{[0-9]+}}, @hopper_matmul_{{[0-9]+}}, @hopper_matmul_{{[0-9]+}}, @hopper_matmul_
// ROWS-DAG: sizes = [768, {word = 4 : i64}, 1]
// RUN: ferrule-compile %t/rows.mlir --target=cuda:sm_90 -o %t/whole
// RUN: ferrule-compile %t/rows-kernel.mlir --start-after=kernel -o %t/resumed
// RUN: cmp %t/whole %t/resumed

// FP8 instructions need the op's consent to their imprecise sums.
// RUN: ferrule-compile %t/fp8.mlir --target=cuda:sm_90 --stop-after=kernel -o - | FileCheck %s --check-prefix=FP8
// RUN: sed s/true/false/ %t/fp8.mlir | ferrule-compile - --target=cuda:sm_90 --backends=generator --stop-after=kernel -o - | FileCheck %s --check-prefix=WIDE
// FP8: k32.f32.e4m3.e4m3
// WIDE: k16.f32.bf16.bf16

// Picked matrices are not copied first.
// RUN: ferrule-compile %t/picked.mlir --target=cuda:sm_90 --explain -o %t/whole 2>&1 | FileCheck %s --check-prefix=PICKED
// PICKED: main: 1 segment,
// PICKED-NEXT: gather, matmul

// Constant integers are packed at load, and converted by the product's kernel.
// RUN: ferrule-compile %t/narrow.mlir --target=cuda:sm_90 --no-fold --explain -o %t/whole 2>&1 | FileCheck %s --check-prefix=NARROW
// NARROW: at load: 1 segment,
// NARROW-NEXT: i32[1, 4, 4] iota, bitcast_convert
// NARROW: bitcast_convert, convert, multiply, matmul

//--- fp8.mlir
func.func @main(%a: tensor<64x256xf8E4M3FN>, %b: tensor<128x256xf8E4M3FN>) -> tensor<64x128xbf16> {
  %0 = stablehlo.dot_general %a, %b, contracting_dims = [1] x [1], algorithm = <lhs_precision_type = f8E4M3FN, rhs_precision_type = f8E4M3FN, accumulation_type = f32, lhs_component_count = 1, rhs_component_count = 1, num_primitive_operations = 1, allow_imprecise_accumulation = true> : (tensor<64x256xf8E4M3FN>, tensor<128x256xf8E4M3FN>) -> tensor<64x128xbf16>
  return %0 : tensor<64x128xbf16>
}

//--- picked.mlir
func.func @main(%a: tensor<5x64x256xbf16>, %b: tensor<3x256x128xbf16>, %picks: tensor<5xi32>) -> tensor<5x64x128xbf16> {
  %0 = "stablehlo.gather"(%b, %picks) {dimension_numbers = #stablehlo.gather<offset_dims = [1, 2], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>, slice_sizes = array<i64: 1, 256, 128>} : (tensor<3x256x128xbf16>, tensor<5xi32>) -> tensor<5x256x128xbf16>
  %1 = stablehlo.dot_general %a, %0, batching_dims = [0] x [0], contracting_dims = [2] x [1] : (tensor<5x64x256xbf16>, tensor<5x256x128xbf16>) -> tensor<5x64x128xbf16>
  return %1 : tensor<5x64x128xbf16>
}

//--- narrow.mlir
func.func @main(%x: tensor<1x32xbf16>) -> tensor<1x4xbf16> {
  %codes = stablehlo.iota dim = 0 : tensor<32x4xi4>
  %scale = stablehlo.constant dense<0.25> : tensor<32x4xbf16>
  %0 = stablehlo.convert %codes : (tensor<32x4xi4>) -> tensor<32x4xbf16>
  %1 = stablehlo.multiply %0, %scale : tensor<32x4xbf16>
  %2 = stablehlo.dot_general %x, %1, contracting_dims = [1] x [0] : (tensor<1x32xbf16>, tensor<32x4xbf16>) -> tensor<1x4xbf16>
  return %2 : tensor<1x4xbf16>
}

//--- rows.mlir
func.func @main(%a: tensor<?x768xbf16>, %b: tensor<768x768xbf16>) -> tensor<?x768xbf16> {
  %0 = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0] : (tensor<?x768xbf16>, tensor<768x768xbf16>) -> tensor<?x768xbf16>
  return %0 : tensor<?x768xbf16>
}

//--- small.mlir
func.func @main(%a: tensor<64x4096xbf16>, %b: tensor<128x4096xbf16>) -> tensor<64x128xbf16> {
  %0 = stablehlo.dot_general %a, %b, contracting_dims = [1] x [1] : (tensor<64x4096xbf16>, tensor<128x4096xbf16>) -> tensor<64x128xbf16>
  return %0 : tensor<64x128xbf16>
}

//--- odd.mlir
func.func @main(%a: tensor<515x517xf16>, %b: tensor<517x519xf16>) -> tensor<515x519xf16> {
  %0 = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0] : (tensor<515x517xf16>, tensor<517x519xf16>) -> tensor<515x519xf16>
  return %0 : tensor<515x519xf16>
}
