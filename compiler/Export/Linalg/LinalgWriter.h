// StableHLO as upstream linalg on tensors. A tensor of rank 0 becomes a scalar.
//
// Linalg's ops are built by name, since its header takes longer to compile than
// this whole folder.

#pragma once

#include "compiler/Export/Writer.h"

namespace ferrule::exporter {

class LinalgWriter : public Writer {
public:
  explicit LinalgWriter(MLIRContext *context);

private:
  using Body = function_ref<Values(ValueRange)>;
  /// What a `linalg.generic` states, and a named op implies.
  struct Loops {
    SmallVector<AffineMap> maps;
    /// How many of the last loops are reductions.
    unsigned reductions = 0;
  };

  Type typeFor(Type source) override;
  std::optional<Values> write(Operation *op) override;
  void bind(Value source, Value written) override;
  Value asTensor(Value written, Type type) override;

  // LinalgWriter.cpp
  Value tensorAt(Value source);
  /// The type of a value inside a function.
  Type localType(Type source);
  Value indexFrom(Value integer, Type source);
  OpFoldResult size(const Expr &size);
  SmallVector<OpFoldResult> sizes(ArrayRef<Expr> list);
  Value index(const Expr &size);
  Value empty(const Shape &shape, Type element);
  Value filled(const Shape &shape, Value scalar);
  Values structured(StringRef name, ValueRange inputs, ValueRange outputs,
                    ArrayRef<NamedAttribute> attributes, Body body);
  Values generic(ValueRange inputs, ValueRange outputs, const Loops &loops,
                 Body body);
  /// A tensor like `result`, of what `body` gives for each position and for the
  /// elements of `inputs` there, which span the leading axes.
  Value generate(Value result, ValueRange inputs,
                 function_ref<Value(ValueRange, Values)> body);
  Value writeElementwise(Operation *op);
  Values writeOp(stablehlo::ConstantOp op);
  /// Runs region `first` of `op` if `condition` holds.
  Values branch(Operation *op, unsigned first, Value condition,
                function_ref<Values()> otherwise);
  Values asTypes(Values values, TypeRange types);
  Values writeOp(stablehlo::IfOp op);
  Values writeOp(stablehlo::CaseOp op);
  Values writeOp(stablehlo::WhileOp op);

  // Movement.cpp
  std::optional<Values> writeMovement(Operation *op);
  Value reshaped(Value x, const Shape &from, const Shape &to);
  SmallVector<OpFoldResult> clampedCorner(ValueRange starts, const Shape &whole,
                                          const Shape &part);
  Value clampedIndex(Value integer, Type source, Value last);
  Value move(stablehlo::BroadcastInDimOp op);
  Value move(stablehlo::ConcatenateOp op);
  Value move(stablehlo::DynamicSliceOp op);
  Value move(stablehlo::DynamicUpdateSliceOp op);
  Value move(stablehlo::GatherOp op);
  Value move(stablehlo::GetDimensionSizeOp op);
  Value move(stablehlo::IotaOp op);
  Value move(stablehlo::PadOp op);
  Value move(stablehlo::ReshapeOp op);
  Value move(stablehlo::ReverseOp op);
  Value move(stablehlo::SliceOp op);
  Value move(stablehlo::TransposeOp op);

  // Reductions.cpp
  Tensor sumOfProducts(StringRef name, Tensor a, Tensor b, const Shape &shape,
                       Type element, ArrayRef<NamedAttribute> attributes,
                       const Loops &loops);
  Values writeOp(stablehlo::DotGeneralOp op);
  Values writeOp(stablehlo::ConvolutionOp op);
  Values writeOp(stablehlo::ReduceOp op);
  Values writeOp(stablehlo::ReduceWindowOp op);
  Values combine(Region &reducer, ValueRange arguments);
};

// Scalars.cpp

/// Whether the elementwise `op` has a form in arith and math.
bool hasScalarForm(Operation *op);
Value scalarForm(ImplicitLocOpBuilder &builder, Operation *op,
                 ValueRange operands);
/// `from` and `to` are StableHLO's types, which have signs.
Value convertScalar(ImplicitLocOpBuilder &builder, Value x, Type from, Type to);
/// `a * b + sum`, which on booleans is `a and b or sum`.
Value multiplyAdd(ImplicitLocOpBuilder &builder, Value a, Value b, Value sum);

} // namespace ferrule::exporter
