#include "compiler/Import/Tensors/KnownValues.h"

#include "compiler/Support/CheckLimits.h"
#include "compiler/Support/Extremes.h"
#include "compiler/Support/ModestExpr.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

namespace ferrule::tensors {
namespace {

using namespace stablehlo;
using Size = std::optional<Expr>;
using Number = std::optional<double>;

int64_t countOf(Value value) { return elementCount(value).constantTerm(); }

int64_t positionOf(const Index &index, Value value) {
  return linearize(index, shapeOf(value)).constantTerm();
}

/// A malformed model may have negative sizes, or too many elements to count.
bool isSmall(RankedTensorType type) {
  return type.hasStaticShape() &&
         ferrule::countOf(type) <= KnownValues::mostElements;
}

/// Whether an integer of this type holds `value` without wrapping.
bool holds(Type type, const Expr &value) {
  if (std::optional<int64_t> number = value.constant())
    return isInRange(*number, type);
  // Models keep sizes in 32 bits on the understanding that they fit.
  return type.isInteger(1) ||
         (type.getIntOrFloatBitWidth() >= 32 && !isNatural(type));
}

double roundTo(Type type, double number) {
  APFloat value(number);
  bool inexact = false;
  value.convert(cast<FloatType>(type).getFloatSemantics(),
                APFloat::rmNearestTiesToEven, &inexact);
  return value.convertToDouble();
}

template <typename T> bool compare(CompareOp op, T a, T b) {
  using enum ComparisonDirection;
  ComparisonDirection direction = op.getComparisonDirection();
  return a == b  ? llvm::is_contained({EQ, GE, LE}, direction)
         : a < b ? llvm::is_contained({NE, LT, LE}, direction)
         : a > b ? llvm::is_contained({NE, GT, GE}, direction)
                 : direction == NE;
}

/// Only what every device rounds alike. Zeros and NaNs need more care than a
/// maximum takes here.
Number onNumbers(Operation *op, double a, double b) {
  bool areOrdered = a < b || a > b || (a == b && a != 0);
  return TypeSwitch<Operation *, Number>(op)
      .Case([&](AddOp) { return a + b; })
      .Case([&](SubtractOp) { return a - b; })
      .Case([&](MulOp) { return a * b; })
      .Case([&](DivOp) { return a / b; })
      .Case([&](MaxOp) { return areOrdered ? std::max(a, b) : a + b; })
      .Case([&](MinOp) { return areOrdered ? std::min(a, b) : -(-a - b); })
      .Case([&](NegOp) { return -a; })
      .Case([&](AbsOp) { return std::abs(a); })
      .Case([&](SqrtOp) { return std::sqrt(a); })
      .Case([&](FloorOp) { return std::floor(a); })
      .Case([&](CeilOp) { return std::ceil(a); })
      .Case([&](RoundNearestEvenOp) { return std::nearbyint(a); })
      .Case([&](ConvertOp) { return a; })
      .Case([&](CompareOp c) { return compare(c, a, b) ? 1.0 : 0.0; })
      .Default(std::nullopt);
}

/// On any two 64-bit integers, such as the ends that mean "all" in a slice.
Size onConstants(Operation *op, int64_t a, int64_t b) {
  auto fitting = [](__int128 x) {
    return x == static_cast<int64_t>(x) ? Size(static_cast<int64_t>(x))
                                        : std::nullopt;
  };
  __int128 wide = a;
  return TypeSwitch<Operation *, Size>(op)
      .Case([&](AddOp) { return fitting(wide + b); })
      .Case([&](SubtractOp) { return fitting(wide - b); })
      .Case([&](MulOp) { return fitting(wide * b); })
      .Case([&](DivOp) { return b ? fitting(wide / b) : std::nullopt; })
      .Case([&](RemOp) { return b ? fitting(wide % b) : std::nullopt; })
      .Case([&](NegOp) { return fitting(-wide); })
      .Case([&](AbsOp) { return fitting(std::max(wide, -wide)); })
      .Case([&](SignOp) { return (a > 0) - (a < 0); })
      .Case([&](MaxOp) { return std::max(a, b); })
      .Case([&](MinOp) { return std::min(a, b); })
      .Case([&](AndOp) { return a & b; })
      .Case([&](OrOp) { return a | b; })
      .Case([&](XorOp) { return a ^ b; })
      .Case([&](CompareOp c) { return compare(c, a, b); })
      .Default(std::nullopt);
}

/// `number` as an element of `type`.
Element elementOf(double number, Type type) {
  bool isExact = std::abs(number) < 0x1p53;
  if (type.isInteger(1))
    return {Expr(number != 0)};
  if (isa<IntegerType>(type))
    return {isExact ? Size(static_cast<int64_t>(number)) : std::nullopt};
  if (!type.isF16() && !type.isBF16() && !type.isF32() && !type.isF64())
    return {};
  return {std::nullopt, roundTo(type, number)};
}

/// A size, or a float that is a whole number.
Size wholeOf(const Element &x) {
  if (x.number && std::abs(*x.number) < 0x1p31 &&
      *x.number == std::trunc(*x.number))
    return static_cast<int64_t>(*x.number);
  return x.size;
}

Elements elementsOf(ConstantOp op) {
  Elements result;
  Type type = getElementTypeOrSelf(op);
  if (auto integers = dyn_cast<DenseIntElementsAttr>(op.getValue())) {
    bool isUnsigned = isNatural(type);
    for (const APInt &x : integers)
      result.push_back({isUnsigned ? static_cast<int64_t>(x.getZExtValue())
                                   : x.getSExtValue()});
  } else if (auto floats = dyn_cast<DenseFPElementsAttr>(op.getValue())) {
    for (const APFloat &x : floats)
      result.push_back({std::nullopt, x.convertToDouble()});
  }
  return result;
}

} // namespace

std::shared_ptr<const Elements> KnownValues::lookup(Value value) {
  auto type = cast<RankedTensorType>(value.getType());
  if (!isSmall(type))
    return nullptr;
  if (auto found = cache.find(value); found != cache.end())
    return found->second;

  Operation *op = value.getDefiningOp();
  Elements result;
  if (op && op->getNumResults() == 1 && type.getNumElements() != 0)
    result = evaluate(op);
  result.resize(type.getNumElements());
  for (auto [position, element] : llvm::enumerate(result)) {
    if (element.size && type.getElementType().isInteger() &&
        !holds(type.getElementType(), *element.size))
      element = {};
    if (element.size || element.number || element.source)
      continue;
    element = {{}, {}, value, static_cast<int64_t>(position)};
    if (auto read = reads.find({value, position}); read != reads.end())
      element = {read->second};
  }
  return cache[value] = std::make_shared<const Elements>(std::move(result));
}

std::shared_ptr<const Elements> KnownValues::asSizes(Value value,
                                                     GraphBuilder &g) const {
  KnownValues eager(sizes);
  eager.builder = &g;
  eager.reads = reads;
  return eager.lookup(value);
}

/// No elements if nothing is known.
Elements KnownValues::evaluate(Operation *op) {
  Value result = op->getResult(0);
  if (isElementwise(op)) {
    auto operands = llvm::map_to_vector(op->getOperands(),
                                        [&](Value x) { return lookup(x); });
    if (llvm::is_contained(operands, nullptr))
      return {};
    return llvm::map_to_vector<4>(llvm::seq(countOf(result)), [&](int64_t i) {
      return compute(op, llvm::map_to_vector<3>(operands, [&](const auto &x) {
                       return (*x)[x->size() == 1 ? 0 : i];
                     }));
    });
  }
  Shape from = op->getNumOperands() ? shapeOf(op->getOperand(0)) : Shape();
  return TypeSwitch<Operation *, Elements>(op)
      .Case([](ConstantOp constant) { return elementsOf(constant); })
      .Case([](SizeOp size) {
        return Elements{{size.getValue().getSizes().front()}};
      })
      .Case([&](IotaOp iota) {
        return llvm::map_to_vector<4>(
            llvm::seq(countOf(result)), [&](int64_t i) {
              Expr at =
                  delinearize(i, shapeOf(result))[iota.getIotaDimension()];
              return elementOf(static_cast<double>(at.constantTerm()),
                               getElementTypeOrSelf(result));
            });
      })
      .Case([&](ReshapeOp reshape) {
        auto operand = lookup(reshape.getOperand());
        return operand ? *operand : Elements();
      })
      .Case([&](BroadcastInDimOp broadcast) {
        return rearrange(op, [&](const Index &at) {
          Index index = permute(at, broadcast.getBroadcastDimensions());
          for (auto [coordinate, size] : llvm::zip(index, from))
            coordinate = coordinate % size;
          return index;
        });
      })
      .Case([&](TransposeOp transpose) {
        return rearrange(op, [&](const Index &at) {
          return permute(at, inverse(transpose.getPermutation()));
        });
      })
      .Case([&](SliceOp slice) {
        return rearrange(op, [&](Index at) {
          for (auto [coordinate, start, step] :
               llvm::zip(at, slice.getStartIndices(), slice.getStrides()))
            coordinate = coordinate * step + start;
          return at;
        });
      })
      .Case([&](ReverseOp reverse) {
        return rearrange(op, [&](Index at) {
          for (int64_t axis : reverse.getDimensions())
            at[axis] = from[axis] - 1 - at[axis];
          return at;
        });
      })
      .Case([&](ConcatenateOp joined) { return concatenate(joined); })
      .Case([&](GatherOp gathered) { return gather(gathered); })
      .Case([&](ReduceOp reduced) { return reduce(reduced); })
      .Default(Elements());
}

/// Each element comes from the first operand, at `sourceOf` its index.
Elements KnownValues::rearrange(Operation *op,
                                function_ref<Index(Index)> sourceOf) {
  Value operand = op->getOperand(0), result = op->getResult(0);
  auto elements = lookup(operand);
  if (!elements || elements->empty())
    return {};
  return llvm::map_to_vector<4>(llvm::seq(countOf(result)), [&](int64_t i) {
    int64_t at = positionOf(sourceOf(delinearize(i, shapeOf(result))), operand);
    return at >= 0 && at < std::ssize(*elements) ? (*elements)[at] : Element();
  });
}

Elements KnownValues::concatenate(ConcatenateOp op) {
  Shape shape = shapeOf(op.getResult());
  int64_t runs =
      product(ArrayRef(shape).take_front(op.getDimension())).constantTerm();
  Elements result;
  for (int64_t run : llvm::seq(runs)) {
    for (Value input : op.getInputs()) {
      auto part = lookup(input);
      if (!part)
        return {};
      size_t length = part->size() / runs;
      llvm::append_range(result, ArrayRef(*part).slice(run * length, length));
    }
  }
  return result;
}

Elements KnownValues::gather(GatherOp op) {
  Value starts = op.getStartIndices();
  auto indices = lookup(starts);
  if (!indices || !llvm::all_of(*indices, [](const Element &index) {
        return index.size && index.size->isConstant();
      }))
    return {};
  GatherDimensionNumbersAttr dims = op.getDimensionNumbers();
  Shape shape = shapeOf(op.getOperand());
  Axes dropped(dims.getCollapsedSliceDims());
  llvm::append_range(dropped, dims.getOperandBatchingDims());
  int64_t vectorAxis = dims.getIndexVectorDim();
  bool hasVector = vectorAxis < rankOf(starts);
  return rearrange(op, [&](const Index &at) {
    Index index(shape.size());
    for (auto [axis, offset] :
         llvm::zip(axesExcept(shape.size(), dropped), dims.getOffsetDims()))
      index[axis] = at[offset];
    Index batch = permute(at, axesExcept(at.size(), dims.getOffsetDims()));
    if (hasVector)
      batch.insert(batch.begin() + vectorAxis, 0);
    for (auto [axis, partner] : llvm::zip(dims.getOperandBatchingDims(),
                                          dims.getStartIndicesBatchingDims()))
      index[axis] = batch[partner];
    for (auto [component, axis] : llvm::enumerate(dims.getStartIndexMap())) {
      if (hasVector)
        batch[vectorAxis] = static_cast<int64_t>(component);
      int64_t start =
          (*indices)[positionOf(batch, starts)].size->constantTerm();
      int64_t last = shape[axis].constantTerm() - op.getSliceSizes()[axis];
      index[axis] = index[axis] + std::max<int64_t>(std::min(start, last), 0);
    }
    return index;
  });
}

Elements KnownValues::reduce(ReduceOp op) {
  Block &body = op.getBody().front();
  Value input = op.getInputs().front(), result = op.getResult(0);
  auto elements = lookup(input), initial = lookup(op.getInitValues().front());
  if (!elements || body.getOperations().size() != 2 ||
      !llvm::equal(body.front().getOperands(), body.getArguments()))
    return {};
  Axes kept = axesExcept(rankOf(input), op.getDimensions());
  Elements totals(countOf(result), initial->front());
  for (auto [i, element] : llvm::enumerate(*elements)) {
    Index at = delinearize(static_cast<int64_t>(i), shapeOf(input));
    Element &total = totals[positionOf(permute(at, kept), result)];
    total = compute(&body.front(), {total, element});
  }
  return totals;
}

Element KnownValues::compute(Operation *op, ArrayRef<Element> operands) {
  Type from = getElementTypeOrSelf(op->getOperand(0));
  Type type = getElementTypeOrSelf(op->getResult(0));
  const Element &a = operands.front(), &b = operands.back();
  if (isa<SelectOp>(op)) {
    if (a.size && a.size->isConstant())
      return operands[*a.size == 0 ? 2 : 1];
    bool areSizes = a.size && operands[1].size && b.size &&
                    isModest(*operands[1].size) && isModest(*b.size);
    return {areSizes ? choose(*a.size - 1, *operands[1].size, *b.size)
                     : Size()};
  }
  if (operands.size() > 2)
    return {};
  if (a.number && b.number) {
    Number number = onNumbers(op, *a.number, *b.number);
    return number ? elementOf(*number, type) : Element();
  }
  if (isa<ConvertOp>(op) && from.isSignlessInteger(32) && type.isInteger(64))
    return a;
  if (isa<AndOp, OrOp>(op) && type.isInteger(1))
    for (const Element &operand : operands)
      if (operand.size == Expr(isa<OrOp>(op)))
        return operand;

  Size x = wholeOf(a), y = wholeOf(b);
  if (!x || !y)
    return {};
  if (isa<FloatType>(type)) {
    if (isa<ConvertOp>(op) && x->isConstant() && isModest(*x))
      return elementOf(static_cast<double>(x->constantTerm()), type);
    if (!builder || (!type.isF32() && !type.isF64()) ||
        (isa<DivOp, RemOp>(op) && *y != 1))
      return {};
  }
  if (isa<ConvertOp, FloorOp, CeilOp>(op) && !type.isInteger(1))
    return {x};
  if (type.isInteger(1) && isa<NotOp>(op))
    return {1 - *x};
  if (x->isConstant() && y->isConstant() && !isa<ConvertOp>(op))
    return {onConstants(op, x->constantTerm(), y->constantTerm())};
  return {isModest(*x) && isModest(*y) ? onSizes(op, *x, *y) : std::nullopt};
}

/// `test >= 0 ? a : b`.
Size KnownValues::choose(const Expr &test, const Expr &a, const Expr &b) {
  return builder ? sizes.choose(*builder, test, a, b)
                 : sizes.decide(test, a, b);
}

Size KnownValues::onSizes(Operation *op, const Expr &a, const Expr &b) {
  auto ifEqual = [&](const Expr &other, int64_t ifSo) -> Size {
    if (a == other || sizes.proves(a - other - 1) ||
        sizes.proves(other - a - 1))
      return a == other ? ifSo : 1 - ifSo;
    return builder ? Size(sizes.ifEqual(*builder, a, other, ifSo, 1 - ifSo))
                   : std::nullopt;
  };
  // Expr rounds a quotient down, and StableHLO towards zero.
  auto truncating = [&](auto floored) -> Size {
    if (!sizes.proves(b - 1))
      return std::nullopt;
    return choose(a, floored(a, b), floored(a * -1, b) * -1);
  };
  if (getElementTypeOrSelf(op->getOperand(0)).isInteger(1) &&
      isa<AndOp, OrOp, AddOp>(op))
    return isa<AndOp>(op) ? a * b : a + b - a * b;
  return TypeSwitch<Operation *, Size>(op)
      .Case([&](AddOp) { return a + b; })
      .Case([&](SubtractOp) { return a - b; })
      .Case([&](MulOp) { return a * b; })
      .Case([&](NegOp) { return a * -1; })
      .Case([&](DivOp) { return truncating(std::divides<>()); })
      .Case([&](RemOp) { return truncating(std::modulus<>()); })
      .Case([&](MaxOp) { return choose(a - b, a, b); })
      .Case([&](MinOp) { return choose(b - a, a, b); })
      .Case([&](AbsOp) { return choose(a, a, a * -1); })
      .Case([&](ConvertOp) { return ifEqual(0, 0); })
      .Case([&](CompareOp comparison) -> Size {
        using enum ComparisonDirection;
        ComparisonDirection direction = comparison.getComparisonDirection();
        if (direction == EQ || direction == NE)
          return ifEqual(b, direction == EQ);
        Expr margin = direction == GE || direction == GT ? a - b : b - a;
        return choose(margin - (direction == GT || direction == LT), 1, 0);
      })
      .Default(std::nullopt);
}

} // namespace ferrule::tensors
