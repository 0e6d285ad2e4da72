#include "compiler/Import/Onnx/Ops/Plugins.h"

#include "compiler/Import/PluginOps.h"

namespace ferrule::onnx {

void addPluginOperators(Operators &operators) {
  for (const PluginOp &op : pluginOps())
    operators.add(op.name, op.operands, [op](Node &node) -> Results {
      if (node.inputCount() != op.operands)
        return node.error("the operator takes " + Twine(op.operands) +
                          " inputs; got " + Twine(node.inputCount()));
      SmallVector<Tensor, 3> x =
          broadcastTogether(llvm::to_vector_of<Operand>(node.inputs()));
      return {node.wrap(node.create<stablehlo::CustomCallOp>(
          x.front().value().getType(), valuesOf(x),
          {{"call_target_name", node.getBuilder().getStringAttr(op.name)}}))};
    });
}

} // namespace ferrule::onnx
