// Fourier transforms of any length in O(n log n). A line that fits in fast
// memory is one `numeric.fft`. A longer one is two sets of shorter ones, and
// one with a large prime factor is a convolution, by Bluestein's method.

#include "compiler/Dialect/Numeric/NumericOps.h"
#include "compiler/Expand/Expansions.h"

#include <numbers>

namespace ferrule::expand {
namespace {

using namespace stablehlo;

/// A larger butterfly has more values than there are registers.
constexpr int64_t preferredRadix = 16;

/// The largest first. It is empty if one is too large for a butterfly.
Axes primeFactors(int64_t n) {
  Axes factors;
  for (int64_t prime = 2; prime <= numeric::largestRadix; ++prime)
    for (; n % prime == 0; n /= prime)
      factors.insert(factors.begin(), prime);
  return n == 1 ? factors : Axes();
}

/// Deals the factors into `count` products of about one size, the largest
/// first.
Axes balance(ArrayRef<int64_t> factors, size_t count) {
  Axes products(count, 1);
  for (int64_t factor : factors)
    *llvm::min_element(products) *= factor;
  llvm::sort(products, std::greater());
  return products;
}

Axes fewestRadices(ArrayRef<int64_t> factors) {
  for (size_t count = 1;; ++count) {
    Axes radices = balance(factors, count);
    if (llvm::all_of(radices, [&](int64_t radix) {
          return radix <= preferredRadix || llvm::is_contained(factors, radix);
        }))
      return radices;
  }
}

/// It is empty if the lines need more than one kernel, which holds several at
/// once when they are columns.
Axes chooseRadices(int64_t n, int64_t columns, Type element) {
  Axes factors = primeFactors(n);
  if (factors.empty() ||
      n > numeric::longestLineBytes / bytesOf(element) / (columns == 1 ? 1 : 4))
    return {};
  // After a first pass of 8 or 16, every run of butterflies is whole vectors.
  if (n % 8 == 0 && !llvm::isPowerOf2_64(n)) {
    int64_t first = n % 16 == 0 ? 16 : 8;
    Axes radices = fewestRadices(primeFactors(n / first));
    radices.insert(radices.begin(), first);
    return radices;
  }
  return fewestRadices(factors);
}

/// The least length from `least` on that is a power of two times a small
/// number.
int64_t easyLength(int64_t least) {
  int64_t best = INT64_MAX;
  for (int64_t odd : {1, 3, 5, 7, 9})
    best = std::min<int64_t>(
        best, odd * llvm::PowerOf2Ceil(llvm::divideCeil(least, odd)));
  return best;
}

/// The transform with the kernel e^(sign 2 pi i jk / n), times a scale.
class Fourier {
public:
  Fourier(Graph &g, int sign) : g(g), sign(sign) {}

  Value along(Value x, int64_t axis, double scale = 1) {
    Shape shape = shapeOf(x);
    Shape lines = {product(ArrayRef(shape).take_front(axis)), shape[axis],
                   product(ArrayRef(shape).drop_front(axis + 1))};
    return g.reshape(ofLines(g.reshape(x, lines), scale), shape);
  }

  /// One kernel on [A, N, C, 2].
  Value inOneKernel(Value parts, ArrayRef<int64_t> radices, bool real,
                    double scale) {
    Type part = elementOf(parts);
    SmallVector<Attribute> table;
    for (std::complex<double> root : numeric::tableOfRoots(radices, real))
      table.append({g.builder.getFloatAttr(part, root.real()),
                    g.builder.getFloatAttr(part, root.imag())});
    Value roots = g.constant(DenseElementsAttr::get(
        tensorOf({std::ssize(table) / 2, 2}, part), table));
    Shape shape = shapeOf(parts);
    shape[1] = shape[1] - (real ? sign : 0);
    return numeric::FftOp::create(g.builder, tensorOf(shape, part), parts,
                                  roots, radices, APFloat(scale), sign > 0,
                                  real);
  }

private:
  /// Along the middle dimension of three.
  Value ofLines(Value x, double scale) {
    Shape shape = shapeOf(x);
    int64_t n = shape[1].constantTerm();
    if (n == 1)
      return scaled(x, scale);
    Axes radices = chooseRadices(n, shape[2].constantTerm(), elementOf(x));
    if (!radices.empty())
      return g.fromParts(inOneKernel(g.toParts(x), radices, false, scale));
    Axes factors = primeFactors(n);
    return factors.empty() ? byConvolution(x, scale)
                           : inTwoSteps(x, balance(factors, 2).front(), scale);
  }

  /// Cooley and Tukey's split, of the line laid out as a matrix of `rows`.
  Value inTwoSteps(Value x, int64_t rows, double scale) {
    Shape shape = shapeOf(x);
    int64_t n = shape[1].constantTerm();
    Shape square = {rows, n / rows},
          split = {shape[0], rows, n / rows, shape[2]};
    Value twiddles =
        keep(roots(g.positions(square, 0) * g.positions(square, 1), n),
             elementOf(x));
    Value turned = g.multiply(along(g.reshape(x, split), 1),
                              g.broadcast(twiddles, split, {1, 2}));
    return g.reshape(
        along(keep(g.transpose(turned, {0, 2, 1, 3}), elementOf(x)), 1, scale),
        shape);
  }

  /// As 2jk = j^2 + k^2 - (k - j)^2, the transform is a convolution between two
  /// multiplications by a chirp, and that may be done at a greater length.
  Value byConvolution(Value x, double scale) {
    Shape padded = shapeOf(x);
    int64_t n = padded[1].constantTerm(), length = easyLength(2 * n - 1);
    padded[1] = length;
    Type element = elementOf(x);
    auto weigh = [&](Value lines, Value weights) {
      return g.multiply(lines,
                        g.broadcast(keep(weights, element), shapeOf(lines), 1));
    };

    Term j = g.positions({n}, 0), lag = g.positions({length}, 0);
    lag = Term::combine<MinOp>(lag, static_cast<double>(length) - lag);
    Value chirp = roots(j * j, 2 * n);
    Value response = along(keep(g.conjugate(roots(lag * lag, 2 * n))), 0,
                           scale / static_cast<double>(length));
    Value spectrum = ofLines(keep(g.padHigh(weigh(x, chirp), padded)), 1);
    Value convolved = Fourier(g, -sign).ofLines(weigh(spectrum, response), 1);
    return weigh(g.sliceAlong(convolved, 1, 0, n), chirp);
  }

  Value scaled(Value x, double scale) {
    Term z = g.term(x);
    return scale == 1 ? x : complex(real(z) * scale, imag(z) * scale).value();
  }

  /// The `n`th root of unity to these powers, in f64. Whole quarter turns are
  /// taken out in integers, so the angle that is rounded is at most pi / 4.
  Value roots(const Term &powers, int64_t n) {
    auto period = static_cast<double>(n);
    Term fourths = Term::combine<RemOp>(powers, period) * 4;
    Term turns = (fourths + std::floor(period / 2)) / period;
    Term angle = (fourths - turns * period).convert(g.builder.getF64Type()) *
                 (std::numbers::pi / 2 / period);
    Term isOdd = (turns & 1) != 0, isOpposite = (turns & 2) != 0;
    Term re = select(isOdd, -sin(angle), cos(angle));
    Term im = select(isOdd, cos(angle), sin(angle));
    return complex(select(isOpposite, -re, re),
                   select(isOpposite, -im, im) * sign)
        .value();
  }

  /// A barrier keeps `x` out of its readers. A table is then computed at load.
  Value keep(Value x, Type element = {}) {
    x = element ? g.convert(x, element) : x;
    return g.create<OptimizationBarrierOp>(x.getType(), x);
  }

  Graph &g;
  int sign;
};

/// The whole spectrum of a real signal of length `n`, from its first half.
Value mirrorSpectrum(Graph &g, Value half, int64_t n) {
  int64_t last = rankOf(half) - 1, missing = (n - 1) / 2;
  if (missing == 0)
    return half;
  Value image = g.reverse(g.sliceAlong(half, last, 1, missing), last);
  return g.concatenate({half, g.conjugate(image)}, last);
}

/// Along the last dimension, from the real signal to half its spectrum or back.
/// Pairs of real numbers make a complex signal of half the length.
Value transformReal(Graph &g, Value x, int64_t n, Type complexType,
                    double scale) {
  bool isInverse = isComplex(x);
  Fourier fourier(g, isInverse ? 1 : -1);
  Shape shape = shapeOf(x);
  int64_t last = rankOf(x) - 1;
  Expr rows = product(ArrayRef(shape).drop_back());
  shape.back() = isInverse ? n : n / 2 + 1;

  Axes radices = n % 2 == 0 ? chooseRadices(n / 2, 1, complexType) : Axes();
  if (radices.empty() && isInverse)
    return real(g.term(fourier.along(mirrorSpectrum(g, x, n), last, scale)))
        .value();
  if (radices.empty())
    return g.sliceAlong(fourier.along(g.convert(x, complexType), last), last, 0,
                        shape.back());
  Value parts = isInverse ? g.toParts(g.reshape(x, {rows, n / 2 + 1, 1}))
                          : g.reshape(x, {rows, n / 2, 1, 2});
  Value result = fourier.inOneKernel(parts, radices, /*real=*/true, scale);
  return g.reshape(isInverse ? result : g.fromParts(result), shape);
}

} // namespace

Values expand(Graph &g, FftOp op) {
  Value x = op.getOperand();
  if (elementCount(op) == 0 || elementCount(x) == 0)
    return {g.splatLike(op, 0)};
  ArrayRef<int64_t> lengths = op.getFftLength();
  int64_t last = rankOf(x) - 1, first = rankOf(x) - std::ssize(lengths);
  FftType type = op.getFftType();

  if (type == FftType::FFT || type == FftType::RFFT) {
    Fourier forward(g, -1);
    x = type == FftType::FFT
            ? forward.along(x, last)
            : transformReal(g, x, lengths.back(), elementOf(op), 1);
    for (int64_t axis : llvm::seq(first, last))
      x = forward.along(x, axis);
    return {x};
  }

  Fourier backward(g, 1);
  for (int64_t axis : llvm::seq(first, last))
    x = backward.along(x, axis);
  double scale = 1 / static_cast<double>(llvm::product_of(lengths));
  return {type == FftType::IFFT
              ? backward.along(x, last, scale)
              : transformReal(g, x, lengths.back(), elementOf(x), scale)};
}

} // namespace ferrule::expand
