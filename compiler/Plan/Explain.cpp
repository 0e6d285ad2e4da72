#include "compiler/Plan/BufferAssignment.h"
#include "compiler/Plan/Passes.h"
#include "compiler/Plan/Regions.h"
#include "compiler/Plan/Work.h"
#include "llvm/Support/FormatVariadic.h"

namespace ferrule {

std::string explainPlan(ModuleOp module) {
  std::string text;
  llvm::raw_string_ostream out(text);
  if (auto regions = module->getAttrOfType<StringAttr>(regionsAttrName))
    out << regions.getValue();
  for (auto function : module.getOps<func::FuncOp>()) {
    SmallVector<plan::SegmentOp> segments;
    function.walk(
        [&](plan::SegmentOp segment) { segments.push_back(segment); });
    bool isInitializer = function->hasAttr(plan::initializerAttrName);
    if (isInitializer && segments.empty())
      continue;
    out << (isInitializer ? "at load" : function.getName()) << ": "
        << segments.size() << (segments.size() == 1 ? " segment" : " segments")
        << ", an arena of " << BufferAssignment(function).arenaBytes()
        << " bytes\n";
    for (auto [number, segment] : llvm::enumerate(segments))
      out << llvm::formatv(
          "{0,5}  {1,-10} {2,-26} {3}{4}\n", number, segment.getBackend(),
          describeTensor(segment.getResultTypes().front()),
          describeOps(segment), segment.getInPlace() ? " (in place)" : "");
  }
  return text;
}

} // namespace ferrule
