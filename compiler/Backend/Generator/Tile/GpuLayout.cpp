#include "compiler/Backend/Generator/Tile/GpuTiles.h"

namespace ferrule::generator {

Layout Layout::blocked(const Sizes &sizes, int64_t width, int64_t threads) {
  int64_t count = llvm::product_of(sizes);
  width = std::min({width, sizes.empty() ? 1 : sizes.back(),
                    std::max<int64_t>(count / threads, 1)});
  Layout layout{sizes, width, {}};
  for (int64_t bit = 1; bit < threads; bit *= 2)
    layout.weights.push_back(bit * width < count ? bit * width : 0);
  return layout;
}

Layout Layout::fragments(const Sizes &sizes, int64_t threads, bool isSquare) {
  int64_t rows = sizes[0], columns = sizes[1];
  Layout layout{sizes, 2, {2, 4, columns, 2 * columns, 4 * columns}};
  // Blocks of 16 x 16 go to the warps in turn.
  int64_t down = 16, across = 16;
  for (int64_t bit = warpSize; bit < threads; bit *= 2) {
    if (down < rows && (!isSquare || rows / down >= columns / across))
      layout.weights.push_back(std::exchange(down, 2 * down) * columns);
    else
      layout.weights.push_back(
          across < columns ? std::exchange(across, 2 * across) : 0);
  }
  return layout;
}

int64_t Layout::maskOf(size_t axis) const {
  return (sizes[axis] - 1) *
         llvm::product_of(ArrayRef(sizes).drop_front(axis + 1));
}

Layout Layout::without(size_t axis) const {
  Layout rest = *this;
  rest.sizes.erase(rest.sizes.begin() + axis);
  rest.width = axis + 1 == sizes.size() ? 1 : width;
  for (int64_t &weight : rest.weights)
    weight = (weight & maskOf(axis)) != 0 ? 0
             : weight > maskOf(axis)      ? weight / sizes[axis]
                                          : weight;
  return rest;
}

int64_t Layout::threadMask() const { return llvm::sum_of(weights); }

SmallVector<int64_t> Layout::slots() const {
  SmallVector<int64_t> all;
  for (int64_t at = 0, taken = threadMask(), end = llvm::product_of(sizes);
       at < end; at += width)
    if ((at & taken) == 0)
      all.push_back(at);
  return all;
}

// Each bit is a symbol of its own, so that the algebra sees through any
// division of an index by a power of two.
Threads::Threads(GpuKernel &kernel)
    : k(kernel), start(k.emit(0).value().getDefiningOp()) {
  Val number = k.emit(k.thread);
  for (unsigned bit : llvm::seq(llvm::Log2_64(k.threads)))
    bits.push_back(k.bind(shiftRightLogical(number, bit) & 1, {0, 1}));
}

Expr Threads::share(const Layout &layout, int64_t mask) const {
  Expr sum;
  for (auto [bit, weight] : llvm::zip_equal(bits, layout.weights))
    sum = sum + bit * (weight & mask);
  return sum;
}

Index Threads::indexOf(const Layout &layout, int64_t slot) const {
  Index index;
  int64_t unit = llvm::product_of(layout.sizes);
  for (auto [axis, size] : llvm::enumerate(layout.sizes)) {
    int64_t mask = layout.maskOf(axis);
    index.push_back((share(layout, mask) + (slot & mask)) / (unit /= size));
  }
  if (!index.empty())
    index.back() = index.back() + lanes(layout.width);
  return index;
}

Val Threads::isOwner(const Layout &layout) const {
  Expr idle;
  for (auto [bit, weight] : llvm::zip_equal(bits, layout.weights))
    idle = idle + (weight == 0 ? bit : 0);
  return k.less(idle, 1);
}

void Threads::sweep(const Layout &layout, Visitor visit) const {
  for (int64_t slot : layout.slots())
    visit(indexOf(layout, slot));
}

Buffer Threads::shared(Type element, int64_t count) const {
  OpBuilder::InsertionGuard guard(k.builder);
  k.builder.setInsertionPoint(start);
  return k.shared(element, count);
}

RegisterHome::RegisterHome(const Threads &threads, Layout layout, Type element,
                           function_ref<Buffer()> createSlot)
    : layout(std::move(layout)), threads(threads), k(threads.k),
      element(element) {
  for (int64_t slot : this->layout.slots())
    slots.emplace(slot, createSlot());
}

Expr RegisterHome::positionOf(ArrayRef<Expr> index) const {
  return linearize(index, llvm::to_vector_of<Expr>(layout.sizes));
}

void RegisterHome::write(ArrayRef<Expr> index, Val value) {
  k.store(slots.at(positionOf(index).constantTerm()), lanes(layout.width),
          value);
}

void RegisterHome::publish() {
  firstPosition = k.emit(threads.share(layout));
  isOwner = threads.isOwner(layout);
  published = k.emit(0).value().getDefiningOp();
}

/// Null unless this thread holds every lane.
Val RegisterHome::readOwn(const Expr &position) {
  if (onlyOwnersWrite && layout.isReplicated())
    return {};
  int64_t width = widthOf(position);
  std::optional<int64_t> first =
      (atLane(position, 0) - threads.share(layout)).constant();
  auto slot =
      first ? slots.find(*first / layout.width * layout.width) : slots.end();
  if (slot == slots.end())
    return {};
  int64_t lane = *first - slot->first;
  if (width == 1 || (laneStride(position) == 1 && lane + width <= layout.width))
    return k.arithmetic.fromMemory(
        k.loadBits(slot->second, lanes(layout.width)).slice(lane, width),
        element);
  Vals parts;
  for (int64_t i : llvm::seq(width))
    if (!parts.emplace_back(readOwn(atLane(position, i))))
      return {};
  return concatenate(parts);
}

/// Goes back to where the tile was published. The builder would reuse the value
/// of an index from further on, so every index here is a new one.
void RegisterHome::copyToShared() {
  if (!shared)
    shared = threads.shared(element, llvm::product_of(layout.sizes));
  OpBuilder::InsertionGuard guard(k.builder);
  k.builder.setInsertionPoint(std::exchange(published, nullptr));
  k.barrier();
  k.when(isOwner, [&] {
    Expr first = k.bind(firstPosition / layout.width, {}) * layout.width;
    for (auto &[position, slot] : slots)
      k.storeBits(*shared, first + position + lanes(layout.width),
                  k.loadBits(slot, lanes(layout.width)));
  });
  k.barrier();
}

Val RegisterHome::read(ArrayRef<Expr> index) {
  Expr position = positionOf(index);
  if (Val own = readOwn(position))
    return own;
  if (published)
    copyToShared();
  return k.load(*shared, position);
}

} // namespace ferrule::generator
