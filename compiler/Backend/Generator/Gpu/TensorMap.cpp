#include "compiler/Backend/Generator/Gpu/TensorMap.h"

#include "compiler/Backend/Generator/Gpu/Variants.h"
#include "compiler/Plan/Indexing.h"

namespace ferrule::generator {
namespace {

constexpr int64_t elementBytes = 2;

/// The tensor's own axes, outermost first, if it is a strided view.
std::optional<BulkSource> stridedSource(Value tensor) {
  std::optional<StridedView> view = asStridedView(tensor);
  if (!view || !view->offset.isMultipleOf(chunkSize))
    return std::nullopt;
  BulkSource source;
  source.base = view->tensor;
  source.offset = view->offset;
  for (auto [size, stride] : llvm::zip_equal(shapeOf(tensor), view->strides))
    source.axes.push_back({size, stride});
  return source;
}

/// The innermost axis must be dense, and the others must step by whole chunks.
bool isAligned(ArrayRef<BulkSource::Axis> axes) {
  return axes.front().stride == 1 &&
         llvm::all_of(axes.drop_front(), [](const BulkSource::Axis &axis) {
           return axis.size == 1 ||
                  (axis.stride != 0 && axis.stride.bounds().min >= 0 &&
                   axis.stride.isMultipleOf(chunkSize));
         });
}

/// Appends an operand list such as `{$3, $4}`.
void appendList(std::string &text, Vals &operands, ArrayRef<Val> values) {
  llvm::raw_string_ostream out(text);
  out << '{';
  llvm::interleaveComma(values, out, [&](Val value) {
    out << '$' << operands.size();
    operands.push_back(value);
  });
  out << '}';
}

Vals emitAll(GpuKernel &k, ArrayRef<Expr> values, unsigned bits) {
  return llvm::map_to_vector<4>(values, [&](const Expr &value) {
    return k.emit(value).resize(k.builder.getIntegerType(bits));
  });
}

} // namespace

std::optional<BulkSource> BulkSource::ofMatrices(Value tensor, size_t first,
                                                 size_t count) {
  std::optional<BulkSource> source = stridedSource(tensor);
  if (!source)
    return std::nullopt;
  SmallVector<Axis, 4> all = source->axes;
  Axis rows{1, 0}, columns = all[first + count];
  for (const Axis &axis : ArrayRef(all).slice(first, count)) {
    if (axis.size == 1)
      continue;
    if (rows.size != 1 && rows.stride != axis.size * axis.stride)
      return std::nullopt;
    rows = {rows.size * axis.size, axis.stride};
  }
  source->order = columns.stride == 1 ? Order::RowMajor : Order::ColumnMajor;
  source->axes = {columns, rows};
  if (source->order == Order::ColumnMajor)
    std::swap(source->axes[0], source->axes[1]);
  all.erase(all.begin() + first, all.begin() + first + count + 1);
  // One matrix stands for all those that repeat it.
  for (const Axis &axis : llvm::reverse(all))
    source->axes.push_back({axis.stride == 0 ? 1 : axis.size, axis.stride});
  return isAligned(source->axes) ? source : std::nullopt;
}

std::optional<BulkSource> BulkSource::ofWindows(Value tensor, Window vertical,
                                                Window horizontal) {
  std::optional<BulkSource> source = stridedSource(tensor);
  if (!source)
    return std::nullopt;
  std::ranges::reverse(source->axes);
  source->windows = {horizontal, vertical};
  return vertical.fits() && horizontal.fits() && isAligned(source->axes)
             ? source
             : std::nullopt;
}

/// The engine has a byte for each of these.
bool BulkSource::Window::fits() const {
  return stride <= 8 && reach < 128 && std::min(paddingLow, paddingHigh) >= 0 &&
         std::max(paddingLow, paddingHigh) < 128;
}

std::optional<BulkSource> BulkSource::inHalves(Order wanted) const {
  if (order != wanted)
    return std::nullopt;
  BulkSource halves = *this;
  halves.offset = offset * 2;
  halves.axes.front().size = axes.front().size * 2;
  for (Axis &axis : llvm::drop_begin(halves.axes))
    axis.stride = axis.stride * 2;
  return halves;
}

std::optional<BulkSource> BulkSource::inPairs(Order wanted) const {
  if (order != wanted || !axes.front().size.isMultipleOf(2) ||
      !offset.isMultipleOf(2 * chunkSize))
    return std::nullopt;
  BulkSource pairs = *this;
  pairs.offset = offset / 2;
  pairs.axes.front().size = axes.front().size / 2;
  for (Axis &axis : llvm::drop_begin(pairs.axes))
    axis.stride = axis.stride / 2;
  return isAligned(pairs.axes) ? std::optional(pairs) : std::nullopt;
}

Expr BulkSource::fits() const {
  Expr holds = 1;
  for (const Axis &axis : axes)
    holds = holds * isAtLeast(axis.size, 1) *
            isBelow(axis.size, largestSmallTensor + 1);
  return holds;
}

TensorMap::TensorMap(GpuKernel &kernel, BulkSource given,
                     const SharedTile &tile, int64_t sharers)
    : kernel(kernel), source(std::move(given)), sharers(sharers) {
  Builder &builder = kernel.builder;
  SmallVector<Attribute> sizes, strides;
  for (const BulkSource::Axis &axis : source.axes) {
    sizes.push_back(kernel.quantity(axis.size));
    // An axis of size 1 has no stride of its own, but the driver wants one.
    strides.push_back(kernel.quantity(
        (axis.size == 1 ? chunkSize : axis.stride) * elementBytes));
  }
  SmallVector<int64_t> box{tile.panelWidth(), tile.lines() / sharers};
  box.resize(sizes.size(), 1);

  NamedAttrList fields;
  auto number = [&](StringRef name, int64_t value) {
    fields.set(name, builder.getI64IntegerAttr(value));
  };
  auto list = [&](StringRef name, ArrayRef<int64_t> values) {
    fields.set(name, builder.getI64ArrayAttr(values));
  };
  number("word", source.input().getArgNumber());
  fields.set("offset_bytes", kernel.quantity(source.offset * elementBytes));
  number("element_bytes", elementBytes);
  number("swizzle", tile.panelWidth() * elementBytes);
  fields.set("sizes", builder.getArrayAttr(sizes));
  fields.set("stride_bytes",
             builder.getArrayAttr(ArrayRef(strides).drop_front()));
  list("box", box);
  if (!source.windows.empty()) {
    const BulkSource::Window &x = source.windows[0], &y = source.windows[1];
    list("window_strides", {x.stride, y.stride});
    list("lower_corner", {-x.paddingLow, -y.paddingLow});
    list("upper_corner", {x.paddingHigh - x.reach, y.paddingHigh - y.reach});
  }
  parameter = kernel.addTensorMap(fields.getDictionary(builder.getContext()));
}

Index TensorMap::coordinates(const Corner &corner, int64_t along,
                             const Expr &across) const {
  bool isRowMajor = source.order == Order::RowMajor;
  Index index{(isRowMajor ? corner.column : corner.row) + along};
  Expr line = (isRowMajor ? corner.row : corner.column) + across;
  if (source.windows.empty()) {
    index.push_back(line);
    for (const Expr &matrix : llvm::reverse(corner.matrix))
      index.push_back(source.axes[index.size()].size == 1 ? 0 : matrix);
    return index;
  }
  // The first tap of the first window. The engine walks on from there.
  for (const BulkSource::Window &window : source.windows) {
    Expr padded =
        window.paddingLow + source.axes[index.size()].size + window.paddingHigh;
    Expr positions = (padded - window.reach - 1) / window.stride + 1;
    index.push_back(line % positions * window.stride - window.paddingLow);
    line = line / positions;
  }
  index.push_back(line);
  return index;
}

void TensorMap::issue(const Twine &instruction, ArrayRef<Val> operands) const {
  std::string constraints;
  for (Val operand : operands)
    constraints += !isa<IntegerType>(operand.type()) ? "l,"
                   : operand.type().isInteger(16)    ? "h,"
                                                     : "r,";
  kernel.assembly((instruction + ";").str(), constraints + "~{memory}", {},
                  SmallVector<Value>(operands.begin(), operands.end()));
}

void TensorMap::load(const SharedTile &tile, const Corner &corner, Val barrier,
                     const Expr &sharer) const {
  int64_t width = tile.panelWidth();
  Expr firstLine = sharer * (tile.lines() / sharers);
  bool hasWindows = !source.windows.empty();
  for (int64_t along = 0; along < tile.lineSize(); along += width) {
    Vals operands{sharedAddress(kernel, tile.buffer,
                                along * tile.lines() + firstLine * width),
                  parameter, barrier};
    std::string text = "[$0], [$1, ";
    appendList(text, operands,
               emitAll(kernel, coordinates(corner, along, firstLine), 32));
    text += "], [$2]";
    if (hasWindows)
      appendList(text += ", ", operands,
                 emitAll(kernel, {corner.matrix[1], corner.matrix[0]}, 16));
    if (sharers > 1) {
      text += ", $" + std::to_string(operands.size());
      operands.append(emitAll(kernel, Expr((1 << sharers) - 1), 16));
    }
    issue("cp.async.bulk.tensor." + Twine(source.axes.size()) +
              "d.shared::cluster.global" + (hasWindows ? ".im2col" : "") +
              ".mbarrier::complete_tx::bytes" +
              (sharers > 1 ? ".multicast::cluster " : " ") + text,
          operands);
  }
}

void TensorMap::prefetchDescription() const {
  issue("prefetch.tensormap [$0]", parameter);
}

} // namespace ferrule::generator
