#include "compiler/Plan/Work.h"

#include "compiler/Dialect/Chlo/ChloOps.h"
#include "compiler/Dialect/Fused/FusedOps.h"
#include "compiler/Dialect/Stablehlo/StablehloOps.h"
#include "compiler/Plan/BufferAssignment.h"
#include "compiler/Plan/Indexing.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

namespace ferrule {
namespace {

template <typename Op>
void describeEpilogue(Operation *any, std::string &text) {
  auto op = dyn_cast<Op>(any);
  if (!op)
    return;
  text += op.getBias() ? "+bias" : "";
  text += op.getResidual() ? "+residual" : "";
  if (op.getActivation() != fused::Activation::None)
    text += ("+" + stringifyActivation(op.getActivation())).str();
}

/// The multiplications and additions of a product; 0 for any other op.
Expr flopsOf(Operation *any) {
  return llvm::TypeSwitch<Operation *, Expr>(any)
      .Case([](fused::MatmulOp op) {
        return 2 * elementCount(op.getResult()) * shapeOf(op.getLhs())[2];
      })
      .Case([](chlo::RaggedDotOp op) {
        return 2 * elementCount(op.getResult()) * shapeOf(op.getLhs())[1];
      })
      .Case([](fused::ConvolutionOp op) {
        Shape filter = shapeOf(op.getFilter());
        return 2 * elementCount(op.getResult()) * filter[0] * filter[1] *
               filter[2];
      })
      .Case([](fused::AttentionOp op) {
        Expr whole =
            (elementCount(op.getQuery()) + elementCount(op.getResult())) *
            shapeOf(op.getKey())[1];
        return op.getCausal() ? whole : 2 * whole;
      })
      .Default(Expr(0));
}

/// The bytes that must move for an input. Of a table, only what is picked does.
Expr bytesRead(BlockArgument input) {
  Operation *user = input.hasOneUse() ? *input.user_begin() : nullptr;
  bool picks = isa_and_present<stablehlo::GatherOp, stablehlo::DynamicSliceOp,
                               stablehlo::SliceOp>(user) &&
               user->getOperand(0) == input;
  return bytesOf(picks ? Value(user->getResult(0)) : Value(input));
}

Expr bytesMoved(plan::SegmentOp segment) {
  Expr read = 0, written = 0;
  unsigned updated = segment.getInPlace() ? segment.getNumResults() : 0;
  for (BlockArgument input :
       segment.getBlock().getArguments().drop_front(updated))
    read = read + bytesRead(input);
  for (Value result : segment.getResults())
    written = written + bytesOf(result);
  // An update writes about as much as it is given.
  return read + (updated > 0 ? read : written);
}

/// A list of terms, each a coefficient and then its symbols. Null if a term has
/// any other factor.
Attribute asPolynomial(Builder &builder, const Expr &expr) {
  SmallVector<Attribute> terms{builder.getI64ArrayAttr(expr.constantTerm())};
  for (const Expr::Term &term : expr.terms()) {
    SmallVector<int64_t> numbers{term.coefficient};
    for (const auto &factor : term.factors) {
      if (factor->kind != Expr::Atom::Kind::Symbol)
        return builder.getUnitAttr();
      numbers.push_back(factor->symbol);
    }
    terms.push_back(builder.getI64ArrayAttr(numbers));
  }
  return builder.getArrayAttr(terms);
}

} // namespace

std::string describeTensor(Type tensor) {
  std::string text = spell(getElementTypeOrSelf(tensor)) + "[";
  llvm::raw_string_ostream out(text);
  llvm::interleaveComma(shapeOf(tensor), out);
  return text + "]";
}

std::string describeOps(plan::SegmentOp segment) {
  SmallVector<std::string> all, working;
  for (Operation &op : segment.getBlock().without_terminator()) {
    std::string &text = all.emplace_back(op.getName().stripDialect());
    describeEpilogue<fused::MatmulOp>(&op, text);
    describeEpilogue<fused::ConvolutionOp>(&op, text);
    if (!isView(&op) && !isa<stablehlo::ConstantOp>(op))
      working.push_back(text);
  }
  return llvm::join(working.empty() ? all : working, ", ");
}

DictionaryAttr describeWork(plan::SegmentOp segment) {
  Builder builder(segment);
  NamedAttrList fields;
  Expr flops = 0;
  for (Operation &op : segment.getBlock()) {
    if (Expr own = flopsOf(&op); own != 0) {
      flops = flops + own;
      fields.set("factor_bytes", builder.getI64IntegerAttr(bytesOf(
                                     getElementTypeOrSelf(op.getOperand(0)))));
    }
  }
  fields.set("operations", builder.getStringAttr(describeOps(segment)));
  fields.set("result", builder.getStringAttr(
                           describeTensor(segment.getResultTypes().front())));
  fields.set("flops", asPolynomial(builder, flops));
  fields.set("bytes", asPolynomial(builder, bytesMoved(segment)));
  return fields.getDictionary(builder.getContext());
}

} // namespace ferrule
