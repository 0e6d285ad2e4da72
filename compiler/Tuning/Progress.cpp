#include "compiler/Tuning/Progress.h"

#include "llvm/Support/FormatVariadic.h"

namespace ferrule::tuning {
namespace {

StringRef clearLine() { return llvm::errs().is_displayed() ? "\r\033[K" : ""; }

} // namespace

void Progress::update(const Twine &status) {
  constexpr int width = 20;
  int filled = static_cast<int>(std::min(elapsed() / budget, 1.0) * width);
  bool redraws = llvm::errs().is_displayed();
  if (std::exchange(lastTenth, filled * 10 / width) == filled * 10 / width &&
      !redraws)
    return;
  llvm::errs() << llvm::formatv("{0}tuning [{1}{2}] {3:f0}/{4:f0} s, {5}{6}",
                                clearLine(), std::string(filled, '#'),
                                std::string(width - filled, '.'),
                                elapsed().count(), budget.count(), status.str(),
                                redraws ? "" : "\n")
                      .str();
}

void Progress::report(const Twine &line) {
  llvm::errs() << (clearLine() + line + "\n").str();
}

} // namespace ferrule::tuning
