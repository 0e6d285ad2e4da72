#include "compiler/Schedule/Templates.h"

#include "compiler/Backend/Generator/Scheduled.h"
#include "compiler/Dialect/Fused/FusedOps.h"
#include "llvm/Support/FormatVariadic.h"

namespace ferrule {

SmallVector<StringRef> templatesFor(Operation *op) {
  // A softmax or a norm is reductions of rows by the time that it is planned.
  if (!isa<fused::MatmulOp, fused::ConvolutionOp, fused::AttentionOp>(op))
    return {"rows"};
  Target target = Target::of(op);
  SmallVector<StringRef> names;
  for (const generator::Template *each : generator::templatesOf(target.device))
    if (!each->name.empty() && each->accepts(op, target))
      names.push_back(each->name);
  return names;
}

std::string listTemplates() {
  std::string text = "| Device | Template | Parameter | Meaning |\n"
                     "|---|---|---|---|\n";
  for (auto [name, device] : {std::pair{"cpu", Target::Device::Cpu},
                              {"cuda", Target::Device::Cuda}}) {
    for (const generator::Template *each : generator::templatesOf(device)) {
      if (each->name.empty())
        continue;
      std::string start = llvm::formatv("| {0} | `{1}` |", name, each->name);
      if (each->parameters.empty())
        text += start + " | It has none |\n";
      for (const generator::Parameter &parameter : each->parameters)
        text +=
            llvm::formatv("{0} `{1}` | {2} |\n", std::exchange(start, "| | |"),
                          parameter.name, parameter.meaning);
    }
  }
  return text;
}

} // namespace ferrule
