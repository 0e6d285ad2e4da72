// Every op and block takes and gives the leaves of a tuple in its place. While
// that goes on, `tuple` and `get_tuple_element` ops join the old and the new
// values; at the end they cancel.

#include "compiler/Calls/Calls.h"
#include "compiler/Import/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace ferrule::importer {

#define GEN_PASS_DEF_FLATTENTUPLESPASS
#include "compiler/Import/Passes.h.inc"

using stablehlo::GetTupleElementOp;
using stablehlo::TupleOp;

namespace {

bool hasTuple(TypeRange types) {
  return llvm::any_of(types, llvm::IsaPred<TupleType>);
}

SmallVector<Type> leavesOf(MLIRContext *context, TypeRange types) {
  SmallVector<Type> leaves;
  TupleType::get(context, types).getFlattenedTypes(leaves);
  return leaves;
}

void unpack(OpBuilder &builder, Value value, SmallVectorImpl<Value> &leaves) {
  auto tuple = dyn_cast<TupleType>(value.getType());
  if (!tuple)
    return leaves.push_back(value);
  for (auto [index, type] : llvm::enumerate(tuple.getTypes()))
    unpack(
        builder,
        GetTupleElementOp::create(builder, value.getLoc(), type, value, index),
        leaves);
}

/// Makes a value of `type` from the front of `leaves`, and consumes them.
Value pack(OpBuilder &builder, Location loc, Type type, ValueRange &leaves) {
  auto tuple = dyn_cast<TupleType>(type);
  if (!tuple)
    return std::exchange(leaves, leaves.drop_front()).front();
  SmallVector<Value> elements;
  for (Type element : tuple.getTypes())
    elements.push_back(pack(builder, loc, element, leaves));
  return TupleOp::create(builder, loc, tuple, elements);
}

void replaceByLeaves(OpBuilder &builder, ValueRange values, ValueRange leaves) {
  for (Value value : values)
    value.replaceAllUsesWith(
        pack(builder, value.getLoc(), value.getType(), leaves));
}

void flattenArguments(Block &block) {
  if (!hasTuple(block.getArgumentTypes()))
    return;
  MLIRContext *context = block.getParent()->getContext();
  unsigned count = block.getNumArguments();
  for (BlockArgument argument : llvm::to_vector(block.getArguments()))
    for (Type leaf : leavesOf(context, argument.getType()))
      block.addArgument(leaf, argument.getLoc());
  auto builder = OpBuilder::atBlockBegin(&block);
  replaceByLeaves(builder, block.getArguments().take_front(count),
                  block.getArguments().drop_front(count));
  block.eraseArguments(0, count);
}

void flattenSignature(func::FuncOp function) {
  MLIRContext *context = function.getContext();
  if (!hasTuple(function.getArgumentTypes()) &&
      !hasTuple(function.getResultTypes()))
    return;
  // These speak of positions, which move.
  function.removeArgAttrsAttr();
  function.removeResAttrsAttr();
  function.setType(
      FunctionType::get(context, leavesOf(context, function.getArgumentTypes()),
                        leavesOf(context, function.getResultTypes())));
}

/// The number of the leaf that `path` leads to, among those of `types`.
unsigned leafAt(MLIRContext *context, TypeRange types, ArrayRef<int64_t> path) {
  if (path.empty())
    return 0;
  auto inner = dyn_cast<TupleType>(types[path.front()]);
  return leavesOf(context, types.take_front(path.front())).size() +
         (inner ? leafAt(context, inner.getTypes(), path.drop_front()) : 0);
}

SmallVector<Alias> aliasesOfLeaves(stablehlo::CustomCallOp call) {
  SmallVector<Alias> aliases;
  if (!call.getOutputOperandAliasesAttr())
    return aliases;
  for (auto alias : call.getOutputOperandAliasesAttr()
                        .getAsRange<stablehlo::OutputOperandAliasAttr>()) {
    SmallVector<int64_t> to(call.getNumResults() == 1 ? 1 : 0),
        from = {alias.getOperandIndex()};
    llvm::append_range(to, alias.getOutputTupleIndices());
    llvm::append_range(from, alias.getOperandTupleIndices());
    aliases.emplace_back(
        leafAt(call.getContext(), call.getResultTypes(), to),
        leafAt(call.getContext(), call.getOperandTypes(), from));
  }
  return aliases;
}

/// Gives the op that now stands for `op`.
Operation *flattenOperandsAndResults(Operation *op) {
  OpBuilder builder(op);
  if (hasTuple(op->getOperandTypes())) {
    SmallVector<Value> leaves;
    for (Value operand : op->getOperands())
      unpack(builder, operand, leaves);
    op->setOperands(leaves);
  }
  if (!hasTuple(op->getResultTypes()))
    return op;
  OperationState state(op->getLoc(), op->getName(), op->getOperands(),
                       leavesOf(op->getContext(), op->getResultTypes()),
                       op->getAttrs());
  for (Region &region : op->getRegions())
    state.addRegion()->takeBody(region);
  Operation *flat = builder.create(state);
  replaceByLeaves(builder, op->getResults(), flat->getResults());
  op->erase();
  return flat;
}

void flattenCall(stablehlo::CustomCallOp call) {
  SmallVector<Alias> aliases = aliasesOfLeaves(call);
  setAliases(cast<stablehlo::CustomCallOp>(flattenOperandsAndResults(call)),
             aliases);
}

/// get_tuple_element(tuple(a, b), 1)  =>  b
void cancelTupleOps(ModuleOp module) {
  SmallVector<Operation *> tupleOps;
  module.walk([&](Operation *op) {
    if (isa<TupleOp, GetTupleElementOp>(op))
      tupleOps.push_back(op);
    if (auto get = dyn_cast<GetTupleElementOp>(op))
      if (auto tuple = get.getOperand().getDefiningOp<TupleOp>())
        get.replaceAllUsesWith(tuple.getOperand(get.getIndex()));
  });
  for (Operation *op : llvm::reverse(tupleOps))
    if (op->use_empty())
      op->erase();
}

struct FlattenTuplesPass : impl::FlattenTuplesPassBase<FlattenTuplesPass> {
  void runOnOperation() override {
    getOperation().walk([](Operation *op) {
      for (Region &region : op->getRegions())
        for (Block &block : region)
          flattenArguments(block);
      if (auto function = dyn_cast<func::FuncOp>(op))
        flattenSignature(function);
      else if (auto call = dyn_cast<stablehlo::CustomCallOp>(op))
        flattenCall(call);
      else if (!isa<TupleOp, GetTupleElementOp>(op))
        flattenOperandsAndResults(op);
    });
    cancelTupleOps(getOperation());
  }
};

} // namespace
} // namespace ferrule::importer
