// How the generator follows an op's schedule, and reports what it chose.

#pragma once

#include "compiler/Backend/Generator/Core/Template.h"

namespace ferrule::generator {

/// A device's templates, in order of preference.
ArrayRef<const Template *> templatesOf(Target::Device device);
/// The first that accepts the op, or the one that its schedule names.
const Template *findTemplate(Operation *op, const Target &target);

/// Runs a rewrite of `op`, whose schedule passes to the ops that take over its
/// work: a softmax's goes to its reductions.
void keepingSchedule(Operation *op, RewriterBase &rewriter,
                     function_ref<void()> rewrite);

/// What a segment's kernels were made with.
struct Decisions {
  /// Null for a plain loop.
  const Template *chosen = nullptr;
  std::vector<Decision> parameters;
  /// From `decisionsFor`: a hash of the kernels, which holds within a context.
  size_t fingerprint = 0;
};

/// Has `chosen` write the job's kernels. It is an error if they do not follow
/// the schedule.
FailureOr<Decisions> emitScheduled(Job &job, Operation *anchor,
                                   const Template &chosen);
/// Finds them by lowering a copy of the segment.
FailureOr<Decisions> decisionsFor(plan::SegmentOp segment);

} // namespace ferrule::generator
