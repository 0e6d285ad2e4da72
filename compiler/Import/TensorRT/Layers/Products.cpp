// Products and windows.

#include "compiler/Import/Tensors/Products.h"
#include "compiler/Import/TensorRT/Layers/Family.h"
#include "compiler/Import/Tensors/Layers.h"
#include "compiler/Import/Tensors/Windows.h"
#include "compiler/Support/Lists.h"

namespace ferrule::tensorrt::layers {
namespace {

struct Products : Family {
  using Family::Family;

  Tensor lower(MatrixMultiplyOp op) {
    using enum MatrixOperation;
    int64_t rank =
        op.getInput0().getType().getRank() + (op.getOp0() == kVECTOR);
    Axes added;
    auto asMatrix = [&](Value factor, MatrixOperation how, int64_t freeAxis) {
      Tensor x = in(factor);
      if (how != kVECTOR)
        return how == kTRANSPOSE ? moveAxis(x, rank - 1, rank - 2) : x;
      added.push_back(freeAxis);
      return unsqueeze(x, freeAxis);
    };
    Tensor a = asMatrix(op.getInput0(), op.getOp0(), rank - 2);
    Tensor b = asMatrix(op.getInput1(), op.getOp1(), rank - 1);
    return squeeze(matmul(a, b), added);
  }

  Tensor lower(EinsumOp op) {
    return einsum(
        op.getEquation(),
        llvm::map_to_vector(op.getInputs(), [&](Value x) { return in(x); }));
  }

  Tensor lower(AttentionOp op) {
    Attention attention{swapHeads(in(op.getQuery())),
                        swapHeads(in(op.getKey())),
                        swapHeads(in(op.getValue())), /*scale=*/1.0};
    attention.causal = op.getCausal();
    if (Tensor mask = in(op.getMask()))
      (mask.isFloat() ? attention.bias : attention.mask) = mask;
    return swapHeads(attention.result());
  }

  template <typename Op, typename Convolve>
  Tensor convolution(Op op, Tensor kernel, Tensor bias, Convolve convolve) {
    Shape sizes = kernel.shape();
    sizes.erase(sizes.begin(), sizes.begin() + 2);
    Window window{sizes, Axes(op.getStride()),
                  op.getDilation() ? Axes(*op.getDilation())
                                   : Axes(sizes.size(), 1),
                  exprsOf(op.getPrePadding()), exprsOf(op.getPostPadding())};
    Tensor y = convolve(in(op.getInput()), kernel, window, op.getNumGroups());
    return bias ? y + perChannel(bias, y, "the bias") : y;
  }
  Tensor lower(ConvolutionOp op) {
    return convolution(op, in(op.getKernel(), op.getKernelStaticAttr()),
                       in(op.getBias(), op.getBiasStaticAttr()),
                       [](const auto &...all) { return convolve(all...); });
  }
  Tensor lower(DeconvolutionOp op) {
    return convolution(
        op, in(op.getKernelWeights(), op.getKernelWeightsStaticAttr()),
        in(op.getBiasWeights(), op.getBiasWeightsStaticAttr()),
        convolveTransposed);
  }

  Tensor lower(PoolingOp op) {
    Tensor x = in(op.getInput()).to(g.f32());
    Window window{exprsOf(op.getWindowSize()), Axes(op.getStride()),
                  Axes(op.getStride().size(), 1), exprsOf(op.getPrePadding()),
                  exprsOf(op.getPostPadding())};
    auto total = [&](Tensor y) {
      return reduceWindows(y, 0, window,
                           [](Tensor a, Tensor b) { return a + b; });
    };
    Tensor peak =
        reduceWindows(x, g.lowest(x.element()), window,
                      [](Tensor a, Tensor b) { return maximum(a, b); });
    Tensor average = op.getAverageCountExcludesPadding().value_or(true)
                         ? total(x) / total(x.filled(1))
                         : total(x) / product(window.sizes);
    if (op.getPoolingType() != PoolingType::kMAX_AVERAGE_BLEND)
      return op.getPoolingType() == PoolingType::kMAX ? peak : average;
    double blend = numberOr(op.getBlendFactorAttr(), 0);
    return peak * (1 - blend) + average * blend;
  }
};

} // namespace

std::optional<Results> lowerProducts(TensorBuilder &g, Operation *op,
                                     const IRMapping &lowered) {
  return lowerAnyOf<AttentionOp, ConvolutionOp, DeconvolutionOp, EinsumOp,
                    MatrixMultiplyOp, PoolingOp>(Products(g, lowered), op);
}

} // namespace ferrule::tensorrt::layers
