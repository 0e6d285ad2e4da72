#include "compiler/Export/Writer.h"

#include "compiler/Calls/Calls.h"
#include "compiler/Dialect/Ferrule/SizeOps.h"
#include "compiler/Export/Expansions.h"
#include "compiler/Import/Tensors/Indexing.h"
#include "mlir/IR/Iterators.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/Support/SaveAndRestore.h"

namespace ferrule::exporter {

using namespace tensors;

Writer::Writer(MLIRContext *context, StringRef form)
    : builder(UnknownLoc::get(context), context), form(form),
      scratch(ModuleOp::create(builder.getLoc())),
      sideBuilder(OpBuilder::atBlockEnd(scratch->getBody())) {}

LogicalResult Writer::writeFunction(func::FuncOp source, func::FuncOp target) {
  {
    Translation translation(source.getContext());
    TensorBuilder g(sideBuilder, source.getLoc(), translation);
    side = &g;
    auto typesFor = [&](TypeRange types) {
      return llvm::map_to_vector(types, [&](Type t) { return typeFor(t); });
    };
    builder.setLoc(source.getLoc());
    target.setType(builder.getFunctionType(typesFor(source.getArgumentTypes()),
                                           typesFor(source.getResultTypes())));
    writeBlock(source.front(), target.getBody(), target.getArgumentTypes(),
               [&](ValueRange results) {
                 Values returned;
                 for (auto [x, type] :
                      llvm::zip(results, target.getResultTypes()))
                   returned.push_back(asTensor(x, type));
                 func::ReturnOp::create(builder, returned);
               });
    scratch->getBody()->clear();
  }
  if (error)
    return emitError(error->first, error->second);
  target.getBody().walk<WalkOrder::PostOrder, ReverseIterator>(
      [](Operation *op) {
        if (isOpTriviallyDead(op))
          op->erase();
      });
  return success();
}

//===--- Values -----------------------------------------------------------===//

Value Writer::at(Value source) {
  if (!values.contains(source))
    convert(source.getDefiningOp());
  return values.lookup(source);
}

Values Writer::all(ValueRange sources) {
  return llvm::map_to_vector(sources, [&](Value x) { return at(x); });
}

Tensor Writer::standIn(Value written, const Shape &shape, Type element) {
  Value source =
      side->create<UnrealizedConversionCastOp>(tensorOf(shape, element), {});
  bind(source, written);
  return side->wrap(source);
}

Values Writer::inlineBlock(Block &block, ValueRange arguments) {
  llvm::SaveAndRestore outside(sizes);
  forgetChangingSizes(block.getParentOp());
  for (auto [source, written] : llvm::zip(block.getArguments(), arguments))
    bind(source, written);
  learnSizes(block.getArguments());
  for (Operation &op : block.without_terminator())
    convert(&op);
  return all(block.back().getOperands());
}

void Writer::writeBlock(Block &block, Region &region, TypeRange arguments,
                        function_ref<void(ValueRange)> finish) {
  OpBuilder::InsertionGuard guard(builder);
  Block *written = builder.createBlock(
      &region, {}, arguments,
      SmallVector<Location>(arguments.size(), builder.getLoc()));
  finish(inlineBlock(block, written->getArguments()));
}

// After an error, each result is a placeholder of the right type.
void Writer::convert(Operation *op) {
  Location outer = builder.getLoc();
  // What is built off to the side is blamed on the op that needed it.
  if (op->getParentOfType<func::FuncOp>())
    builder.setLoc(op->getLoc());
  // What its regions read from off to the side must be written outside them.
  visitUsedValuesDefinedAbove(op->getRegions(),
                              [&](OpOperand *use) { at(use->get()); });
  std::optional<Values> results;
  if (error || defineSymbol(op)) {
    results.emplace();
  } else if (auto size = dyn_cast<SizeOp>(op)) {
    results = {at(sizeOf(size.getValue().getSizes().front())
                      .to(getElementTypeOrSelf(size.getType())))};
  } else if (!op->hasAttr(builtinAttrName)) {
    results = write(op);
    if (Tensors simpler = results ? Tensors() : expand(*side, op);
        !simpler.empty())
      results = all(valuesOf(simpler));
  }
  if (!results || side->hasFailed()) {
    auto call = dyn_cast<stablehlo::CustomCallOp>(op);
    refuse((call ? "the call of '" + call.getCallTargetName()
                 : "'" + op->getName().getStringRef()) +
           "'" +
           (op->getNumOperands() == 0 || call
                ? ""
                : " on " + spell(getElementTypeOrSelf(op->getOperand(0)))) +
           " cannot be written in " + form);
  }
  for (OpResult result : op->getResults())
    bind(result, error ? UnrealizedConversionCastOp::create(
                             builder, typeFor(result.getType()), ValueRange())
                             .getResult(0)
                       : (*results)[result.getResultNumber()]);
  if (isa<stablehlo::CaseOp, stablehlo::IfOp, stablehlo::WhileOp>(op)) {
    forgetChangingSizes(op);
    learnSizes(op->getResults());
  }
  builder.setLoc(outer);
}

Operation *Writer::create(StringRef name, TypeRange results,
                          ValueRange operands,
                          ArrayRef<NamedAttribute> attributes,
                          unsigned regions) {
  OperationState state(builder.getLoc(), name, operands, results, attributes);
  for (unsigned added = 0; added < regions; ++added)
    state.addRegion();
  return builder.create(state);
}

void Writer::refuse(const Twine &message) {
  if (!error)
    error.emplace(builder.getLoc(), message.str());
}

//===--- Sizes ------------------------------------------------------------===//

Tensor Writer::sizeOf(const Expr &size) {
  if (size.isConstant())
    return side->scalar(size, side->i64());
  if (auto known = sizes.find(size); known != sizes.end())
    return side->wrap(known->second);
  Tensor total;
  for (const Expr::Term &term : size.terms()) {
    Tensor part;
    for (const auto &atom : term.factors)
      part = part ? part * compute(*atom) : compute(*atom);
    part = term.coefficient == 1 ? part : part * term.coefficient;
    total = total ? total + part : part;
  }
  if (size.constantTerm() != 0)
    total = total + size.constantTerm();
  at(sizes[size] = total);
  return total;
}

Tensor Writer::compute(const Expr::Atom &atom) {
  if (atom.kind == Expr::Atom::Kind::Symbol) {
    auto known = sizes.find(Expr::symbol(atom.symbol, atom.bounds));
    if (known != sizes.end())
      return side->wrap(known->second);
    refuse("a size here is not a dimension of any argument");
    return side->scalar(1, side->i64());
  }
  Tensor a = sizeOf(atom.dividend), b = sizeOf(atom.divisor);
  bool isNatural = atom.dividend.bounds().min >= 0;
  if (atom.kind == Expr::Atom::Kind::Remainder)
    return isNatural ? a % b : flooredRemainder(a, b);
  return (isNatural ? a : a - flooredRemainder(a, b)) / b;
}

/// Requirements are left out: the other forms take their sizes on trust.
bool Writer::defineSymbol(Operation *op) {
  auto define = [&](SizesAttr symbol, Tensor value) {
    at(sizes[symbol.getSizes().front()] = value);
  };
  if (auto read = dyn_cast<ReadSizeOp>(op)) {
    Tensor list = side->wrap(read.getIntegers());
    auto position = static_cast<int64_t>(read.getPosition());
    Value one = side->slice(reshape(list, {list.count()}), position, {1});
    define(read.getSymbol(), reshape(side->wrap(one), {}));
  } else if (auto choice = dyn_cast<DefineSizeOp>(op)) {
    Shape x = choice.getChoice().getSizes();
    Tensor test = sizeOf(x[0]) >= 0, a = sizeOf(x[1]);
    define(choice.getSymbol(), where(test, a, sizeOf(x[2])));
  }
  return isHostSizeOp(op);
}

void Writer::learnSizes(ValueRange tensors) {
  for (Value x : tensors) {
    if (!hasKnownShape(x.getType()))
      continue;
    for (auto [axis, size] : llvm::enumerate(shapeOf(x))) {
      if (size.isConstant() || sizes.contains(size))
        continue;
      Tensor dimension = side->wrap(stablehlo::GetDimensionSizeOp::create(
          sideBuilder, builder.getLoc(), tensorOf({}, side->i64()), x, axis));
      at(sizes[size] = dimension);
      // It may be a multiple of a symbol, with an offset.
      Expr multiple = size - size.constantTerm();
      Expr symbol = multiple / multiple.divisor();
      if (asSymbol(symbol) && !sizes.contains(symbol))
        at(sizes[symbol] =
               (dimension - size.constantTerm()) / multiple.divisor());
    }
  }
}

void Writer::forgetChangingSizes(Operation *op) {
  if (auto loop = dyn_cast<stablehlo::WhileOp>(op))
    for (auto next : loop.getBody().getOps<NextSizeOp>())
      std::erase_if(sizes, [&](const auto &known) {
        return known.first.dependsOn(
            asSymbol(next.getSymbol().getSizes().front())->symbol);
      });
}

//===--- Types ------------------------------------------------------------===//

RankedTensorType withoutSymbols(Type tensor) {
  auto ranked = cast<RankedTensorType>(tensor);
  return RankedTensorType::get(ranked.getShape(), ranked.getElementType());
}

Type signless(Type element) {
  return isa<IntegerType>(element)
             ? IntegerType::get(element.getContext(),
                                element.getIntOrFloatBitWidth())
             : element;
}

DenseElementsAttr signless(DenseElementsAttr value) {
  return value.bitcast(signless(value.getElementType()));
}

} // namespace ferrule::exporter
