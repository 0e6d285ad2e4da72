#include "compiler/Dialect/Stablehlo/Verifiers/Checker.h"

#include "mlir/Dialect/Quant/IR/QuantTypes.h"

namespace ferrule::stablehlo {

static bool mayEqualAll(Dims a, Dims b) {
  return llvm::all_of_zip(a, b,
                          [](int64_t x, int64_t y) { return mayEqual(x, y); });
}

static bool mayEqualAll(TypeRange a, TypeRange b) {
  return llvm::all_of_zip(a, b, [](Type x, Type y) { return mayEqual(x, y); });
}

bool mayEqual(Type a, Type b) {
  if (a == b)
    return true;
  if (auto x = dyn_cast<RankedTensorType>(a), y = dyn_cast<RankedTensorType>(b);
      x && y)
    return mayEqualAll(x.getShape(), y.getShape()) &&
           mayEqual(x.getElementType(), y.getElementType());
  if (auto x = dyn_cast<TupleType>(a), y = dyn_cast<TupleType>(b); x && y)
    return mayEqualAll(x.getTypes(), y.getTypes());
  auto x = dyn_cast<quant::QuantizedType>(a);
  auto y = dyn_cast<quant::QuantizedType>(b);
  return x && y && x.getStorageType() == y.getStorageType() &&
         x.getExpressedType() == y.getExpressedType();
}

unsigned widthOf(Type element) {
  if (auto complex = dyn_cast<ComplexType>(element))
    return 2 * widthOf(complex.getElementType());
  if (auto quantized = dyn_cast<quant::QuantizedType>(element))
    return quantized.getStorageTypeIntegralWidth();
  return element.isIntOrFloat() ? element.getIntOrFloatBitWidth() : 64;
}

/// Whether `to` is of the same class as `from`, and no narrower.
static bool isPromotable(Type from, Type to) {
  unsigned kinds = kindOf(from) | kindOf(to);
  return (kindOf(from) == kindOf(to) || kinds == ElementKind::Integer) &&
         widthOf(from) <= widthOf(to);
}

DimList pick(Dims sizes, Dims dims) {
  return llvm::map_to_vector(dims, [&](int64_t dim) { return sizes[dim]; });
}

DimList omit(Dims sizes, Dims dims) {
  DimList kept;
  for (int64_t dim : llvm::seq<int64_t>(std::ssize(sizes)))
    if (!llvm::is_contained(dims, dim))
      kept.push_back(sizes[dim]);
  return kept;
}

int64_t countOf(Dims sizes) {
  if (ShapedType::isDynamicShape(sizes))
    return unknown;
  uint64_t count = 1;
  for (uint64_t size : sizes)
    count = llvm::SaturatingMultiply(count, size);
  return std::min<uint64_t>(count, INT64_MAX);
}

int64_t paddedSize(int64_t size, int64_t low, int64_t high, int64_t interior) {
  if (size == unknown)
    return unknown;
  __int128 gaps = std::max<int64_t>(size - 1, 0);
  return std::clamp<__int128>(gaps * interior + size + low + high, -INT64_MAX,
                              INT64_MAX);
}

void Checker::append(InFlightDiagnostic &error, Dims dims) {
  error << "[";
  llvm::interleaveComma(dims, error, [&](int64_t size) {
    error << (size == unknown ? "?" : std::to_string(size));
  });
  error << "]";
}

bool Checker::count(StringRef what, size_t found, size_t needed) const {
  return that(found == needed, "needs ", needed, " ", what, "; got ", found);
}

bool Checker::atLeast(StringRef what, Dims values, int64_t least) const {
  return that(llvm::all_of(values, [&](int64_t v) { return v >= least; }),
              "needs ", what, " of at least ", least, "; got ", values);
}

bool Checker::sorted(StringRef what, Dims dims) const {
  return that(llvm::is_sorted(dims), "needs ", what,
              " in ascending order; got ", dims);
}

bool Checker::dims(StringRef what, Dims dims, int64_t rank) const {
  llvm::SmallBitVector seen(rank);
  for (int64_t dim : dims) {
    if (!that(dim >= 0 && dim < rank, "needs ", what, " within a rank of ",
              rank, "; got ", dims) ||
        !that(!seen[dim], "needs ", what, " without repeats; got ", dims))
      return false;
    seen.set(dim);
  }
  return true;
}

bool Checker::rank(StringRef what, Value value, int64_t needed) const {
  return that(rankOf(value) == needed, "needs ", what, " of rank ", needed,
              "; got ", value.getType());
}

bool Checker::shape(StringRef what, Value value, Dims needed) const {
  return that(mayEqualAll(sizesOf(value), needed), "needs ", what, " of shape ",
              needed, "; got ", value.getType());
}

bool Checker::element(StringRef what, Value value, Type needed) const {
  return that(mayEqual(elementOf(value), needed), "needs ", what,
              " with elements of type ", needed, "; got ", value.getType());
}

bool Checker::tensor(StringRef what, Value value, Dims sizes, Type type) const {
  return shape(what, value, sizes) && element(what, value, type);
}

bool Checker::types(StringRef what, TypeRange found, TypeRange needed) const {
  return that(mayEqualAll(found, needed), "needs ", what, " of types (", needed,
              "); got (", found, ")");
}

bool Checker::result(Dims sizes, Value like) const {
  return tensor("a result", op->getResult(0), sizes, elementOf(like));
}

bool Checker::oneShape(StringRef what, ValueRange values) const {
  if (!that(!values.empty(), "needs one or more ", what))
    return false;
  // Unknown sizes are filled in on the way, so that ? cannot join 2 to 3.
  DimList sizes(sizesOf(values.front()));
  for (Value value : values.drop_front()) {
    if (!shape(what, value, sizes))
      return false;
    for (auto [size, own] : llvm::zip(sizes, sizesOf(value)))
      size = std::max(size, own);
  }
  return true;
}

bool Checker::signature(StringRef what, Region &region, TypeRange arguments,
                        TypeRange results) const {
  Block &block = region.front();
  if (!that(!block.empty() && isa<ReturnOp>(block.back()), "needs its ", what,
            " to end in stablehlo.return"))
    return false;
  TypeRange taken = block.getArgumentTypes();
  TypeRange given = block.back().getOperandTypes();
  return that(mayEqualAll(taken, arguments) && mayEqualAll(given, results),
              "needs its ", what, " to have type (", arguments, ") -> (",
              results, "); got (", taken, ") -> (", given, ")");
}

bool Checker::reducer(StringRef what, Region &region, ValueRange inputs,
                      SmallVectorImpl<Type> &elements) const {
  SmallVector<Type> scalars;
  for (auto [index, input] : llvm::enumerate(inputs)) {
    Type type = elementOf(input);
    if (index < region.getNumArguments() &&
        isPromotable(type, elementOf(region.getArgument(index))))
      type = elementOf(region.getArgument(index));
    elements.push_back(type);
    scalars.push_back(RankedTensorType::get({}, type));
  }
  SmallVector<Type> arguments = scalars;
  arguments.append(scalars);
  return signature(what, region, arguments, scalars);
}

bool Checker::results(Dims sizes, TypeRange elements) const {
  return count("results", op->getNumResults(), elements.size()) &&
         llvm::all_of_zip(op->getResults(), elements, [&](Value v, Type type) {
           return tensor("a result", v, sizes, type);
         });
}

bool Checker::window(const Window &window, Dims base,
                     DimList &positions) const {
  size_t rank = base.size();
  DimList ones(rank, 1), padding(2 * rank, 0);
  Dims strides = window.strides.value_or(ones);
  Dims baseDilations = window.baseDilations.value_or(ones);
  Dims windowDilations = window.windowDilations.value_or(ones);
  auto isFactors = [&](StringRef what, Dims values) {
    return count(what, values.size(), rank) && atLeast(what, values, 1);
  };
  if (!count("window dimensions", window.sizes.size(), rank) ||
      !isFactors("window strides", strides) ||
      !isFactors("input dilations", baseDilations) ||
      !isFactors("window dilations", windowDilations))
    return false;
  if (window.padding) {
    Dims found = window.padding->getType().getShape();
    DimList needed = {static_cast<int64_t>(rank), 2};
    if (!that(found == Dims(needed), "needs padding of shape ", needed,
              "; got ", found))
      return false;
    llvm::copy(window.padding->getValues<int64_t>(), padding.begin());
  }

  for (size_t dim : llvm::seq(rank)) {
    if (window.sizes[dim] == unknown) {
      positions.push_back(unknown);
      continue;
    }
    int64_t room = paddedSize(base[dim], padding[2 * dim], padding[2 * dim + 1],
                              baseDilations[dim] - 1);
    int64_t span =
        paddedSize(window.sizes[dim], 0, 0, windowDilations[dim] - 1);
    if (room == unknown || span == unknown)
      positions.push_back(unknown);
    else if (room <= 0 || span > room)
      positions.push_back(0);
    else
      positions.push_back(paddedSize((room - span) / strides[dim], 0, 1, 0));
  }
  return true;
}

} // namespace ferrule::stablehlo
