#pragma once

#include "compiler/Dialect/Ferrule/FerruleOps.h"
#include "llvm/ADT/DenseSet.h"

#define GET_OP_CLASSES
#include "compiler/Dialect/Ferrule/SizeOps.h.inc"

namespace ferrule {

/// Whether `op` defines or checks size symbols.
inline bool isHostSizeOp(Operation *op) {
  return isa<DefineSizeOp, NextSizeOp, ReadSizeOp, RequireOp>(op);
}

/// The symbol that `expr` is, or null if it is anything more.
const Expr::Atom *asSymbol(const Expr &expr);

/// The size symbols that a function has from its arguments. Any other gets its
/// value while the function runs, and a size that depends on one is *late*.
class ArgumentSymbols {
public:
  explicit ArgumentSymbols(TypeRange arguments);

  bool isLate(ArrayRef<Expr> sizes) const;

private:
  DenseSet<unsigned> symbols;
};

} // namespace ferrule
