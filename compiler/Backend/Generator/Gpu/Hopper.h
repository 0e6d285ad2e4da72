// The asynchronous machinery of sm_90: barriers in shared memory, clusters of
// blocks, and the matrix instructions of a warpgroup.

#pragma once

#include "compiler/Backend/Generator/Gpu/TensorCore.h"

namespace ferrule::generator {

/// Four neighbouring warps, which multiply 64 rows together.
inline constexpr int64_t warpgroupSize = 128;
inline constexpr int64_t warpgroupRows = 64;

/// This warp's number in its block, in a form that ptxas knows to be uniform.
Expr uniformWarp(GpuKernel &kernel);
/// True in one thread of a warp.
Val electThread(GpuKernel &kernel);
/// Changes the registers of each thread of a warpgroup, from `before`.
void reallocateRegisters(GpuKernel &kernel, int64_t before, int64_t after);

/// A row of barriers in shared memory. Each goes through phases 0, 1, ..., and
/// a phase ends when all its arrivals, and the bytes it expects, have come.
class Barriers {
public:
  Barriers(GpuKernel &kernel, int64_t count);

  /// By one thread, before `publishBarriers`.
  void initialize(int64_t arrivals) const;
  /// Waits for the end of a phase, which must be the current one or the one
  /// before. Phase -1 has ended from the start.
  void wait(const Expr &barrier, const Expr &phase) const;
  void arrive(const Expr &barrier) const;
  /// Arrives, and makes the phase wait for that many more bytes.
  void expect(const Expr &barrier, int64_t bytes) const;
  /// Where `condition` holds, arrives in that block of the cluster, or in this.
  void arriveIf(Val condition, const Expr &barrier,
                const std::optional<Expr> &block) const;

  Val address(const Expr &barrier) const {
    return sharedAddress(kernel, buffer, barrier);
  }

private:
  GpuKernel &kernel;
  int64_t count;
  Buffer buffer;
};

/// Every thread waits until the barriers of the block, or of the whole cluster,
/// are initialized.
void publishBarriers(GpuKernel &kernel, bool toCluster);

/// Every thread waits until the block's stores to shared memory are done, and
/// the tensor cores can read them.
void publishStores(GpuKernel &kernel);
/// The threads of one warpgroup wait for each other.
void synchronizeWarpgroup(GpuKernel &kernel, const Expr &group);

/// The same place in the shared memory of another block of the cluster.
Val addressInBlock(GpuKernel &kernel, Val address, const Expr &block);
/// Sends two f32 to such an address, as bytes that a barrier there expects.
void sendPair(GpuKernel &kernel, Val address, Val barrier, Val first,
              Val second);

/// A warpgroup starts to add the product of 64 rows of `a` and all of `b` to
/// `sums`, which are f32 scalars. Each warp has 16 rows, as a row of the 16x8
/// blocks of `multiplyFragments`. Only `awaitProducts` may read the result.
/// Unless `accumulate` holds, `sums` count as zero and may be undefined.
Vals startProduct(GpuKernel &kernel, const SharedTile &a, const Expr &firstRow,
                  const SharedTile &b, ArrayRef<Val> sums, Val accumulate);
/// The same product on its own, in new registers.
Vals startProduct(GpuKernel &kernel, const SharedTile &a, const Expr &firstRow,
                  const SharedTile &b);
/// The same with `a` in registers: a `sumsAsLeft` for each 16 rows of `b`.
Vals startProduct(GpuKernel &kernel, ArrayRef<Val> a, const SharedTile &b,
                  ArrayRef<Val> sums);
/// Come before and after a group of `startProduct`s.
void beginProducts(GpuKernel &kernel);
void commitProducts(GpuKernel &kernel);
/// Waits until no more than the latest `pending` groups are unfinished, and
/// gives `sums`, which must not be among those.
Vals awaitProducts(GpuKernel &kernel, int64_t pending, ArrayRef<Val> sums = {});

} // namespace ferrule::generator
