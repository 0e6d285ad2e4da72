#include "compiler/Backend/Generator/Gpu/Hopper.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/ADT/StringExtras.h"

namespace ferrule::generator {
namespace {

void instruction(GpuKernel &k, const Twine &text, const Twine &constraints = "",
                 ValueRange operands = {}) {
  k.assembly(text.str(),
             (constraints + (operands.empty() ? "" : ",") + "~{memory}").str(),
             {}, operands);
}

/// Inline PTX that writes `count` f32 registers, which are $0, $1, .... The
/// integers in `others` come next. The registers start as `initial`, if given.
Vals update(GpuKernel &k, StringRef text, size_t count, ArrayRef<Val> initial,
            ArrayRef<Val> others = {}) {
  SmallVector<std::string> constraints(count, "=f");
  for (Val other : others)
    constraints.emplace_back(other.type().isInteger(1)    ? "b"
                             : other.type().isInteger(32) ? "r"
                                                          : "l");
  for (size_t i : llvm::seq(initial.size()))
    constraints.push_back(std::to_string(i));
  constraints.emplace_back("~{memory}");
  SmallVector<Value> operands(others.begin(), others.end());
  operands.append(initial.begin(), initial.end());
  return k.assembly(text, llvm::join(constraints, ","),
                    SmallVector<Type>(count, k.builder.getF32Type()), operands);
}

/// The descriptors of a tile's rows from `firstRow` on, one for each 16
/// columns. Addresses and distances in them count 16 bytes.
Vals describe(GpuKernel &k, const SharedTile &tile, const Expr &firstRow) {
  int64_t width = tile.panelWidth();
  int64_t betweenEightLines = width;
  int64_t betweenPanels =
      tile.order == Order::RowMajor ? 1 : tile.lines() * width / chunkSize;
  int64_t swizzle = width == 64 ? 1 : width == 32 ? 2 : 3;

  // The bits above these tell the blocks of a cluster apart.
  constexpr int64_t addressMask = 0x3ffff;
  Val start = sharedAddress(k, tile.buffer, tile.position(firstRow, 0));
  Val low = ((start & addressMask) >> 4) | (betweenPanels << 16);
  Val high = low.literal(betweenEightLines | swizzle << 30);
  Vals descriptors;
  for (int64_t column = 0; column < tile.columns; column += 16) {
    int64_t offset = tile.position(0, column).constantTerm() / chunkSize;
    descriptors.push_back(
        concatenate({low + offset, high}).bitcast(k.builder.getI64Type()));
  }
  return descriptors;
}

/// A wgmma for each 16 rows of `b`. The left factor is as many descriptors of a
/// tile in `leftOrder`, or with no order, four times as many registers.
Vals multiply(GpuKernel &k, ArrayRef<Val> left, std::optional<Order> leftOrder,
              const SharedTile &b, ArrayRef<Val> sums, Val accumulate = {}) {
  Vals factors(left);
  factors.append(describe(k, b.transposed(), 0));
  size_t count = b.columns / 2;
  std::string addsFirst = sums.empty() ? "0" : "1";
  if (accumulate) {
    addsFirst = "$" + std::to_string(count + factors.size());
    factors.push_back(accumulate);
  }

  std::string text;
  llvm::raw_string_ostream out(text);
  auto list = [&](size_t first, size_t size) {
    out << '{';
    llvm::interleaveComma(llvm::seq(first, first + size), out,
                          [&](size_t i) { out << '$' << i; });
    out << '}';
  };
  StringRef type = ptxName(b.paired ? b.paired : b.buffer.element);
  for (size_t step : llvm::seq<size_t>(b.rows / 16)) {
    out << "wgmma.mma_async.sync.aligned.m64n" << b.columns
        << (b.paired ? "k32" : "k16") << ".f32." << type << '.' << type << ' ';
    list(0, count);
    out << ", ";
    if (leftOrder)
      out << '$' << count + step;
    else
      list(count + 4 * step, 4);
    out << ", $" << count + left.size() + step << ", "
        << (step == 0 ? addsFirst : "1") << ", 1, 1";
    if (leftOrder && !b.paired)
      out << ", " << (leftOrder == Order::ColumnMajor ? 1 : 0);
    if (!b.paired)
      out << ", " << (b.order == Order::RowMajor ? 1 : 0);
    out << ";\n";
  }
  return update(k, text, count, sums, factors);
}

Val word(GpuKernel &k, const Expr &value) {
  return k.emit(value).resize(k.builder.getI32Type());
}

} // namespace

Expr uniformWarp(GpuKernel &kernel) {
  Val warp = word(kernel, kernel.thread / warpSize);
  Value first = NVVM::ShflOp::create(
      kernel.builder, warp.type(), warp.literal(int64_t{-1}), warp,
      warp.literal(int64_t{0}), warp.literal(warpSize - 1), NVVM::ShflKind::idx,
      UnitAttr());
  return kernel.bind(kernel.wrap(first), {0, kernel.threads / warpSize - 1});
}

Val electThread(GpuKernel &kernel) {
  return kernel.wrap(NVVM::ElectSyncOp::create(
      kernel.builder, kernel.builder.getI1Type(), Value()));
}

void reallocateRegisters(GpuKernel &kernel, int64_t before, int64_t after) {
  instruction(kernel, Twine("setmaxnreg.") + (after > before ? "inc" : "dec") +
                          ".sync.aligned.u32 " + Twine(after) + ";");
}

Barriers::Barriers(GpuKernel &kernel, int64_t count)
    : kernel(kernel), count(count),
      buffer(kernel.shared(kernel.builder.getI64Type(), count)) {}

void Barriers::initialize(int64_t arrivals) const {
  for (int64_t barrier : llvm::seq(count))
    instruction(kernel,
                "mbarrier.init.shared::cta.b64 [$0], " + Twine(arrivals) + ";",
                "r", {address(barrier)});
}

void Barriers::wait(const Expr &barrier, const Expr &phase) const {
  instruction(kernel,
              "{ .reg .pred ended; again: "
              "mbarrier.try_wait.parity.shared::cta.b64 ended, [$0], $1; "
              "@!ended bra again; }",
              "r,r", {address(barrier), word(kernel, phase % 2)});
}

void Barriers::arrive(const Expr &barrier) const {
  instruction(kernel, "mbarrier.arrive.shared::cta.b64 _, [$0];", "r",
              {address(barrier)});
}

void Barriers::expect(const Expr &barrier, int64_t bytes) const {
  instruction(kernel,
              "mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], " +
                  Twine(bytes) + ";",
              "r", {address(barrier)});
}

void Barriers::arriveIf(Val condition, const Expr &barrier,
                        const std::optional<Expr> &block) const {
  Val local = address(barrier);
  instruction(
      kernel,
      Twine("@$0 mbarrier.arrive.shared::") + (block ? "cluster" : "cta") +
          ".b64 _, [$1];",
      "b,r",
      {condition, block ? addressInBlock(kernel, local, *block) : local});
}

void publishBarriers(GpuKernel &kernel, bool toCluster) {
  instruction(kernel, "fence.mbarrier_init.release.cluster;");
  kernel.barrier();
  if (toCluster)
    instruction(kernel, "barrier.cluster.arrive.relaxed.aligned; "
                        "barrier.cluster.wait.aligned;");
}

void publishStores(GpuKernel &kernel) {
  instruction(kernel, "fence.proxy.async.shared::cta;");
  kernel.barrier();
}

void synchronizeWarpgroup(GpuKernel &kernel, const Expr &group) {
  instruction(kernel, "bar.sync $0, " + Twine(warpgroupSize) + ";", "r",
              {word(kernel, group + 1)});
}

Val addressInBlock(GpuKernel &kernel, Val address, const Expr &block) {
  return kernel
      .assembly("mapa.shared::cluster.u32 $0, $1, $2;", "=r,r,r",
                address.type(), {address, word(kernel, block)},
                /*hasSideEffects=*/false)
      .front();
}

void sendPair(GpuKernel &kernel, Val address, Val barrier, Val first,
              Val second) {
  instruction(
      kernel,
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.f32 "
      "[$0], {$1, $2}, [$3];",
      "r,f,f,r", {address, first, second, barrier});
}

Vals startProduct(GpuKernel &kernel, const SharedTile &a, const Expr &firstRow,
                  const SharedTile &b, ArrayRef<Val> sums, Val accumulate) {
  return multiply(kernel, describe(kernel, a, firstRow), a.order, b, sums,
                  accumulate);
}

Vals startProduct(GpuKernel &kernel, const SharedTile &a, const Expr &firstRow,
                  const SharedTile &b) {
  return multiply(kernel, describe(kernel, a, firstRow), a.order, b, {});
}

Vals startProduct(GpuKernel &kernel, ArrayRef<Val> a, const SharedTile &b,
                  ArrayRef<Val> sums) {
  return multiply(kernel, a, std::nullopt, b, sums);
}

void beginProducts(GpuKernel &kernel) {
  instruction(kernel, "wgmma.fence.sync.aligned;");
}

void commitProducts(GpuKernel &kernel) {
  instruction(kernel, "wgmma.commit_group.sync.aligned;");
}

Vals awaitProducts(GpuKernel &kernel, int64_t pending, ArrayRef<Val> sums) {
  return update(kernel,
                ("wgmma.wait_group.sync.aligned " + Twine(pending) + ";").str(),
                sums.size(), sums);
}

} // namespace ferrule::generator
