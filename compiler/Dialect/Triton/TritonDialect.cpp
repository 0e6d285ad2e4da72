#include "compiler/Dialect/Triton/TritonOps.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

#include "compiler/Dialect/Triton/TritonDialect.cpp.inc"
#include "compiler/Dialect/Triton/TritonEnums.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "compiler/Dialect/Triton/TritonTypes.cpp.inc"

#define GET_OP_CLASSES
#include "compiler/Dialect/Triton/TritonOps.cpp.inc"

void ferrule::tt::TtDialect::initialize() {
  addTypes<PointerType, DescriptorType>();
  addOperations<
#define GET_OP_LIST
#include "compiler/Dialect/Triton/TritonOps.cpp.inc"
      >();
}
