// Copies a function, giving every dimension of every tensor an expression.

#pragma once

#include "compiler/Graph/Shapes/Signature.h"
#include "compiler/Graph/Shapes/SizeValues.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/IRMapping.h"

namespace ferrule::graph {

/// One attempt at the copy. A requirement that every call meets is built into
/// the signature if it can be, since all the ops then gain from it. That ends
/// the attempt. Any other requirement is checked at run time.
class Refiner {
public:
  using Values = SizeBuilder::Values;

  Refiner(func::FuncOp source, Signature &signature);

  /// Fills `body`. It fails after an error, and if it `isStale`.
  LogicalResult run(Region &body);
  bool isStale() const { return signature.version() != version; }

  // The rest is for the rules of single ops, which see the copy of an op: its
  // operands have their sizes, and its results have the declared types.

  /// Builds just before that op.
  GraphBuilder &graph() { return *here; }
  SizeBuilder &sizes() { return sizeBuilder; }
  /// Null if the module has none of that name.
  func::FuncOp findFunction(FlatSymbolRefAttr name) const;

  /// The elements of a tensor of integers, if they follow from sizes alone.
  const Shape *knownElementsOf(Value x) const { return values.lookup(x); }
  /// The same for any, by way of the host program if need be.
  Shape elementsOf(Value x, Bounds bounds = SizeBuilder::anyInteger);
  /// The elements of `x` as the sizes of a tensor of the type `declared`.
  Shape shapeFrom(Value x, Type declared);
  /// `shape`, checked to be that of a tensor of the type `declared`.
  Shape checkedShape(Shape shape, Type declared);

  /// These narrow the signature if they can, and otherwise do nothing.
  void expectZero(const Expr &expr);
  void expectNonNegative(const Expr &expr);

  /// Where `a` or `b` is a dimension of an operand, `setResultTypes` gives the
  /// op operands that spell them alike.
  void requireEqual(const Expr &a, const Expr &b);
  void requireEqual(const Shape &a, const Shape &b);
  void requireAtMost(const Expr &a, const Expr &b);

  /// Gives the results of `op` the shapes that `inferResultShapes` finds.
  LogicalResult setResultTypes(Operation *op);

private:
  FailureOr<Values> copyBlock(Block &block, ValueRange arguments);
  FailureOr<Values> copy(Operation *op, GraphBuilder &g);
  FailureOr<Values> copyControlFlow(Operation *op, GraphBuilder &g);
  Values copiesOf(ValueRange originals) const;
  void readBoundedArgument(BlockArgument argument);
  void assume(Value condition);
  void assertShapes(stablehlo::CustomCallOp assertion);
  bool mayNarrow(const Expr &expr) const;
  Expr spellingOf(Expr size) const;
  void replaceScalarSizes(Region &body);

  func::FuncOp source;
  Signature &signature;
  unsigned version;
  OpBuilder builder;
  GraphBuilder *here = nullptr;
  SizeBuilder sizeBuilder;
  SizeValues values;
  IRMapping copies;
  /// For the current op: sizes that were checked to equal simpler ones.
  SmallVector<std::pair<Expr, Expr>> spellings;
};

/// The custom call by which `jax.export` states what it assumes of the sizes.
bool isShapeAssertion(Operation *op);

/// The shape of each result of `op`, which is not control flow; none if there
/// is no rule for it.
SmallVector<Shape> inferResultShapes(Operation *op, Refiner &refiner);

/// Whether `op` has sizes among the values of its operands.
bool takesSizes(Operation *op);
bool takesSizes(stablehlo::CustomCallOp call);
/// Builds the ops that do the work of `op` with all sizes in their types. It
/// gives no values for an op that needs only its result types set.
FailureOr<Refiner::Values> buildStaticForm(Operation *op, Refiner &refiner);
FailureOr<Refiner::Values> buildStaticForm(stablehlo::CustomCallOp call,
                                           Refiner &refiner);

} // namespace ferrule::graph
