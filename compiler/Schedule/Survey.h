// Finds how each op of a graph would run, by planning a copy.

#pragma once

#include "compiler/Backend/Generator/Scheduled.h"
#include "compiler/Plan/Backend.h"
#include "compiler/Schedule/Facts.h"
#include "compiler/Schedule/ScheduleFile.h"

namespace ferrule {

struct Outcome {
  /// The schedule that would ask for exactly this.
  Fields settings(MLIRContext *context) const;

  /// Empty if the op became something else, as a thin product does.
  std::string backend;
  generator::Decisions decisions;
  /// The ops of the graph that share its kernels, itself included. None if it
  /// runs only at load.
  DenseSet<Operation *> companions;
};

class Survey {
public:
  /// The graph must not change while the survey is in use.
  static FailureOr<Survey> of(ModuleOp graph, const Backends &backends);

  /// Fails if the op's schedule is illegal.
  FailureOr<Outcome> outcomeOf(Operation *op) const;
  /// Those that a call runs.
  size_t segmentCount() const { return count; }

private:
  OwningOpRef<ModuleOp> plan;
  /// For each op of the graph, the segments with ops that came from it.
  DenseMap<Operation *, SetVector<Operation *>> segmentsOf;
  DenseMap<Operation *, DenseSet<Operation *>> sourcesOf;
  size_t count = 0;
};

/// A step for each class of ops, with all that was chosen for the first of
/// them. Its notes hold the other templates, and the legal values.
FailureOr<ScheduleSteps> describeSchedule(ModuleOp graph,
                                          const Backends &backends);
/// What `--explain` prints of those.
std::string explainSchedule(const ScheduleSteps &steps);

} // namespace ferrule
