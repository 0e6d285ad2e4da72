#include "compiler/Backend/Generator/Cpu/Amx.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace ferrule::generator::amx {
namespace {

constexpr int64_t tileRows = 16, tileCount = 8;
/// The first four tiles hold the sums.
constexpr int64_t firstLeft = 4, firstRight = 6;

void call(CodeBuilder &code, const Twine &name, ArrayRef<int64_t> tiles,
          ArrayRef<Val> rest = {}) {
  SmallVector<Value> operands;
  for (int64_t tile : tiles)
    operands.push_back(
        code.splat(code.builder.getI8Type(), static_cast<double>(tile)));
  llvm::append_range(operands, rest);
  LLVM::CallIntrinsicOp::create(
      code.builder, code.builder.getStringAttr("llvm.x86." + name), operands);
}

void transfer(CodeBuilder &code, StringRef name, int64_t tile,
              const Buffer &buffer, const Expr &position, int64_t rowStride) {
  call(code, name, tile,
       {code.address(buffer, position),
        code.emit(rowStride * bytesOf(buffer.element))});
}

} // namespace

bool multiplies(const Target &target, Type element, Type accumulator) {
  if (element.isBF16())
    return accumulator.isF32() && target.has("amx-bf16");
  return element.isSignlessInteger(8) && accumulator.isSignlessInteger(32) &&
         target.has("amx-int8");
}

void acquire(CpuKernel &k) {
  // Palette 1, then each tile's width as 16 bits and its height as 8.
  constexpr int64_t bytes = 64, widths = 16, heights = 48;
  Type byte = k.builder.getI8Type();
  Vals fields(bytes, k.splat(byte, 0));
  fields[0] = k.splat(byte, 1);
  for (int64_t tile : llvm::seq(tileCount)) {
    fields[widths + 2 * tile] = k.splat(byte, rowBytes);
    fields[heights + tile] = k.splat(byte, tileRows);
  }
  Buffer configuration = k.scratch(byte, bytes);
  k.store(configuration, lanes(bytes), concatenate(fields));
  call(k, "ldtilecfg", {}, configuration.pointer);
}

void release(CpuKernel &k) { call(k, "tilerelease", {}); }

void multiply(CodeBuilder &code, const Buffer &lhs, int64_t lhsRowStride,
              const Buffer &rhs, const Buffer &out, int64_t outRowStride,
              int64_t depth) {
  int64_t steps = rowBytes / bytesOf(lhs.element), group = steps / tileRows;
  StringRef product = lhs.element.isBF16() ? "tdpbf16ps" : "tdpbssd";
  for (int64_t sum : llvm::seq(firstLeft))
    call(code, "tilezero", sum);
  code.forEach(depth / steps, [&](const Expr &i) {
    for (int64_t row : {0, 1}) {
      transfer(code, "tileloadd64", firstLeft + row, lhs,
               row * tileRows * lhsRowStride + i * steps, lhsRowStride);
      for (int64_t column : {0, 1}) {
        if (row == 0)
          transfer(code, "tileloadd64", firstRight + column, rhs,
                   i * steps * sums.columns + column * steps,
                   group * sums.columns);
        call(code, product,
             {2 * row + column, firstLeft + row, firstRight + column});
      }
    }
  });
  for (int64_t sum : llvm::seq(firstLeft))
    transfer(code, "tilestored64", sum, out,
             (sum / 2 * outRowStride + sum % 2) * tileRows, outRowStride);
}

} // namespace ferrule::generator::amx
