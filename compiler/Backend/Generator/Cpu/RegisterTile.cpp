#include "compiler/Backend/Generator/Cpu/RegisterTile.h"

#include "llvm/Support/FormatVariadic.h"

namespace ferrule::generator {
namespace {

constexpr int64_t unrolledSteps = 4;

/// The body of the function for one shape of tile and one set of strides.
void defineTile(CodeBuilder &k, ArrayRef<Val> arguments, int64_t rows,
                int64_t columns, const RegisterTile::Operands &model) {
  Type sumType = model.out.element;
  auto buffer = [&](unsigned i, const Buffer &like) {
    return Buffer{arguments[i], like.element, bytesOf(like.element)};
  };
  Buffer lhs = buffer(0, model.lhs), rhs = buffer(1, model.rhs),
         out = buffer(2, model.out);
  Expr depth = k.bind(arguments[3], {});
  Val accumulate = arguments[4];
  Buffer upcoming{arguments[5], k.builder.getI8Type(), 1};
  Expr upcomingStep = k.bind(arguments[6], {});

  int64_t width = registerLanes(k.target, sumType), vectors = columns / width;
  auto outAt = [&](int64_t i) {
    return i / vectors * model.outRowStride + i % vectors * width +
           lanes(width);
  };
  // Each block of the depth is summed from zero, which keeps long sums
  // accurate.
  Vals sums(rows * vectors,
            k.splat(Arithmetic::registerType(sumType), 0, width));

  auto step = [&](const Expr &at, ArrayRef<Val> partial) {
    Vals right, next;
    for (int64_t v : llvm::seq(vectors))
      right.push_back(k.arithmetic.convert(
          k.load(rhs, at * columns + v * width + lanes(width)), rhs.element,
          sumType));
    for (int64_t row : llvm::seq(rows)) {
      Val left =
          k.load(lhs, row * model.lhsRowStride + at * model.lhsDepthStride)
              .broadcast(width);
      for (int64_t v : llvm::seq(vectors))
        next.push_back(multiplyAdd(left, right[v], partial[row * vectors + v]));
    }
    return next;
  };
  sums = k.fold(depth / unrolledSteps, sums,
                [&](const Expr &i, ArrayRef<Val> partial) {
                  prefetch(k.address(upcoming, i * upcomingStep));
                  Vals next(partial);
                  for (int64_t j : llvm::seq(unrolledSteps))
                    next = step(i * unrolledSteps + j, next);
                  return next;
                });
  sums = k.fold(
      depth % unrolledSteps, sums, [&](const Expr &i, ArrayRef<Val> partial) {
        return step(depth / unrolledSteps * unrolledSteps + i, partial);
      });
  auto addEarlier = [&] {
    return llvm::map_to_vector<4>(llvm::seq(rows * vectors), [&](int64_t i) {
      return sums[i] + k.load(out, outAt(i));
    });
  };
  for (auto [i, total] :
       llvm::enumerate(k.choose(accumulate, addEarlier, [&] { return sums; })))
    k.store(out, outAt(i), total);
}

} // namespace

RegisterTile RegisterTile::of(const Target &target, Type accumulator,
                              bool narrow) {
  int64_t width = registerLanes(target, accumulator);
  if (narrow)
    return {12, width};
  return {6, width * (target.vectorRegisters() / 8)};
}

RegisterTile RegisterTile::orScheduled(Choices &choices, const Target &target,
                                       Type accumulator,
                                       const Expr &extent) const {
  constexpr int64_t mostVectors = 4, mostRows = 14;
  int64_t width = registerLanes(target, accumulator);
  Values widths = between(1, mostVectors);
  llvm::erase_if(widths,
                 [&](int64_t v) { return !extent.isMultipleOf(v * width); });
  int64_t vectors =
      choices.pick(vectorsParameter.name, columns / width, widths);
  // A row of the right operand and a left element are in registers too.
  int64_t room =
      std::min((target.vectorRegisters() - 1) / vectors - 1, mostRows);
  return {choices.pick(rowsParameter.name,
                       vectors * width == columns ? rows : room,
                       between(1, room)),
          vectors * width};
}

void RegisterTile::multiply(CpuKernel &k, const Operands &operands,
                            const Expr &count, std::optional<int64_t> leftover,
                            Around around) const {
  // Each tile fetches its share of what is upcoming, at most a line at a time.
  Expr tiles = ceilDiv(leftover ? Expr(count.bounds().max) : count, rows);
  int64_t turns =
      std::max<int64_t>(operands.depth.bounds().max / unrolledSteps, 1);
  Expr stride =
      operands.upcoming ? ceilDiv(operands.upcomingBytes, tiles * turns) : 0;
  stride = stride.isConstant() ? std::min<int64_t>(stride.constantTerm(), 64)
                               : k.minimum(stride, 64);
  Buffer upcoming{operands.upcoming ? operands.upcoming : operands.rhs.pointer,
                  k.builder.getI8Type(), 1};

  auto call = [&](int64_t height, const Expr &first) {
    std::string name = llvm::formatv(
        "tile_{0}x{1}_{2}_{3}_{4}_{5}_{6}", height, columns,
        spell(operands.out.element), spell(operands.rhs.element),
        operands.lhsRowStride, operands.lhsDepthStride, operands.outRowStride);
    k.callShared(name,
                 {k.address(operands.lhs, first * operands.lhsRowStride),
                  operands.rhs.pointer,
                  k.address(operands.out, first * operands.outRowStride),
                  k.emit(operands.depth), operands.accumulate,
                  k.address(upcoming, first / rows * turns * stride),
                  k.emit(stride)},
                 [&](CodeBuilder &callee, ArrayRef<Val> arguments) {
                   defineTile(callee, arguments, height, columns, operands);
                 });
  };
  k.forEach(ceilDiv(count, rows), [&](const Expr &tile) {
    Expr first = tile * rows,
         height = leftover == 0 ? Expr(rows) : k.minimum(count - first, rows);
    auto dispatch = [&] {
      for (int64_t each :
           llvm::seq_inclusive<int64_t>(1, std::min(rows, count.bounds().max)))
        if (each == rows || leftover.value_or(each) == each)
          k.when(equal(k.emit(height), static_cast<double>(each)),
                 [&] { call(each, first); });
    };
    around ? around(first, height, dispatch) : dispatch();
  });
}

} // namespace ferrule::generator
