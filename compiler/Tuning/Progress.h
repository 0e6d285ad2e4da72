// The tuner's progress bar, on standard error.

#pragma once

#include "compiler/Tuning/Child.h"

namespace ferrule::tuning {

/// On a terminal it is redrawn in place. Elsewhere it gets a line for each
/// tenth of the budget.
class Progress {
public:
  explicit Progress(Seconds budget) : budget(budget) {}

  void update(const Twine &status);
  /// Prints a line that stays.
  void report(const Twine &line);
  Seconds elapsed() const { return Clock::now() - start; }

private:
  const Seconds budget;
  const Clock::time_point start = Clock::now();
  int lastTenth = -1;
};

} // namespace ferrule::tuning
