#include "compiler/Backend/Library/Library.h"

#include "compiler/Dialect/Fused/FusedOps.h"
#include "compiler/Dialect/Stablehlo/GraphBuilder.h"
#include "compiler/Plan/Indexing.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

namespace ferrule {
namespace {

constexpr int64_t addressAlignment = 16;

/// The strides that a library can read a tensor with.
enum class Layout : uint8_t {
  /// Row-major.
  Dense,
  /// Row-major or column-major matrices, possibly cut from larger ones.
  Matrices,
  /// Contiguous and aligned along the last dimension.
  Rows,
  /// [R, S, C, K] stored as [K, R, S, C].
  Filter,
};

struct Tensor {
  StringRef role;
  /// Null for an optional one that is absent.
  Value value;
  Layout layout;
};

/// An op as the manifest describes it, apart from its result.
struct Call {
  SmallVector<Tensor, 4> tensors;
  NamedAttrList fields;
};

std::optional<Call> describe(Operation *any) {
  Builder b(any);
  Call call;
  auto addEpilogue = [&](auto op) {
    call.tensors.append({{"bias", op.getBias(), Layout::Dense},
                         {"residual", op.getResidual(), Layout::Dense}});
    call.fields.set("activation",
                    b.getStringAttr(stringifyActivation(op.getActivation())));
  };
  if (auto op = dyn_cast<fused::MatmulOp>(any)) {
    call.tensors = {{"lhs", op.getLhs(), Layout::Matrices},
                    {"rhs", op.getRhs(), Layout::Matrices}};
    addEpilogue(op);
  } else if (auto op = dyn_cast<fused::ConvolutionOp>(any)) {
    call.tensors = {{"input", op.getInput(), Layout::Dense},
                    {"filter", op.getFilter(), Layout::Filter}};
    addEpilogue(op);
    for (StringRef name :
         {"strides", "dilations", "padding_low", "padding_high", "groups"})
      call.fields.set(name, op->getAttr(name));
  } else if (auto op = dyn_cast<fused::AttentionOp>(any)) {
    call.tensors = {{"query", op.getQuery(), Layout::Rows},
                    {"key", op.getKey(), Layout::Rows},
                    {"value", op.getValue(), Layout::Rows}};
    call.fields.set("scale", op.getScaleAttr());
    call.fields.set("causal", b.getBoolAttr(op.getCausal()));
  } else {
    return std::nullopt;
  }
  call.fields.set("kind", b.getStringAttr(any->getName().stripDialect()));
  llvm::erase_if(call.tensors,
                 [](const Tensor &tensor) { return !tensor.value; });
  return call;
}

Axes storageOrder(const Tensor &tensor) {
  return tensor.layout == Layout::Filter ? Axes{3, 0, 1, 2}
                                         : axesUpTo(rankOf(tensor.value));
}

struct Placement {
  Value base;
  int64_t byteOffset;
  Axes strides;
};

/// How the library would read the tensor, if it can.
std::optional<Placement> place(const Tensor &tensor) {
  std::optional<StridedView> view = asStridedView(tensor.value);
  auto isConstant = [](const Expr &expr) { return expr.isConstant(); };
  if (!view || !view->offset.isConstant() ||
      !llvm::all_of(view->strides, isConstant))
    return std::nullopt;
  int64_t bytes = bytesOf(getElementTypeOrSelf(tensor.value));
  ArrayRef<int64_t> shape = cast<ShapedType>(tensor.value.getType()).getShape();
  Placement placement{view->tensor, view->offset.constantTerm() * bytes,
                      Axes(shape.size())};
  Axes &strides = placement.strides;

  // A dimension of size 1 has any stride, so it gets the expected one.
  bool isDense = true;
  int64_t extent = 1, dense = 1;
  Axes order = storageOrder(tensor);
  for (int64_t d : llvm::reverse(order)) {
    strides[d] = shape[d] == 1 ? extent : view->strides[d].constantTerm();
    isDense &= strides[d] == dense;
    dense *= shape[d];
    extent = std::max(extent, strides[d] * shape[d]);
  }

  bool fits = isDense;
  if (tensor.layout == Layout::Matrices)
    fits = strides[0] >= 0 && ((strides[2] == 1 && strides[1] >= shape[2]) ||
                               (strides[1] == 1 && strides[2] >= shape[1]));
  else if (tensor.layout == Layout::Rows)
    fits = strides.back() == 1 &&
           llvm::all_of(ArrayRef(strides).drop_back(), [&](int64_t stride) {
             return stride > 0 && stride * bytes % addressAlignment == 0;
           });
  return fits && placement.byteOffset % addressAlignment == 0
             ? std::optional(placement)
             : std::nullopt;
}

bool hasLibraryTypes(Operation *op) {
  auto isUsable = [](Type type) {
    auto tensor = cast<ShapedType>(type);
    return tensor.hasStaticShape() && tensor.getNumElements() > 0 &&
           tensor.getNumElements() <= INT32_MAX &&
           isa<BFloat16Type, Float16Type, Float32Type>(tensor.getElementType());
  };
  Type factor = getElementTypeOrSelf(op->getOperand(0)),
       result = getElementTypeOrSelf(op->getResult(0));
  return llvm::all_of(op->getOperandTypes(), isUsable) &&
         isUsable(op->getResultTypes().front()) &&
         (factor == result || (result.isF32() && isa<fused::MatmulOp>(op) &&
                               op->getNumOperands() == 2));
}

bool suitsCudnn(fused::AttentionOp op) {
  constexpr int64_t largestHead = 128;
  auto isHead = [](Value tensor) {
    return shapeOf(tensor)[3].isMultipleOf(8) &&
           shapeOf(tensor)[3].constantTerm() <= largestHead;
  };
  // It scales after taking the maximum, which a negative scale would turn over.
  return op.getScale().convertToDouble() > 0 &&
         !getElementTypeOrSelf(op.getQuery()).isF32() && !op.getBias() &&
         !op.getMask() && isHead(op.getQuery()) && isHead(op.getValue());
}

bool suitsCudnn(fused::ConvolutionOp op) {
  Type element = getElementTypeOrSelf(op.getInput());
  // On the tensor cores it joins small groups, with zeros between their
  // weights, so that a NaN in one spreads to the others.
  constexpr int64_t smallestWholeGroup = 32;
  Shape filter = shapeOf(op.getFilter());
  int64_t groups = op.getGroups();
  if (groups > 1 && !element.isF32() &&
      std::min(filter[2].constantTerm(), filter[3].constantTerm() / groups) <
          smallestWholeGroup)
    return false;
  // Some f16 kernels turn a sum of negative infinity into zero, which is right
  // only under a ReLU.
  return !element.isF16() || op.getActivation() == fused::Activation::Relu;
}

/// cuBLASLt's ReLU turns a NaN into zero in some kernels. The GELU of both
/// libraries has a tanh that is good enough only for narrow floats.
template <typename Op> bool hasSoundActivation(Op op) {
  if (op.getActivation() == fused::Activation::Relu)
    return !std::is_same_v<Op, fused::MatmulOp>;
  return op.getActivation() == fused::Activation::None ||
         !getElementTypeOrSelf(op.getResult()).isF32();
}

/// Makes an op of its own of an activation that the library would get wrong.
template <typename Op>
void separateActivation(Operation *any, RewriterBase &rewriter) {
  auto op = dyn_cast<Op>(any);
  if (!op || hasSoundActivation(op))
    return;
  OpBuilder::InsertionGuard guard(rewriter);
  rewriter.setInsertionPointAfter(op);
  GraphBuilder g(rewriter, op.getLoc());
  Value sum = op.getResult();
  SmallVector<OpOperand *> uses(llvm::make_pointer_range(sum.getUses()));
  Value activated =
      op.getActivation() == fused::Activation::Relu
          ? g.maximum(sum, g.splatLike(sum, 0))
          : fused::GeluOp::create(rewriter, op.getLoc(), op.getType(), sum,
                                  /*approximate=*/true)
                .getResult();
  op.setActivation(fused::Activation::None);
  for (OpOperand *use : uses)
    use->set(activated);
}

class LibraryBackend : public Backend {
public:
  StringRef name() const override { return "library"; }

  int benefit(Operation *op, const Target &target) const override {
    if (!target.isCuda() || !describe(op) || !hasLibraryTypes(op))
      return 0;
    bool suits = llvm::TypeSwitch<Operation *, bool>(op)
                     .Case<fused::AttentionOp, fused::ConvolutionOp>(
                         [](auto typed) { return suitsCudnn(typed); })
                     // Few sums of many terms are a reduction.
                     .Case([](fused::MatmulOp product) {
                       Shape shape = shapeOf(product.getResult());
                       return (shape[1] * shape[2]).bounds().max > 4;
                     })
                     .Default(true);
    return suits ? Benefit::library : 0;
  }

  void prepare(Operation *op, RewriterBase &rewriter,
               const Target &) const override {
    separateActivation<fused::MatmulOp>(op, rewriter);
    separateActivation<fused::ConvolutionOp>(op, rewriter);
    Call call = *describe(op);
    for (auto [operand, tensor] :
         llvm::zip_equal(op->getOpOperands(), call.tensors))
      if (!place(tensor))
        operand.set(storeInOrder(rewriter, tensor.value, storageOrder(tensor)));
  }

  FusionRule fusionRule(Operation *, const Target &) const override {
    return {FusionRule::Role::Sealed, FusionRule::Reads::Memory};
  }

  LogicalResult lower(plan::SegmentOp segment, SymbolTable &, const Target &,
                      Lowering &lowering) const override {
    Value result = segment.getYielded().front();
    std::optional<Call> call = describe(result.getDefiningOp());
    if (!call)
      return segment.emitOpError("has no operation that a library runs");
    call->tensors.push_back({"result", result, Layout::Dense});

    Builder b(segment);
    SmallVector<Attribute> tensors;
    SmallVector<int64_t> addresses;
    for (const Tensor &tensor : call->tensors) {
      // Fusion may have stored a view on the way, in a layout that does not
      // fit.
      std::optional<Placement> placement = place(tensor);
      if (!placement)
        return success();
      auto input = dyn_cast<BlockArgument>(placement->base);
      addresses.append({input ? input.getArgNumber() : segment.getNumOperands(),
                        placement->byteOffset});
      tensors.push_back(b.getDictionaryAttr({
          {"role", b.getStringAttr(tensor.role)},
          {"type", b.getStringAttr(spell(getElementTypeOrSelf(tensor.value)))},
          {"shape", b.getDenseI64ArrayAttr(
                        cast<ShapedType>(tensor.value.getType()).getShape())},
          {"strides", b.getDenseI64ArrayAttr(placement->strides)},
      }));
    }
    call->fields.set("tensors", b.getArrayAttr(tensors));
    lowering.library = call->fields.getDictionary(b.getContext());
    lowering.addresses = addresses;
    return success();
  }
};

} // namespace

std::shared_ptr<const Backend> createLibraryBackend() {
  return std::make_shared<LibraryBackend>();
}

} // namespace ferrule
