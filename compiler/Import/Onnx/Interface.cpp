// A model's inputs and outputs, as the flat tensors of an executable.

#include "compiler/Dialect/Onnx/OnnxOps.h"
#include "compiler/Import/Onnx/Converter.h"
#include "compiler/Support/Extremes.h"
#include "compiler/Support/SignatureAttributes.h"
#include "llvm/ADT/APSInt.h"

namespace ferrule::onnx {
namespace {

using Kind = Datum::Kind;

std::string nameOr(Attribute name, const Twine &fallback) {
  auto text = dyn_cast_if_present<StringAttr>(name);
  return text ? text.str() : fallback.str();
}

std::string itemName(const std::string &sequence, size_t index) {
  return sequence + "[" + std::to_string(index) + "]";
}

/// Null if `text` spells no value of that type.
Attribute parseElement(StringRef text, Type type) {
  if (auto real = dyn_cast<FloatType>(type)) {
    APFloat number(real.getFloatSemantics());
    auto status = number.convertFromString(text, APFloat::rmNearestTiesToEven);
    if (status)
      return FloatAttr::get(type, number);
    llvm::consumeError(status.takeError());
    return {};
  }
  if (text.equals_insensitive("true") || text.equals_insensitive("false"))
    text = text.size() == 4 ? "1" : "0";
  int64_t number = 0;
  if (!type.isInteger() || text.getAsInteger(10, number) ||
      !isInRange(number, type))
    return {};
  return IntegerAttr::get(type, number);
}

} // namespace

Value Converter::fixTensor(const std::string &name, TensorType type) {
  SmallVector<Attribute> elements;
  for (const std::string &text : options.values.at(name))
    if (!elements.emplace_back(parseElement(text, type.getElementType())))
      fail("input '" + Twine(name) + "' holds " + spell(type.getElementType()) +
           ", and cannot be fixed at '" + text + "'");
  int64_t count = std::ssize(elements);
  SmallVector<int64_t> sizes = {ShapedType::kDynamic};
  if (type.hasRank())
    sizes.assign(type.getShape().begin(), type.getShape().end());
  if (auto given = options.shapes.find(name); given != options.shapes.end()) {
    sizes.resize(given->second.size(), ShapedType::kDynamic);
    for (auto [size, bounds] : llvm::zip(sizes, given->second))
      size = bounds && bounds->min == bounds->max ? bounds->min : size;
  }
  // One size that is left open follows from the number of elements.
  if (auto *open = llvm::find(sizes, ShapedType::kDynamic);
      open != sizes.end()) {
    *open = 1;
    if (ShapedType::isStaticShape(sizes))
      *open = count / std::max<int64_t>(ShapedType::getNumElements(sizes), 1);
  }
  if (ShapedType::isDynamicShape(sizes) ||
      ShapedType::getNumElements(sizes) != count)
    fail("input '" + name + "' is " + spell(type) +
         ", and cannot be fixed at " + Twine(count) + " elements");
  if (translation.hasFailed())
    return {};
  return GraphBuilder(builder, builder.getUnknownLoc())
      .constant(DenseElementsAttr::get(
          RankedTensorType::get(sizes, type.getElementType()), elements));
}

/// What a sequence declares of its items is a hint, which a flag outranks.
Value Converter::declareTensor(const std::string &name, TensorType type,
                               ArrayAttr dimensions, bool isItem) {
  if (options.values.contains(name))
    return fixTensor(name, type);
  SmallVector<std::optional<Bounds>> given;
  if (auto found = options.shapes.find(name); found != options.shapes.end()) {
    given = found->second;
    if (isItem || !type.hasRank())
      type =
          type.clone(SmallVector<int64_t>(given.size(), ShapedType::kDynamic));
    if (type.getRank() != std::ssize(given))
      fail("input '" + name + "' has rank " + Twine(type.getRank()) +
           ", but is given " + Twine(given.size()) + " sizes");
  } else if (!type.hasRank()) {
    fail("the model does not give the rank of input '" + name +
         "'; compile with --shape=" + name + "=SIZES");
    return {};
  }
  given.resize(type.getRank());

  Shape shape;
  for (auto [axis, declared, bounds] :
       llvm::enumerate(type.getShape(), given)) {
    std::string symbol = dimensions && axis < dimensions.size()
                             ? nameOr(dimensions[axis], "")
                             : "";
    if (ShapedType::isStatic(declared)) {
      if (bounds && (declared < bounds->min || declared > bounds->max))
        fail("dimension " + Twine(axis) + " of input '" + name + "' must be " +
             Twine(declared) + ", but is given as " + Twine(bounds->min));
      shape.push_back(declared);
    } else if (bounds || llvm::is_contained({"", "?", "None", "-1"}, symbol)) {
      // Converters write those for a size that they do not know.
      shape.push_back(translation.sizes.newSymbol(bounds.value_or(Bounds())));
    } else {
      auto [size, isNew] = namedSizes.try_emplace(symbol);
      auto limits = options.dimensions.find(symbol);
      if (isNew)
        size->second = translation.sizes.newSymbol(
            limits == options.dimensions.end() ? Bounds() : limits->second);
      shape.push_back(size->second);
    }
  }
  uint64_t least = 1;
  for (const Expr &size : shape)
    least = llvm::SaturatingMultiply<uint64_t>(
        least, std::max<int64_t>(size.bounds().min, 1));
  if (least > SizeBuilder::largest)
    fail("input '" + name + "' is larger than any memory");
  BlockArgument value =
      function.front().addArgument(tensorOf(shape, type.getElementType()),
                                   NameLoc::get(builder.getStringAttr(name)));
  arguments.push_back({name, value});
  return value;
}

Datum Converter::declareInput(const std::string &name, Type type,
                              ArrayAttr dimensions, bool isItem) {
  inputNames.insert(name);
  if (auto optional = dyn_cast<OptionalType>(type)) {
    containers = true;
    return options.omitted.contains(name)
               ? Datum()
               : declareInput(name, optional.getContent(), dimensions);
  }
  if (auto tensor = dyn_cast<TensorType>(type);
      tensor && isElementType(tensor.getElementType()))
    return {Kind::Tensor, declareTensor(name, tensor, dimensions, isItem)};
  auto sequence = dyn_cast<SequenceType>(type);
  if (!sequence || !isa<TensorType>(sequence.getContent())) {
    fail("input '" + name +
         "' must be a tensor of numbers, or a sequence or optional of those; "
         "strings and maps are not supported");
    return {};
  }
  containers = true;
  auto length = options.lengths.find(name);
  if (length == options.lengths.end()) {
    fail("input '" + name + "' is a sequence; compile with --length=" + name +
         "=COUNT");
    return {};
  }
  Datum list(Kind::List, {});
  for (int64_t index : llvm::seq(length->second))
    list.values.append(declareInput(itemName(name, index),
                                    sequence.getContent(), {}, /*isItem=*/true)
                           .values);
  return list;
}

void Converter::declareInputs(func::FuncOp source) {
  for (BlockArgument input : source.getArguments()) {
    unsigned i = input.getArgNumber();
    std::string name =
        nameOr(source.getArgAttr(i, nameAttrName), "input" + Twine(i));
    if (options.omitted.contains(name) && !isa<OptionalType>(input.getType()))
      fail("input '" + name + "' is not an optional, and cannot be omitted");
    if (options.lengths.contains(name) && isa<TensorType>(input.getType()))
      fail("input '" + name + "' is not a sequence, and has no length");
    data[input] =
        declareInput(name, input.getType(),
                     source.getArgAttrOfType<ArrayAttr>(i, dimensionsAttrName));
  }
  // An initializer that is also an input stays a constant unless a flag names
  // it.
  for (Operation &op : source.front()) {
    std::string name = nameOr(op.getAttr(nodeNameAttrName), "");
    if (op.hasAttr(overridableAttrName) && op.getNumResults() == 1 &&
        (options.shapes.contains(name) || options.values.contains(name)))
      data[op.getResult(0)] =
          declareInput(name, op.getResult(0).getType(), {}, /*isItem=*/true);
  }

  std::set<std::string> dimensionNames;
  for (unsigned i : llvm::seq(source.getNumArguments()))
    if (auto names = source.getArgAttrOfType<ArrayAttr>(i, dimensionsAttrName))
      for (Attribute name : names)
        dimensionNames.insert(nameOr(name, ""));
  dimensionNames.erase("");
  auto check = [&](const auto &names, const std::set<std::string> &known,
                   StringRef what) {
    for (const std::string &name : names)
      if (!known.contains(name))
        fail("the model has no " + what + " '" + name + "'; it has " +
             (known.empty() ? "none" : "'" + llvm::join(known, "', '") + "'"));
  };
  using llvm::make_first_range;
  check(make_first_range(options.dimensions), dimensionNames,
        "input dimension");
  check(make_first_range(options.shapes), inputNames, "input");
  check(make_first_range(options.values), inputNames, "input");
  check(make_first_range(options.lengths), inputNames, "input");
  check(options.omitted, inputNames, "input");
}

void Converter::declareOutputs(func::FuncOp source, ArrayRef<Datum> outputs) {
  GraphBuilder g(builder, builder.getUnknownLoc());
  SmallVector<Value> results;
  SmallVector<std::string> names;
  auto add = [&](std::string name, Value value) {
    names.push_back(std::move(name));
    results.push_back(value);
  };
  for (auto [i, output] : llvm::enumerate(outputs)) {
    std::string name =
        nameOr(source.getResultAttr(i, nameAttrName), "output" + Twine(i));
    for (auto [index, value] : llvm::enumerate(output.values))
      add(output.kind == Kind::Tensor  ? name
          : output.kind == Kind::Stack ? name + "[:]"
                                       : itemName(name, index),
          value);
    if (output.kind == Kind::Nothing || output.isFull)
      add(name + "[?]",
          output.isFull ? output.isFull : g.splat({}, builder.getI1Type(), 0));
  }
  func::ReturnOp::create(builder, g.getLoc(), results);
  function.setFunctionType(builder.getFunctionType(
      function.front().getArgumentTypes(), ValueRange(results).getTypes()));
  SignatureAttributes signature(function);
  for (auto [i, argument] : llvm::enumerate(arguments))
    signature.arguments[i].set(nameAttrName,
                               builder.getStringAttr(argument.name));
  for (auto [i, name] : llvm::enumerate(names))
    signature.results[i].set(nameAttrName, builder.getStringAttr(name));
}

} // namespace ferrule::onnx
