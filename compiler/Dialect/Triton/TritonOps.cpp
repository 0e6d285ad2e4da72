// The verifiers check shapes and element types. Layouts are Triton's concern.

#include "compiler/Dialect/Triton/TritonOps.h"

#include "mlir/Interfaces/FunctionImplementation.h"

namespace ferrule::tt {
namespace {

using Sizes = SmallVector<int64_t>;

Sizes sizesOf(Type type) {
  auto shaped = dyn_cast<ShapedType>(type);
  return shaped && shaped.hasRank() ? Sizes(shaped.getShape()) : Sizes();
}

Type withElement(Type type, Type element) {
  auto tile = dyn_cast<RankedTensorType>(type);
  return tile ? tile.clone(element) : element;
}

LogicalResult expectSizes(Operation *op, Type result, const Sizes &sizes) {
  if (sizesOf(result) == sizes)
    return success();
  return op->emitOpError() << "must give the shape [" << sizes << "]; got "
                           << result;
}

LogicalResult expectAxis(Operation *op, uint32_t axis, size_t rank) {
  if (axis < rank)
    return success();
  return op->emitOpError() << "needs an axis below " << rank << "; got "
                           << axis;
}

/// The region takes two elements of each input, and gives one.
LogicalResult verifyCombiner(Operation *op, uint32_t axis, bool dropsAxis) {
  if (op->getNumOperands() == 0 || op->getNumOperands() != op->getNumResults())
    return op->emitOpError("needs a result for each input");
  Sizes sizes = sizesOf(op->getOperand(0).getType());
  if (failed(expectAxis(op, axis, sizes.size())))
    return failure();
  if (dropsAxis)
    sizes.erase(sizes.begin() + axis);
  SmallVector<Type> elements;
  for (auto [input, result] :
       llvm::zip_equal(op->getOperandTypes(), op->getResultTypes())) {
    elements.push_back(getElementTypeOrSelf(input));
    if (failed(expectSizes(op, result, sizes)))
      return failure();
    if (getElementTypeOrSelf(result) != elements.back())
      return op->emitOpError("must keep the element types");
  }
  Region &body = op->getRegion(0);
  auto givesElements = [&](Block &block) {
    return block.empty() || block.back().getNumSuccessors() > 0 ||
           llvm::equal(block.back().getOperandTypes(), elements);
  };
  if (body.empty() || !llvm::all_of(body, givesElements) ||
      !llvm::equal(body.getArgumentTypes(),
                   llvm::concat<Type>(elements, elements)))
    return op->emitOpError("needs a region that combines two of (")
           << elements << ")";
  return success();
}

} // namespace

Type maskTypeOf(Type type) {
  return withElement(type, IntegerType::get(type.getContext(), 1));
}

Type pointeeTypeOf(Type pointers) {
  auto pointer = dyn_cast<PointerType>(getElementTypeOrSelf(pointers));
  if (!pointer ||
      (isa<ShapedType>(pointers) && isa<ShapedType>(pointer.getPointee())))
    return pointers;
  return withElement(pointers, pointer.getPointee());
}

Type basePointerOf(Type blockPointer) {
  auto pointer = dyn_cast<PointerType>(blockPointer);
  if (!pointer)
    return blockPointer;
  return PointerType::get(pointer.getContext(),
                          getElementTypeOrSelf(pointer.getPointee()),
                          pointer.getAddressSpace());
}

LogicalResult verifyProduct(Operation *op, Type a, Type b, Type c) {
  Sizes left = sizesOf(a), right = sizesOf(b);
  size_t rank = left.size();
  if (rank < 2 || rank > 3 || right.size() != rank ||
      left.back() != right[rank - 2] || (rank == 3 && left[0] != right[0]))
    return op->emitOpError() << "cannot multiply " << a << " by " << b;
  left.back() = right.back();
  return expectSizes(op, c, left);
}

LogicalResult verifyTranspose(Operation *op, Type from, ArrayRef<int32_t> order,
                              Type to) {
  Sizes sizes = sizesOf(from), permuted;
  auto axes = llvm::to_vector(llvm::seq<int32_t>(std::ssize(sizes)));
  if (!std::ranges::is_permutation(order, axes))
    return op->emitOpError("needs an order that has each axis once");
  for (int32_t axis : order)
    permuted.push_back(sizes[axis]);
  return expectSizes(op, to, permuted);
}

ParseResult FuncOp::parse(OpAsmParser &parser, OperationState &result) {
  return function_interface_impl::parseFunctionOp(
      parser, result, /*allowVariadic=*/false,
      getFunctionTypeAttrName(result.name),
      [](Builder &builder, ArrayRef<Type> inputs, ArrayRef<Type> results,
         function_interface_impl::VariadicFlag, std::string &) -> Type {
        return builder.getFunctionType(inputs, results);
      },
      getArgAttrsAttrName(result.name), getResAttrsAttrName(result.name));
}

void FuncOp::print(OpAsmPrinter &printer) {
  function_interface_impl::printFunctionOp(
      printer, *this, /*isVariadic=*/false, getFunctionTypeAttrName(),
      getArgAttrsAttrName(), getResAttrsAttrName());
}

LogicalResult CallOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto callee = symbols.lookupNearestSymbolFrom<FuncOp>(*this, getCalleeAttr());
  if (!callee || !llvm::equal(callee.getArgumentTypes(), getOperandTypes()) ||
      !llvm::equal(callee.getResultTypes(), getResultTypes()))
    return emitOpError() << "finds no function " << getCalleeAttr()
                         << " of its type";
  return success();
}

LogicalResult ReturnOp::verify() {
  if (!llvm::equal(getParentOp().getResultTypes(), getOperandTypes()))
    return emitOpError("must give the function's result types");
  return success();
}

LogicalResult PrintOp::verify() {
  if (getIsSigned().size() != getValues().size())
    return emitOpError("needs an entry of isSigned for each value");
  return success();
}

LogicalResult RangeOp::verify() {
  return expectSizes(*this, getType(),
                     {getEndAttr().getInt() - getStartAttr().getInt()});
}

LogicalResult SplatOp::verify() {
  if (getSource().getType() != getElementTypeOrSelf(getType()))
    return emitOpError("needs one element of its result");
  return success();
}

LogicalResult UnsplatOp::verify() {
  if (getSource().getType().getNumElements() != 1)
    return emitOpError("needs a tile of one element");
  return success();
}

LogicalResult BroadcastOp::verify() {
  Sizes sizes = sizesOf(getSource().getType());
  for (auto [size, wanted] : llvm::zip(sizes, getType().getShape()))
    size = size == 1 ? wanted : size;
  return expectSizes(*this, getType(), sizes);
}

LogicalResult ExpandDimsOp::verify() {
  Sizes sizes = sizesOf(getSource().getType());
  if (failed(expectAxis(*this, getAxis(), sizes.size() + 1)))
    return failure();
  sizes.insert(sizes.begin() + getAxis(), 1);
  return expectSizes(*this, getType(), sizes);
}

LogicalResult TransOp::verify() {
  return verifyTranspose(*this, getSource().getType(), getOrder(), getType());
}

LogicalResult ReshapeOp::verify() {
  if (getSource().getType().getNumElements() != getType().getNumElements())
    return emitOpError("must keep the number of elements");
  return success();
}

LogicalResult CatOp::verify() {
  return expectSizes(*this, getType(),
                     {2 * getLhs().getType().getNumElements()});
}

LogicalResult JoinOp::verify() {
  Sizes sizes = sizesOf(getLhs().getType());
  sizes.push_back(2);
  return expectSizes(*this, getType(), sizes);
}

LogicalResult SplitOp::verify() {
  Sizes sizes = sizesOf(getSource().getType());
  if (sizes.empty() || sizes.pop_back_val() != 2)
    return emitOpError("needs a last dimension of 2");
  return expectSizes(*this, getLhs().getType(), sizes);
}

LogicalResult GatherOp::verify() {
  Sizes sizes = sizesOf(getSource().getType()), wanted = sizesOf(getType());
  if (failed(
          expectAxis(*this, getAxis(), std::min(sizes.size(), wanted.size()))))
    return failure();
  sizes[getAxis()] = wanted[getAxis()];
  return expectSizes(*this, getType(), sizes);
}

LogicalResult DotOp::verify() {
  return verifyProduct(*this, getA().getType(), getB().getType(), getType());
}

LogicalResult ReduceOp::verify() {
  return verifyCombiner(*this, getAxis(), /*dropsAxis=*/true);
}

LogicalResult ScanOp::verify() {
  return verifyCombiner(*this, getAxis(), /*dropsAxis=*/false);
}

LogicalResult MapOp::verify() {
  if (getBody().getNumArguments() != getInputs().size() * getPack())
    return emitOpError("needs a region that takes `pack` of each input");
  return success();
}

void LoadOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  effects.emplace_back(MemoryEffects::Read::get());
  if (getIsVolatile())
    effects.emplace_back(MemoryEffects::Write::get());
}

} // namespace ferrule::tt
