#include "compiler/Driver/Plugins.h"
#include "compiler/OnnxMlir/Toolkit.h"

int main(int argc, char **argv) {
  if (std::optional<int> status = ferrule::takePluginFlags(argc, argv))
    return *status;
  return ferrule::onnx_mlir::command(argc, argv);
}
