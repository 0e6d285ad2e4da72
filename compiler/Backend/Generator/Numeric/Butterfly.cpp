#include "compiler/Backend/Generator/Numeric/Butterfly.h"

#include "compiler/Dialect/Numeric/NumericOps.h"

namespace ferrule::generator {
namespace {

using Read = function_ref<Number(int64_t)>;
using Write = function_ref<void(int64_t, Number)>;

Number timesMinusI(const Number &z) { return {z.im(), -z.re()}; }

/// z rootOfUnity(power, n), with no product for a quarter turn.
Number turn(Number z, int64_t power, int64_t n) {
  if (4 * power % n == 0) {
    for (int64_t turns = 4 * power / n; turns > 0; --turns)
      z = timesMinusI(z);
    return z;
  }
  std::complex<double> root = numeric::rootOfUnity(power, n);
  return z * Number(z.re().literal(root.real()), z.re().literal(root.imag()));
}

Number addScaled(const Number &sum, const Number &z, double factor) {
  if (sum.parts.empty())
    return {z.re() * factor, z.im() * factor};
  return {multiplyAdd(z.re(), factor, sum.re()),
          multiplyAdd(z.im(), factor, sum.im())};
}

/// Inputs j and n - j meet the same cosine and opposite sines, and so do
/// results k and n - k. That leaves real factors, and a quarter of the
/// products.
void emitOdd(int64_t n, Read read, Write write) {
  Number first = read(0), total = first;
  Numbers sums, differences;
  for (int64_t j = 1; 2 * j < n; ++j) {
    Number a = read(j), b = read(n - j);
    sums.push_back(a + b);
    differences.push_back(a - b);
    total = total + sums.back();
  }
  write(0, total);
  for (int64_t k = 1; 2 * k < n; ++k) {
    Number even = first, odd;
    for (int64_t j = 1; 2 * j < n; ++j) {
      std::complex<double> root = numeric::rootOfUnity(j * k, n);
      even = addScaled(even, sums[j - 1], root.real());
      odd = addScaled(odd, differences[j - 1], root.imag());
    }
    write(k, even - timesMinusI(odd));
    write(n - k, even + timesMinusI(odd));
  }
}

/// Cooley and Tukey's split into `p` transforms of every `p`th input.
void emitSplit(int64_t p, int64_t q, Read read, Write write) {
  Numbers inner(p * q);
  for (int64_t a : llvm::seq(p))
    emitButterfly(
        q, [&](int64_t b) { return read(a + p * b); },
        [&](int64_t k, const Number &z) {
          inner[a * q + k] = turn(z, a * k, p * q);
        });
  for (int64_t k : llvm::seq(q))
    emitButterfly(
        p, [&](int64_t a) { return inner[a * q + k]; },
        [&](int64_t c, const Number &z) { write(k + q * c, z); });
}

} // namespace

void emitButterfly(int64_t n, Read read, Write write) {
  for (int64_t factor : {4, 2, 3, 5})
    if (n > factor && n % factor == 0)
      return emitSplit(factor, n / factor, read, write);
  if (n != 2)
    return emitOdd(n, read, write);
  Number a = read(0), b = read(1);
  write(0, a + b);
  write(1, a - b);
}

} // namespace ferrule::generator
