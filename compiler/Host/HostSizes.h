// The part of a host function that computes and checks sizes.

#pragma once

#include "compiler/Dialect/Ferrule/SizeOps.h"
#include "compiler/Host/Manifest.h"
#include "compiler/Support/ExprEmitter.h"

namespace ferrule {

class HostSizes {
public:
  HostSizes(func::FuncOp source, ImplicitLocOpBuilder &builder,
            Manifest &manifest);

  Value emit(const Expr &size) { return exprs->emit(size); }
  bool isLate(ArrayRef<Expr> sizes) const { return arguments.isLate(sizes); }

  /// Gives values to the symbols of the arguments.
  void bindArguments();
  /// Runs an op for which `isHostSizeOp` holds.
  void run(Operation *op, function_ref<Value(Value)> addressOf);

  // A symbol that is set in several places is a variable. The runtime holds
  // it, so that branches and loops need no results.

  /// Reads the variables that the regions of `op` set, as they are now.
  void recall(Operation *op);
  /// Sets the variables of a loop, at the end of its body.
  void advance(Block &body);

private:
  Value call(StringRef function, ValueRange words, ValueRange list = {});
  Value atLeast(Value a, Value b);
  void require(Value holds, ArrayAttr message, ValueRange values);
  void bind(const Expr::Atom &symbol, Value value);

  void run(ReadSizeOp op, Value address);
  void run(DefineSizeOp op);
  void run(RequireOp op);

  func::FuncOp source;
  ImplicitLocOpBuilder &builder;
  Manifest &manifest;
  ArgumentSymbols arguments;
  DenseMap<unsigned, int64_t> variables;
  DenseMap<unsigned, Value> values;
  std::optional<ExprEmitter> exprs;
};

} // namespace ferrule
