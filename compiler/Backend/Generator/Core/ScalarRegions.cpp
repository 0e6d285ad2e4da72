#include "compiler/Backend/Generator/Core/ScalarRegions.h"

#include "compiler/Dialect/Stablehlo/StablehloOps.h"
#include "compiler/Plan/Indexing.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace ferrule::generator {
namespace {

struct Scope {
  Vals run(Region &region, ArrayRef<Val> arguments) {
    for (auto [argument, value] :
         llvm::zip_equal(region.getArguments(), arguments))
      values[argument] = value;
    for (Operation &op : region.front().without_terminator()) {
      if (auto loop = dyn_cast<stablehlo::WhileOp>(op)) {
        runInEachLane(loop);
      } else if (!isa<stablehlo::ConstantOp>(op)) {
        Val value = isView(&op)
                        ? operandsOf(&op).front()
                        : elements.code.arithmetic.apply(&op, operandsOf(&op));
        values[op.getResult(0)] = value;
      }
    }
    return operandsOf(region.front().getTerminator());
  }

  Vals operandsOf(Operation *op) {
    return llvm::map_to_vector<4>(op->getOperands(), [&](Value operand) {
      Val local = values.lookup(operand);
      return local ? local
                   : elements.at(operand, Index(shapeOf(operand).size()));
    });
  }

  /// Lanes may take different numbers of turns.
  void runInEachLane(stablehlo::WhileOp loop) {
    int64_t width = 1;
    for (const auto &entry : values)
      width = std::max(width, entry.second.lanes());
    SmallVector<Vals> results(loop->getNumResults());
    for (int64_t lane : llvm::seq(width)) {
      Scope alone{elements};
      for (auto [name, value] : values)
        alone.values[name] = value.lane(lane);
      for (auto [lanes, value] : llvm::zip_equal(results, alone.repeat(loop)))
        lanes.push_back(value);
    }
    for (auto [result, lanes] : llvm::zip_equal(loop->getResults(), results))
      values[result] = concatenate(lanes);
  }

  Vals repeat(stablehlo::WhileOp op) {
    ImplicitLocOpBuilder &builder = elements.code.builder;
    auto wrap = [&](ValueRange raw) {
      return llvm::map_to_vector<4>(
          raw, [&](Value value) { return elements.code.wrap(value); });
    };
    auto initial = llvm::to_vector_of<Value>(operandsOf(op));
    auto loop = scf::WhileOp::create(builder, ValueRange(initial).getTypes(),
                                     initial, nullptr, nullptr);
    builder.setInsertionPointToStart(loop.getBeforeBody());
    Val holds = run(op.getCond(), wrap(loop.getBeforeArguments())).front();
    scf::ConditionOp::create(builder, holds, loop.getBeforeArguments());
    builder.setInsertionPointToStart(loop.getAfterBody());
    Vals next = run(op.getBody(), wrap(loop.getAfterArguments()));
    scf::YieldOp::create(builder, llvm::to_vector_of<Value>(next));
    builder.setInsertionPointAfter(loop);
    return wrap(loop.getResults());
  }

  Elemental &elements;
  /// In the order of their definitions, so that the code is the same every
  /// time.
  llvm::MapVector<Value, Val> values;
};

} // namespace

Vals applyRegion(Elemental &elements, Region &region, ArrayRef<Val> arguments) {
  return Scope{elements}.run(region, arguments);
}

} // namespace ferrule::generator
