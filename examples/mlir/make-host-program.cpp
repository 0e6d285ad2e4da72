// Builds a host program that joins a vector to itself, and writes it for any
// host target:
//
//   make-host-program --output=twice.fexe
//   make-host-program --output=twice --host-target=cpp

#include <compiler/Dialect/Host/HostOps.h>
#include <ferrule/host.h>
#include <mlir/AsmParser/AsmParser.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>

using namespace mlir;

constexpr StringLiteral manifest = R"({entry_points = [{
  name = "main", symbol = "twice",
  inputs = [{name = "x", type = "f32", shape = [3]}],
  outputs = [{name = "y", type = "f32", shape = [6]}]}]})";

int main(int argc, char **argv) {
  MLIRContext context;
  ferrule::loadDialects(context);
  ImplicitLocOpBuilder b(UnknownLoc::get(&context), &context);
  OwningOpRef<ModuleOp> module = ModuleOp::create(b.getLoc());
  module.get()->setAttr(ferrule::host::manifestAttrName,
                        parseAttribute(manifest, &context));

  b.setInsertionPointToStart(module->getBody());
  auto function = func::FuncOp::create(b, "twice", b.getFunctionType({}, {}));
  b.setInsertionPointToStart(function.addEntryBlock());
  auto word = [&](int64_t number) -> Value {
    return arith::ConstantIntOp::create(b, number, 64);
  };
  // These are the functions of ferrule/program.h.
  auto call = [&](StringRef name, ValueRange words,
                  ValueRange list = {}) -> Value {
    return ferrule::host::CallOp::create(b, b.getI64Type(), name, words, list);
  };
  Value x = call("input", word(0)), y = call("output", word(0), word(6));
  Value bytes = word(3 * sizeof(float));
  call("copy", {y, x, bytes});
  call("copy", {arith::AddIOp::create(b, y, bytes), x, bytes});
  func::ReturnOp::create(b);

  return failed(ferrule::emitHostProgram(*module, {argv + 1, argv + argc}));
}
