#include "compiler/Backend/Generator/Core/Elemental.h"

#include "compiler/Backend/Generator/Core/LoopingOps.h"
#include "compiler/Backend/Generator/Core/ScalarRegions.h"
#include "compiler/Backend/Generator/Core/SelectingOps.h"
#include "compiler/Dialect/Fused/FusedOps.h"
#include "compiler/Dialect/Stablehlo/StablehloOps.h"
#include "compiler/Plan/Indexing.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

namespace ferrule::generator {
namespace {

using namespace stablehlo;

DenseElementsAttr splatValue(Operation *op) {
  auto constant = dyn_cast<ConstantOp>(op);
  return constant ? dyn_cast<SplatElementsAttr>(constant.getValue())
                  : DenseElementsAttr();
}

} // namespace

Type accumulatorType(Type element) {
  if (element.isInteger(1) || element.getIntOrFloatBitWidth() > 32)
    return element;
  if (isa<FloatType>(element))
    return fused::accumulatorOf(element);
  return IntegerType::get(element.getContext(), 32,
                          cast<IntegerType>(element).getSignedness());
}

bool Elemental::loops(Operation *op) {
  return isa<ReduceOp, ReduceWindowOp, DotGeneralOp, ConvolutionOp>(op);
}

bool Elemental::canApply(Region &region) {
  return llvm::all_of(region.front().without_terminator(), [](Operation &op) {
    if (isa<WhileOp>(op))
      return op.getNumResults() > 0 &&
             llvm::all_of(op.getRegions(), canApply) &&
             llvm::all_of(op.getResults(),
                          [](Value state) { return elementCount(state) == 1; });
    return (Arithmetic::supports(&op) || splatValue(&op) || isView(&op)) &&
           elementCount(op.getResult(0)) == 1;
  });
}

bool Elemental::supports(Operation *op) {
  if (!llvm::all_of(op->getRegions(), canApply))
    return false;
  return Arithmetic::supports(op) || isView(op) || loops(op) ||
         isa<ConstantOp, IotaOp, SizeOp, PadOp, ConcatenateOp, GatherOp,
             DynamicSliceOp, BitcastConvertOp>(op);
}

void Elemental::fix(Value tensor, Val value) { fixed[tensor] = value; }

void Elemental::remember(Value tensor, ArrayRef<Expr> index, Val value) {
  known[tensor][linearize(index, shapeOf(tensor))] = value;
}

Val Elemental::at(Value tensor, ArrayRef<Expr> given) {
  if (Val value = fixed.lookup(tensor))
    return value;
  Shape shape = shapeOf(tensor);
  Index index(given);
  for (auto [coordinate, size] : llvm::zip_equal(index, shape))
    if (size == 1)
      coordinate = 0;
  Expr position = linearize(index, shape);
  if (Val value = known[tensor][position];
      value && isVisible(value, code.builder))
    return value;

  if (auto buffer = buffers.find(tensor); buffer != buffers.end())
    return known[tensor][position] = code.load(buffer->second, position);
  Operation *op = tensor.getDefiningOp();
  Vals values = compute(op, index);
  for (auto [result, value] : llvm::zip_equal(op->getResults(), values))
    known[result][position] = value;
  return values[cast<OpResult>(tensor).getResultNumber()];
}

Val Elemental::at(Value tensor, ArrayRef<Expr> index, Type element) {
  Val value = code.arithmetic.convert(at(tensor, index),
                                      getElementTypeOrSelf(tensor), element);
  return value.broadcast(widthOf(index));
}

Vals Elemental::compute(Operation *op, ArrayRef<Expr> index) {
  if (isView(op))
    return {at(op->getOperand(0), viewedIndex(op, index))};
  if (Arithmetic::supports(op)) {
    // The bounds of a clamp and the predicate of a select may be scalars.
    Vals operands;
    for (Value operand : op->getOperands())
      operands.push_back(
          at(operand, index.take_front(shapeOf(operand).size())));
    return {code.arithmetic.apply(op, operands)};
  }
  auto fromIndex = [&](const Expr &value) {
    return Vals{
        code.arithmetic.convert(code.emit(value), code.indexType(),
                                getElementTypeOrSelf(op->getResult(0)))};
  };
  return llvm::TypeSwitch<Operation *, Vals>(op)
      .Case([&](ConstantOp) {
        return Vals{code.arithmetic.constant(
            splatValue(op).getSplatValue<TypedAttr>())};
      })
      .Case([&](IotaOp iota) {
        return fromIndex(index[iota.getIotaDimension()]);
      })
      .Case([&](SizeOp size) {
        return fromIndex(size.getValue().getSizes().front());
      })
      .Case<PadOp, ConcatenateOp, GatherOp, DynamicSliceOp, BitcastConvertOp,
            DotGeneralOp, ConvolutionOp>(
          [&](auto typed) { return Vals{elementOf(*this, typed, index)}; })
      .Case<ReduceOp, ReduceWindowOp>(
          [&](auto typed) { return elementsOf(*this, typed, index); });
}

Val Elemental::paddedAt(Value tensor, ArrayRef<Expr> index, Val padding,
                        ArrayRef<int64_t> dilations) {
  Shape shape = shapeOf(tensor);
  if (product(shape) == 0)
    return padding;
  Index source;
  SmallVector<Expr> tests;
  for (auto [d, size] : llvm::enumerate(shape)) {
    int64_t dilation = dilations.empty() ? 1 : dilations[d];
    source.push_back(index[d] / dilation);
    tests.append({source[d], size - 1 - source[d], index[d] % dilation * -1});
  }
  auto inside = [&](ArrayRef<Expr> unchecked) {
    Index checked;
    for (auto [coordinate, size] : llvm::zip_equal(unchecked, shape))
      checked.push_back(code.within(coordinate, size));
    return at(tensor, checked);
  };
  return branch(getElementTypeOrSelf(tensor), tests, source, inside,
                [&](ArrayRef<Expr>) { return padding; });
}

Val Elemental::branch(Type element, ArrayRef<Expr> tests, ArrayRef<Expr> index,
                      Branch inside, Branch outside) {
  int64_t width = std::max(widthOf(tests), widthOf(index));
  SmallVector<Expr> uniform, varying;
  for (const Expr &test : tests) {
    // A test keeps its sign when divided, which may cancel the lanes.
    if (test.bounds().min >= 0)
      continue;
    if (test.bounds().max < 0)
      return outside(index);
    if (widthOf(test) == 1 || widthOf(test / width) == 1)
      uniform.push_back(widthOf(test) == 1 ? test : test / width);
    else
      varying.push_back(test);
  }
  auto all = [&](ArrayRef<Expr> scalars) {
    Val holds = code.less(0, 1);
    for (const Expr &test : scalars)
      holds = holds & code.less(-1, test);
    return holds;
  };
  auto choose = [&](Val condition, Branch ifTrue, Branch ifFalse) {
    return code
        .choose(
            condition, [&] { return Vals{ifTrue(index)}; },
            [&] { return Vals{ifFalse(index)}; })
        .front();
  };
  if (varying.empty())
    return choose(all(uniform), inside, outside);

  auto mixed = [&](ArrayRef<Expr>) {
    return laneByLane(element, width, [&](const Expr &lane) {
      return branch(element, atLane(tests, lane), atLane(index, lane), inside,
                    outside);
    });
  };
  if (!llvm::all_of(varying, [](const Expr &test) {
        return laneStride(test).has_value();
      }))
    return mixed(index);
  // Tests that are linear in the lane are decided by the first and last lanes.
  Index first = atLane(varying, 0), last = atLane(varying, width - 1);
  return choose(all(uniform) & all(first) & all(last), inside,
                [&](ArrayRef<Expr>) {
                  Val none = ~all(uniform);
                  for (auto [a, b] : llvm::zip_equal(first, last))
                    none = none | (code.less(a, 0) & code.less(b, 0));
                  return choose(none, outside, mixed);
                });
}

std::optional<Elemental::Place> Elemental::locate(Value tensor,
                                                  ArrayRef<Expr> index) const {
  Element element = lookThroughViews(tensor, index);
  auto buffer = buffers.find(element.tensor);
  if (buffer == buffers.end())
    return std::nullopt;
  return Place{buffer->second, element.position};
}

Val Elemental::laneByLane(Type element, int64_t width,
                          function_ref<Val(const Expr &)> scalar) {
  Val zero = code.splat(Arithmetic::registerType(element), 0, width);
  // A select, because inserting at a run-time position goes through memory.
  return code
      .fold(width, zero,
            [&](const Expr &lane, ArrayRef<Val> vector) {
              return Vals{
                  select(equal(code.emit(lanes(width)), code.emit(lane)),
                         scalar(lane), vector[0])};
            })
      .front();
}

Vals Elemental::apply(Region &region, ArrayRef<Val> arguments) {
  return applyRegion(*this, region, arguments);
}

Expr Elemental::clampedIndex(Value tensor, ArrayRef<Expr> index,
                             const Expr &least, const Expr &most) {
  Type wide = code.builder.getI64Type();
  Val value = at(tensor, index, wide);
  Val low = code.emit(least).resize(wide), high = code.emit(most).resize(wide);
  Val below = getElementTypeOrSelf(tensor).isUnsignedInteger()
                  ? select(value < 0, high, value)
                  : greater(value, low);
  return code.bind(lesser(below, high),
                   {least.bounds().min, most.bounds().max});
}

} // namespace ferrule::generator
