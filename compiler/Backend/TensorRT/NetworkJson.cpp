#include "compiler/Backend/TensorRT/NetworkJson.h"

#include "compiler/Dialect/Ferrule/FerruleOps.h"
#include "compiler/Dialect/TensorRT/TensorRTOps.h"
#include "compiler/Support/CheckLimits.h"
#include "compiler/Support/ElementBytes.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "runtime/format/Limits.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

namespace ferrule::tensorrt {
namespace {

namespace json = llvm::json;

class Encoder {
public:
  explicit Encoder(raw_ostream &weights) : weights(weights) {}

  FailureOr<json::Value> encode(func::FuncOp network) {
    if (!network.getBody().hasOneBlock())
      return network.emitError("a network must have one block");
    json::Array profiles;
    for (auto [i, type] : llvm::enumerate(network.getArgumentTypes())) {
      auto tensor = dyn_cast<RankedTensorType>(type);
      auto profile =
          network.getArgAttrOfType<ShapeProfileAttr>(i, profileAttrName);
      if (!tensor)
        return network.emitError()
               << "argument " << i << " must be a ranked tensor; got " << type;
      if (!profile && !tensor.hasStaticShape())
        return network.emitError()
               << "argument " << i << " has the dynamic type " << type
               << " and no bounds; add {" << profileAttrName << " = #"
               << profileAttrName << "<min = [...], opt = [...], max = [...]>}";
      profiles.push_back(
          profile ? json::Value(json::Array{encode(profile.getMin()),
                                            encode(profile.getOpt()),
                                            encode(profile.getMax())})
                  : json::Value(nullptr));
    }
    json::Object description = encode(network.front());
    description["profiles"] = std::move(profiles);
    if (!isValid)
      return failure();
    return json::Value(std::move(description));
  }

private:
  json::Object encode(Block &block) {
    json::Array arguments = define(block.getArguments()), layers;
    for (Operation &op : block) {
      if (isValid && !isa_and_present<TensorRTDialect>(op.getDialect()) &&
          !isa<func::ReturnOp>(op)) {
        op.emitOpError("is no layer of TensorRT");
        isValid = false;
      }
      if (isValid)
        layers.push_back(encode(op));
    }
    return json::Object{{"arguments", std::move(arguments)},
                        {"layers", std::move(layers)}};
  }

  json::Value encode(Operation &op) {
    json::Array operands, regions;
    for (Value operand : op.getOperands())
      operands.push_back(numbers.lookup(operand));
    json::Object attributes;
    for (NamedAttribute attribute : op.getAttrDictionary())
      attributes[attribute.getName().strref()] =
          encode(attribute.getValue(), &op);
    for (Region &region : op.getRegions())
      if (!isa<OpaquePluginOp>(op))
        regions.push_back(encode(region.front()));
    return json::Object{{"op", op.getName().stripDialect()},
                        {"operands", std::move(operands)},
                        {"attributes", std::move(attributes)},
                        {"regions", std::move(regions)},
                        {"results", define(op.getResults())}};
  }

  json::Array define(ValueRange values) {
    json::Array list;
    for (Value value : values) {
      int64_t number = numbers[value] = numbers.size();
      json::Object fields = describe(cast<ShapedType>(value.getType()));
      fields["id"] = number;
      list.push_back(std::move(fields));
    }
    return list;
  }

  static json::Object describe(ShapedType type) {
    json::Array shape;
    for (int64_t size : type.getShape())
      shape.push_back(std::max<int64_t>(size, -1));
    return json::Object{{"type", spell(type.getElementType())},
                        {"shape", std::move(shape)}};
  }

  /// A float is text, since JSON has no infinity, and a choice is its case.
  json::Value encode(Attribute attribute, Operation *owner = nullptr) {
    return llvm::TypeSwitch<Attribute, json::Value>(attribute)
        .Case([](UnitAttr) { return true; })
        .Case([](BoolAttr flag) { return flag.getValue(); })
        .Case(
            [](IntegerAttr number) { return number.getValue().getSExtValue(); })
        .Case([](FloatAttr number) {
          return llvm::formatv("{0:e17}", number.getValueAsDouble()).str();
        })
        .Case([](StringAttr text) {
          return json::isUTF8(text) ? text.str() : json::fixUTF8(text);
        })
        .Case<DenseI32ArrayAttr, DenseI64ArrayAttr, DenseF32ArrayAttr>(
            [](auto list) { return json::Array(list.asArrayRef()); })
        .Case([&](ElementsAttr tensor) { return store(tensor, owner); })
        .Default([](Attribute choice) {
          std::string text = llvm::formatv("{0}", choice);
          return json::fixUTF8(StringRef(text).split("<k").second.rtrim('>'));
        });
  }

  json::Value store(ElementsAttr tensor, Operation *owner) {
    constexpr size_t alignment = 256;
    Type element = tensor.getElementType();
    std::string spelled;
    StringRef bytes;
    if (isa<SplatElementsAttr>(tensor) &&
        bytesWrittenOut(tensor.getShapedType()) > limits::writtenOutBytes) {
      owner->emitOpError() << "has a splat that stands for more than "
                           << (limits::writtenOutBytes >> 30) << " GiB";
      isValid = false;
      return nullptr;
    }
    if (auto blob = dyn_cast<DenseResourceElementsAttr>(tensor)) {
      bytes = {blob.getData().data(), blob.getData().size()};
    } else if (auto dense = dyn_cast<DenseElementsAttr>(tensor)) {
      bytes = {dense.getRawData().data(), dense.getRawData().size()};
      if (element.isInteger(1) || dense.isSplat()) {
        spelled = bytesOfElements(dense);
        bytes = spelled;
      }
    }
    if (std::ssize(bytes) != tensor.getNumElements() * bytesOf(element)) {
      owner->emitOpError(
          "needs a dense constant, or a resource of its own size");
      isValid = false;
    }
    json::Object fields = describe(tensor.getShapedType());
    weights.write_zeros(
        llvm::offsetToAlignment(weights.tell(), llvm::Align(alignment)));
    fields["offset"] = weights.tell();
    if (element.getIntOrFloatBitWidth() != 4)
      weights << bytes;
    else // Two to a byte, the first in the low half.
      for (size_t i = 0; i < bytes.size(); i += 2)
        weights << static_cast<char>(
            (bytes[i] & 15) |
            (i + 1 < bytes.size() ? (bytes[i + 1] & 15) << 4 : 0));
    return fields;
  }

  raw_ostream &weights;
  DenseMap<Value, int64_t> numbers;
  bool isValid = true;
};

} // namespace

FailureOr<json::Value> encodeNetwork(func::FuncOp network,
                                     raw_ostream &weights) {
  return Encoder(weights).encode(network);
}

} // namespace ferrule::tensorrt
