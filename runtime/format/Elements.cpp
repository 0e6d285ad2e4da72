#include "runtime/format/Elements.h"

#include <array>
#include <charconv>
#include <cmath>
#include <cstring>

namespace ferrule::format {
namespace {

/// A floating-point type that C++ lacks.
struct NarrowFloat {
  /// Which bits stand for something other than a finite number.
  enum Specials : uint8_t { Ieee, AllOnesIsNan, MinusZeroIsNan, None };

  std::string_view name;
  int exponentBits, fractionBits, bias;
  Specials specials;

  float decode(uint32_t bits) const {
    uint32_t signBit = 1U << (exponentBits + fractionBits);
    uint32_t magnitude = bits & (signBit - 1), one = 1U << fractionBits;
    uint32_t fraction = magnitude & (one - 1);
    int exponent = static_cast<int>(magnitude >> fractionBits);
    float sign = bits & signBit ? -1 : 1;
    if (specials == Ieee && exponent == (1 << exponentBits) - 1)
      return fraction ? NAN : sign * INFINITY;
    if ((specials == AllOnesIsNan && magnitude == signBit - 1) ||
        (specials == MinusZeroIsNan && bits == signBit))
      return NAN;
    // A type with no fraction has no subnormal numbers either.
    bool subnormal = exponent == 0 && fractionBits > 0;
    return sign *
           std::ldexp(static_cast<float>(fraction + (subnormal ? 0 : one)),
                      exponent + subnormal - bias - fractionBits);
  }
};

constexpr NarrowFloat narrowFloats[] = {
    {"bf16", 8, 7, 127, NarrowFloat::Ieee},
    {"f16", 5, 10, 15, NarrowFloat::Ieee},
    {"f4E2M1FN", 2, 1, 1, NarrowFloat::None},
    {"f6E2M3FN", 2, 3, 1, NarrowFloat::None},
    {"f6E3M2FN", 3, 2, 3, NarrowFloat::None},
    {"f8E3M4", 3, 4, 3, NarrowFloat::Ieee},
    {"f8E4M3", 4, 3, 7, NarrowFloat::Ieee},
    {"f8E4M3B11FNUZ", 4, 3, 11, NarrowFloat::MinusZeroIsNan},
    {"f8E4M3FN", 4, 3, 7, NarrowFloat::AllOnesIsNan},
    {"f8E4M3FNUZ", 4, 3, 8, NarrowFloat::MinusZeroIsNan},
    {"f8E5M2", 5, 2, 15, NarrowFloat::Ieee},
    {"f8E5M2FNUZ", 5, 2, 16, NarrowFloat::MinusZeroIsNan},
    {"f8E8M0FNU", 8, 0, 127, NarrowFloat::AllOnesIsNan},
};

template <typename T> T load(std::string_view bytes) {
  T value{};
  std::memcpy(&value, bytes.data(), bytes.size());
  return value;
}

/// The shortest text that reads back as the same value.
template <typename T> std::string printReal(T value) {
  if (std::isnan(value))
    return "nan";
  std::array<char, 32> text;
  char *first = text.data();
  return {first, std::to_chars(first, first + text.size(), value).ptr};
}

std::string printElement(const ElementType &type, std::string_view bytes) {
  if (const ElementType &part = partOf(type); &part != &type)
    return "(" + printElement(part, bytes) + ", " +
           printElement(part, bytes.substr(part.bytes)) + ")";
  if (type.name == "i1")
    return bytes.front() ? "true" : "false";
  if (type.name == "ui64")
    return std::to_string(load<uint64_t>(bytes));
  if (isInteger(type))
    return std::to_string(readInteger(type, bytes));
  double value = readReal(type, bytes);
  return type.name == "f64" ? printReal(value)
                            : printReal(static_cast<float>(value));
}

std::string printList(const ElementType &type, std::span<const int64_t> shape,
                      std::string_view bytes, bool elide) {
  if (shape.empty())
    return printElement(type, bytes);
  constexpr int64_t edge = 3;
  int64_t count = shape.front();
  std::string text = "[";
  for (int64_t i = 0; i < count; ++i) {
    text += i ? ", " : "";
    if (elide && i == edge && count > 2 * edge) {
      text += "..., ";
      i = count - edge;
    }
    size_t stride = bytes.size() / count;
    text += printList(type, shape.subspan(1), bytes.substr(i * stride, stride),
                      elide);
  }
  return text + "]";
}

} // namespace

bool isInteger(const ElementType &type) {
  return type.name.starts_with('i') || type.name.starts_with('u');
}

const ElementType &partOf(const ElementType &type) {
  std::string_view name = type.name;
  if (name.starts_with("complex<"))
    name = name.substr(name.find('<') + 1, 3);
  return *findElementType(name);
}

int bitsOf(const ElementType &type) {
  int bits = 0;
  const char *name = type.cName();
  std::from_chars(name + type.name.find_first_of("123456789"),
                  name + type.name.size(), bits);
  return bits;
}

int64_t readInteger(const ElementType &type, std::string_view bytes) {
  int spare = 64 - bitsOf(type);
  uint64_t raised = load<uint64_t>(bytes.substr(0, type.bytes)) << spare;
  return type.name.starts_with('u') || type.name == "i1"
             ? static_cast<int64_t>(raised >> spare)
             : static_cast<int64_t>(raised) >> spare;
}

double readReal(const ElementType &type, std::string_view bytes) {
  bytes = bytes.substr(0, type.bytes);
  if (type.bytes <= 2)
    for (const NarrowFloat &narrow : narrowFloats)
      if (narrow.name == type.name)
        return narrow.decode(load<uint32_t>(bytes));
  return type.bytes == 4 ? load<float>(bytes) : load<double>(bytes);
}

std::string printElements(const TensorView &tensor) {
  constexpr size_t mostInFull = 1000;
  if (tensor.bytes.empty())
    return "[]";
  return printList(*tensor.type, tensor.shape, tensor.bytes,
                   tensor.bytes.size() / tensor.type->bytes > mostInFull);
}

std::string roundToBf16(std::string_view f32Bytes) {
  std::string result(f32Bytes.size() / 2, '\0');
  for (size_t i = 0; i < result.size(); i += 2) {
    auto bits = load<uint32_t>(f32Bytes.substr(2 * i, 4));
    bool isNan = (bits & 0x7fffffff) > 0x7f800000;
    bits = isNan ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1);
    result[i] = static_cast<char>(bits >> 16);
    result[i + 1] = static_cast<char>(bits >> 24);
  }
  return result;
}

} // namespace ferrule::format
