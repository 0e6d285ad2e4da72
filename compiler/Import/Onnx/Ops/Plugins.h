// The ops of plugins, each in the custom domain that its name starts with.

#pragma once

#include "compiler/Import/Onnx/Node.h"

namespace ferrule::onnx {

void addPluginOperators(Operators &operators);

} // namespace ferrule::onnx
