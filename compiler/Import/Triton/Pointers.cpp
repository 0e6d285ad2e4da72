#include "compiler/Import/Triton/Pointers.h"

#include "compiler/Dialect/Stablehlo/GraphBuilder.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

namespace ferrule::triton {
namespace {

using tile::tileOf;

bool isZero(Value x) { return matchPattern(x, m_Zero()); }

/// The one value of all the elements, if the scalars show that there is one.
Value uniformValue(const Known &x) {
  return x.isLinear() && llvm::all_of(x.strides, isZero) ? x.offset : Value();
}

/// Narrow integers often do wrap around.
bool mayBeOffset(Value x) {
  Type element = getElementTypeOrSelf(x);
  return element.isInteger(32) || element.isInteger(64);
}

void forEachTile(Known &x, function_ref<Value(Value)> view) {
  for (Value *tile : {&x.value, &x.scattered, &x.rest})
    if (*tile)
      *tile = view(*tile);
}

} // namespace

Pointers::Pointers(Location loc, Block &program)
    : ImplicitLocOpBuilder(loc, loc.getContext()), program(program) {
  setInsertionPointToEnd(&program);
}

//===--- Values -----------------------------------------------------------===//

Value Pointers::constant(TypedAttr value) {
  Value &known = constants[value];
  if (!known) {
    OpBuilder atStart(getContext());
    atStart.setInsertionPointToStart(&program);
    known = arith::ConstantOp::create(atStart, getUnknownLoc(), value);
  }
  return known;
}

Value Pointers::unique(Value value) {
  auto op = value.getDefiningOp<arith::ConstantOp>();
  return op ? constant(op.getValue()) : value;
}

Value Pointers::number(Type type, double value) {
  Type element = getElementTypeOrSelf(type);
  TypedAttr scalar =
      isa<FloatType>(element)
          ? TypedAttr(getFloatAttr(element, value))
          : TypedAttr(getIntegerAttr(element, static_cast<int64_t>(value)));
  auto tile = dyn_cast<ShapedType>(type);
  return constant(tile ? DenseElementsAttr::get(tile, scalar) : scalar);
}

Value Pointers::resize(Value x, Type element) {
  unsigned from = getElementTypeOrSelf(x).getIntOrFloatBitWidth(),
           to = element.getIntOrFloatBitWidth();
  Type type = tileOf(tile::sizesOf(x), element);
  return from == to  ? x
         : from < to ? make<arith::ExtSIOp>(type, x)
                     : make<arith::TruncIOp>(type, x);
}

Value Pointers::spread(Value x, ArrayRef<int64_t> shape) {
  Type type = tileOf(shape, getElementTypeOrSelf(x));
  if (type == x.getType())
    return x;
  if (Attribute scalar;
      !tile::isTile(x) && matchPattern(x, m_Constant(&scalar)))
    return constant(DenseElementsAttr::get(cast<ShapedType>(type), scalar));
  return make<tile::BroadcastOp>(type, x);
}

Value Pointers::plus(Value a, Value b) {
  if (!a || !b)
    return a ? a : b;
  return isZero(b) ? a : isZero(a) ? b : make<arith::AddIOp>(a, b);
}

Value Pointers::both(Value a, Value b) {
  if (!a || !b)
    return a ? a : b;
  return make<arith::AndIOp>(a, b);
}

Value Pointers::times(Value a, Value b) {
  if (isZero(a) || matchPattern(b, m_One()))
    return a;
  return isZero(b) || matchPattern(a, m_One()) ? b : make<arith::MulIOp>(a, b);
}

//===--- Shapes -----------------------------------------------------------===//

Known Pointers::positions(ArrayRef<int64_t> shape, size_t axis) {
  Known range = make<tile::RangeOp>(tileOf(shape[axis], getI32Type()));
  range.offset = word(0);
  range.strides = {word(shape[axis] > 1 ? 1 : 0)};
  Sizes line(shape.size(), 1);
  line[axis] = shape[axis];
  return broadcast(reshape(range, line), shape);
}

Known Pointers::splat(const Known &scalar, ArrayRef<int64_t> shape) {
  Known x =
      scalar.value && mayBeOffset(scalar.value) ? asLinear(scalar) : scalar;
  x.shape = Sizes(shape);
  if (x.offset)
    x.strides.assign(shape.size(), word(0));
  forEachTile(x, [&](Value one) { return spread(one, shape); });
  return x;
}

Known Pointers::broadcast(Known x, ArrayRef<int64_t> shape) {
  for (auto [d, size] : llvm::enumerate(shape)) {
    if (x.shape[d] == size)
      continue;
    if (x.offset)
      x.strides[d] = word(0);
    if (x.highs.empty())
      continue;
    // The one element was inside its bounds, or it was not.
    Value inside = both(
        make<arith::CmpIOp>(arith::CmpIPredicate::sle, x.lows[d], word(0)),
        make<arith::CmpIOp>(arith::CmpIPredicate::sgt, x.highs[d], word(0)));
    x.lows[d] = word(0);
    x.highs[d] = make<arith::SelectOp>(inside, word(size), word(0));
  }
  x.shape = Sizes(shape);
  forEachTile(x, [&](Value tile) { return spread(tile, shape); });
  return x;
}

Known Pointers::reshape(Known x, ArrayRef<int64_t> shape) {
  // The scalars survive if only dimensions of size 1 are added.
  SmallVector<size_t> added;
  ArrayRef<int64_t> left = x.shape;
  bool onlyAdds = true;
  for (auto [d, size] : llvm::enumerate(shape)) {
    if (!left.empty() && left.front() == size) {
      left = left.drop_front();
      continue;
    }
    onlyAdds &= size == 1;
    added.push_back(d);
  }
  if (!onlyAdds || !left.empty()) {
    if (!x.isPointer())
      return make<tile::ReshapeOp>(tileOf(shape, getElementTypeOrSelf(x.value)),
                                   x.value);
    return advance(splat(pointerTo(x.buffer), shape),
                   reshape(offsetsOf(x, getI64Type()), shape));
  }
  for (size_t d : added) {
    if (x.offset)
      x.strides.insert(x.strides.begin() + d, word(0));
    if (x.highs.empty())
      continue;
    x.lows.insert(x.lows.begin() + d, word(0));
    x.highs.insert(x.highs.begin() + d, word(1));
  }
  x.shape = Sizes(shape);
  forEachTile(x, [&](Value tile) {
    Type type = tileOf(shape, getElementTypeOrSelf(tile));
    return added.empty() ? tile : make<tile::ReshapeOp>(type, tile);
  });
  return x;
}

Known Pointers::transpose(Known x, ArrayRef<int64_t> order) {
  x.shape = permute(x.shape, order);
  for (Scalars *list : {&x.strides, &x.lows, &x.highs})
    if (!list->empty())
      *list = permute(*list, order);
  forEachTile(x, [&](Value tile) {
    return make<tile::TransposeOp>(tileOf(x.shape, getElementTypeOrSelf(tile)),
                                   tile, order);
  });
  return x;
}

//===--- Integers and booleans --------------------------------------------===//

Known Pointers::asLinear(Known x) {
  if (x.offset)
    return x;
  x.offset = x.shape.empty() ? widen(x.value) : word(0);
  x.strides.assign(x.shape.size(), word(0));
  if (!x.shape.empty())
    x.scattered = widen(x.value);
  return x;
}

Known Pointers::asBox(Known x) {
  if (!x.highs.empty())
    return x;
  for (int64_t size : x.shape) {
    x.lows.push_back(word(0));
    x.highs.push_back(word(size));
  }
  x.rest = x.value && !matchPattern(x.value, m_One()) ? x.value : Value();
  return x;
}

Known Pointers::scale(Known x, Value factor) {
  x.offset = times(x.offset, factor);
  for (Value &stride : x.strides)
    stride = times(stride, factor);
  if (x.scattered && !matchPattern(factor, m_One()))
    x.scattered = times(x.scattered, spread(factor, x.shape));
  return x;
}

Known Pointers::add(const Known &a, Known b, int64_t sign) {
  Known sum = asLinear(a);
  b = scale(asLinear(b), word(sign));
  sum.offset = plus(sum.offset, b.offset);
  for (auto [stride, more] : llvm::zip_equal(sum.strides, b.strides))
    stride = plus(stride, more);
  sum.scattered = plus(sum.scattered, b.scattered);
  return sum;
}

Known Pointers::advance(const Known &pointers, const Known &steps) {
  return add(pointers, steps, 1);
}

/// `a < b + slack` bounds one dimension, if `a - b` rises or falls by 1 along
/// that one and is the same along the others.
Known Pointers::below(Value result, const Known &a, const Known &b,
                      int64_t slack) {
  if (!a.isLinear() || !b.isLinear())
    return result;
  Known gap = add(a, b, -1);
  auto *varies = llvm::find_if_not(gap.strides, isZero);
  APInt step;
  if (llvm::count_if(gap.strides, isZero) + 1 != std::ssize(gap.strides) ||
      !matchPattern(*varies, m_ConstantInt(&step)) || !step.abs().isOne())
    return result;
  Known box = asBox(result);
  box.rest = nullptr;
  size_t d = varies - gap.strides.begin();
  if (step.isOne())
    box.highs[d] = make<arith::SubIOp>(word(slack), gap.offset);
  else
    box.lows[d] = plus(gap.offset, word(1 - slack));
  return box;
}

Known Pointers::intersect(const Known &a, const Known &b) {
  Known x = asBox(a), y = asBox(b), whole;
  whole.shape = x.shape;
  whole = asBox(whole);
  for (size_t d : llvm::seq(x.shape.size())) {
    auto tighten = [&]<typename Op>(Scalars Known::*bounds) {
      Value &own = (x.*bounds)[d], other = (y.*bounds)[d];
      if (own == (whole.*bounds)[d])
        own = other;
      else if (other != (whole.*bounds)[d])
        own = make<Op>(own, other);
    };
    tighten.operator()<arith::MaxSIOp>(&Known::lows);
    tighten.operator()<arith::MinSIOp>(&Known::highs);
  }
  x.rest = both(x.rest, y.rest);
  return x;
}

Known Pointers::describe(Value result, Operation *op,
                         ArrayRef<Known> operands) {
  Known known = unique(result);
  auto withValue = [&](Known form) {
    form.value = known.value;
    return form;
  };
  if (known.shape.empty())
    return known;
  if (isa<arith::AndIOp>(op) && getElementTypeOrSelf(result).isInteger(1))
    return withValue(intersect(operands[0], operands[1]));
  if (auto compare = dyn_cast<arith::CmpIOp>(op)) {
    using enum arith::CmpIPredicate;
    arith::CmpIPredicate how = compare.getPredicate();
    size_t less = how == sgt || how == sge ? 1 : 0;
    return llvm::is_contained({slt, sle, sgt, sge}, how)
               ? below(known.value, operands[less], operands[1 - less],
                       how == sle || how == sge ? 1 : 0)
               : known;
  }
  auto hasScalars = [](const Known &x) { return x.offset != nullptr; };
  if (!mayBeOffset(result) || llvm::none_of(operands, hasScalars))
    return known;
  if (isa<arith::ExtSIOp>(op) && operands[0].isLinear())
    return withValue(operands[0]);
  if (isa<arith::AddIOp, arith::SubIOp>(op))
    return withValue(
        add(operands[0], operands[1], isa<arith::AddIOp>(op) ? 1 : -1));
  if (isa<arith::MulIOp>(op))
    for (size_t i : {0, 1})
      if (Value factor = uniformValue(operands[i]);
          factor && hasScalars(operands[1 - i]))
        return withValue(scale(operands[1 - i], factor));
  return known;
}

Value Pointers::offsetsOf(const Known &x, Type element) {
  auto everywhere = [&](Value scalar) {
    return spread(resize(scalar, element), x.shape);
  };
  Value sum = everywhere(x.offset);
  for (auto [d, stride] : llvm::enumerate(x.strides))
    if (!isZero(stride))
      sum = plus(sum, times(resize(positions(x.shape, d).value, element),
                            everywhere(stride)));
  return plus(sum, x.scattered);
}

Known Pointers::integers(Known form, Type element) {
  form.value = offsetsOf(form, element);
  return form;
}

//===--- Pointers ---------------------------------------------------------===//

Known Pointers::pointerTo(Value buffer) {
  Known pointer;
  pointer.buffer = buffer;
  pointer.offset = word(0);
  return pointer;
}

Value Pointers::addressesOf(const Known &pointers) {
  Known bytes =
      scale(pointers, word(bytesOf(getElementTypeOrSelf(pointers.buffer))));
  bytes.offset = plus(bytes.offset,
                      make<tile::AddressOfOp>(getI64Type(), pointers.buffer));
  return offsetsOf(bytes, getI64Type());
}

Known Pointers::atAddresses(Value addresses, Type pointee) {
  Type type = MemRefType::get(ShapedType::kDynamic, pointee);
  if (!tile::isTile(addresses))
    return pointerTo(make<tile::AtAddressOp>(type, addresses));
  Value shift = number(addresses.getType(), llvm::Log2_64(bytesOf(pointee)));
  return advance(splat(atAddresses(word(0), pointee), tile::sizesOf(addresses)),
                 make<arith::ShRSIOp>(addresses, shift));
}

} // namespace ferrule::triton
