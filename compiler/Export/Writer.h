// Copies a function of StableHLO with symbolic sizes into other dialects.
//
// A rule may first build more StableHLO, off to the side, to bring its operands
// into shape or to say what it means in simpler ops. That is written when its
// value is asked for. Sizes are computed the same way, from the dimensions of
// the tensors that carry their symbols.

#pragma once

#include "compiler/Import/Tensors/TensorBuilder.h"
#include "compiler/Support/ExprEmitter.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace ferrule::exporter {

using tensors::Tensor;
using tensors::TensorBuilder;
using Values = SmallVector<Value>;

/// Each fills the empty function `target`, and sets its type.
LogicalResult writeStablehlo(func::FuncOp source, func::FuncOp target);
LogicalResult writeLinalg(func::FuncOp source, func::FuncOp target);
LogicalResult writeTosa(func::FuncOp source, func::FuncOp target);

class Writer {
public:
  /// `form` is what errors call the dialects.
  Writer(MLIRContext *context, StringRef form);
  virtual ~Writer() = default;

  LogicalResult writeFunction(func::FuncOp source, func::FuncOp target);

  /// What a value of the source has become.
  Value at(Value source);
  Values all(ValueRange sources);
  /// A value of the source, of this shape, that has become `written`.
  Tensor standIn(Value written, const Shape &shape, Type element);
  /// A value of the source that holds `size`, as an i64 scalar.
  Tensor sizeOf(const Expr &size);

  /// Writes the ops of `block` at the insertion point, and gives its results.
  Values inlineBlock(Block &block, ValueRange arguments);
  /// Adds a block to `region`, and calls `finish` at its end with the results
  /// of `block`.
  void writeBlock(Block &block, Region &region, TypeRange arguments,
                  function_ref<void(ValueRange)> finish);

  /// An op of any dialect, by name.
  Operation *create(StringRef name, TypeRange results, ValueRange operands,
                    ArrayRef<NamedAttribute> attributes = {},
                    unsigned regions = 0);
  /// Builds the StableHLO that is off to the side.
  TensorBuilder &graph() { return *side; }

  /// Records the first error. Nothing more is written after it.
  void refuse(const Twine &message);

  ImplicitLocOpBuilder builder;

protected:
  /// The type of an argument or a result.
  virtual Type typeFor(Type source) = 0;
  /// What the results of `op` become; nothing if there is no rule for it.
  virtual std::optional<Values> write(Operation *op) = 0;
  virtual void bind(Value source, Value written) { values[source] = written; }
  /// `written` as a tensor of `type`.
  virtual Value asTensor(Value written, Type) { return written; }

private:
  void convert(Operation *op);
  bool defineSymbol(Operation *op);
  void learnSizes(ValueRange tensors);
  void forgetChangingSizes(Operation *loop);
  Tensor compute(const Expr::Atom &atom);

  StringRef form;
  OwningOpRef<ModuleOp> scratch;
  OpBuilder sideBuilder;
  TensorBuilder *side = nullptr;
  DenseMap<Value, Value> values;
  /// The sizes that are at hand where the builder is.
  std::map<Expr, Value, ExprOrder> sizes;
  std::optional<std::pair<Location, std::string>> error;
};

/// The type with `?` for each symbolic size.
RankedTensorType withoutSymbols(Type tensor);
/// Upstream's integers have no sign.
Type signless(Type element);
/// The constant's bits, as elements of that type.
DenseElementsAttr signless(DenseElementsAttr value);

} // namespace ferrule::exporter
