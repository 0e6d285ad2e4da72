#include "compiler/Graph/Simplify/Simplify.h"

namespace ferrule::graph {
namespace {

using stablehlo::WhileOp;

/// State that a loop only passes on  =>  the value itself, read from outside.
/// A weight is then still known to be one inside the loop.
void dropInvariantState(WhileOp loop) {
  Block &condition = loop.getCond().front(), &body = loop.getBody().front();
  Operation *yield = body.getTerminator();
  llvm::BitVector invariant(loop->getNumOperands());
  SmallVector<Value> kept;
  SmallVector<Type> types;
  for (auto [i, initial, result] :
       llvm::enumerate(loop->getOperands(), loop->getResults())) {
    Value next = yield->getOperand(i);
    invariant[i] = (next == body.getArgument(i) || next == initial) &&
                   initial.getType() == result.getType();
    if (!invariant[i]) {
      kept.push_back(initial);
      types.push_back(result.getType());
    }
  }
  if (invariant.none() || invariant.all())
    return;

  OpBuilder builder(loop);
  auto smaller =
      WhileOp::create(builder, loop.getLoc(), types, kept, loop->getAttrs());
  auto next = smaller->result_begin();
  for (auto [i, initial, result] :
       llvm::enumerate(loop->getOperands(), loop->getResults())) {
    result.replaceAllUsesWith(invariant[i] ? initial : Value(*next++));
    if (invariant[i]) {
      condition.getArgument(i).replaceAllUsesWith(initial);
      body.getArgument(i).replaceAllUsesWith(initial);
    }
  }
  yield->eraseOperands(invariant);
  condition.eraseArguments(invariant);
  body.eraseArguments(invariant);
  smaller.getCond().takeBody(loop.getCond());
  smaller.getBody().takeBody(loop.getBody());
  loop.erase();
}

} // namespace

void simplifyLoops(Operation *root) { root->walk(dropInvariantState); }

} // namespace ferrule::graph
