// The ends of an element type's range.

#pragma once

#include "compiler/Support/Types.h"
#include "mlir/IR/BuiltinAttributes.h"
#include "llvm/ADT/APSInt.h"

namespace ferrule {

/// The least or the greatest finite value of a float, an integer or an index.
inline TypedAttr finiteExtremeOf(Type element, bool isLeast) {
  if (auto real = dyn_cast<FloatType>(element)) {
    const llvm::fltSemantics &format = real.getFloatSemantics();
    return FloatAttr::get(real,
                          isLeast && !APFloat::semanticsHasSignedRepr(format)
                              ? APFloat::getSmallest(format)
                              : APFloat::getLargest(format, isLeast));
  }
  unsigned width = element.isIndex() ? IndexType::kInternalStorageBitWidth
                                     : element.getIntOrFloatBitWidth();
  return IntegerAttr::get(
      element, isLeast ? llvm::APSInt::getMinValue(width, isNatural(element))
                       : llvm::APSInt::getMaxValue(width, isNatural(element)));
}

/// The same, but an infinity if the type has one.
inline TypedAttr extremeOf(Type element, bool isLeast) {
  auto real = dyn_cast<FloatType>(element);
  if (real && APFloat::semanticsHasInf(real.getFloatSemantics()))
    return FloatAttr::get(real,
                          APFloat::getInf(real.getFloatSemantics(), isLeast));
  return finiteExtremeOf(element, isLeast);
}

/// Whether `number` lies in the range of this integer type.
inline bool isInRange(int64_t number, Type integer) {
  unsigned width = integer.getIntOrFloatBitWidth();
  return isNatural(integer) ? number >= 0 && llvm::isUIntN(width, number)
                            : llvm::isIntN(width, number);
}

} // namespace ferrule
