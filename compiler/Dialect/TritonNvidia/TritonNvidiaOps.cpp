#include "compiler/Dialect/TritonNvidia/TritonNvidiaOps.h"

namespace ferrule::ttng {
namespace {

ParseResult parseSameTypes(OpAsmParser &, ArrayRef<Type> given,
                           SmallVectorImpl<Type> &types) {
  llvm::append_range(types, given);
  return success();
}

void printSameTypes(OpAsmPrinter &, Operation *, TypeRange, TypeRange) {}

} // namespace
} // namespace ferrule::ttng

#include "compiler/Dialect/TritonNvidia/TritonNvidiaDialect.cpp.inc"

#define GET_OP_CLASSES
#include "compiler/Dialect/TritonNvidia/TritonNvidiaOps.cpp.inc"

namespace ferrule::ttng {

void TtngDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "compiler/Dialect/TritonNvidia/TritonNvidiaOps.cpp.inc"
      >();
}

LogicalResult DotOp::verify() {
  return tt::verifyProduct(*this, getA().getType(), getB().getType(),
                           getType());
}

LogicalResult DotWaitOp::verify() {
  if (!llvm::equal(getOperandTypes(), getResultTypes()))
    return emitOpError("must give the types that it takes");
  return success();
}

} // namespace ferrule::ttng
