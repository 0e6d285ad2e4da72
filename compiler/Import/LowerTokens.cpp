// Side effects happen in the order of the text, which respects every token. So
// a token carries nothing, and becomes an empty tensor of booleans, as it does
// in the signature of a function that JAX exports.

#include "compiler/Calls/Calls.h"
#include "compiler/Dialect/Stablehlo/GraphBuilder.h"
#include "compiler/Import/Passes.h"

#include "mlir/IR/AttrTypeSubElements.h"

namespace ferrule::importer {

#define GEN_PASS_DEF_LOWERTOKENSPASS
#include "compiler/Import/Passes.h.inc"

using namespace stablehlo;

namespace {

Value createToken(Operation *before) {
  OpBuilder builder(before);
  return GraphBuilder(builder, before->getLoc())
      .splat({0}, builder.getI1Type(), 0);
}

/// A token has no dimension to lay out, but its tensor has one.
ArrayAttr layOutTokens(ArrayAttr layouts, TypeRange types) {
  if (!layouts)
    return layouts;
  Builder builder(layouts.getContext());
  auto list = llvm::to_vector(layouts);
  for (auto [layout, type] : llvm::zip(list, types))
    if (isa<TokenType>(type))
      layout = builder.getIndexTensorAttr({0});
  return builder.getArrayAttr(list);
}

void keepInOrder(CustomCallOp call) {
  if (llvm::none_of(call.getOperandTypes(), llvm::IsaPred<TokenType>) &&
      llvm::none_of(call.getResultTypes(), llvm::IsaPred<TokenType>))
    return;
  call.setHasSideEffect(true);
  call.setOperandLayoutsAttr(
      layOutTokens(call.getOperandLayoutsAttr(), call.getOperandTypes()));
  call.setResultLayoutsAttr(
      layOutTokens(call.getResultLayoutsAttr(), call.getResultTypes()));
}

/// An op that moves tensors in or out becomes a call on those alone.
void replaceByCall(Operation *op, const BuiltinCall &call) {
  auto isTensor = [](Value value) { return isa<TensorType>(value.getType()); };
  auto received =
      llvm::filter_to_vector(ValueRange(op->getResults()), isTensor);
  OpBuilder builder(op);
  // The token is the last operand, and may be a tensor by now.
  CustomCallOp made =
      call.create(builder, op->getLoc(), ValueRange(received).getTypes(),
                  op->getOperands().drop_back());
  SmallVector<Value> results(made.getResults());
  results.push_back(createToken(op));
  op->replaceAllUsesWith(results);
  op->erase();
}

/// The user's handler is the other end of a feed, or of a channel to the host.
void lowerTransfer(Operation *op) {
  Builder builder(op);
  BuiltinCall call{.name = op->getName().stripDialect(), .hasSideEffect = true};
  for (StringRef name : {"infeed_config", "outfeed_config"})
    if (Attribute config = op->getAttr(name))
      call.attributes.emplace_back("config", config);
  if (auto channel = op->getAttrOfType<ChannelHandleAttr>("channel_handle"))
    call.attributes.emplace_back(
        "channel", builder.getI64IntegerAttr(channel.getHandle()));
  replaceByCall(op, call);
}

struct LowerTokensPass : impl::LowerTokensPassBase<LowerTokensPass> {
  void runOnOperation() override {
    bool hasTokens = false;
    getOperation().walk([&](Operation *op) {
      hasTokens |= llvm::any_of(op->getResultTypes(), llvm::IsaPred<TokenType>);
      for (Region &region : op->getRegions())
        hasTokens |= !region.empty() && llvm::any_of(region.getArgumentTypes(),
                                                     llvm::IsaPred<TokenType>);
      if (auto call = dyn_cast<CustomCallOp>(op))
        keepInOrder(call);
    });
    if (!hasTokens)
      return;

    getOperation().walk([](Operation *op) {
      if (isa<InfeedOp, OutfeedOp, RecvOp, SendOp>(op))
        return lowerTransfer(op);
      if (isa<AfterAllOp, CreateTokenOp>(op)) {
        op->getResult(0).replaceAllUsesWith(createToken(op));
        op->erase();
      }
    });
    AttrTypeReplacer replacer;
    replacer.addReplacement([](TokenType token) -> Type {
      return tensorOf({0}, IntegerType::get(token.getContext(), 1));
    });
    replacer.recursivelyReplaceElementsIn(getOperation(), /*replaceAttrs=*/true,
                                          /*replaceLocs=*/false,
                                          /*replaceTypes=*/true);
  }
};

} // namespace
} // namespace ferrule::importer
