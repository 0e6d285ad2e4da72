"""Quantised tensors, against the specification's formulas in NumPy."""

import numpy as np

from .expanded import normal
from .sandbox import compile_and_run

TEXT = """
!x = !quant.uniform<u8:f32, 0.25:100>
!w = !quant.uniform<i8<-127:127>:f32:1, {0.5:1, 0.125:-2, 0.03125}>
!y = !quant.uniform<i8<-100:90>:f32, 2.0:-3>
!sum = !quant.uniform<i32:f32, 0.5>
func.func @main(%x: tensor<8x2x!x>, %f: tensor<2x3xf32>) -> (tensor<3x8x!y>, tensor<2x3x!w>, tensor<8xf32>) {
  %w = stablehlo.uniform_quantize %f : (tensor<2x3xf32>) -> tensor<2x3x!w>
  %y = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (tensor<8x2x!x>, tensor<2x3x!w>) -> tensor<8x3x!y>
  %t = stablehlo.transpose %y, dims = [1, 0] : (tensor<8x3x!y>) -> tensor<3x8x!y>
  %zero = stablehlo.constant() {value = dense<-3> : tensor<i8>} : () -> tensor<!y>
  %sum = stablehlo.reduce(%y init: %zero) across dimensions = [1] : (tensor<8x3x!y>, tensor<!y>) -> tensor<8x!sum>
   reducer(%a: tensor<!sum>, %b: tensor<!sum>) {
    %c = stablehlo.add %a, %b : tensor<!sum>
    stablehlo.return %c : tensor<!sum>
  }
  %total = stablehlo.uniform_dequantize %sum : (tensor<8x!sum>) -> tensor<8xf32>
  return %t, %w, %total : tensor<3x8x!y>, tensor<2x3x!w>, tensor<8xf32>
}
"""


def test_formulas(main_configuration, sandbox):
    """The scales are powers of two, so each step is exact but for quantising."""
    x, f = np.random.default_rng(0).integers(0, 256, (8, 2), np.uint8), 8 * normal((2, 3), np.float32)
    scales, zeros = np.array([0.5, 0.125, 0.03125]), np.array([1, -2, 0])
    w = np.rint(np.clip(f / scales + zeros, -127, 127))
    y = np.rint(np.clip((x - 100.0) * 0.25 @ ((w - zeros) * scales) / 2 - 3, -100, 90))
    results = sandbox.call(compile_and_run, TEXT, main_configuration.options, {}, [x, f])
    assert [result.dtype for result in results] == [np.int8, np.int8, np.float32]
    for result, truth in zip(results, [y.T, w, 2 * (y + 3).sum(1)], strict=True):
        np.testing.assert_array_equal(result, truth)
