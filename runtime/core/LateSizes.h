// What a call needs for sizes that its program learns as it runs.

#pragma once

#include "runtime/core/Memory.h"

namespace ferrule::runtime {

/// Like the arena, it serves one call after another, so a call allocates only
/// if it needs more than those before it.
class LateSizes {
public:
  /// Frees what the last call outgrew. Its work has been submitted by now.
  void beginCall() { outgrown.clear(); }

  /// The address of a block of at least `bytes`. One that grows moves, and
  /// loses its content.
  void *block(Device &device, Word index, Word bytes);
  Word &variable(Word index);

private:
  std::vector<Block> blocks;
  /// A device may hold back launches that still use these.
  std::vector<Block> outgrown;
  std::vector<Word> variables;
};

/// Throws `pieces`, with one of `values` between each two.
[[noreturn]] void refuseSizes(const std::vector<std::string> &pieces,
                              const Word *values);

} // namespace ferrule::runtime
