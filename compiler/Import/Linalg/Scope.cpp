#include "compiler/Import/Linalg/Scope.h"

#include "compiler/Import/Linalg/Space.h"
#include "mlir/Interfaces/IndexingMapOpInterface.h"
#include "mlir/Transforms/RegionUtils.h"

namespace ferrule::raising {
namespace {

const Rules &allRules() {
  static const Rules all = [] {
    Rules rules;
    addScalarRules(rules);
    addIndexRules(rules);
    addTensorRules(rules);
    addControlRules(rules);
    return rules;
  }();
  return all;
}

bool isTensor(Type type) { return isa<TensorType>(type); }

/// StableHLO may stand among upstream's ops.
Tensors copyStablehlo(Site &site) {
  SetVector<Value> used(site.op->operand_begin(), site.op->operand_end());
  getUsedValuesDefinedAbove(site.op->getRegions(), used);
  IRMapping copies;
  for (Value source : used) {
    copies.map(source, site.at(source).value());
    if (copies.lookup(source).getType() != source.getType())
      return site.refuse("needs static shapes among upstream's ops");
  }
  if (!llvm::all_of(site.op->getResultTypes(), hasKnownShape))
    return site.refuse("needs static shapes among upstream's ops");
  return site.wrapAll(site.getBuilder().clone(*site.op, copies)->getResults());
}

Tensors applyRule(Site &site) {
  Operation *op = site.op;
  StringRef dialect = op->getName().getDialectNamespace();
  if (llvm::is_contained({"stablehlo", "chlo", "fused"}, dialect))
    return copyStablehlo(site);
  if (failed(checkTypes(op->getLoc(), op->getResultTypes())))
    return {};
  if (site.scope.space && !op->hasTrait<OpTrait::ConstantLike>() &&
      llvm::any_of(op->getResultTypes(), isTensor))
    return site.refuse("cannot make a tensor inside the body of another op");
  if (std::optional<Expr> index = op->getNumResults() == 1
                                      ? site.scope.indexOf(op->getResult(0))
                                      : std::nullopt;
      index && Space::loopsIn(*index).empty())
    return {site.scalar(*index, site.element())};
  if (auto rule = allRules().find(op->getName().getStringRef());
      rule != allRules().end())
    return rule->second(site);
  if (dialect == "linalg" && isa<IndexingMapOpInterface>(op))
    return raiseStructured(site);
  return site.refuse("is not supported in a model");
}

/// `x` with the static sizes of the type `declared`, or zeros of that type.
Value asDeclared(Site &site, Tensor x, Type declared) {
  auto tensor = dyn_cast<RankedTensorType>(declared);
  ArrayRef<int64_t> sizes = tensor ? tensor.getShape() : ArrayRef<int64_t>();
  Shape shape = x ? x.shape() : Shape(sizes.size(), 1);
  for (auto [size, stated] : llvm::zip(shape, sizes))
    size = ShapedType::isDynamic(stated) ? size : stated;
  Type element = elementFor(declared);
  if (!x)
    return site.full(shape, element ? element : site.f32(), 0);
  return site.fit(x, shape, "the result");
}

} // namespace

//===--- Scope ------------------------------------------------------------===//

Value Scope::valueOf(Value source) {
  if (Value known = values.lookup(source))
    return known;
  Operation *op = source.getDefiningOp();
  if (!op || op->getBlock() != block)
    return outer->valueOf(source);
  raise(op);
  return values.lookup(source);
}

SmallVector<Value> Scope::valuesOf(ValueRange sources) {
  return llvm::map_to_vector(sources,
                             [&](Value source) { return valueOf(source); });
}

std::optional<Expr> Scope::indexOf(Value source) {
  Type type = source.getType();
  if (!type.isIndex() && !type.isSignlessInteger(64))
    return std::nullopt;
  if (auto known = indices.find(source); known != indices.end())
    return known->second;
  if (values.contains(source))
    return std::nullopt;
  if (source.getParentBlock() != block)
    return outer ? outer->indexOf(source) : std::nullopt;
  if (!source.getDefiningOp())
    return std::nullopt;
  Site site(*this, source.getDefiningOp());
  std::optional<Expr> index = computeIndex(site);
  return indices[source] = index;
}

SmallVector<Value> Scope::run(Block &source, ValueRange arguments) {
  block = &source;
  for (auto [argument, raised] : llvm::zip(source.getArguments(), arguments))
    bind(argument, raised);
  for (Operation &op : source.without_terminator())
    raise(&op);
  return valuesOf(source.back().getOperands());
}

// After an error, results are zeros of the right rank, which nobody will use.
void Scope::raise(Operation *op) {
  Site site(*this, op);
  Tensors results = site.hasFailed() ? Tensors() : applyRule(site);
  if (site.hasFailed())
    results.clear();
  results.resize(op->getNumResults());
  for (auto [source, raised] : llvm::zip_equal(op->getResults(), results))
    bind(source, asDeclared(site, raised, source.getType()));
}

//===--- Site -------------------------------------------------------------===//

Type Site::element() const { return elementFor(op->getResult(0).getType()); }

std::optional<Expr> Site::known(OpFoldResult index) {
  if (auto number = dyn_cast<Attribute>(index))
    return cast<IntegerAttr>(number).getInt();
  if (std::optional<Expr> found = scope.indexOf(cast<Value>(index)))
    return found;
  Tensor x = at(cast<Value>(index));
  std::optional<Shape> found = x.rank() == 0 ? knownSizes(x) : std::nullopt;
  return found ? std::optional(found->front()) : std::nullopt;
}

Expr Site::sizeFrom(OpFoldResult index, int64_t most) {
  std::optional<Expr> size = known(index);
  if (!size)
    size = sizesFrom(position(index), {0, most}).front();
  return sizes().asSize(*this, *size);
}

Tensor Site::position(OpFoldResult index) {
  if (auto number = dyn_cast<Attribute>(index))
    return scalar(cast<IntegerAttr>(number).getInt(), i64());
  return at(cast<Value>(index));
}

Shape Site::resultShape(ValueRange dynamic) {
  auto next = dynamic.begin();
  return llvm::map_to_vector<4>(
      cast<ShapedType>(op->getResult(0).getType()).getShape(),
      [&](int64_t size) {
        return ShapedType::isDynamic(size) ? sizeFrom(*next++) : Expr(size);
      });
}

Tensor Site::fit(Tensor x, const Shape &shape, const Twine &what) {
  for (auto [found, needed] : llvm::zip(x.shape(), shape))
    noteEqual(found, needed);
  return conform(x, shape, what);
}

void Site::noteEqual(const Expr &a, const Expr &b) {
  if (a != b && sizes().isUnconditional())
    scope.function.equalities.emplace_back(a, b);
}

Tensors Site::refuse(const Twine &reason) {
  fail("'" + op->getName().getStringRef() + "' " + reason);
  return {};
}

//===--- Types ------------------------------------------------------------===//

Type elementFor(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  Type element = tensor ? tensor.getElementType() : type;
  if (element.isIndex() || element.isSignedInteger())
    element = IntegerType::get(
        type.getContext(),
        element.isIndex() ? 64 : element.getIntOrFloatBitWidth());
  unsigned kind = stablehlo::kindOf(element);
  return kind == 0 || kind == stablehlo::ElementKind::Quantized ? Type()
                                                                : element;
}

LogicalResult checkTypes(Location loc, TypeRange types) {
  for (Type type : types) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    if (!elementFor(type) || (tensor && tensor.getEncoding()))
      return emitError(loc)
             << "a value must be a scalar or a dense ranked tensor of "
                "StableHLO's element types; got "
             << type;
  }
  return success();
}

Tensor asUnsigned(Tensor x) {
  unsigned width = x.element().getIntOrFloatBitWidth();
  return width == 1 ? x
                    : x.to(IntegerType::get(x.element().getContext(), width,
                                            IntegerType::Unsigned));
}

DenseElementsAttr splatIn(Value x) {
  using namespace stablehlo;
  while (isa_and_present<BroadcastInDimOp, ReshapeOp, SliceOp, TransposeOp>(
      x.getDefiningOp()))
    x = x.getDefiningOp()->getOperand(0);
  auto constant = x.getDefiningOp<ConstantOp>();
  auto splat =
      constant ? dyn_cast<SplatElementsAttr>(constant.getValue()) : nullptr;
  return splat ? splat.resizeSplat(tensorOf({}, splat.getElementType()))
               : DenseElementsAttr();
}

} // namespace ferrule::raising
