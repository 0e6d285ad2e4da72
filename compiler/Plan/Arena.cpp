#include "compiler/Plan/Arena.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <map>

namespace ferrule {
namespace {

/// A bound above this says only that there is none.
constexpr int64_t largestPlannedBytes = int64_t{1} << 40;
/// A bound that was derived from data is often far above any real size.
constexpr int64_t largestPlannedLateBytes = int64_t{1} << 28;

/// Plays the steps through a best-fit allocator. Memory that was just freed is
/// taken again soon, while it is still in the cache.
int64_t packBounded(ArrayRef<ArenaBlock *> blocks) {
  auto sizeOf = [](const ArenaBlock *block) {
    return static_cast<int64_t>(
        llvm::alignTo(block->bytes.bounds().max, arenaAlignment));
  };
  std::map<int64_t, int64_t> holes = {{0, Bounds::unbounded}}; // start to end
  auto release = [&](int64_t start, int64_t end) {
    if (auto next = holes.extract(end))
      end = next.mapped();
    auto after = holes.lower_bound(start);
    if (after != holes.begin() && std::prev(after)->second == start)
      start = std::prev(after)->first;
    holes[start] = end;
  };

  int64_t total = 0;
  std::multimap<int64_t, ArenaBlock *> live; // by last step
  for (ArenaBlock *block : blocks) {
    for (; !live.empty() && live.begin()->first < block->first;
         live.erase(live.begin())) {
      int64_t start = live.begin()->second->offset.constantTerm();
      release(start, start + sizeOf(live.begin()->second));
    }
    int64_t size = sizeOf(block);
    if (size == 0)
      continue;
    auto best = llvm::min_element(holes, [&](const auto &a, const auto &b) {
      auto spare = [&](const auto &hole) {
        return static_cast<uint64_t>(hole.second - hole.first - size);
      };
      return spare(a) < spare(b);
    });
    auto [start, end] = *best;
    holes.erase(best);
    if (start + size < end)
      holes[start + size] = end;
    block->offset = start;
    total = std::max(total, start + size);
    live.emplace(block->last, block);
  }
  return total;
}

void numberOwnBlocks(ArrayRef<ArenaBlock *> blocks) {
  std::multimap<int64_t, int64_t> taken; // by last step
  for (ArenaBlock *block : blocks) {
    bool isFree = !taken.empty() && taken.begin()->first < block->first;
    block->ownBlock =
        isFree ? taken.extract(taken.begin()).mapped() : std::ssize(taken);
    taken.emplace(block->last, *block->ownBlock);
  }
}

} // namespace

Expr packArena(ArrayRef<ArenaBlock *> blocks,
               function_ref<bool(const Expr &)> isLate) {
  SmallVector<ArenaBlock *> bounded, unbounded, own;
  for (ArenaBlock *block : blocks) {
    int64_t most = block->bytes.bounds().max;
    if (isLate && isLate(block->bytes))
      (most <= largestPlannedLateBytes ? bounded : own).push_back(block);
    else if (block->bytes.isConstant() || most <= largestPlannedBytes)
      bounded.push_back(block);
    else
      unbounded.push_back(block);
  }
  numberOwnBlocks(own);
  Expr total = packBounded(bounded);

  // Sizes that cannot be compared share memory only when they are equal.
  SmallVector<ArenaBlock *> slots;
  for (ArenaBlock *block : unbounded) {
    auto *slot = llvm::find_if(slots, [&](const ArenaBlock *tenant) {
      return tenant->last < block->first && tenant->bytes == block->bytes;
    });
    if (slot == slots.end()) {
      block->offset = total;
      total = total + roundUp(block->bytes, arenaAlignment);
      slots.push_back(block);
    } else {
      block->offset = std::exchange(*slot, block)->offset;
    }
  }
  return total;
}

} // namespace ferrule
