// The `tensorrt` dialect's attributes, for code that needs none of its ops.

#pragma once

#include "compiler/Support/LLVM.h"
#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"

#include "compiler/Dialect/TensorRT/TensorRTDialect.h.inc"
#include "compiler/Dialect/TensorRT/TensorRTEnums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "compiler/Dialect/TensorRT/TensorRTAttributes.h.inc"

namespace ferrule::tensorrt {

/// On a dynamic argument of a network: a ShapeProfileAttr.
inline constexpr StringLiteral profileAttrName = "tensorrt.shape_profile";
/// What import keeps of a profile besides its bounds: the shape to tune for.
inline constexpr StringLiteral usualShapeAttrName = "tensorrt.usual_shape";

} // namespace ferrule::tensorrt
