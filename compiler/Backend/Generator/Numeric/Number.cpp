#include "compiler/Backend/Generator/Numeric/Number.h"

#include "compiler/Dialect/Ferrule/FerruleOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace ferrule::generator {
namespace {

Number zip(const Number &a, const Number &b,
           function_ref<Val(Val, Val)> function) {
  Number result = a;
  for (auto [part, other] : llvm::zip_equal(result.parts, b.parts))
    part = function(part, other);
  return result;
}

Val magnitude(Val x) { return x.apply<math::AbsFOp>(); }

/// Lane `i` is lane `source(i)` of `a` and `b` in a row.
Val shuffle(Val a, Val b, int64_t count,
            function_ref<int64_t(int64_t)> source) {
  auto pick = [&](int64_t i) {
    return i < a.lanes() ? a.lane(i) : b.lane(i - a.lanes());
  };
  auto mask = llvm::map_to_vector(llvm::seq(count), source);
  if (count == 1 || !a.isVector())
    return concatenate(llvm::map_to_vector(mask, pick));
  return {a.builder(), vector::ShuffleOp::create(a.builder(), a, b, mask)};
}

/// Pads the rows to a square. Each round then swaps the blocks off the diagonal
/// at one size, by shuffles that are single instructions or nearly.
Vals transposeLanes(ArrayRef<Val> rows) {
  int64_t count = std::ssize(rows), width = rows.front().lanes();
  int64_t size = powerOfTwoAbove(std::max(count, width));
  Vals square;
  for (int64_t i : llvm::seq(size))
    square.push_back(shuffle(rows[i % count], rows[i % count], size,
                             [&](int64_t lane) { return lane % width; }));
  for (int64_t block = size / 2; block > 0; block /= 2) {
    for (int64_t i : llvm::seq(size)) {
      if ((i & block) != 0)
        continue;
      Val upper = square[i], lower = square[i + block];
      for (int64_t shift : {int64_t{0}, block})
        square[i + shift] = shuffle(upper, lower, size, [&](int64_t lane) {
          return ((lane & block) != 0 ? size + lane - block : lane) + shift;
        });
    }
  }
  return llvm::map_to_vector<4>(ArrayRef(square).take_front(width),
                                [&](Val row) { return row.slice(0, count); });
}

} // namespace

Number Number::map(function_ref<Val(Val)> function) const {
  return Number(llvm::map_to_vector(parts, function));
}

Number Number::like(Val x) const {
  return isComplex() ? Number(x, x.literal(0.0)) : Number(x);
}

Number operator+(const Number &a, const Number &b) {
  return zip(a, b, [](Val x, Val y) { return x + y; });
}

Number operator-(const Number &a, const Number &b) {
  return zip(a, b, [](Val x, Val y) { return x - y; });
}

Number operator*(const Number &a, const Number &b) {
  if (!a.isComplex())
    return Number(a.re() * b.re());
  return {multiplyAdd(a.re(), b.re(), -(a.im() * b.im())),
          multiplyAdd(a.re(), b.im(), a.im() * b.re())};
}

/// The divisor is scaled first, so that its square cannot overflow.
Number operator/(const Number &a, const Number &b) {
  if (!a.isComplex())
    return Number(a.re() / b.re());
  Val scale = greater(magnitude(b.re()), magnitude(b.im()));
  Number direction = conjugate(b.map([&](Val x) { return x / scale; }));
  Val divisor = (b * direction).re();
  return (a * direction).map([&](Val x) { return x / divisor; });
}

Number conjugate(const Number &z) {
  return z.isComplex() ? Number(z.re(), -z.im()) : z;
}

Number subtractProduct(const Number &c, const Number &a, const Number &b) {
  Val re = multiplyAdd(-a.re(), b.re(), c.re());
  if (!c.isComplex())
    return Number(re);
  return {multiplyAdd(a.im(), b.im(), re),
          multiplyAdd(-a.im(), b.re(), multiplyAdd(-a.re(), b.im(), c.im()))};
}

Number select(Val condition, const Number &ifTrue, const Number &ifFalse) {
  return zip(ifTrue, ifFalse,
             [&](Val x, Val y) { return select(condition, x, y); });
}

Val sizeOf(const Number &z) {
  Val size = magnitude(z.re());
  return z.isComplex() ? size + magnitude(z.im()) : size;
}

Numbers foldNumbers(CodeBuilder &code, const Expr &count,
                    ArrayRef<Number> initial,
                    function_ref<Numbers(Expr, ArrayRef<Number>)> body) {
  auto flatten = [](ArrayRef<Number> numbers) {
    Vals parts;
    for (const Number &z : numbers)
      llvm::append_range(parts, z.parts);
    return parts;
  };
  auto group = [size = initial.front().parts.size()](ArrayRef<Val> parts) {
    Numbers numbers;
    for (; !parts.empty(); parts = parts.drop_front(size))
      numbers.emplace_back(parts.take_front(size));
    return numbers;
  };
  return group(code.fold(count, flatten(initial),
                         [&](const Expr &i, ArrayRef<Val> state) {
                           return flatten(body(i, group(state)));
                         }));
}

Number loadNumber(Kernel &k, Value tensor, ArrayRef<Expr> index) {
  auto withPart = [&](int64_t part) {
    Index whole(index);
    whole.emplace_back(part);
    return whole;
  };
  auto partOf = [&](int64_t part) {
    return k.elements.at(tensor, withPart(part)).broadcast(widthOf(index));
  };
  if (shapeOf(tensor).back() == 1)
    return Number(partOf(0));
  auto re = k.elements.locate(tensor, withPart(0));
  auto im = k.elements.locate(tensor, withPart(1));
  if (!re || !im || im->position != re->position + 1 ||
      !re->position.isMultipleOf(2))
    return {partOf(0), partOf(1)};
  return loadNumber(k, re->buffer, 2, re->position / 2).map([&](Val x) {
    return x.broadcast(widthOf(index));
  });
}

Number loadNumber(CodeBuilder &code, const Buffer &buffer, int64_t parts,
                  const Expr &position) {
  if (parts == 1)
    return Number(code.load(buffer, position));
  int64_t width = widthOf(position);
  bool isReversed = laneStride(position) == -1;
  if (width > 1 && laneStride(position) != 1 && !isReversed)
    return {code.load(buffer, position * 2),
            code.load(buffer, position * 2 + 1)};
  Val both =
      code.load(buffer, atLane(position, isReversed ? width - 1 : 0) * 2 +
                            lanes(2 * width));
  auto partOf = [&](int64_t part) {
    return shuffle(both, both, width, [&](int64_t lane) {
      return (isReversed ? width - 1 - lane : lane) * 2 + part;
    });
  };
  return {partOf(0), partOf(1)};
}

void storeNumber(CodeBuilder &code, const Buffer &buffer, const Expr &position,
                 const Number &z) {
  if (!z.isComplex())
    return code.store(buffer, position, z.re());
  int64_t width = widthOf(position);
  Val both =
      shuffle(z.re().broadcast(width), z.im().broadcast(width), 2 * width,
              [&](int64_t lane) { return lane % 2 * width + lane / 2; });
  int64_t run = laneStride(position) == 1 ? width : 1;
  for (int64_t lane = 0; lane < width; lane += run)
    code.store(buffer, atLane(position, lane) * 2 + lanes(2 * run),
               both.slice(2 * lane, 2 * run));
}

Numbers transposeLanes(ArrayRef<Number> rows) {
  Numbers columns(rows.front().re().lanes());
  for (size_t part : llvm::seq(rows.front().parts.size())) {
    Vals turned = transposeLanes(llvm::map_to_vector(
        rows, [&](const Number &z) { return z.parts[part]; }));
    for (auto [column, value] : llvm::zip_equal(columns, turned))
      column.parts.push_back(value);
  }
  return columns;
}

void forEachSpan(CodeBuilder &code, int64_t count, int64_t size,
                 function_ref<void(Expr)> body) {
  code.forEach(ceilDiv(count, size), [&](const Expr &i) {
    body(code.minimum(i * size, count - size));
  });
}

} // namespace ferrule::generator
