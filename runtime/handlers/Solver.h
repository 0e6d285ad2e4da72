// The calls of linear algebra, which LAPACK and cuSOLVER both answer.
//
// Each tensor is a batch of matrices, stored by columns, or of vectors. A
// call's first result starts as its first operand, and its last is LAPACK's
// `info`. Vectors that are not wanted have no columns.
//
//   solver.lu                a            -> a, pivots
//   solver.cholesky          a            -> a, in its lower triangle
//   solver.cholesky_update   r, w         -> r, w
//   solver.triangular_solve  b, a         -> b          lower, unit_diagonal
//   solver.qr                a            -> a, tau
//   solver.pivoted_qr        a, order     -> a, order, tau
//   solver.form_q            a, tau       -> a
//   solver.apply_q           c, a, tau    -> c          left, adjoint
//   solver.eigh              a            -> v, w       lower
//   solver.tridiagonal       a            -> a, d, e, tau    lower
//   solver.hessenberg        a            -> a, tau
//   solver.svd               a            -> a, s, u, v
//   solver.eig               a            -> a, w..., left, right
//   solver.schur             a            -> t, z, w...
//
// `w...` is one complex vector, or for a real matrix its two parts.

#pragma once

#include "runtime/core/Handler.h"

#include <array>

namespace ferrule::runtime {

/// The libraries count in 32 bits. Throws if `count` does not fit.
int asInt(int64_t count);

struct Batch {
  explicit Batch(const FerruleTensor &tensor);
  char *operator[](int i) const { return data + i * bytesEach; }

  char *data;
  int rows, columns;
  /// The leading dimension, which is positive even if there are no rows.
  int stride;
  size_t bytesEach;
};

/// A call whose sizes agree with one another.
class SolverCall {
public:
  explicit SolverCall(const CustomCall &call);

  Batch operand(size_t i) const { return Batch(call.operands[i]); }
  Batch result(size_t i) const { return Batch(call.results[i]); }
  bool has(std::string_view flag) const { return call.spec.integer(flag) != 0; }
  /// 1, in the call's type.
  const void *one() const;

  /// Aligned blocks of the call's scratch memory, of so many elements each.
  template <typename... Counts> auto scratch(Counts... counts) const {
    std::array<size_t, sizeof...(counts)> sizes = {
        (counts * elementBytes / Device::alignment + 1) * Device::alignment...};
    size_t total = 0;
    for (size_t size : sizes)
      total += size;
    std::array<char *, sizeof...(counts)> blocks = {
        static_cast<char *>(call.scratch(total))};
    for (size_t i = 1; i < blocks.size(); ++i)
      blocks[i] = blocks[i - 1] + sizes[i - 1];
    return blocks;
  }

  const CustomCall &call;
  /// The first result, of `count` matrices of `m` rows and `n` columns.
  Batch a;
  int count, m, n;
  int *info;
  size_t elementBytes;
  bool isComplex, isDouble;
  /// LAPACK's for the type: s, d, c or z.
  char letter;
};

/// Each gives nothing for a routine that it lacks, and throws if its library
/// cannot be found. `routine` is the name after "solver.".
std::optional<Handler> findLapackRoutine(std::string_view routine);
std::optional<Handler> findCusolverRoutine(std::string_view routine);

} // namespace ferrule::runtime
