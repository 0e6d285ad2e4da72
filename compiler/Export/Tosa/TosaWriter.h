// StableHLO of static shapes as upstream TOSA, whose ops are built by name.

#pragma once

#include "compiler/Export/Writer.h"

namespace ferrule::exporter {

class TosaWriter : public Writer {
public:
  explicit TosaWriter(MLIRContext *context);

private:
  Type typeFor(Type source) override;
  std::optional<Values> write(Operation *op) override;

  // The rules work on values of the source, and give null to decline.

  // TosaWriter.cpp
  /// The TOSA op of this name. A size list among the operands is `listOf`'s.
  Tensor build(StringRef name, const Shape &shape, Type element,
               ValueRange operands, ArrayRef<NamedAttribute> attributes = {});
  Value listOf(ArrayRef<Expr> sizes);
  /// The operand that says that a tensor has no zero point.
  Value zeroOf(Type element);
  NamedAttribute axisAttr(int64_t axis);
  /// `x` with size 1 along the axes that only repeat.
  Tensor unrepeated(Tensor x);
  Tensor rule(stablehlo::BroadcastInDimOp op);
  Tensor rule(stablehlo::ConcatenateOp op);
  Tensor rule(stablehlo::ConstantOp op);
  Tensor rule(stablehlo::GatherOp op);
  Tensor rule(stablehlo::IotaOp op);
  Tensor rule(stablehlo::PadOp op);
  Tensor rule(stablehlo::ReshapeOp op);
  Tensor rule(stablehlo::ReverseOp op);
  Tensor rule(stablehlo::SliceOp op);
  Tensor rule(stablehlo::TransposeOp op);
  Values writeBranches(Operation *op, unsigned first);
  Values writeLoop(stablehlo::WhileOp op);

  // Arithmetic.cpp
  Tensor elementwise(StringRef name, Type element, ArrayRef<Tensor> operands,
                     ValueRange extra = {},
                     ArrayRef<NamedAttribute> attributes = {});
  Tensor arithmetic(Operation *op);
  Tensor rule(stablehlo::CompareOp op);
  Tensor rule(stablehlo::ConvertOp op);

  // Reductions.cpp
  Tensor rule(stablehlo::ConvolutionOp op);
  Tensor rule(stablehlo::DotGeneralOp op);
  Tensor rule(stablehlo::ReduceOp op);
  Tensor rule(stablehlo::ReduceWindowOp op);
};

} // namespace ferrule::exporter
