// abs(x @ w), for any number of rows.
func.func @main(%x: tensor<?x3xf32> loc("x"), %w: tensor<3x2xf32> loc("w")) -> tensor<?x2xf32> {
  %product = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (tensor<?x3xf32>, tensor<3x2xf32>) -> tensor<?x2xf32>
  %y = stablehlo.abs %product : tensor<?x2xf32>
  return %y : tensor<?x2xf32>
}
