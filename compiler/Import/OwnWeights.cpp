#include "compiler/Import/OwnWeights.h"

#include "compiler/Dialect/Ferrule/FerruleOps.h"
#include "compiler/Dialect/Stablehlo/StablehloOps.h"
#include "mlir/IR/DialectResourceBlobManager.h"

#include <deque>

namespace ferrule {
namespace {

constexpr StringLiteral ownWeightsAttrName = "ferrule.own_weights";

} // namespace

void makeOwnWeights(func::FuncOp function) {
  auto builder = OpBuilder::atBlockBegin(&function.front());
  DenseMap<Attribute, Value> weights;
  SmallVector<NamedAttribute> values;
  function.walk([&](stablehlo::ConstantOp constant) {
    auto value = dyn_cast<DenseResourceElementsAttr>(constant.getValue());
    if (!value)
      return;
    Value &weight = weights[value];
    if (!weight) {
      StringRef name = value.getRawHandle().getKey();
      builder.setInsertionPointToStart(&function.front());
      weight = WeightOp::create(builder, constant.getLoc(), value.getType(),
                                name, IntegerAttr());
      values.emplace_back(name, value);
    }
    constant.replaceAllUsesWith(weight);
    constant.erase();
  });
  if (!values.empty())
    function->getParentOp()->setAttr(ownWeightsAttrName,
                                     builder.getDictionaryAttr(values));
}

void restoreOwnWeights(ModuleOp module) {
  auto values = dyn_cast_if_present<DictionaryAttr>(
      module->removeAttr(ownWeightsAttrName));
  module.walk([&](WeightOp weight) {
    auto value =
        values ? values.getAs<ElementsAttr>(weight.getName()) : nullptr;
    if (!value || value.getType() != weight.getType())
      return;
    OpBuilder builder(weight);
    weight.replaceAllUsesWith(
        stablehlo::ConstantOp::create(builder, weight.getLoc(), value)
            .getResult());
    weight.erase();
  });
}

ArrayRef<NamedAttribute> ownWeightValues(ModuleOp module) {
  auto values = module->getAttrOfType<DictionaryAttr>(ownWeightsAttrName);
  return values ? values.getValue() : ArrayRef<NamedAttribute>();
}

FailureOr<OwnWeights> takeOwnWeights(ModuleOp module) {
  auto values = dyn_cast_if_present<DictionaryAttr>(
      module->removeAttr(ownWeightsAttrName));
  auto blobs = std::make_shared<std::deque<AsmResourceBlob>>();
  OwnWeights own{{}, blobs};
  for (NamedAttribute entry :
       values ? values.getValue() : ArrayRef<NamedAttribute>()) {
    auto value = dyn_cast<DenseResourceElementsAttr>(entry.getValue());
    if (!value || !value.getType().hasStaticShape() ||
        !stablehlo::isValueType(value.getType()) || value.getData().empty() ||
        std::ssize(value.getData()) !=
            value.getNumElements() * bytesOf(value.getElementType()))
      return module.emitError() << "weight " << entry.getName()
                                << " needs a resource of its own size";
    ArrayRef<char> data =
        blobs->emplace_back(std::exchange(*value.getRawHandle().getBlob(), {}))
            .getData();
    own.weights.push_back({entry.getName().str(), spell(value.getElementType()),
                           value.getType().getShape().vec(),
                           std::string_view(data.data(), data.size())});
  }
  return own;
}

} // namespace ferrule
