#include "compiler/Import/Onnx/InputOptions.h"

#include "llvm/ADT/StringExtras.h"

namespace ferrule::onnx {
namespace {

using llvm::Error;

/// `4`, `1..8`, `..8` or `1..`.
std::optional<Bounds> parseBounds(StringRef text) {
  auto [low, high] = text.trim().split("..");
  if (!text.contains(".."))
    high = low;
  Bounds bounds;
  if ((low.empty() && high.empty()) ||
      (!low.empty() && low.getAsInteger(10, bounds.min)) ||
      (!high.empty() && high.getAsInteger(10, bounds.max)) || bounds.min < 0 ||
      bounds.min > bounds.max || bounds.max > Bounds::unbounded)
    return std::nullopt;
  return bounds;
}

SmallVector<StringRef> itemsOf(StringRef list) {
  return list.empty() ? SmallVector<StringRef>()
                      : SmallVector<StringRef>(llvm::split(list, ','));
}

Error expected(StringRef example, StringRef text) {
  return llvm::createStringError("expected " + example + "; got '" + text +
                                 "'");
}

} // namespace

Error InputOptions::addDimension(StringRef text) {
  auto [name, size] = text.rsplit('=');
  std::optional<Bounds> bounds = parseBounds(size);
  if (!bounds)
    return expected("a dimension and its size, such as batch=4 or batch=1..8",
                    text);
  dimensions[name.str()] = *bounds;
  return Error::success();
}

Error InputOptions::addShape(StringRef text) {
  constexpr StringLiteral example =
      "an input and its sizes, such as x=1,3,224,224 or x=?,1..512";
  auto [name, sizes] = text.rsplit('=');
  if (!text.contains('='))
    return expected(example, text);
  auto &shape = shapes[name.str()] = {};
  for (StringRef size : itemsOf(sizes))
    if (!shape.emplace_back(parseBounds(size)) && size.trim() != "?")
      return expected(example, text);
  return Error::success();
}

Error InputOptions::addValues(StringRef text) {
  auto [name, elements] = text.rsplit('=');
  if (!text.contains('='))
    return expected("an input and its elements, such as axes=0,-1", text);
  values[name.str()] = llvm::map_to_vector(
      itemsOf(elements), [](StringRef item) { return item.trim().str(); });
  return Error::success();
}

Error InputOptions::addLength(StringRef text) {
  auto [name, digits] = text.rsplit('=');
  uint16_t length = 0;
  if (digits.getAsInteger(10, length))
    return expected("a sequence and a length below 65536, such as items=3",
                    text);
  lengths[name.str()] = length;
  return Error::success();
}

} // namespace ferrule::onnx
