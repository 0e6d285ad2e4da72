// Fourier transforms, windows and mel filters. A complex number is a last axis
// of two elements, and a real one a last axis of one.

#include "compiler/Import/Onnx/Ops/Families.h"
#include "compiler/Import/Onnx/Ops/Shared.h"
#include "compiler/Import/Tensors/Products.h"

#include <numbers>

namespace ferrule::onnx {
namespace {

using namespace stablehlo;
using std::numbers::pi;

struct Complex {
  Tensor real, imaginary;

  Complex map(function_ref<Tensor(Tensor)> function) const {
    return {function(real), function(imaginary)};
  }
};

std::optional<Complex> readSignal(Node &node) {
  Tensor x = node.input(0).widened();
  if (!node.requireFloat(x, "the signal") ||
      !node.requireRankAtLeast(x, 2, "the signal"))
    return std::nullopt;
  if (x.size(-1) != 1)
    node.requireEqual(x.size(-1), 2,
                      "the last size of a signal that is not real");
  if (node.hasFailed())
    return std::nullopt;
  int64_t last = x.rank() - 1;
  auto part = [&](int64_t i) { return squeeze(slice(x, last, i, 1), last); };
  return Complex{part(0), x.size(-1) == 1 ? part(0).filled(0) : part(1)};
}

/// Along the last axis. A fast transform needs a fixed length; any other is a
/// product with the matrix of the transform.
Complex fourier(const Complex &x, bool inverse) {
  TensorBuilder &g = x.real.builder();
  Expr n = x.real.size(-1);
  Type real = x.real.element();
  if (!n.isConstant()) {
    Tensor turns = g.positions({n, n}, g.i64(), 0) * g.arange(n, g.i64()) % n;
    Tensor angle = turns.to(g.f64()) * (inverse ? 2 * pi : -2 * pi) / n;
    Complex w = Complex{cos(angle), sin(angle)}.map(
        [&](Tensor t) { return (inverse ? t / n : t).to(real); });
    return {matmul(x.real, w.real) - matmul(x.imaginary, w.imaginary),
            matmul(x.real, w.imaginary) + matmul(x.imaginary, w.real)};
  }
  Type type = tensorOf(x.real.shape(), ComplexType::get(real));
  Value signal =
      g.create<ComplexOp>(type, {x.real.value(), x.imaginary.value()});
  Value spectrum = g.create<FftOp>(
      type, signal,
      {{"fft_type", FftTypeAttr::get(type.getContext(),
                                     inverse ? FftType::IFFT : FftType::FFT)},
       {"fft_length", g.getBuilder().getDenseI64ArrayAttr(n.constantTerm())}});
  Type part = x.real.value().getType();
  return {g.wrap(g.create<RealOp>(part, spectrum)),
          g.wrap(g.create<ImagOp>(part, spectrum))};
}

/// Cuts the last axis, or extends it with zeros.
Complex resized(const Complex &x, const Expr &size) {
  Shape low(x.real.rank(), 0), high = low;
  high.back() = size - x.real.size(-1);
  return x.map([&](Tensor t) { return pad(t, 0, low, high); });
}

Results dft(Node &node) {
  std::optional<Complex> signal = readSignal(node);
  if (!signal)
    return {};
  int64_t last = signal->real.rank() - 1;
  int64_t axis = node.axis(node.opset() < 20 ? node.integer("axis", 1)
                           : node.input(2)   ? fixedInput(node, 2, "the axis")
                                             : -2,
                           last + 2);
  if (axis > last)
    return node.error(
        "the axis cannot be the last, which holds the two parts of "
        "a complex number");
  bool inverse = node.flag("inverse"), oneSided = node.flag("onesided");
  Complex x = signal->map([&](Tensor t) { return moveAxis(t, axis, last); });
  Expr n = node.input(1)         ? sizeInput(node, 1, "the length")
           : inverse && oneSided ? (x.real.size(-1) - 1) * 2
                                 : x.real.size(-1);
  node.requireAtLeast(n, 1, "the length");
  if (node.hasFailed())
    return {};

  Expr half = n / 2 + 1;
  if (inverse && oneSided) {
    // The missing half of a real signal's spectrum mirrors the other.
    Tensor k = node.arange(n, node.i64());
    x = resized(x, half).map(
        [&](Tensor t) { return take(t, minimum(k, n - k), last); });
    x.imaginary = where(k < half, x.imaginary, -x.imaginary);
  }
  Complex y = fourier(resized(x, n), inverse);
  if (oneSided && !inverse)
    y = resized(y, half);
  y = y.map([&](Tensor t) { return moveAxis(t, last, axis); });
  Tensor parts = inverse && oneSided ? unsqueeze(y.real, last + 1)
                                     : stack({y.real, y.imaginary}, last + 1);
  return {parts.to(node.input(0).element())};
}

Results stft(Node &node) {
  std::optional<Complex> signal = readSignal(node);
  if (!signal || !node.requireRank(node.input(0), 3, "the signal"))
    return {};
  Tensor window = node.input(2);
  Expr samples = signal->real.size(1);
  Expr step = sizeInput(node, 1, "the step", {1, INT32_MAX});
  Expr n = window          ? window.size(0)
           : node.input(3) ? sizeInput(node, 3, "the length of a frame")
                           : samples;
  if (window && node.input(3))
    node.requireEqual(sizeInput(node, 3, "the length of a frame"), n,
                      "the length of a frame");
  node.requireAtLeast(n, 1, "the length of a frame");
  node.requireAtLeast(samples, n, "the length of the signal");
  if (node.hasFailed())
    return {};
  Tensor places =
      node.positions({(samples - n) / step + 1, 1}, node.i64(), 0) * step +
      node.arange(n, node.i64());
  Complex y = fourier(signal->map([&](Tensor t) {
    Tensor frames = take(t, places, 1);
    return window ? frames * node.conform(window, {n}, "the window").widened()
                  : frames;
  }),
                      /*inverse=*/false);
  if (node.flag("onesided", true))
    y = resized(y, n / 2 + 1);
  return {stack({y.real, y.imaginary}, 3).to(node.input(0).element())};
}

/// a0 - a1 cos(angle) + a2 cos(2 angle).
struct CosineWindow {
  StringRef name;
  double a0, a1, a2;
};

const CosineWindow windows[] = {
    {"BlackmanWindow", 0.42, 0.5, 0.08},
    {"HammingWindow", 25.0 / 46, 21.0 / 46, 0},
    {"HannWindow", 0.5, 0.5, 0},
};

Results cosineWindow(Node &node, const CosineWindow &w) {
  Expr size = sizeInput(node, 0, "the size");
  Type element = node.elementType("output_datatype", node.f32());
  Tensor angle = node.arange(size, node.f64()) * (2 * pi) /
                 (node.flag("periodic", true) ? size : size - 1);
  return {(w.a0 - w.a1 * cos(angle) + w.a2 * cos(2 * angle)).to(element)};
}

Results melWeightMatrix(Node &node) {
  Expr bands = sizeInput(node, 0, "the number of bands");
  Expr length = sizeInput(node, 1, "the length of the transform");
  auto number = [&](size_t index) {
    return node.asScalar(node.input(index), "input " + Twine(index))
        .to(node.f64());
  };
  Tensor low = log1p(number(3) / 700), high = log1p(number(4) / 700);
  Tensor hertz = 700 * expm1(low + node.arange(bands + 2, node.f64()) *
                                       ((high - low) / (bands + 2)));
  Tensor edges = floor(hertz * (length + 1) / number(2));
  Tensor left = slice(edges, 0, 0, bands), peak = slice(edges, 0, 1, bands);
  Tensor right = slice(edges, 0, 2, bands);
  Tensor bin = node.positions({length / 2 + 1, 1}, node.f64(), 0);
  Tensor slope = where(bin < peak, (bin - left) / (peak - left),
                       (right - bin) / (right - peak));
  return {where(equal(bin, peak), 1, maximum(slope, 0))
              .to(node.elementType("output_datatype", node.f32()))};
}

} // namespace

void addSignal(Operators &ops) {
  for (const CosineWindow &window : windows)
    ops.add(window.name, 1,
            [&window](Node &node) { return cosineWindow(node, window); });
  ops.add("DFT", 1, dft);
  ops.add("MelWeightMatrix", 5, melWeightMatrix);
  ops.add("STFT", 2, stft);
}

} // namespace ferrule::onnx
