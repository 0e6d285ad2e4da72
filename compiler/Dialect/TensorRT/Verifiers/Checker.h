// The rules that TensorRT's API reference gives each layer, a family to a file.
// A size that is not static fits any other.

#pragma once

#include "compiler/Dialect/TensorRT/TensorRTOps.h"
#include "compiler/Support/Lists.h"
#include "compiler/Support/Types.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

namespace ferrule::tensorrt::rules {

using Dims = SmallVector<int64_t, 4>;
inline constexpr int64_t unknown = ShapedType::kDynamic;

inline Dims dimsOf(Value x) {
  return Dims(cast<ShapedType>(x.getType()).getShape());
}
inline bool isFloat(Value x) { return isa<FloatType>(elementOf(x)); }
inline bool isBoolean(Value x) { return elementOf(x).isInteger(1); }
inline bool fits(int64_t a, int64_t b) {
  return a == b || a == unknown || b == unknown;
}
inline bool fit(ArrayRef<int64_t> a, ArrayRef<int64_t> b) {
  return llvm::all_of_zip(a, b, fits);
}
inline bool isVector(Value x, int64_t length) {
  return dimsOf(x) == Dims{length};
}

inline int64_t volumeOf(ArrayRef<int64_t> dims) {
  uint64_t volume = 1;
  for (int64_t size : dims)
    volume *= size;
  return llvm::is_contained(dims, unknown) ? unknown
                                           : static_cast<int64_t>(volume);
}

/// Checks one op, and reports only the first rule that it breaks.
class Checker {
public:
  explicit Checker(Operation *op) : op(op) {}

  LogicalResult result() const { return success(isValid); }

  /// Gives whether every rule so far has held.
  bool needs(bool holds, const Twine &what) {
    if (isValid && !holds)
      op->emitOpError() << "needs " << what << "; got "
                        << FunctionType::get(op->getContext(),
                                             op->getOperandTypes(),
                                             op->getResultTypes());
    return isValid &= holds;
  }

  bool gives(ArrayRef<int64_t> dims, Type element, unsigned index = 0) {
    Value result = op->getResult(index);
    if (fit(dims, dimsOf(result)) && element == elementOf(result))
      return isValid;
    if (llvm::any_of(dims, [](int64_t d) { return d < 0 && d != unknown; }))
      return needs(false, "a result with no negative size");
    std::string type;
    llvm::raw_string_ostream(type) << RankedTensorType::get(dims, element);
    return needs(false, "a result of type " + type);
  }
  /// With the element type of the first operand.
  bool gives(ArrayRef<int64_t> dims) {
    return gives(dims, elementOf(op->getOperand(0)));
  }
  Dims resultDims() { return dimsOf(op->getResult(0)); }

  bool isAxis(uint64_t axis, Value x) {
    return needs(axis < dimsOf(x).size(), "an axis below the input's rank");
  }
  bool areAxes(ArrayRef<int64_t> axes, size_t rank, const Twine &what) {
    llvm::SmallDenseSet<int64_t> seen;
    return needs(llvm::all_of(axes,
                              [&](int64_t axis) {
                                return static_cast<size_t>(axis) < rank &&
                                       seen.insert(axis).second;
                              }),
                 what + " to be distinct axes below " + Twine(rank));
  }
  /// Null values stand for absent operands.
  bool haveOneElement(ValueRange values) {
    for (Value x : values)
      needs(!x || elementOf(x) == elementOf(values.front()),
            "operands of one element type");
    return isValid;
  }
  bool isEither(bool isOperand, bool isAttribute, const Twine &what) {
    return needs(isOperand != isAttribute,
                 "its " + what + " as an operand or an attribute, not both");
  }

  Dims broadcast(Dims a, ArrayRef<int64_t> b) {
    if (!needs(a.size() == b.size(), "operands of one rank"))
      return a;
    for (auto [size, other] : llvm::zip(a, b)) {
      needs(size == 1 || other == 1 || fits(size, other),
            "sizes that are equal, or 1");
      size = size == 1 || (size == unknown && other != 1) ? other : size;
    }
    return a;
  }
  void repeatsTo(Value x, ArrayRef<int64_t> dims, const Twine &what) {
    needs(llvm::all_of_zip(
              dimsOf(x), dims,
              [](int64_t a, int64_t b) { return a == 1 || fits(a, b); }),
          what + " whose sizes are the input's, or 1");
  }
  Dims permuted(const Dims &dims, ArrayRef<int64_t> order) {
    if (!needs(order.size() == dims.size(), "a permutation of all axes") ||
        !areAxes(order, dims.size(), "a permutation"))
      return dims;
    return llvm::map_to_vector<4>(order, [&](int64_t d) { return dims[d]; });
  }
  /// For an op whose result's sizes are its own to choose.
  void isSizedBy(Value shape, bool typeSuffices) {
    needs(shape ? isVector(shape, std::ssize(resultDims())) : typeSuffices,
          "a shape operand with an element for each axis of the result");
  }
  bool hasStaticResult() { return volumeOf(resultDims()) != unknown; }

protected:
  Operation *op;
  bool isValid = true;
};

/// Calls the `check` of a family, which is a Checker, if the op is one of
/// these.
template <typename Family, typename... Ops>
LogicalResult checkAnyOf(Operation *op) {
  Family family(op);
  llvm::TypeSwitch<Operation *>(op).Case<Ops...>(
      [&](auto layer) { family.check(layer); });
  return family.result();
}

/// Each succeeds for an op of another family.
LogicalResult checkElementwise(Operation *op);
LogicalResult checkMovement(Operation *op);
LogicalResult checkProducts(Operation *op);
LogicalResult checkReductions(Operation *op);
LogicalResult checkControl(Operation *op);

} // namespace ferrule::tensorrt::rules
