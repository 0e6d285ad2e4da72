#include "compiler/OnnxMlir/Toolkit.h"

int main(int argc, char **argv) {
  return ferrule::onnx_mlir::command(argc, argv);
}
