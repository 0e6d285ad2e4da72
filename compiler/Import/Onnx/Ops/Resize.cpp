// Resize and Upsample, an axis at a time. Positions and weights are computed in
// f64, once for each place along the axis.

#include "compiler/Import/Onnx/Ops/Families.h"
#include "compiler/Import/Onnx/Ops/Sampling.h"
#include "compiler/Import/Tensors/Quantization.h"

#include <cmath>

namespace ferrule::onnx {
namespace {

/// How one axis is resized.
struct Stretch {
  int64_t axis;
  Expr from, to;
  /// The scale is their quotient, which keeps a ratio of sizes exact.
  Tensor numerator, denominator;
  /// The scale, if it is known.
  std::optional<double> scale;
  /// The region of `tf_crop_and_resize`.
  Tensor start, end;
};

Tensor elementOf(Tensor vector, int64_t index) {
  return reshape(slice(vector, 0, index, 1), {});
}

class Resizer {
public:
  explicit Resizer(Node &node)
      : node(node), isOld(node.type() == "Upsample" || node.opset() < 11),
        mode(node.choice("mode", {"nearest", "linear", "cubic", "bilinear"})),
        transform(isOld ? "asymmetric"
                        : node.choice("coordinate_transformation_mode",
                                      {"half_pixel", "half_pixel_symmetric",
                                       "pytorch_half_pixel", "align_corners",
                                       "asymmetric", "tf_half_pixel_for_nn",
                                       "tf_crop_and_resize"})),
        rounding(isOld ? "floor"
                       : node.choice("nearest_mode",
                                     {"round_prefer_floor", "round_prefer_ceil",
                                      "floor", "ceil"})),
        crops(transform == "tf_crop_and_resize") {}

  Results run() {
    Tensor input = node.input(0), x = input;
    SmallVector<Stretch> stretches = readStretches();
    if (node.hasFailed())
      return {};
    bool interpolates = mode != "nearest";
    if (interpolates)
      x = x.isFloat()
              ? x.widened()
              : x.to(bytesOf(x.element()) < 4 ? node.f32() : node.f64());
    Tensor outside = node.scalar(0, node.boolean());
    // The innermost axis is the slowest to gather along, so it goes while the
    // tensor is small.
    for (const Stretch &s : llvm::reverse(stretches)) {
      if (!crops && s.from == s.to && s.scale == 1)
        continue;
      Tensor source = sourcePositions(s);
      x = interpolates ? interpolate(x, s, source) : nearest(x, s, source);
      if (crops)
        outside =
            outside | alongAxis((source < 0) | (source > s.from - 1), x, s);
    }
    if (crops)
      x = where(outside, node.number("extrapolation_value", 0), x);
    return {input.isFloat() || !interpolates ? x.to(input.element())
                                             : saturate(x, input.element())};
  }

private:
  /// An empty tensor stands for an omitted one.
  Tensor given(size_t index) {
    Tensor x = node.input(index);
    return x && x.count() != 0 ? x : Tensor();
  }

  SmallVector<Stretch> readStretches() {
    Tensor x = node.input(0), sizes = given(3), scales = given(isOld ? 1 : 2);
    if (node.has("scales"))
      scales = node.vectorOfNumbers(node.numbers("scales"), node.f32());
    Axes axes = node.has("axes") ? node.axes(node.integers("axes"), x.rank())
                                 : axesUpTo(x.rank());
    int64_t count = std::ssize(axes);
    if (!sizes == !scales)
      node.fail("exactly one of the scales and the sizes must be given");
    if (node.hasFailed())
      return {};
    Tensor list = node.conform(sizes ? sizes : scales, {count},
                               sizes ? "the sizes" : "the scales");
    Shape wanted = sizes ? node.sizesFrom(list) : Shape();
    Tensor region = crops && given(1)
                        ? node.conform(given(1), {2 * count}, "the region")
                        : Tensor();
    if (node.hasFailed())
      return {};

    SmallVector<Stretch> stretches;
    for (auto [i, axis] : llvm::enumerate(axes)) {
      Stretch s =
          sizes ? toSize(axis, wanted[i]) : byScale(axis, elementOf(list, i));
      s.start = region ? elementOf(region, i).to(node.f64()) : real(0);
      s.end = region ? elementOf(region, count + i).to(node.f64()) : real(1);
      stretches.push_back(s);
    }
    if (sizes && count > 0)
      keepAspectRatio(stretches);
    return stretches;
  }

  Tensor real(const Operand &value) { return node.scalar(value, node.f64()); }

  Expr floorOf(Tensor x) {
    return node.sizesFrom(floor(x).to(node.i64())).front();
  }

  Stretch toSize(int64_t axis, const Expr &to) {
    Expr from = node.input(0).size(axis);
    Stretch s = {axis, from, to, real(to), real(from)};
    if (from.isConstant() && to.isConstant() && from != 0)
      s.scale = static_cast<double>(to.constantTerm()) / from.constantTerm();
    else if (int64_t times =
                 to.divisor() / std::max<int64_t>(from.divisor(), 1);
             from * times == to)
      s.scale = times;
    return s;
  }

  Stretch byScale(int64_t axis, Tensor scale) {
    constexpr int64_t unit = 1024;
    Expr from = node.input(0).size(axis);
    Stretch s = {axis, from, 0, scale.to(node.f64()), real(1)};
    if (std::optional<SmallVector<double>> known = node.knownNumbers(scale))
      s.scale = known->front();
    if (s.scale && !(*s.scale > 0 && *s.scale <= unit * unit))
      node.fail("each scale must be above 0, and at most " +
                Twine(unit * unit));
    else if (s.scale && std::fmod(*s.scale * unit, 1) == 0)
      s.to = from * static_cast<int64_t>(*s.scale * unit) / unit;
    else // In f32, as the scale is: 10 * 0.7 is then 7.
      s.to = floorOf(scale.to(node.f32()) * from);
    return s;
  }

  void keepAspectRatio(MutableArrayRef<Stretch> stretches) {
    StringRef policy = node.choice("keep_aspect_ratio_policy",
                                   {"stretch", "not_larger", "not_smaller"});
    if (policy == "stretch")
      return;
    Tensor common = stretches.front().numerator / stretches.front().denominator;
    for (const Stretch &s : stretches)
      common = policy == "not_larger"
                   ? minimum(common, s.numerator / s.denominator)
                   : maximum(common, s.numerator / s.denominator);
    for (Stretch &s : stretches)
      s = {s.axis,  s.from, floorOf(common * s.from + 0.5), common, real(1), {},
           s.start, s.end};
  }

  /// Where in the input each place of the result lies.
  Tensor sourcePositions(const Stretch &s) {
    Tensor y = node.arange(s.to, node.f64()), last = real(s.to - 1);
    auto unscale = [&](Tensor t) { return t * s.denominator / s.numerator; };
    if (transform == "asymmetric")
      return unscale(y);
    if (transform == "tf_half_pixel_for_nn")
      return unscale(y + 0.5);
    if (transform == "align_corners")
      return y * (s.from - 1) / maximum(last, 1);
    if (crops) {
      Tensor span = (s.end - s.start) * (s.from - 1);
      return s.start * (s.from - 1) +
             where(last > 0, y * span / last, span / 2);
    }
    Tensor centred = unscale(y + 0.5) - 0.5;
    if (transform == "pytorch_half_pixel")
      return where(last > 0, centred, 0);
    if (transform == "half_pixel_symmetric")
      return centred + (s.from - unscale(real(s.to))) / 2;
    return centred;
  }

  /// `perPlace`, whose first axis is the stretched one, as it broadcasts to
  /// `x`.
  static Tensor alongAxis(Tensor perPlace, Tensor x, const Stretch &s) {
    Shape shape = perPlace.shape();
    shape.resize(x.rank() - s.axis, 1);
    return reshape(perPlace, shape);
  }

  Tensor nearest(Tensor x, const Stretch &s, Tensor source) {
    bool repeats =
        transform == "asymmetric"
            ? rounding == "floor"
            : transform == "half_pixel" && rounding.starts_with("round");
    if (repeats && s.scale >= 1 && std::fmod(*s.scale, 1) == 0)
      return repeatBlocks(x, s.axis, static_cast<int64_t>(*s.scale), s.to);
    Tensor index = rounding == "floor"               ? floor(source)
                   : rounding == "ceil"              ? ceil(source)
                   : rounding == "round_prefer_ceil" ? floor(source + 0.5)
                                                     : ceil(source - 0.5);
    // Before opset 11 there is no choice, and shrinking rounds up.
    if (isOld)
      index = where(s.numerator < 1, ceil(source), index);
    return take(x, index.to(node.i64()), s.axis);
  }

  Tensor interpolate(Tensor x, const Stretch &s, Tensor source) {
    int64_t support = mode == "cubic" ? 2 : 1;
    bool antialiases = node.flag("antialias");
    // Antialiasing widens the filter by as much as the axis shrinks.
    Tensor narrowing =
        antialiases ? minimum(s.numerator / s.denominator, 1) : real(1);
    Expr reach = antialiases ? floorOf(ceil(support / narrowing)) : support;
    Tensor centre = unsqueeze(source, 1);
    Tensor taps =
        floor(centre) + (node.arange(reach * 2, node.f64()) - (reach - 1));
    Tensor distance = abs(taps - centre) * narrowing;
    Tensor weights =
        mode == "cubic"
            ? cubicWeight(distance, node.number("cubic_coeff_a", -0.75))
            : maximum(1 - distance, 0);
    if (node.flag("exclude_outside"))
      weights = where((taps >= 0) & (taps < s.from), weights, 0);
    if (antialiases || node.flag("exclude_outside"))
      weights = weights / sum(weights, 1, true);
    weights = weights.to(x.element());
    taps = taps.to(node.i64());

    if (antialiases) {
      Tensor windows = take(x, taps, s.axis);
      return sum(windows * alongAxis(weights, windows, s), s.axis + 1);
    }
    Tensor y;
    for (int64_t tap : llvm::seq(2 * support)) {
      auto column = [&](Tensor all) {
        return squeeze(slice(all, 1, tap, 1), 1);
      };
      Tensor term =
          take(x, column(taps), s.axis) * alongAxis(column(weights), x, s);
      y = y ? y + term : term;
    }
    return y;
  }

  Node &node;
  bool isOld;
  StringRef mode, transform, rounding;
  bool crops;
};

} // namespace

void addResize(Operators &ops) {
  for (StringRef name : {"Resize", "Upsample"})
    ops.add(name, 1, [](Node &node) { return Resizer(node).run(); });
}

} // namespace ferrule::onnx
