#include "compiler/Dialect/Numeric/NumericOps.h"

#include <numbers>

#include "compiler/Dialect/Numeric/NumericDialect.cpp.inc"

#define GET_OP_CLASSES
#include "compiler/Dialect/Numeric/NumericOps.cpp.inc"

namespace ferrule::numeric {
namespace {

LogicalResult verifyTensors(Operation *op) {
  for (Value x : llvm::concat<Value>(op->getOperands(), op->getResults())) {
    if (!hasKnownShape(x.getType()))
      return op->emitOpError(
          "needs a size or an expression for each dimension");
    Expr parts = shapeOf(x).back();
    if (isa<FloatType>(getElementTypeOrSelf(x)) && parts != 1 && parts != 2)
      return op->emitOpError("needs a last dimension of 1 or 2, but has ")
             << x.getType();
  }
  return success();
}

LogicalResult expect(Operation *op, Value x, const Shape &shape, Type element) {
  if (x.getType() == tensorOf(shape, element))
    return success();
  return op->emitOpError() << "needs " << tensorOf(shape, element)
                           << ", but has " << x.getType();
}

/// The first operand must be of small matrices.
LogicalResult verifyMatrices(Operation *op, bool square) {
  if (failed(verifyTensors(op)))
    return failure();
  Shape shape = shapeOf(op->getOperand(0));
  int64_t rows = shape[1].constant().value_or(0),
          columns = shape[2].constant().value_or(0);
  if (std::min(rows, columns) > 0 && std::max(rows, columns) <= largestMatrix &&
      (!square || rows == columns))
    return success();
  return op->emitOpError() << "needs " << (square ? "square " : "")
                           << "matrices of 1 to " << largestMatrix
                           << " rows and columns, but has "
                           << op->getOperand(0).getType();
}

} // namespace

void NumericDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "compiler/Dialect/Numeric/NumericOps.cpp.inc"
      >();
}

std::complex<double> rootOfUnity(int64_t power, int64_t n) {
  int64_t fourths = power % n * 4, turns = (fourths + n / 2) / n;
  long double angle = std::numbers::pi_v<long double> / 2 *
                      static_cast<long double>(fourths - turns * n) /
                      static_cast<long double>(n);
  std::complex root(static_cast<double>(std::cos(angle)),
                    static_cast<double>(-std::sin(angle)));
  for (; turns > 0; --turns)
    root = {root.imag(), -root.real()};
  return root;
}

SmallVector<std::complex<double>> tableOfRoots(ArrayRef<int64_t> radices,
                                               bool real) {
  SmallVector<std::complex<double>> table(1, 1);
  for (int64_t radix : radices) {
    int64_t length = std::ssize(table);
    for (int64_t r : llvm::seq<int64_t>(1, radix))
      for (int64_t k : llvm::seq(length))
        table.push_back(rootOfUnity(r * k, radix * length));
  }
  int64_t n = std::ssize(table);
  for (int64_t k : llvm::seq(real ? n + 1 : 0))
    table.push_back(rootOfUnity(2 * k + n, 4 * n));
  return table;
}

LogicalResult FftOp::verify() {
  if (failed(verifyTensors(*this)))
    return failure();
  Type element = getElementTypeOrSelf(getInput());
  Shape signal = shapeOf(getInput());
  int64_t n = 1;
  for (int64_t radix : getRadices()) {
    if (radix < 1 || radix > largestRadix ||
        n * radix * 2 * bytesOf(element) > longestLineBytes)
      return emitOpError() << "needs radices of 1 to " << largestRadix
                           << " and lines of at most " << longestLineBytes
                           << " bytes";
    n *= radix;
  }
  if (getRadices().empty() || !signal[2].isConstant())
    return emitOpError("needs a radix, and a static number of columns");
  signal = {signal[0], n, signal[2], 2};
  Shape spectrum = signal;
  spectrum[1] = getReal() ? n + 1 : n;
  if (getInverse())
    std::swap(signal, spectrum);
  return success(succeeded(expect(*this, getInput(), signal, element)) &&
                 succeeded(expect(*this, getResult(), spectrum, element)) &&
                 succeeded(expect(*this, getRoots(),
                                  {getReal() ? 2 * n + 1 : n, 2}, element)));
}

LogicalResult LuOp::verify() {
  if (failed(verifyMatrices(*this, /*square=*/false)))
    return failure();
  Shape shape = shapeOf(getInput());
  int64_t steps = std::min(shape[1].constantTerm(), shape[2].constantTerm());
  return expect(*this, getPivots(), {shape[0], steps},
                getElementTypeOrSelf(getPivots()));
}

LogicalResult PermutationOp::verify() {
  if (failed(verifyTensors(*this)))
    return failure();
  return expect(*this, getResult(),
                {shapeOf(getPivots())[0], shapeOf(getResult())[1]},
                getElementTypeOrSelf(getPivots()));
}

LogicalResult CholeskyOp::verify() {
  return verifyMatrices(*this, /*square=*/true);
}

LogicalResult TriangularSolveOp::verify() {
  if (failed(verifyMatrices(*this, /*square=*/true)))
    return failure();
  Shape shape = shapeOf(getA());
  shape[2] = shapeOf(getB())[2];
  return expect(*this, getB(), shape, getElementTypeOrSelf(getA()));
}

LogicalResult TridiagonalSolveOp::verify() {
  if (failed(verifyTensors(*this)))
    return failure();
  Shape shape = shapeOf(getB());
  shape.erase(shape.begin() + 2);
  return expect(*this, getDiagonal(), shape, getElementTypeOrSelf(getB()));
}

} // namespace ferrule::numeric
