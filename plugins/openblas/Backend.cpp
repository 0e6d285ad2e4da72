// Claims a CPU's matmuls for OpenBLAS. runtime.c is the half that runs them.

#include "ferrule/backend.hpp"
#include "compiler/Dialect/Fused/FusedOps.h"

using namespace ferrule;

namespace {

class OpenBlasBackend : public CallingBackend {
public:
  StringRef name() const override { return "openblas"; }

  /// Whoever loads this plugin wants it used, so it outbids the generator.
  int benefit(Operation *op, const Target &target) const override {
    auto product = dyn_cast<fused::MatmulOp>(op);
    if (!product || target.isCuda())
      return 0;
    Type element = product.getType().getElementType();
    bool suits = (element.isF32() || element.isF64()) &&
                 product.getLhs().getType().getElementType() == element;
    return suits ? Benefit::tuned + 1 : 0;
  }

  /// Without its epilogue the product is offered again, and won again.
  void prepare(Operation *op, RewriterBase &rewriter,
               const Target &) const override {
    auto product = cast<fused::MatmulOp>(op);
    if (product.hasEpilogue())
      rewriter.replaceOp(op, product.decompose(rewriter));
    else
      replaceWithCall(rewriter, op, "openblas.gemm");
  }
};

} // namespace

FERRULE_PLUGIN("openblas",
               offerBackend<OpenBlasBackend>("openblas",
                                             "Matmuls in f32 and f64 on a CPU"))
