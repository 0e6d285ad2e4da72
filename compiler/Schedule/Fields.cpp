#include "compiler/Schedule/Fields.h"

#include "mlir/IR/Builders.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

namespace ferrule {

Attribute findField(ArrayRef<NamedAttribute> fields, StringRef name) {
  const NamedAttribute *found = llvm::find_if(
      fields, [&](NamedAttribute field) { return field.getName() == name; });
  return found == fields.end() ? nullptr : found->getValue();
}

std::string toJson(Attribute value) {
  return llvm::TypeSwitch<Attribute, std::string>(value)
      .Case([](StringAttr text) {
        llvm::json::Value quoted =
            llvm::json::isUTF8(text) ? text.str() : llvm::json::fixUTF8(text);
        return llvm::formatv("{0}", quoted).str();
      })
      .Case([](BoolAttr flag) { return flag.getValue() ? "true" : "false"; })
      .Case([](IntegerAttr number) {
        return llvm::toString(number.getValue(), 10, /*Signed=*/true);
      })
      .Case([](FloatAttr number) {
        return llvm::formatv("{0:f4}", number.getValueAsDouble()).str();
      })
      .Case([](ArrayAttr list) {
        // `join` would compute a lazy range twice, at every level of nesting.
        auto items = llvm::map_to_vector(
            list, [](Attribute item) { return toJson(item); });
        return "[" + llvm::join(items, ", ") + "]";
      })
      .Case([](DictionaryAttr object) { return toJson(object.getValue()); })
      .Default([](Attribute) { return "null"; });
}

std::string toJson(ArrayRef<NamedAttribute> fields) {
  auto members = llvm::map_to_vector(fields, [](NamedAttribute field) {
    return toJson(field.getName()) + ": " + toJson(field.getValue());
  });
  return "{" + llvm::join(members, ", ") + "}";
}

Attribute fromJson(const format::Json &value, MLIRContext *context) {
  using Kind = format::Json::Kind;
  Builder b(context);
  switch (value.kind) {
  case Kind::Boolean:
    return b.getBoolAttr(value.boolean);
  case Kind::Integer:
    return b.getI64IntegerAttr(value.integer);
  case Kind::Real:
    return b.getF64FloatAttr(value.real);
  case Kind::String:
    return b.getStringAttr(value.string);
  case Kind::Array:
    return b.getArrayAttr(
        llvm::map_to_vector(value.children, [&](const format::Json &item) {
          return fromJson(item, context);
        }));
  case Kind::Object:
    return b.getDictionaryAttr(membersOf(value, context));
  default:
    return b.getUnitAttr();
  }
}

Fields membersOf(const format::Json &object, MLIRContext *context) {
  Fields fields;
  for (const format::Json &member : object.children)
    fields.emplace_back(member.key, fromJson(member, context));
  return fields;
}

std::string spellFields(ArrayRef<NamedAttribute> fields) {
  auto words = llvm::map_range(fields, [](NamedAttribute field) {
    auto text = dyn_cast<StringAttr>(field.getValue());
    return field.getName().str() + "=" +
           (text ? text.str() : toJson(field.getValue()));
  });
  return llvm::join(words, " ");
}

} // namespace ferrule
