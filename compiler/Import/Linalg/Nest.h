// One op of linalg, named or generic, as its indexing maps and body state it.

#pragma once

#include "compiler/Import/Linalg/Scope.h"
#include "compiler/Import/Linalg/Space.h"

namespace ferrule::raising {

/// How an output takes in one term in each iteration.
struct Accumulation {
  Value term;
  Tensor initial;
  tensors::Combiner combine;
  /// The loops that the output keeps, and those that it reduces.
  Axes kept, reduced;
};

class Nest {
public:
  explicit Nest(Site &site);

  Tensors raise();

private:
  Tensor at(Value inBody) { return site.wrap(scope.valueOf(inBody)); }
  size_t outputCount() const { return site.op->getNumResults(); }
  size_t operandOf(size_t output) const { return firstOutput + output; }
  Value yielded(size_t output) const { return body.back().getOperand(output); }
  /// The output's value so far; null if the body has no argument for it.
  Value accumulator(size_t output) const;
  /// The loop of each axis of an operand that is indexed by loops alone.
  std::optional<Axes> plainLoops(size_t operand) const;
  /// A tensor over the space, as an output whose loops are plain.
  Tensor asOutput(Tensor x, size_t output);

  Tensor reduceAlone(size_t output);
  Tensors reduceTogether();
  Tensors runInOrder();
  /// The values that feed the part of the body that depends on accumulators.
  /// With `keepsTests`, booleans count as that part too.
  SmallVector<Value> terms(bool keepsTests) const;

  // Contractions.cpp. Each gives a tensor over the space, or null.
  Tensor contract(const Accumulation &sum);
  Tensor pool(const Accumulation &accumulation);
  struct Image;
  std::optional<Image> imageIn(Value term, ArrayRef<int64_t> reduced);
  Tensor convolve(Image image, Tensor filter, const Accumulation &sum);

  Site &site;
  Block &body;
  SmallVector<AffineMap> maps;
  size_t firstOutput;
  Tensors operands;
  Space space{{}};
  Scope scope;
  /// The values of the body that depend on an accumulator.
  DenseSet<Value> carried;
};

} // namespace ferrule::raising
