// rng and rng_bit_generator, by Threefry-2x32 and Philox-4x32 from Salmon et
// al., "Parallel Random Numbers: As Easy as 1, 2, 3". The state is a key and a
// counter. The specification leaves open which counter gives which element;
// here it is as in XLA, so that a seeded program draws the same numbers.

#include "compiler/Calls/Calls.h"
#include "compiler/Dialect/Stablehlo/Seed.h"
#include "compiler/Expand/Expansions.h"

#include <numbers>

namespace ferrule::expand {
namespace {

using namespace stablehlo;

using Words = SmallVector<Term, 4>;

Term operator^(const Term &a, const Term &b) {
  return Term::combine<XorOp>(a, b);
}
Term operator<<(const Term &a, const Term &b) {
  return Term::combine<ShiftLeftOp>(a, b);
}

Type unsignedType(const Term &near, unsigned width) {
  return IntegerType::get(near.element().getContext(), width,
                          IntegerType::Unsigned);
}
Term low(const Term &x) { return x.convert(unsignedType(x, 32)); }
Term high(const Term &x) { return low(x >> 32); }
Term widen(const Term &x) { return x.convert(unsignedType(x, 64)); }

Words threefryBlock(const Term &key, const Term &counter) {
  auto [a, b] = threefry({low(key), high(key)}, {low(counter), high(counter)});
  return {a, b};
}

Words philox(const Term &key, const Term &lower, const Term &upper) {
  Words x = {low(lower), high(lower), low(upper), high(upper)};
  Term first = low(key), second = high(key);
  for (int round = 0; round < 10; ++round) {
    Term p = widen(x[0]) * 0xD2511F53, q = widen(x[2]) * 0xCD9E8D57;
    x = {high(q) ^ x[1] ^ first, low(q), high(p) ^ x[3] ^ second, low(p)};
    first = first + 0x9E3779B9;
    second = second + 0xBB67AE85;
  }
  return x;
}

/// Threefry's two words of a block are neighbours along the first dimension of
/// even size, or else the longest.
std::optional<int64_t> pairedAxis(const Shape &shape) {
  int64_t longest = 0;
  for (int64_t axis : axesUpTo(shape.size())) {
    if (shape[axis].isMultipleOf(2))
      return axis;
    if (!shape[axis].isConstant())
      return std::nullopt;
    if (shape[axis].constantTerm() > shape[longest].constantTerm())
      longest = axis;
  }
  return longest;
}

/// Bits of the model's next stream, which the runtime chooses.
Term draw(Graph &g, RngOp op, unsigned width) {
  auto word = [&](unsigned bits) {
    return g.builder.getIntegerType(bits, /*isSigned=*/false);
  };
  Type state = tensorOf({3}, word(64));
  BuiltinCall next{.name = "random.next_state", .hasSideEffect = true};
  Term start =
      g.term(next.create(g.builder, g.getLoc(), state, {}).getResult(0));
  if (auto seed = op->getAttrOfType<IntegerAttr>(seedAttrName))
    start = start + static_cast<double>(seed.getInt());
  auto bits = RngBitGeneratorOp::create(g.builder, state,
                                        tensorOf(shapeOf(op), word(width)),
                                        RngAlgorithm::PHILOX, start.value());
  Values values = expand(g, bits);
  bits.erase();
  return g.term(values[1]);
}

/// Evenly spaced numbers in [0, 1), as many as f32 or f64 can tell apart.
Term drawFraction(Graph &g, RngOp op, FloatType type) {
  int digits = static_cast<int>(type.getFPMantissaWidth());
  Term bits = draw(g, op, type.getWidth());
  return (bits >> (type.getWidth() - digits)).convert(type) *
         std::ldexp(1, -digits);
}

} // namespace

WordPair threefry(const WordPair &key, const WordPair &counter) {
  constexpr int rotations[2][4] = {{13, 15, 26, 6}, {17, 29, 16, 24}};
  Words keys = {key.first, key.second, key.first ^ key.second ^ 0x1BD11BDA};
  Term a = counter.first + keys[0], b = counter.second + keys[1];
  for (int group : llvm::seq(5)) {
    for (int bits : rotations[group % 2]) {
      a = a + b;
      b = ((b << bits) | (b >> (32 - bits))) ^ a;
    }
    a = a + keys[(group + 1) % 3];
    b = b + keys[(group + 2) % 3] + (group + 1);
  }
  return {a, b};
}

Values expand(Graph &g, RngOp op) {
  Shape shape = shapeOf(op);
  Type element = elementOf(op);
  auto spread = [&](Value x, Type type) {
    return g.term(g.broadcast(g.convert(x, type), shape, {}));
  };
  if (isa<IntegerType>(element)) {
    Term bits = draw(g, op, 64);
    Term a = spread(op.getA(), bits.element()),
         b = spread(op.getB(), bits.element());
    return {(a + Term::combine<RemOp>(bits, b - a)).convert(element).value()};
  }
  if (!isa<FloatType>(element))
    return {};
  FloatType wide =
      element.isF64() ? g.builder.getF64Type() : g.builder.getF32Type();
  Term a = spread(op.getA(), wide), b = spread(op.getB(), wide);
  Term u = drawFraction(g, op, wide);
  if (op.getRngDistribution() == RngDistribution::NORMAL) {
    // Box and Muller's transform.
    Term angle = drawFraction(g, op, wide) * (2 * std::numbers::pi);
    return {
        (a + b * sqrt(log1p(-u) * -2) * cos(angle)).convert(element).value()};
  }
  // Halves keep the width finite. What rounds up to `b` wraps round to `a`.
  Term half = u * (b * 0.5 - a * 0.5), x = (a + half + half).convert(element);
  return {select(x.convert(wide) < b, x, spread(op.getA(), element)).value()};
}

Values expand(Graph &g, RngBitGeneratorOp op) {
  Value state = op.getInitialState(), output = op.getOutput();
  bool isThreefry = op.getRngAlgorithm() == RngAlgorithm::THREE_FRY;
  int64_t stateSize = shapeOf(state)[0].constant().value_or(0);
  if (!elementOf(state).isInteger(64) || !elementOf(output).isIntOrFloat() ||
      stateSize < 2 || stateSize > (isThreefry ? 2 : 3))
    return {};

  // The blocks fill `shape`, with the elements of each in a row along `axis`.
  unsigned width = elementOf(output).getIntOrFloatBitWidth();
  int64_t perBlock = (isThreefry ? 2 : 4) / (width == 64 ? 2 : 1), axis = 0;
  Shape shape = {elementCount(output)};
  if (isThreefry && perBlock == 2 && rankOf(output) > 1) {
    shape = shapeOf(output);
    std::optional<int64_t> paired = pairedAxis(shape);
    if (!paired)
      return {};
    axis = *paired;
  }
  Shape blocks = shape, padded = shape;
  blocks[axis] = ceilDiv(shape[axis], perBlock);
  padded[axis] = blocks[axis] * perBlock;

  Type u64 = g.builder.getIntegerType(64, /*isSigned=*/false);
  auto word = [&](int64_t i, const Shape &over) {
    Value scalar = g.reshape(g.sliceAlong(state, 0, i, 1), {});
    return g.term(g.broadcast(g.convert(scalar, u64), over, {}));
  };
  // Philox counts in 128 bits. A state of two words lends its key as the upper.
  auto advance = [&](Value steps) -> Words {
    Shape over = shapeOf(steps);
    Term lower = word(1, over) + g.term(steps);
    return {word(0, over), lower,
            word(2 % stateSize, over) + (lower < g.term(steps)).convert(u64)};
  };
  Words at = advance(g.reshape(g.iota({product(blocks)}, u64, 0), blocks));
  Words words =
      isThreefry ? threefryBlock(at[0], at[1]) : philox(at[0], at[1], at[2]);

  Values elements;
  for (ArrayRef rest = words; !rest.empty();
       rest = rest.drop_front(width == 64 ? 2 : 1)) {
    Term bits = width == 64 ? widen(rest[0]) | (widen(rest[1]) << 32)
                            : rest[0].convert(unsignedType(rest[0], width));
    elements.push_back(bits.bitcast(elementOf(output)).value());
  }
  Value all = g.reshape(g.stack(elements, axis + 1), padded);

  Words end = advance(g.size(product(blocks), u64));
  Values next;
  for (const Term &x : ArrayRef(end).take_front(stateSize))
    next.push_back(x.convert(elementOf(state)).value());
  return {g.stack(next, 0),
          g.reshape(g.sliceAlong(all, axis, 0, shape[axis]), shapeOf(output))};
}

} // namespace ferrule::expand
