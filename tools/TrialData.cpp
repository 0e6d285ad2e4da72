#include "tools/TrialData.h"

#include "runtime/format/Elements.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <random>
#include <sstream>

namespace ferrule {
namespace {

using namespace format;

/// The value of each pattern of bits, for floats of up to two bytes.
const std::vector<double> &valuesOf(const ElementType &type) {
  static std::map<const ElementType *, std::vector<double>> tables;
  std::vector<double> &table = tables[&type];
  for (auto bits = static_cast<uint32_t>(table.size());
       bits >> bitsOf(type) == 0; ++bits)
    table.push_back(readReal(type, {reinterpret_cast<char *>(&bits), 2}));
  return table;
}

class Reals {
public:
  explicit Reals(const TensorView &tensor)
      : count(tensor.bytes.size() / tensor.type->bytes), tensor(tensor),
        table(tensor.type->bytes <= 2 ? &valuesOf(*tensor.type) : nullptr) {}

  double operator[](size_t i) const {
    if (table)
      return (
          *table)[(tensor.type->bytes == 1 ? at<uint8_t>(i) : at<uint16_t>(i)) &
                  (table->size() - 1)];
    return tensor.type->bytes == 4 ? at<float>(i) : at<double>(i);
  }

  const size_t count;

private:
  template <typename T> T at(size_t i) const {
    T value;
    std::memcpy(&value, &tensor.bytes[i * sizeof(T)], sizeof(T));
    return value;
  }

  const TensorView &tensor;
  const std::vector<double> *table;
};

template <typename Draw> std::string fill(int64_t count, Draw draw) {
  using Element = decltype(draw());
  std::string bytes(count * sizeof(Element), '\0');
  for (size_t at = 0; at < bytes.size(); at += sizeof(Element)) {
    Element element = draw();
    std::memcpy(&bytes[at], &element, sizeof(Element));
  }
  return bytes;
}

/// Draws from a list of patterns of bits.
std::string fillFrom(const std::vector<uint16_t> &patterns, int bytes,
                     int64_t count, std::minstd_rand &random) {
  auto draw = [&] {
    return patterns[(random() >> 15) * patterns.size() >> 16];
  };
  switch (bytes) {
  case 1:
    return fill(count, [&] { return static_cast<uint8_t>(draw()); });
  case 2:
    return fill(count, draw);
  case 4:
    return fill(count, [&] { return uint32_t{draw()}; });
  default:
    return fill(count, [&] { return uint64_t{draw()}; });
  }
}

} // namespace

std::string drawElements(const ElementType &type, int64_t count, uint64_t seed,
                         bool positive) {
  std::minstd_rand random(std::mt19937_64{seed}());
  std::vector<uint16_t> patterns;
  if (isInteger(type)) {
    patterns = {0, 1, 2, 3, 4, 5, 6, 7};
    patterns.resize(bitsOf(type) < 4 ? 2 : 8);
  } else if (type.bytes <= 2) {
    const std::vector<double> &values = valuesOf(type);
    for (size_t bits = 0; bits < values.size(); ++bits)
      if (double size = positive ? values[bits] : std::abs(values[bits]);
          size >= 0.125 && size <= 1)
        patterns.push_back(static_cast<uint16_t>(bits));
  }
  if (!patterns.empty())
    return fillFrom(patterns, type.bytes, count, random);
  auto draw = [&] {
    double unit = static_cast<double>(random()) / std::minstd_rand::max();
    return positive ? unit : 2 * unit - 1;
  };
  return type.bytes == 4
             ? fill(count, [&] { return static_cast<float>(draw()); })
             : fill(count, draw);
}

double precisionOf(const ElementType &type) {
  if (isInteger(type))
    return 0;
  if (type.bytes > 2)
    return std::ldexp(1.0, type.bytes == 4 ? -23 : -52);
  double next = 2;
  for (double value : valuesOf(type))
    if (value > 1 && value < next)
      next = value;
  return next - 1;
}

bool isMostlyFinite(const TensorView &tensor) {
  if (isInteger(*tensor.type))
    return true;
  Reals values(tensor);
  size_t finite = 0;
  for (size_t i = 0; i < values.count; ++i)
    finite += std::isfinite(values[i]);
  return 2 * finite >= values.count;
}

std::string findDifference(const TensorView &got, const TensorView &wanted,
                           double tolerance) {
  if (got.bytes == wanted.bytes)
    return "";
  if (isInteger(*wanted.type))
    return "its integers differ";
  Reals found(got), truth(wanted);
  double squares = 0;
  for (size_t i = 0; i < truth.count; ++i)
    squares += std::isfinite(truth[i]) ? truth[i] * truth[i] : 0;
  double typical = std::sqrt(squares / static_cast<double>(truth.count));
  for (size_t i = 0; i < truth.count; ++i) {
    double a = found[i], b = truth[i];
    if (std::isfinite(b)
            ? std::abs(a - b) <= tolerance * (std::abs(b) + typical)
            : a == b || (std::isnan(a) && std::isnan(b)))
      continue;
    std::ostringstream text;
    text << "element " << i << " is " << a << ", not " << b;
    return text.str();
  }
  return "";
}

} // namespace ferrule
