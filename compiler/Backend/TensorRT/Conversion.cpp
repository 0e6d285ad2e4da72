// An op is converted in a block of its own, and only layers that verify leave
// that block. So the dialect's verifiers decide what is claimed.

#include "compiler/Backend/TensorRT/Conversion.h"

#include "mlir/IR/IRMapping.h"

namespace ferrule::tensorrt {
namespace {

bool isLayer(Operation *op) {
  return isa_and_present<TensorRTDialect>(op->getDialect());
}

/// TensorRT takes int8 for quantised floats, so it refuses such a constant
/// unless a layer dequantises it. It takes uint8 only to cast it.
bool mayCompute(Operation *op, Type element, bool isResult) {
  if (!element.isInteger(8))
    return true;
  if (isa<stablehlo::ConvertOp>(op))
    return !isResult;
  return element.isSignlessInteger() &&
         isa<stablehlo::BroadcastInDimOp, stablehlo::ConcatenateOp,
             stablehlo::GatherOp, stablehlo::ReshapeOp, stablehlo::ReverseOp,
             stablehlo::SliceOp, stablehlo::TransposeOp>(op);
}

class Converter {
public:
  Converter(func::FuncOp function, const ConversionOptions &options)
      : inputs(function.getArguments()), options(options) {}

  /// Fills `layers`, and ends it with a yield of the results.
  std::string attempt(Operation *op, Block &layers) {
    OpBuilder builder(op->getContext());
    builder.setInsertionPointToEnd(&layers);
    Conversion n(builder, op->getLoc(), inputs, options);
    checkTypes(n, op);
    SmallVector<Value> results = n.failure.empty() ? build(n, op) : Values();
    if (!n.failure.empty())
      return n.failure;
    YieldOp::create(builder, op->getLoc(), results);
    std::string objection = convertAll(layers);
    return objection.empty() ? findBrokenRule(layers) : objection;
  }

  /// Gives the first objection to an op that stays. Users go first, so that a
  /// rule sees its operands as the graph level spells them.
  std::string convertAll(Block &block) {
    std::string first;
    auto note = [&](std::string objection) {
      first = first.empty() ? std::move(objection) : first;
    };
    auto ops = llvm::to_vector(llvm::make_pointer_range(block));
    for (Operation *op : llvm::reverse(ops)) {
      if (isOpTriviallyDead(op)) {
        op->erase();
        continue;
      }
      if (!isLayer(op) && !op->hasTrait<OpTrait::IsTerminator>()) {
        std::string objection = replace(op);
        if (objection.empty())
          continue;
        note(std::move(objection));
      }
      if (isLayer(op) ||
          isa<stablehlo::CaseOp, stablehlo::IfOp, stablehlo::WhileOp>(op))
        for (Region &region : op->getRegions())
          for (Block &inner : region)
            note(convertAll(inner));
    }
    return first;
  }

private:
  using Values = SmallVector<Value>;

  std::string replace(Operation *op) {
    Block layers;
    std::string objection = attempt(op, layers);
    if (!objection.empty())
      return objection;
    op->replaceAllUsesWith(layers.back().getOperands());
    layers.back().erase();
    op->getBlock()->getOperations().splice(op->getIterator(),
                                           layers.getOperations());
    op->erase();
    return "";
  }

  static std::string findBrokenRule(Block &layers) {
    std::string rule;
    ScopedDiagnosticHandler handler(
        layers.back().getContext(),
        [&](Diagnostic &diagnostic) { rule = diagnostic.str(); });
    for (Operation &op : layers)
      if (failed(op.getName().verifyInvariants(&op)))
        break;
    return StringRef(rule).split("; got").first.str();
  }

  static void checkTypes(Conversion &n, Operation *op) {
    for (Value x : llvm::concat<Value>(op->getOperands(), op->getResults())) {
      Type element = getElementTypeOrSelf(x);
      if (!isa<RankedTensorType>(x.getType()) || !hasKnownShape(x.getType()))
        n.fail("its shapes are not known");
      else if (!isInputElement(element))
        n.fail("TensorRT has no " + spell(element));
      else if (!mayCompute(op, element, x.getDefiningOp() == op))
        n.fail("TensorRT does not compute in " + spell(element));
      else if (elementCount(x) == 0)
        n.fail("it has an empty tensor");
      else if (!elementCount(x).isConstant())
        n.sizes(shapeOf(x)); // Fails if no input gives them.
    }
  }

  /// Copies a region of the graph level, and ends it as layers do.
  static void copyRegion(Conversion &n, Region &from, Region &to,
                         bool isCondition = false) {
    IRMapping mapping;
    from.cloneInto(&to, mapping);
    Operation *end = to.front().getTerminator();
    OpBuilder builder(end);
    if (isCondition)
      ConditionOp::create(builder, n.loc, end->getOperand(0),
                          to.getArguments());
    else
      YieldOp::create(builder, n.loc, end->getOperands());
    end->erase();
  }

  /// The last branch takes every index that is not another's.
  static Values buildCases(Conversion &n, stablehlo::CaseOp op,
                           unsigned first) {
    Value index = op.getIndex();
    bool isAlone = op.getBranches().size() == 1;
    auto branch =
        IfOp::create(n.builder, n.loc, op.getResultTypes(),
                     n.binary(ElementWiseOperation::kEQUAL, index, first));
    copyRegion(n, op.getBranches()[first], branch.getTrueRegion());
    if (isAlone || first + 2 == op.getBranches().size()) {
      copyRegion(n, op.getBranches().back(), branch.getFalseRegion());
    } else {
      OpBuilder::InsertionGuard guard(n.builder);
      n.builder.createBlock(&branch.getFalseRegion());
      Values rest = buildCases(n, op, first + 1);
      YieldOp::create(n.builder, n.loc, rest);
    }
    return branch.getResults();
  }

  static Values build(Conversion &n, Operation *op) {
    if (auto loop = dyn_cast<stablehlo::WhileOp>(op)) {
      auto copy = WhileOp::create(n.builder, n.loc, op->getResultTypes(),
                                  op->getOperands());
      copyRegion(n, loop.getCond(), copy.getCondRegion(), true);
      copyRegion(n, loop.getBody(), copy.getBodyRegion());
      return copy.getResults();
    }
    if (auto branch = dyn_cast<stablehlo::IfOp>(op)) {
      auto copy = IfOp::create(n.builder, n.loc, op->getResultTypes(),
                               branch.getPred());
      copyRegion(n, branch.getTrueBranch(), copy.getTrueRegion());
      copyRegion(n, branch.getFalseBranch(), copy.getFalseRegion());
      return copy.getResults();
    }
    if (auto cases = dyn_cast<stablehlo::CaseOp>(op))
      return buildCases(n, cases, 0);
    for (auto family : {convertElementwise, convertMovement, convertLayer})
      if (Value result = op->getNumResults() == 1 ? family(n, op) : Value())
        return {result};
    n.fail("no layer has its meaning");
    return {};
  }

  ValueRange inputs;
  const ConversionOptions &options;
};

} // namespace

std::string objectionTo(Operation *op, const ConversionOptions &options) {
  Block layers;
  return Converter(op->getParentOfType<func::FuncOp>(), options)
      .attempt(op, layers);
}

void convertToLayers(func::FuncOp function, const ConversionOptions &options) {
  for (Block &block : function)
    Converter(function, options).convertAll(block);
}

} // namespace ferrule::tensorrt
