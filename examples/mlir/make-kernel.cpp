// Has Ferrule's generator write a kernel, and a header that describes it:
//
//   make-kernel kernel.o kernel.h

#include <ferrule/generator.h>
#include <mlir/Parser/Parser.h>

#include <fstream>

constexpr llvm::StringLiteral source = R"(
func.func @main(%x: tensor<5xf32>, %y: tensor<5xf32>) -> tensor<5xf32> {
  %product = stablehlo.multiply %x, %y : tensor<5xf32>
  %sum = stablehlo.add %product, %y : tensor<5xf32>
  return %sum : tensor<5xf32>
})";

int main(int argc, char **argv) {
  mlir::MLIRContext context;
  ferrule::loadDialects(context);
  auto module = mlir::parseSourceString<mlir::ModuleOp>(source, &context);
  if (argc != 3 || !module || failed(ferrule::generateKernels(*module)))
    return 1;
  auto kernels = ferrule::compileKernels(*module);
  if (failed(kernels))
    return 1;

  const ferrule::KernelCode &kernel = kernels->front();
  std::ofstream(argv[1], std::ios::binary) << kernel.code;
  std::ofstream(argv[2]) << "#define KERNEL " << kernel.name << '\n'
                         << "#define TASKS " << *kernel.tasks << '\n'
                         << "#define SCRATCH " << kernel.scratchBytes << '\n';
}
