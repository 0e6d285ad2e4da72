#include "runtime/core/Guards.h"

#include <algorithm>

namespace ferrule::runtime {
namespace {

/// Enough for a tile that overhangs by many rows.
constexpr Word guardBytes = 1 << 16;
constexpr char poison = '\xff';

char *contentOf(const Block &block) {
  return static_cast<char *>(block.data()) + guardBytes;
}

} // namespace

Word Guards::add(Word address, Word bytes, bool read, bool written) {
  std::vector<char> fill(guardBytes + bytes + guardBytes, poison);
  standIns.push_back({Block(device, fill.size()), address, bytes, written});
  const Block &block = standIns.back().block;
  device.upload(block.data(), fill.data(), fill.size());
  auto content = reinterpret_cast<Word>(contentOf(block));
  if (read && bytes > 0)
    context.copy(content, address, bytes);
  return content;
}

Word Guards::remove() {
  for (const auto &[block, original, bytes, written] : standIns)
    if (written && bytes > 0)
      context.copy(original, reinterpret_cast<Word>(contentOf(block)), bytes);
  context.synchronize();

  std::vector<char> found(guardBytes);
  auto isIntact = [&](const char *guard) {
    device.download(found.data(), guard, guardBytes);
    return std::ranges::count(found, poison) == guardBytes;
  };
  auto damaged = std::ranges::find_if(standIns, [&](const StandIn &standIn) {
    char *content = contentOf(standIn.block);
    return !isIntact(content - guardBytes) ||
           !isIntact(content + standIn.bytes);
  });
  Word number = damaged == standIns.end() ? 0 : damaged - standIns.begin() + 1;
  clear();
  return number;
}

} // namespace ferrule::runtime
