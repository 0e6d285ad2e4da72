// Runs one algorithm on many small matrices, on either device.
//
// On a CPU, each lane of a vector works on a problem of its own. On a GPU, a
// warp or a part of one shares the loops of a problem. Matrices are copied into
// scratch or shared memory, and back.

#pragma once

#include "compiler/Backend/Generator/Numeric/Number.h"

namespace ferrule::generator {

class CpuKernel;
class GpuKernel;

/// A matrix in fast memory, for each problem in hand.
struct Tile {
  Number operator()(const Expr &row, const Expr &column) const;
  void set(const Expr &row, const Expr &column, const Number &z) const;
  Expr placeOf(const Expr &row, const Expr &column, int64_t part) const;

  Kernel &k;
  Buffer memory;
  int64_t rows, columns, parts, width;
};

class Workers {
public:
  struct Problems {
    Expr count;
    /// A tensor with their element type and their parts.
    Value model;
    /// The rows and the columns of each tile.
    SmallVector<std::pair<int64_t, int64_t>, 2> tiles;
    /// The multiplications for one problem, roughly.
    int64_t work;
  };
  static void run(Job &job, StringRef name, const Problems &problems,
                  function_ref<void(Workers &)> algorithm);

  /// Where a tile's first element lies in a batch of matrices, for a problem.
  using Corner = function_ref<Index(const Expr &)>;
  static Index wholeMatrix(const Expr &problem) { return {problem, 0, 0}; }
  void load(const Tile &tile, Value tensor, Corner corner = wholeMatrix);
  /// Stores into the kernel's first result.
  void store(const Tile &tile, Corner corner = wholeMatrix);

  /// Shares [first, end) among the threads of a problem. `sync` must come
  /// between one's write and another's read.
  void share(const Expr &first, const Expr &end, function_ref<void(Expr)> body);
  /// The same for a state, which `combine` then joins across the threads.
  Vals reduce(const Expr &first, const Expr &end, ArrayRef<Val> initial,
              function_ref<Vals(Expr)> element,
              function_ref<Vals(ArrayRef<Val>, ArrayRef<Val>)> combine);
  void sync();

  /// For each i, `finish(i, start(i) - the sum over t of left(i, t) right(t))`.
  struct Products {
    function_ref<Number(Expr i)> start;
    function_ref<Number(Expr i, Expr t)> left;
    function_ref<Number(Expr t)> right;
    function_ref<void(Expr i, Number)> finish;
  };
  void subtract(const Expr &first, const Expr &end, const Expr &depth,
                const Products &products);

  Kernel &k;
  SmallVector<Tile, 2> tiles;
  /// One for each lane. Spare lanes and threads repeat the last problem.
  SmallVector<Expr> problems;

private:
  explicit Workers(Kernel &k) : k(k) {}
  static void runOnCpu(CpuKernel &k, const Problems &problems,
                       function_ref<void(Workers &)> algorithm);
  static void runOnGpu(Job &job, StringRef name, const Problems &problems,
                       function_ref<void(Workers &)> algorithm);
  /// Visits the tile's elements: a vector along a row, on a CPU.
  void forEachPiece(const Tile &tile, function_ref<void(Expr, Expr)> body);

  GpuKernel *gpu = nullptr;
  /// The threads of a problem, and which of them this is.
  int64_t threads = 1;
  Expr member;
};

/// Runs `body` for each column of each of `rows` in parallel, with vectors of
/// columns on a CPU. It takes about `cycles`.
void forEachColumn(Job &job, StringRef name, const Expr &rows,
                   const Expr &columns, const Expr &cycles,
                   function_ref<void(Kernel &, Expr row, Expr column)> body);

} // namespace ferrule::generator
