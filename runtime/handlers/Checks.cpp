// The comparisons of self-checking programs, as StableHLO's checker defines
// them. A complex number passes if both of its parts do.

#include "runtime/core/Signature.h"
#include "runtime/format/Elements.h"
#include "runtime/handlers/Builtins.h"

#include <cmath>
#include <cstring>

namespace ferrule::runtime {
namespace {

/// One element's bytes.
using Element = std::string_view;

/// What is wrong with a pair of elements, to end a sentence; nothing if they
/// pass.
using Objection = std::optional<std::string>;
using Comparison = std::function<Objection(Element, Element)>;

/// A NaN equals nothing, and the two zeros are equal.
Comparison equal(const ElementType &type) {
  return
      [&type, &part = format::partOf(type)](Element a, Element b) -> Objection {
        auto differs = [&](auto read, size_t at) {
          return read(part, a.substr(at)) != read(part, b.substr(at));
        };
        for (size_t at = 0; at < type.bytes; at += part.bytes)
          if (format::isInteger(part) ? differs(format::readInteger, at)
                                      : differs(format::readReal, at))
            return "";
        return std::nullopt;
      };
}

Comparison almostEqual(const ElementType &type, double tolerance) {
  return [&type, &part = format::partOf(type),
          tolerance](Element a, Element b) -> Objection {
    for (size_t at = 0; at < type.bytes; at += part.bytes) {
      double x = format::readReal(part, a.substr(at)),
             y = format::readReal(part, b.substr(at));
      bool passes = std::isfinite(x) && std::isfinite(y)
                        ? std::abs(x - y) <= tolerance
                        : x == y || (std::isnan(x) && std::isnan(y));
      if (!passes)
        return " within " + format::printElements(
                                {format::findElementType("f64"),
                                 {},
                                 {reinterpret_cast<const char *>(&tolerance),
                                  sizeof tolerance}});
    }
    return std::nullopt;
  };
}

/// The steps from one float to the other. An infinity or a NaN is as far as can
/// be from all but its like.
uint64_t ulpsBetween(const ElementType &type, Element a, Element b) {
  double x = format::readReal(type, a), y = format::readReal(type, b);
  if (x == y || (std::isnan(x) && std::isnan(y)))
    return 0;
  if (!std::isfinite(x) || !std::isfinite(y))
    return UINT64_MAX;
  auto stepsFromZero = [&](Element element, double value) {
    uint64_t bits = 0;
    std::memcpy(&bits, element.data(), type.bytes);
    int spare = 64 - format::bitsOf(type) + std::signbit(value);
    return bits << spare >> spare;
  };
  uint64_t i = stepsFromZero(a, x), j = stepsFromZero(b, y);
  return std::signbit(x) != std::signbit(y) ? i + j
                                            : std::max(i, j) - std::min(i, j);
}

Comparison close(const ElementType &type, uint64_t least, uint64_t most) {
  return [&type, &part = format::partOf(type), least,
          most](Element a, Element b) -> Objection {
    uint64_t ulps = 0;
    for (size_t at = 0; at < type.bytes; at += part.bytes)
      ulps = std::max(ulps, ulpsBetween(part, a.substr(at), b.substr(at)));
    if (least <= ulps && ulps <= most)
      return std::nullopt;
    return " within " + (least ? std::to_string(least) + " to " : "") +
           std::to_string(most) + " ULP" +
           (ulps == UINT64_MAX
                ? ""
                : "; they are " + std::to_string(ulps) + " apart");
  };
}

/// "[1, 2]".
std::string describePosition(std::span<const int64_t> shape, int64_t number) {
  std::vector<int64_t> position(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; number /= shape[axis])
    position[axis] = number % shape[axis];
  return format::describe("", position);
}

void check(const CustomCall &call, const Comparison &compare) {
  const FerruleTensor &actual = call.operands[0], &expected = call.operands[1];
  const ElementType &type = *call.spec.operands[0].type;
  if (!conforms(actual, type, shapeOf(expected)))
    refuse("the first operand", describe(expected), actual);
  for (size_t at = 0, end = bytesOf(actual); at < end; at += type.bytes) {
    Element a(static_cast<const char *>(actual.data) + at, type.bytes),
        b(static_cast<const char *>(expected.data) + at, type.bytes);
    if (Objection objection = compare(a, b))
      throw Error(ErrorCode::Failed,
                  std::string(call.spec.string("place")) + "element " +
                      describePosition(shapeOf(actual),
                                       static_cast<int64_t>(at / type.bytes)) +
                      " of " + describe(actual) + " is " +
                      format::printElements({&type, {}, a}) + "; expected " +
                      format::printElements({&type, {}, b}) + *objection);
  }
}

} // namespace

std::optional<Handler> findCheck(const CustomCallSpec &spec, FerruleDevice) {
  if (spec.operands.size() != 2 ||
      spec.operands[0].type != spec.operands[1].type)
    return std::nullopt;
  const ElementType &type = *spec.operands[0].type;
  Comparison compare;
  if (spec.name == "check.expect_eq")
    compare = equal(type);
  else if (spec.name == "check.expect_almost_eq" && !format::isInteger(type))
    compare = almostEqual(type, spec.real("tolerance"));
  else if (spec.name == "check.expect_close" && !format::isInteger(type))
    compare = close(type, spec.integer("min_ulp_difference"),
                    spec.integer("max_ulp_difference"));
  else
    return std::nullopt;
  return Handler{[compare](const CustomCall &call) { check(call, compare); }};
}

} // namespace ferrule::runtime
