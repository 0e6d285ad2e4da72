// Compiles a model and runs it, in one process:
//
//   compile-and-run examples/model.mlir [--target=cuda]

#include <ferrule/compiler.h>
#include <ferrule/ferrule.hpp>

#include <iostream>

int main(int argc, char **argv) try {
  if (argc < 2) {
    std::cerr << "usage: " << argv[0] << " MODEL [FLAG]...\n";
    return 2;
  }
  auto compiled = ferrule::compileFile(argv[1], {argv + 2, argv + argc});
  std::cerr << compiled.messages;
  if (!compiled)
    return 1;

  auto model = ferrule::Model::loadMemory(compiled.output.data(),
                                          compiled.output.size());
  model.initialize();

  float x[] = {1, 2, 3, 4, 5, 6}, w[] = {1, 4, 0, 0, 1, -2};
  ferrule::Tensor y =
      model({{x, {2, 3}}, {w, {3, 2}}})[0].copyTo({FERRULE_CPU});
  for (int64_t i = 0; i < y.size(); ++i)
    std::cout << y.data<float>()[i] << ((i + 1) % y.shape()[1] ? ' ' : '\n');
} catch (const ferrule::Error &error) {
  std::cerr << error.what() << '\n';
  return 1;
}
