// RUN: ferrule-opt %s --convert-onnx --cse | FileCheck %s

// The shape arithmetic leaves only the type of the reshape.
// CHECK:      func.func @main(%[[X:.*]]: tensor<?x6xf32, {{.*}}> {ferrule.name = "x"})
// CHECK-NOT:    read_size
// CHECK:        %[[Y:.*]] = stablehlo.reshape %[[X]] {{.*}} -> tensor<?x2x3xf32, #ferrule.sizes<()[s0] -> (s0, 2, 3),
// CHECK-NEXT:   return %[[Y]]
module attributes {onnx.opsets = {ai.onnx = 21}} {
  func.func @main(%x: tensor<?x6xf32> {ferrule.name = "x", onnx.dimensions = ["batch", ""]}) -> !onnx.unknown {
    %batch = "onnx.Shape"(%x) {end = 1} : (tensor<?x6xf32>) -> !onnx.unknown
    %rest = "onnx.Constant"() {value_ints = [2, -1]} : () -> !onnx.unknown
    %shape = "onnx.Concat"(%batch, %rest) {axis = 0} : (!onnx.unknown, !onnx.unknown) -> !onnx.unknown
    %y = "onnx.Reshape"(%x, %shape) : (tensor<?x6xf32>, !onnx.unknown) -> !onnx.unknown
    return %y : !onnx.unknown
  }
}
