// The part of a model that is compiled and timed to tune one class of ops.

#pragma once

#include "compiler/Schedule/Survey.h"

namespace ferrule::tuning {

/// An op with all that shares its kernels, as a model of its own.
class Task {
public:
  /// Nothing if the op's sizes vary, or if a call does not run it.
  static std::optional<Task> cut(const OpClass &ops, const Outcome &outcome,
                                 size_t segmentsInModel);

  /// The model as text, as the graph phase would leave it.
  std::string textWith(ArrayRef<NamedAttribute> settings);
  /// Nothing if the settings are illegal.
  std::optional<Outcome> outcomeWith(ArrayRef<NamedAttribute> settings,
                                     const Backends &backends);
  /// The op, in the task's own model.
  Operation *op() const { return copies.front(); }

  Fields facts;
  /// How many such ops the whole model has, and the task's.
  int64_t count = 0;
  int64_t repeats() const { return std::ssize(copies); }

private:
  void schedule(ArrayRef<NamedAttribute> settings);

  OwningOpRef<ModuleOp> module;
  SmallVector<Operation *> copies;
};

} // namespace ferrule::tuning
