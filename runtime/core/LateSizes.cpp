#include "runtime/core/LateSizes.h"

#include <algorithm>
#include <utility>

namespace ferrule::runtime {
namespace {

template <typename Item> Item &growTo(std::vector<Item> &items, Word index) {
  constexpr size_t mostItems = 1 << 20;
  auto position = static_cast<size_t>(index);
  if (position >= mostItems)
    throw Error(ErrorCode::Failed, "the program asked for block or variable " +
                                       std::to_string(index));
  items.resize(std::max(items.size(), position + 1));
  return items[position];
}

} // namespace

void *LateSizes::block(Device &device, Word index, Word bytes) {
  if (bytes < 0)
    throw Error(ErrorCode::OutOfMemory, "the size of a tensor overflows");
  Block &block = growTo(blocks, index);
  if (block.data() && static_cast<size_t>(bytes) <= block.bytes())
    return block.data();
  // Doubling keeps the cost of a loop that appends linear.
  Block larger(device, std::max<size_t>(bytes, 2 * block.bytes()));
  outgrown.push_back(std::exchange(block, std::move(larger)));
  return block.data();
}

Word &LateSizes::variable(Word index) { return growTo(variables, index); }

void refuseSizes(const std::vector<std::string> &pieces, const Word *values) {
  std::string message;
  for (size_t i = 0; i < pieces.size(); ++i)
    message += (i ? std::to_string(values[i - 1]) : "") + pieces[i];
  throw Error(ErrorCode::InvalidArgument, message);
}

} // namespace ferrule::runtime
