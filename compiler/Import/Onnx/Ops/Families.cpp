#include "compiler/Import/Onnx/Node.h"

namespace ferrule::onnx {

void addComputeOperators(Operators &) {}

} // namespace ferrule::onnx
