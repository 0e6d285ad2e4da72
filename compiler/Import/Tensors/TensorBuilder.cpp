#include "compiler/Import/Tensors/TensorBuilder.h"

#include "compiler/Support/Extremes.h"

namespace ferrule::tensors {
namespace {

using namespace stablehlo;

Tensor scalarExtreme(TensorBuilder &g, Type element, bool isLeast) {
  if (element.isIntOrFloat())
    return g.wrap(g.constant(DenseElementsAttr::get(
        RankedTensorType::get({}, element), extremeOf(element, isLeast))));
  g.fail("the elements must have an order, but are " + spell(element));
  return g.scalar(0, element);
}

/// `get` of each element, if it gives something for all.
template <typename List>
std::optional<List> collect(const std::shared_ptr<const Elements> &elements,
                            auto get) {
  if (!elements)
    return std::nullopt;
  List result;
  for (const Element &element : *elements) {
    auto item = get(element);
    if (!item)
      return std::nullopt;
    result.push_back(*item);
  }
  return result;
}

std::optional<int64_t> integerOf(const Element &element) {
  return element.size ? element.size->constant() : std::nullopt;
}

} // namespace

SmallVector<Value> valuesOf(ArrayRef<Tensor> tensors) {
  return {tensors.begin(), tensors.end()};
}

std::string describe(ArrayRef<Expr> shape) {
  std::string text;
  llvm::raw_string_ostream out(text);
  llvm::interleaveComma(shape, out);
  return "[" + text + "]";
}

SmallVector<Tensor> TensorBuilder::wrapAll(ValueRange values) {
  return llvm::to_vector_of<Tensor>(
      llvm::map_range(values, [&](Value value) { return wrap(value); }));
}

//===--- Making tensors ---------------------------------------------------===//

Tensor TensorBuilder::scalar(const Operand &value, Type element) {
  if (value.tensor)
    return value.tensor;
  return wrap(value.size ? size(*value.size, element)
                         : splat({}, element, value.number));
}

Tensor TensorBuilder::full(const Shape &shape, Type element,
                           const Operand &value) {
  return broadcastTo(scalar(value, element), shape);
}

Tensor TensorBuilder::lowest(Type element) {
  return scalarExtreme(*this, element, true);
}

Tensor TensorBuilder::highest(Type element) {
  return scalarExtreme(*this, element, false);
}

Tensor TensorBuilder::arange(const Expr &count, Type element) {
  return positions({count}, element, 0);
}

Tensor TensorBuilder::positions(const Shape &shape, Type element,
                                int64_t axis) {
  return wrap(iota(shape, element, axis));
}

Tensor TensorBuilder::vectorOfSizes(ArrayRef<Expr> list) {
  if (llvm::all_of(list, std::mem_fn(&Expr::isConstant)))
    return wrap(constant(getBuilder().getI64TensorAttr(
        llvm::map_to_vector(list, std::mem_fn(&Expr::constantTerm)))));
  return wrap(concatenate(llvm::map_to_vector(list,
                                              [&](const Expr &item) {
                                                return reshape(
                                                    size(item, i64()), {1});
                                              }),
                          0));
}

Tensor TensorBuilder::vectorOfNumbers(ArrayRef<double> numbers, Type element) {
  auto type = RankedTensorType::get(std::ssize(numbers), element);
  auto items = llvm::map_to_vector(numbers, [&](double number) -> Attribute {
    if (isa<FloatType>(element))
      return FloatAttr::get(element, number);
    return getBuilder().getIntegerAttr(element, static_cast<int64_t>(number));
  });
  return wrap(constant(DenseElementsAttr::get(type, items)));
}

//===--- Regions ----------------------------------------------------------===//

void TensorBuilder::fillRegion(
    Region &region, TypeRange arguments,
    function_ref<SmallVector<Tensor>(ArrayRef<Tensor>)> body) {
  Translation::Scope scope(translation);
  OpBuilder::InsertionGuard guard(getBuilder());
  Block *block = getBuilder().createBlock(
      &region, {}, arguments,
      SmallVector<Location>(arguments.size(), getLoc()));
  SmallVector<Value> results = valuesOf(body(wrapAll(block->getArguments())));
  ReturnOp::create(getBuilder(), getLoc(), TypeRange(), results);
}

SmallVector<Tensor> TensorBuilder::whileLoop(
    ArrayRef<Tensor> initial, function_ref<Tensor(ArrayRef<Tensor>)> holds,
    function_ref<SmallVector<Tensor>(ArrayRef<Tensor>)> step) {
  FailureOr<SizeBuilder::Values> results = sizes().loop(
      *this, valuesOf(initial),
      [&](ValueRange state) -> FailureOr<SizeBuilder::Values> {
        Translation::Scope scope(translation);
        return valuesOf(holds(wrapAll(state)));
      },
      [&](ValueRange state) -> FailureOr<SizeBuilder::Values> {
        Translation::Scope scope(translation);
        SmallVector<Tensor> next = step(wrapAll(state));
        if (hasFailed())
          return failure();
        return valuesOf(next);
      });
  return failed(results) ? SmallVector<Tensor>(initial) : wrapAll(*results);
}

SmallVector<Tensor> TensorBuilder::forLoop(
    const Expr &count, ArrayRef<Tensor> initial,
    function_ref<SmallVector<Tensor>(Tensor, ArrayRef<Tensor>)> step) {
  SmallVector<Tensor> state(initial);
  state.push_back(scalar(0, i64()));
  state = whileLoop(
      state, [&](ArrayRef<Tensor> now) { return now.back() < count; },
      [&](ArrayRef<Tensor> now) {
        SmallVector<Tensor> next = step(now.back(), now.drop_back());
        next.push_back(now.back() + 1);
        return next;
      });
  state.pop_back();
  return state;
}

//===--- Values at compile time -------------------------------------------===//

std::optional<Axes> TensorBuilder::knownIntegers(Value x) {
  return collect<Axes>(translation.values.lookup(x), integerOf);
}

std::optional<SmallVector<double>> TensorBuilder::knownNumbers(Value x) {
  return collect<SmallVector<double>>(
      translation.values.lookup(x), [](const Element &element) {
        std::optional<int64_t> integer = integerOf(element);
        return integer ? static_cast<double>(*integer) : element.number;
      });
}

std::optional<Shape> TensorBuilder::knownSizes(Value x) {
  return collect<Shape>(translation.values.lookup(x),
                        [](const Element &element) { return element.size; });
}

/// The elements of `x`, with `read` of each that only the device knows.
Shape TensorBuilder::resolve(Value x,
                             function_ref<Expr(const Element &)> read) {
  if (!isa<IntegerType>(getElementTypeOrSelf(x))) {
    fail("sizes must be integers, but these are " +
         spell(getElementTypeOrSelf(x)));
    auto elements = translation.values.lookup(x);
    return Shape(elements ? elements->size() : 0, 1);
  }
  if (std::optional<Shape> known = knownSizes(x))
    return *known;
  auto elements = translation.values.asSizes(x, *this);
  if (!elements) {
    fail("a list of sizes must be short, and of a fixed length, but this one "
         "has the shape " +
         describe(shapeOf(x)));
    return {};
  }
  return llvm::map_to_vector<4>(*elements, [&](const Element &element) {
    return element.size ? *element.size : read(element);
  });
}

Shape TensorBuilder::sizesFrom(Value x, Bounds bounds) {
  bounds = {std::max(bounds.min, -SizeBuilder::largest),
            std::min(bounds.max, SizeBuilder::largest)};
  return resolve(x, [&](const Element &element) {
    Expr size = sizes().read(*this, element.source, element.position, bounds);
    KnownValues::Reads reads = translation.values.getReads();
    reads[{element.source, element.position}] = size;
    translation.values.setReads(std::move(reads));
    return size;
  });
}

Shape TensorBuilder::saturatedSizesFrom(Value x) {
  constexpr int64_t far = SizeBuilder::largest;
  Shape result = resolve(x, [&](const Element &element) {
    Tensor near = clamp(wrap(element.source).to(i64()), -far, far);
    return sizes().read(*this, near, element.position, SizeBuilder::anyInteger);
  });
  for (Expr &item : result)
    if (item.isConstant())
      item = std::clamp(item.constantTerm(), -far, far);
  return result;
}

//===--- Sizes ------------------------------------------------------------===//

bool TensorBuilder::isAtMost(const Expr &a, const Expr &b) {
  return sizes().proves(b - a);
}

Expr TensorBuilder::min(const Expr &a, const Expr &b) {
  return sizes().minimum(*this, a, b);
}

Expr TensorBuilder::max(const Expr &a, const Expr &b) {
  return sizes().maximum(*this, a, b);
}

void TensorBuilder::requireEqual(const Expr &found, const Expr &needed,
                                 const Twine &what) {
  sizes().requireEqual(*this, found, needed, what);
}

void TensorBuilder::requireAtMost(const Expr &found, const Expr &limit,
                                  const Twine &what) {
  sizes().requireAtMost(*this, found, limit, what);
}

void TensorBuilder::requireAtLeast(const Expr &found, const Expr &limit,
                                   const Twine &what) {
  sizes().requireAtLeast(*this, found, limit, what);
}

void TensorBuilder::require(const Expr &test, const Twine &message) {
  sizes().require(*this, test, /*isEquality=*/false, message.str(), {});
}

Tensor TensorBuilder::conform(Tensor x, const Shape &shape, const Twine &what) {
  Shape found = x.shape();
  if (found == shape)
    return x;
  if (found.size() != shape.size()) {
    fail(what + " must have the shape " + describe(shape) + ", but has " +
         describe(found));
    return full(shape, x.element(), 0);
  }
  for (auto [axis, size, needed] : llvm::enumerate(found, shape))
    requireEqual(size, needed, "dimension " + Twine(axis) + " of " + what);
  return wrap(sizes().conform(*this, x, shape));
}

Shape TensorBuilder::broadcastShapes(const Shape &a, const Shape &b) {
  if (a.size() < b.size())
    return broadcastShapes(b, a);
  Shape result = a;
  for (auto [size, other] :
       llvm::zip(llvm::reverse(result), llvm::reverse(b))) {
    if (size.isConstant() && other.isConstant() && size != other && size != 1 &&
        other != 1)
      fail("the shapes " + describe(a) + " and " + describe(b) +
           " cannot be broadcast together");
    else if (size != other)
      size = sizes().broadcastSize(*this, size, other);
  }
  return result;
}

//===--- Errors -----------------------------------------------------------===//

void TensorBuilder::fail(const Twine &message) { emitError(getLoc(), message); }

bool TensorBuilder::hasFailed() const { return translation.hasFailed(); }

} // namespace ferrule::tensors
