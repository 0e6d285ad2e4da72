#include "compiler/Backend/Generator/Gpu/Variants.h"

#include "compiler/Dialect/Ferrule/FerruleOps.h"

namespace ferrule::generator {

void Variants::add(const Expr &condition, Emit emit) {
  addExclusive(condition, emit);
  isLeft = isLeft * isZero(condition);
}

void Variants::addExclusive(const Expr &condition, Emit emit) {
  Expr runs = isLeft * condition;
  if (runs == 0)
    return;
  size_t earlier = job.lowering.kernels.size();
  emit(job);
  for (plan::KernelOp kernel :
       llvm::drop_begin(job.lowering.kernels, earlier)) {
    Shape grid = kernel.getGridAttr().getSizes();
    grid.front() = grid.front() * runs;
    kernel.setGridAttr(SizesAttr::get(kernel.getContext(), grid));
  }
}

void Variants::addRare(const Expr &condition, Emit emit) {
  size_t earlier = job.lowering.kernels.size();
  add(condition, emit);
  if (condition.isConstant())
    return;
  for (plan::KernelOp kernel :
       llvm::drop_begin(job.lowering.kernels, earlier)) {
    NamedAttrList fields(kernel.getLaunch());
    fields.set("fallback", BoolAttr::get(kernel.getContext(), true));
    kernel.setLaunchAttr(fields.getDictionary(kernel.getContext()));
  }
}

void Variants::addForHugeTensors(Emit emit) {
  Expr areSmall = 1;
  SmallVector<Expr> seen;
  forEachShape(job.segment, [&](ArrayRef<Expr> shape) {
    Expr count = product(shape);
    if (llvm::is_contained(seen, count))
      return;
    seen.push_back(count);
    areSmall = areSmall * isBelow(count, largestSmallTensor + 1);
  });
  if (areSmall.isConstant())
    return;
  addRare(isZero(areSmall), emit);
  job.hasSmallTensors = true;
}

} // namespace ferrule::generator
