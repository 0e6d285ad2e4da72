// Evaluates the small tensors in which a model computes its sizes.

#pragma once

#include "compiler/Dialect/Stablehlo/SizeBuilder.h"

#include <memory>

namespace ferrule::tensors {

/// What is known of one element of a tensor.
struct Element {
  /// An integer or a boolean. See `KnownValues::asSizes` for floats.
  std::optional<Expr> size;
  /// A float that is constant.
  std::optional<double> number;
  /// Otherwise, where it was computed: views pass it on as it is.
  Value source;
  int64_t position = 0;
};

using Elements = SmallVector<Element, 4>;

/// Works backwards from the value asked for, through whatever StableHLO
/// computes it. Elements are known one by one, so a shape of which one size
/// depends on data keeps the others.
class KnownValues {
public:
  static constexpr int64_t mostElements = 1024;
  /// The symbols that stand for elements that the host has read.
  using Reads = DenseMap<std::pair<Value, int64_t>, Expr>;

  explicit KnownValues(SizeBuilder &sizes) : sizes(sizes) {}

  /// In row-major order; null unless `value` has a static shape and is small.
  std::shared_ptr<const Elements> lookup(Value value);
  /// Tries harder, for a value that is used as sizes. A choice between sizes
  /// may define a symbol, and a size stays itself while it passes through a
  /// float.
  std::shared_ptr<const Elements> asSizes(Value value, GraphBuilder &g) const;

  const Reads &getReads() const { return reads; }
  void setReads(Reads all) {
    reads = std::move(all);
    cache.clear();
  }

private:
  Elements evaluate(Operation *op);
  Elements rearrange(Operation *op, function_ref<Index(Index)> sourceOf);
  Elements concatenate(stablehlo::ConcatenateOp op);
  Elements gather(stablehlo::GatherOp op);
  Elements reduce(stablehlo::ReduceOp op);
  Element compute(Operation *op, ArrayRef<Element> operands);
  std::optional<Expr> onSizes(Operation *op, const Expr &a, const Expr &b);
  std::optional<Expr> choose(const Expr &test, const Expr &a, const Expr &b);

  SizeBuilder &sizes;
  /// Set within `asSizes`.
  GraphBuilder *builder = nullptr;
  Reads reads;
  DenseMap<Value, std::shared_ptr<const Elements>> cache;
};

} // namespace ferrule::tensors
