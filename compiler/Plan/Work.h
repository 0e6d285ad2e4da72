// What a segment does, for `ferrule-run --profile`.

#pragma once

#include "compiler/Dialect/Plan/PlanOps.h"

namespace ferrule {

/// On a dispatch: its segment's `describeWork`.
inline constexpr llvm::StringLiteral workAttrName = "plan.work";

/// An item of the manifest's `work`, but for the kernels that do it.
DictionaryAttr describeWork(plan::SegmentOp segment);

/// The ops that do the segment's work; views and constants only if that is all.
std::string describeOps(plan::SegmentOp segment);
/// Such as `f32[s0, 8]`.
std::string describeTensor(Type tensor);

} // namespace ferrule
