// Has Ferrule's TensorRT component build an engine:
//
//   make-engine model.trtengine [--tensorrt-python=PATH]...

#include <ferrule/tensorrt.h>
#include <mlir/Parser/Parser.h>

#include <fstream>

constexpr llvm::StringLiteral source = R"(
func.func @main(%x: tensor<4x8xf32>, %w: tensor<8x2xf32>) -> tensor<4x2xf32> {
  %y = stablehlo.dot %x, %w : (tensor<4x8xf32>, tensor<8x2xf32>) -> tensor<4x2xf32>
  return %y : tensor<4x2xf32>
})";

int main(int argc, char **argv) {
  mlir::MLIRContext context;
  ferrule::loadDialects(context);
  auto module = mlir::parseSourceString<mlir::ModuleOp>(source, &context);
  if (argc < 2 || !module || failed(ferrule::convertToTensorRT(*module)))
    return 1;
  auto engines =
      ferrule::buildTensorRTEngines(*module, {argv + 2, argv + argc});
  if (failed(engines))
    return 1;
  std::ofstream(argv[1], std::ios::binary) << engines->front().bytes;
}
