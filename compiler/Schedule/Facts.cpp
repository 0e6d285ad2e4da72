#include "compiler/Schedule/Facts.h"

#include "compiler/Backend/Generator/Core/Reduction.h"
#include "compiler/Dialect/Fused/FusedOps.h"
#include "compiler/Plan/Indexing.h"
#include "compiler/Plan/Passes.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

namespace ferrule {
namespace {

template <typename Range> std::string spellSizes(const Range &sizes) {
  std::string text;
  llvm::raw_string_ostream out(text);
  llvm::interleave(sizes, out, "x");
  return text;
}

StringRef layoutOf(Value matrices) {
  std::optional<StridedView> view = asStridedView(matrices);
  return !view                   ? "other"
         : view->strides[2] == 1 ? "row"
         : view->strides[1] == 1 ? "column"
                                 : "other";
}

class Describer {
public:
  explicit Describer(Operation *op) : op(op), b(op) {}

  /// Empty for an op that takes no schedule.
  Fields describe() {
    if (op->getNumResults() != 1 || op->getNumOperands() == 0 ||
        !hasKnownShape(op->getResult(0).getType()) ||
        !llvm::all_of(op->getOperandTypes(), hasKnownShape))
      return {};
    llvm::TypeSwitch<Operation *>(op)
        .Case<fused::MatmulOp, fused::ConvolutionOp, fused::AttentionOp,
              stablehlo::ReduceOp>([&](auto typed) { add(typed); })
        .Case<fused::SoftmaxOp, fused::LayerNormOp, fused::RmsNormOp>(
            [&](auto) { addRows(op->getName().stripDialect(), 1); });
    return facts;
  }

private:
  void text(StringRef name, const Twine &value) {
    facts.emplace_back(name, b.getStringAttr(value));
  }
  void flag(StringRef name, bool value) {
    facts.emplace_back(name, b.getBoolAttr(value));
  }
  void size(StringRef name, const Expr &value) {
    if (value.isConstant())
      facts.emplace_back(name, b.getI64IntegerAttr(value.constantTerm()));
    else
      text(name, spellSizes(ArrayRef(value)));
  }
  void begin(StringRef kind) {
    text("op", kind);
    text("type", spell(getElementTypeOrSelf(op->getOperand(0))));
  }

  template <typename Op> void endProduct(Op product) {
    flag("weight", isKnownAtLoad(op->getOperand(1)));
    SmallVector<StringRef> parts;
    if (product.getBias())
      parts.push_back("bias");
    if (product.getResidual())
      parts.push_back("residual");
    if (product.getActivation() != fused::Activation::None)
      parts.push_back(stringifyActivation(product.getActivation()));
    text("epilogue", parts.empty() ? "none" : llvm::join(parts, "+"));
    text("result_type", spell(getElementTypeOrSelf(product.getResult())));
  }

  void add(fused::MatmulOp matmul) {
    Shape left = shapeOf(matmul.getLhs());
    begin("matmul");
    size("batch", left[0]);
    size("m", left[1]);
    size("n", shapeOf(matmul.getRhs())[2]);
    size("k", left[2]);
    text("layout", layoutOf(matmul.getLhs()) + "," + layoutOf(matmul.getRhs()));
    endProduct(matmul);
  }

  void add(fused::ConvolutionOp convolution) {
    Shape image = shapeOf(convolution.getInput()),
          filter = shapeOf(convolution.getFilter());
    begin("convolution");
    for (auto [name, extent] : llvm::zip_equal(
             std::array{"batch", "height", "width", "channels"}, image))
      size(name, extent);
    size("filters", filter[3]);
    size("groups", convolution.getGroups());
    text("window", spellSizes(ArrayRef(filter).take_front(2)));
    text("strides", spellSizes(convolution.getStrides()));
    text("dilations", spellSizes(convolution.getDilations()));
    text("padding", spellSizes(convolution.getPaddingLow()) + "," +
                        spellSizes(convolution.getPaddingHigh()));
    endProduct(convolution);
  }

  void add(fused::AttentionOp attention) {
    Shape query = shapeOf(attention.getQuery()),
          value = shapeOf(attention.getValue());
    begin("attention");
    size("batch", query[0]);
    size("heads", query[2]);
    size("key_heads", value[2]);
    size("queries", query[1]);
    size("keys", value[1]);
    size("head_size", query[3]);
    size("value_size", value[3]);
    flag("causal", attention.getCausal());
    flag("masked", attention.getMask() || attention.getBias());
  }

  void add(stablehlo::ReduceOp reduce) {
    if (generator::reducesRows(reduce))
      addRows(generator::soleCombiner(reduce)->getName().stripDialect(),
              reduce.getDimensions().size());
  }

  void addRows(StringRef function, size_t axes) {
    Shape shape = shapeOf(op->getOperand(0));
    Expr columns = product(ArrayRef(shape).take_back(axes));
    if (columns.bounds().max < generator::shortestRow)
      return;
    begin("reduction");
    text("function", function);
    size("rows", product(ArrayRef(shape).drop_back(axes)));
    size("columns", columns);
  }

  Operation *op;
  Builder b;
  Fields facts;
};

} // namespace

std::vector<OpClass> classifyOps(ModuleOp graph) {
  std::vector<OpClass> classes;
  llvm::StringMap<size_t> numbers;
  graph.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (belongsToHost(op))
      return WalkResult::advance();
    if (Fields facts = Describer(op).describe(); !facts.empty()) {
      auto [number, isNew] = numbers.try_emplace(toJson(facts), classes.size());
      if (isNew)
        classes.push_back({facts, {}});
      classes[number->second].ops.push_back(op);
    }
    return WalkResult::skip();
  });
  return classes;
}

} // namespace ferrule
