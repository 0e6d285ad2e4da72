#include "compiler/Backend/Generator/SmallLoopCost.h"

#include "compiler/Backend/Generator/Core/Contraction.h"
#include "compiler/Backend/Generator/Templates.h"
#include "compiler/Backend/Generator/Updates.h"
#include "compiler/Plan/Indexing.h"
#include "compiler/Plan/Passes.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/RegionUtils.h"

namespace ferrule::generator {
namespace {

using namespace stablehlo;

/// One thread adds up each element, and a longer sum would lose accuracy.
constexpr int64_t longestSum = 512;
/// A GPU kernel has room for 512 parameters.
constexpr size_t mostTensors = 200;
/// A launch on a GPU, and reading a condition back, in cycles.
constexpr double launchCycles = 4000, readCycles = 8000;
/// Beyond this many steps in a turn, a CPU's templates and threads pay.
constexpr double mostCpuSteps = 24000;
/// The state that one kernel may copy in, and what each counted turn adds.
constexpr int64_t freeStateBytes = 256 << 10, stateBytesPerTurn = 16 << 10;

int64_t countOf(Value tensor) { return elementCount(tensor).constantTerm(); }

bool isSupported(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && tensor.hasStaticShape() &&
         Arithmetic::supports(tensor.getElementType());
}

/// The steps that each element takes, if the elemental lowering can run the op.
std::optional<int64_t> depthOf(Operation *op, const Target &target) {
  if (Contraction::matches(op))
    return Contraction(op).depth.constantTerm();
  if (isa<fused::SoftmaxOp, fused::LayerNormOp, fused::RmsNormOp>(op))
    return shapeOf(op->getResult(0)).back().constantTerm();
  if (isUpdate(op)) {
    if (isa<DynamicUpdateSliceOp>(op))
      return 1;
    return scatter.accepts(op, target)
               ? std::optional(countOf(cast<ScatterOp>(op).getScatterIndices()))
               : std::nullopt;
  }
  if (!Elemental::supports(op) || isa<SizeOp, DotGeneralOp, ConvolutionOp>(op))
    return std::nullopt;
  if (auto window = dyn_cast<ReduceWindowOp>(op))
    return llvm::product_of(window.getWindowDimensions());
  return isa<ReduceOp>(op) ? countOf(op->getOperand(0)) /
                                 std::max<int64_t>(countOf(op->getResult(0)), 1)
                           : 1;
}

/// What one turn costs, with each inner loop taken once.
struct Turn {
  bool add(Operation *parent) {
    for (Region &region : parent->getRegions())
      for (Operation &op : region.front())
        if (!llvm::all_of(op.getOperandTypes(), isSupported) ||
            !llvm::all_of(op.getResultTypes(), isSupported) || !addOne(&op))
          return false;
    return true;
  }

  bool addOne(Operation *op) {
    if (isa<WhileOp, CaseOp, IfOp>(op)) {
      ++segments;
      return add(op);
    }
    if (isa<ReturnOp>(op)) {
      // All that is handed on is written, but for a loop's updates in place.
      for (Value next : op->getOperands())
        if (!isa<WhileOp>(op->getParentOp()) || !next.getDefiningOp() ||
            !isUpdate(next.getDefiningOp()))
          addWork(countOf(next), 1);
      return true;
    }
    if (isa<WeightOp, ConstantOp>(op) || isView(op))
      return true;
    std::optional<int64_t> depth = depthOf(op, target);
    if (!depth || *depth > longestSum)
      return false;
    segments += *depth > 1 || isUpdate(op) ? 1 : 0;
    int64_t count = elementsWritten(op);
    // A row op's result is as large as its operand.
    bool isRowOp = isa<fused::DecomposableOp>(op) && !Contraction::matches(op);
    addWork(isRowOp ? 4 * count / std::max<int64_t>(*depth, 1) : count, *depth);
    return true;
  }

  void addWork(int64_t count, int64_t depth) {
    double work = static_cast<double>(count) * static_cast<double>(depth);
    steps += work;
    gpuCycles += std::max(work / 16, 8.0 * static_cast<double>(depth));
  }

  const Target &target;
  double steps = 0, gpuCycles = 0, segments = 2;
};

} // namespace

int64_t elementsWritten(Operation *op) {
  if (auto update = dyn_cast<DynamicUpdateSliceOp>(op))
    return countOf(update.getUpdate());
  auto scatter = dyn_cast<ScatterOp>(op);
  return countOf(scatter ? scatter.getUpdates().front() : op->getResult(0));
}

bool isSmallLoop(Operation *op, const Target &target) {
  Turn turn{target};
  if (!isa<WhileOp>(op) || op->getNumResults() == 0 ||
      !llvm::all_of(op->getOperandTypes(), isSupported) || !turn.add(op))
    return false;
  SetVector<Value> captured;
  getUsedValuesDefinedAbove(op->getRegions(), captured);
  op->walk([&](Operation *inner) {
    if (isa<WeightOp, ConstantOp>(inner) && belongsToHost(inner))
      captured.insert(inner->getResult(0));
  });
  if (captured.size() + size_t{2} * op->getNumResults() > mostTensors)
    return false;

  auto turns = op->getAttrOfType<IntegerAttr>(turnsAttrName);
  int64_t stateBytes = 0;
  for (Value state : op->getResults())
    stateBytes += countOf(state) * bytesOf(getElementTypeOrSelf(state));
  if (countOf(op->getResult(0)) == 0 ||
      (stateBytes - freeStateBytes) / stateBytesPerTurn >
          (turns ? turns.getInt() : 0))
    return false;
  return target.isCuda() ? turn.gpuCycles <= turn.segments * launchCycles +
                                                 (turns ? 0 : readCycles)
                         : turn.steps <= mostCpuSteps;
}

} // namespace ferrule::generator
