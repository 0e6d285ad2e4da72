// Calls, branches and loops. Inside a body, the iterations may disagree on a
// condition: there both branches run, and a loop runs until the last is done.

#include "compiler/Import/Linalg/Scope.h"
#include "compiler/Import/Linalg/Space.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Transforms/RegionUtils.h"

namespace ferrule::raising {
namespace {

using namespace tensors;

Tensors run(Site &site, Block &block, ArrayRef<Tensor> arguments) {
  return site.wrapAll(Scope(&site.scope).run(block, valuesOf(arguments)));
}

Tensors prepend(Tensor first, Tensors rest) {
  rest.insert(rest.begin(), first);
  return rest;
}

Tensors choose(Tensor condition, ArrayRef<Tensor> a, ArrayRef<Tensor> b) {
  Tensors chosen;
  for (auto [x, y] : llvm::zip_equal(a, b))
    chosen.push_back(where(condition, x, y));
  return chosen;
}

Tensors raiseCall(Site &site) {
  auto call = cast<func::CallOp>(site.op);
  auto callee = SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(
      call, call.getCalleeAttr());
  SmallVector<Operation *> &callers = site.scope.function.callers;
  if (!callee.getBody().hasOneBlock())
    return site.refuse("needs a function with a body of exactly one block");
  if (llvm::is_contained(callers, callee))
    return site.refuse("is recursive, which is not supported; use a loop");
  callers.push_back(callee);
  Tensors results = run(site, callee.front(), site.all(call.getOperands()));
  callers.pop_back();
  return results;
}

Tensors raiseIf(Site &site) {
  // It has only assertions.
  if (site.op->getNumResults() == 0)
    return {};
  Tensor condition = site.operand(0);
  auto branch = [&](unsigned i) {
    return run(site, site.op->getRegion(i).front(), {});
  };
  if (site.scope.space) {
    Tensors ifTrue = branch(0);
    return choose(condition, ifTrue, branch(1));
  }
  FailureOr<SizeBuilder::Values> results =
      site.sizes().branch(site, condition, 2, [&](unsigned i) {
        Translation::Scope forget(site.getTranslation());
        return FailureOr<SizeBuilder::Values>(valuesOf(branch(i)));
      });
  return failed(results) ? Tensors() : site.wrapAll(*results);
}

Tensors repeat(Site &site, Tensors state,
               function_ref<Tensor(ArrayRef<Tensor>)> holds,
               function_ref<Tensors(ArrayRef<Tensor>)> step) {
  const Space *space = site.scope.space;
  if (!space)
    return site.whileLoop(state, holds, step);
  // What a body has not raised yet must not first appear inside the loop.
  visitUsedValuesDefinedAbove(site.op->getRegions(),
                              [&](OpOperand *use) { site.at(use->get()); });
  for (Tensor &x : state)
    x = broadcastTo(x, space->extents);
  return site.whileLoop(
      state,
      [&](ArrayRef<Tensor> now) {
        return largest(holds(now), axesUpTo(space->rank()));
      },
      [&](ArrayRef<Tensor> now) { return choose(holds(now), step(now), now); });
}

Tensors raiseFor(Site &site) {
  auto op = cast<scf::ForOp>(site.op);
  Tensor end = site.at(op.getUpperBound()), step = site.at(op.getStep());
  Tensors state = repeat(
      site, prepend(site.at(op.getLowerBound()), site.all(op.getInitArgs())),
      [&](ArrayRef<Tensor> now) {
        return op.getUnsignedCmp() ? asUnsigned(now[0]) < asUnsigned(end)
                                   : now[0] < end;
      },
      [&](ArrayRef<Tensor> now) {
        return prepend(now[0] + step, run(site, *op.getBody(), now));
      });
  return Tensors(llvm::drop_begin(state));
}

/// The state is what the first region gives: the condition, and then what it
/// passes on. If that region only tests its arguments, they are the state.
Tensors raiseWhile(Site &site) {
  auto op = cast<scf::WhileOp>(site.op);
  auto before = [&](ArrayRef<Tensor> x) {
    return run(site, *op.getBeforeBody(), x);
  };
  auto after = [&](ArrayRef<Tensor> x) {
    return run(site, *op.getAfterBody(), x);
  };
  Tensors initial = site.all(op.getInits());
  if (llvm::equal(op.getConditionOp().getArgs(), op.getBeforeArguments()))
    return repeat(
        site, initial, [&](ArrayRef<Tensor> now) { return before(now)[0]; },
        after);
  Tensors state = repeat(
      site, before(initial), [](ArrayRef<Tensor> now) { return now[0]; },
      [&](ArrayRef<Tensor> now) { return before(after(now.drop_front())); });
  return Tensors(llvm::drop_begin(state));
}

/// The iterations run in turn, and the work inside each is parallel.
Tensors raiseForall(Site &site) {
  auto op = cast<scf::ForallOp>(site.op);
  Shape starts, steps, counts;
  for (auto [start, end, step] :
       llvm::zip(op.getMixedLowerBound(), op.getMixedUpperBound(),
                 op.getMixedStep())) {
    starts.push_back(site.sizeFrom(start));
    steps.push_back(site.max(site.sizeFrom(step), 1));
    counts.push_back(
        ceilDiv(site.max(site.sizeFrom(end) - starts.back(), 0), steps.back()));
  }
  auto turn = [&](Tensor count, ArrayRef<Tensor> shared) {
    Tensors arguments(shared), next(shared);
    for (int64_t d : llvm::reverse(llvm::seq<int64_t>(op.getRank()))) {
      arguments = prepend(count % counts[d] * steps[d] + starts[d], arguments);
      count = count / counts[d];
    }
    Scope scope(&site.scope);
    scope.run(*op.getBody(), valuesOf(arguments));
    for (Operation &write : op.getTerminator().getYieldingOps()) {
      Site here(scope, &write);
      Tensor &output =
          next[cast<BlockArgument>(write.getOperand(1)).getArgNumber() -
               op.getRank()];
      output = site.wrap(insertSlice(here, here.wrap(output)));
    }
    return next;
  };
  return site.forLoop(product(counts), site.all(op.getOutputs()), turn);
}

} // namespace

void addControlRules(Rules &rules) {
  rules["func.call"] = raiseCall;
  rules["scf.for"] = raiseFor;
  rules["scf.forall"] = raiseForall;
  rules["scf.if"] = raiseIf;
  rules["scf.while"] = raiseWhile;
  rules["scf.execute_region"] = [](Site &site) {
    Region &body = site.op->getRegion(0);
    return body.hasOneBlock() ? run(site, body.front(), {})
                              : site.refuse("needs exactly one block");
  };
}

} // namespace ferrule::raising
