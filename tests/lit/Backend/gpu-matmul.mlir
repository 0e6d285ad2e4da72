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
