// Packs blocks of memory with known lifetimes into one.

#pragma once

#include "compiler/Support/Expr.h"

namespace ferrule {

inline constexpr int64_t arenaAlignment = 256;

struct ArenaBlock {
  Expr bytes;
  /// The first and the last step that need it.
  int64_t first, last;
  Expr offset;
  /// Set if it lies outside the arena: which of the runtime's blocks it takes.
  std::optional<int64_t> ownBlock;
};

/// Sets the offsets of blocks that come in the order of their first steps, and
/// gives the size of the arena. A block with a bounded size is planned for its
/// maximum; offsets depend on symbols only for the others. Of those, one
/// whose size `isLate` is not known in time, and gets a block of its own.
Expr packArena(ArrayRef<ArenaBlock *> blocks,
               function_ref<bool(const Expr &)> isLate = {});

} // namespace ferrule
