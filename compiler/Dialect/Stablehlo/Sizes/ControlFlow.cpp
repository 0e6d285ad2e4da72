// SizeBuilder: branches whose sizes differ, and loops whose sizes change.

#include "compiler/Dialect/Ferrule/SizeOps.h"
#include "compiler/Dialect/Stablehlo/SizeBuilder.h"
#include "mlir/IR/TypeUtilities.h"

namespace ferrule {
namespace {

using namespace stablehlo;
using Values = SizeBuilder::Values;

LogicalResult checkAlike(Location loc, StringRef what, ValueRange a,
                         ValueRange b) {
  if (a.size() != b.size())
    return emitError(loc) << what << " must have as many values as each other;"
                          << " got " << a.size() << " and " << b.size();
  for (auto [i, x, y] : llvm::enumerate(a, b))
    if (x.getType() != y.getType() &&
        (!hasKnownShape(x.getType()) || !hasKnownShape(y.getType()) ||
         rankOf(x) != rankOf(y) ||
         getElementTypeOrSelf(x) != getElementTypeOrSelf(y)))
      return emitError(loc)
             << what << " must agree in the rank and element type of value "
             << i << "; got " << x.getType() << " and " << y.getType();
  return success();
}

/// Tokens have no sizes.
Shape sizesOf(Type type) {
  return hasKnownShape(type) ? shapeOf(type) : Shape();
}

Type withSizes(Type type, const Shape &shape) {
  return shape.empty() ? type : tensorOf(shape, getElementTypeOrSelf(type));
}

OperandRange returnedBy(Region &region) {
  return region.front().getTerminator()->getOperands();
}

} // namespace

LogicalResult SizeBuilder::buildRegion(GraphBuilder &g, Region &region,
                                       TypeRange arguments, LoopRegion build) {
  OpBuilder::InsertionGuard guard(g.getBuilder());
  Block *block = g.getBuilder().createBlock(
      &region, {}, arguments,
      SmallVector<Location>(arguments.size(), g.getLoc()));
  Knowledge outside = known;
  ++depth;
  FailureOr<Values> returned = build(block->getArguments());
  --depth;
  known = std::move(outside);
  g.getBuilder().setInsertionPointToEnd(block);
  ReturnOp::create(g.getBuilder(), g.getLoc(), TypeRange(),
                   ValueRange(returned.value_or(Values())));
  return returned;
}

FailureOr<Values>
SizeBuilder::branch(GraphBuilder &g, Value selector, unsigned count,
                    function_ref<FailureOr<Values>(unsigned)> build) {
  OpBuilder &builder = g.getBuilder();
  auto create = [&](TypeRange results) -> Operation * {
    if (getElementTypeOrSelf(selector).isInteger(1))
      return IfOp::create(builder, g.getLoc(), results, selector);
    return CaseOp::create(builder, g.getLoc(), results, selector, count);
  };
  // The types of the results are known only once the branches are built.
  Operation *draft = create({});
  unsigned firstInside = nextSymbol;
  MutableArrayRef<Region> branches = draft->getRegions();
  for (auto [i, region] : llvm::enumerate(branches))
    if (llvm::failed(
            buildRegion(g, region, {}, [&](ValueRange) { return build(i); })) ||
        llvm::failed(checkAlike(g.getLoc(), "the branches",
                                returnedBy(branches[0]), returnedBy(region))))
      return failure();

  std::map<Shape, Expr, ShapeOrder> joined;
  auto join = [&](const Shape &sizes) {
    std::map<unsigned, Bounds> symbols = symbolsOf(sizes[0]);
    if (llvm::all_equal(sizes) &&
        symbols.lower_bound(firstInside) == symbols.end())
      return sizes[0];
    auto [entry, isNew] = joined.try_emplace(sizes);
    if (!isNew)
      return entry->second;
    Bounds bounds = {Bounds::unbounded, 1};
    for (const Expr &size : sizes)
      bounds = {std::clamp<int64_t>(size.bounds().min, 0, bounds.min),
                std::max(size.bounds().max, bounds.max)};
    entry->second =
        newSymbol({std::min(bounds.min, bounds.max - 1), bounds.max});
    for (auto [region, size] : llvm::zip_equal(branches, sizes)) {
      OpBuilder end(region.front().getTerminator());
      DefineSizeOp::create(end, g.getLoc(),
                           SizesAttr::get(end.getContext(), entry->second),
                           SizesAttr::get(end.getContext(), {0, size, size}));
    }
    return entry->second;
  };
  SmallVector<Type> types(returnedBy(branches[0]).getTypes());
  for (auto [i, type] : llvm::enumerate(types)) {
    Shape shape = sizesOf(type);
    for (auto [axis, size] : llvm::enumerate(shape))
      size = join(llvm::map_to_vector<4>(branches, [&](Region &region) {
        return shapeOf(returnedBy(region)[i])[axis];
      }));
    type = withSizes(type, shape);
  }

  Operation *op = create(types);
  for (auto [to, from] : llvm::zip_equal(op->getRegions(), branches))
    to.takeBody(from);
  draft->erase();
  return Values(op->getResults());
}

// Every size is first taken to stay as it starts. Each that the body is seen to
// change becomes a variable, and the loop is built again.
FailureOr<Values> SizeBuilder::loop(GraphBuilder &g, ValueRange initial,
                                    LoopRegion condition, LoopRegion body,
                                    TypeRange declared) {
  OpBuilder &builder = g.getBuilder();
  auto asDeclared = [&](Values state) {
    for (auto [value, type] : llvm::zip(state, declared))
      value = conformToDeclared(g, value, type);
    return state;
  };
  Values start = asDeclared(initial);
  SmallVector<Type> types(ValueRange(start).getTypes());
  auto varies = [&](size_t i, size_t axis) {
    return shapeOf(types[i])[axis] != shapeOf(start[i])[axis];
  };
  auto turn = [&](ValueRange state) -> FailureOr<Values> {
    FailureOr<Values> next = body(state);
    if (llvm::failed(next) ||
        llvm::failed(checkAlike(g.getLoc(), "the state of a loop and its next",
                                state, *next)))
      return failure();
    return asDeclared(*next);
  };

  for (;;) {
    auto op = WhileOp::create(builder, g.getLoc(), types, start);
    if (llvm::failed(buildRegion(g, op.getCond(), types, condition)) ||
        llvm::failed(buildRegion(g, op.getBody(), types, turn)))
      return failure();

    bool isSettled = true;
    OpBuilder before(op), end(op.getBody().front().getTerminator());
    auto attribute = [&](ArrayRef<Expr> sizes) {
      return SizesAttr::get(builder.getContext(), sizes);
    };
    for (auto [i, next] : llvm::enumerate(returnedBy(op.getBody()))) {
      Shape shape = sizesOf(types[i]);
      for (auto [axis, size] : llvm::enumerate(shape)) {
        if (varies(i, axis)) {
          NextSizeOp::create(end, g.getLoc(), attribute(size),
                             attribute(shapeOf(next)[axis]));
        } else if (size != shapeOf(next)[axis]) {
          int64_t most = declared.empty() ? Bounds::unbounded
                                          : declaredBound(declared[i], axis);
          Expr variable = newSymbol({0, std::max<int64_t>(most, 1)});
          DefineSizeOp::create(before, g.getLoc(), attribute(variable),
                               attribute({0, size, size}));
          size = variable;
          isSettled = false;
        }
      }
      types[i] = withSizes(types[i], shape);
    }
    if (isSettled)
      return Values(op.getResults());
    op->dropAllReferences();
    op->remove();
    abandoned.emplace_back(op);
  }
}

Value SizeBuilder::conformToDeclared(GraphBuilder &g, Value x, Type declared) {
  if (x.getType() == declared || !hasKnownShape(x.getType()))
    return x;
  Shape shape = shapeOf(x);
  for (auto [axis, size, stated] :
       llvm::enumerate(shape, cast<ShapedType>(declared).getShape())) {
    if (!ShapedType::isDynamic(stated))
      size = stated;
    else if (int64_t most = declaredBound(declared, axis);
             most < size.bounds().max)
      requireAtMost(g, size, most, "dimension " + Twine(axis));
  }
  return conform(g, x, shape);
}

} // namespace ferrule
