// Decides which ops share a segment.

#pragma once

#include "compiler/Plan/Backend.h"

namespace ferrule {

/// An op whose results go to memory, with the producers that are computed on
/// the way. A free op may be in many groups.
struct FusionGroup {
  const Backend *backend;
  /// Consumers before producers; the first is the root.
  SmallVector<Operation *> ops;
  bool inPlace = false;
  /// No op of it has loops of its own.
  bool isElementwise = false;
};

/// The groups of a function whose ops have their backends.
std::vector<FusionGroup> fuse(Operation *function, const Backends &backends);

} // namespace ferrule
