#include "compiler/Backend/Generator/Core/SortKey.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

namespace ferrule::generator {
namespace {

using namespace stablehlo;

/// Whether `b` is computed from the second record as `a` is from the first.
bool mirrors(Value a, Value b, Region &comparator,
             DenseSet<std::pair<Value, Value>> &assumed) {
  if (!assumed.insert({a, b}).second)
    return true;
  if (a.getParentRegion() != &comparator || b.getParentRegion() != &comparator)
    return a == b;
  if (auto first = dyn_cast<BlockArgument>(a))
    return first.getArgNumber() % 2 == 0 &&
           b == comparator.getArgument(first.getArgNumber() + 1);
  Operation *left = a.getDefiningOp(), *right = b.getDefiningOp();
  return right && left->getName() == right->getName() &&
         a.getType() == b.getType() &&
         left->getAttrDictionary() == right->getAttrDictionary() &&
         llvm::equal(left->getOperands(), right->getOperands(),
                     [&](Value x, Value y) {
                       return mirrors(x, y, comparator, assumed);
                     });
}

bool hasDigits(Type element) {
  return isa<IntegerType>(element)
             ? element.getIntOrFloatBitWidth() % SortKey::digitBits == 0
             : element.getIntOrFloatBitWidth() >= 16;
}

} // namespace

std::optional<SortKey> SortKey::of(SortOp op) {
  Region &comparator = op.getComparator();
  auto test = comparator.front()
                  .getTerminator()
                  ->getOperand(0)
                  .getDefiningOp<CompareOp>();
  DenseSet<std::pair<Value, Value>> assumed;
  if (!test || !hasDigits(getElementTypeOrSelf(test.getLhs())) ||
      !mirrors(test.getLhs(), test.getRhs(), comparator, assumed))
    return std::nullopt;
  SortKey key;
  key.element = getElementTypeOrSelf(test.getLhs());
  key.descends = test.getComparisonDirection() == ComparisonDirection::GT;
  key.isTotal = test.getCompareType() == ComparisonType::TOTALORDER;
  if (!key.descends && test.getComparisonDirection() != ComparisonDirection::LT)
    return std::nullopt;

  IRMapping mapping;
  key.function = std::make_shared<Region>();
  comparator.cloneInto(key.function.get(), mapping);
  key.function->front().getTerminator()->setOperand(
      0, mapping.lookupOrDefault(test.getLhs()));
  return key;
}

Val SortKey::bits(Kernel &k, ArrayRef<Val> record) const {
  Val key = applyToPair(k, *function, record, record);
  int64_t width = bytesOf(element) * 8;
  Type integer = k.builder.getIntegerType(width);
  Val sign = k.splat(integer, 1) << (width - 1);
  if (isa<FloatType>(element)) {
    // Only the total order tells the two zeros apart.
    if (!isTotal)
      key = select(equal(key, 0.0), 0.0, key);
    key = k.arithmetic.toMemory(key, element).bitcast(integer);
    key = key ^ ((key >> (width - 1)) | sign);
  } else if (!element.isUnsignedInteger()) {
    key = key ^ sign;
  }
  return descends ? ~key : key;
}

Expr SortKey::digit(Kernel &k, Val bits, int64_t place) {
  Val shifted = shiftRightLogical(bits, place * digitBits);
  return k.bind(shifted.resize(k.indexType()) & (radix - 1), {0, radix - 1});
}

Arrays SortKey::sort(Kernel &k, Arrays from, Arrays to, const Buffer &counts,
                     const Expr &count) const {
  Val zero = k.splat(counts.element, 0);
  k.forEachVector(digits() * radix, 8,
                  [&](const Expr &i) { k.store(counts, i, zero); });
  auto takeNext = [&](Val key, int64_t place) {
    Expr counter = place * radix + digit(k, key, place);
    Val taken = k.load(counts, counter);
    k.store(counts, counter, taken + 1);
    return taken;
  };
  k.forEach(count, [&](const Expr &i) {
    Val key = bits(k, loadRecord(k, from, i));
    for (int64_t place : llvm::seq(digits()))
      takeNext(key, place);
  });
  // Each count becomes the position of the first record with that digit.
  k.fold(radix, Vals(digits(), zero), [&](const Expr &i, ArrayRef<Val> before) {
    Vals after;
    for (int64_t place : llvm::seq(digits())) {
      after.push_back(before[place] + k.load(counts, place * radix + i));
      k.store(counts, place * radix + i, before[place]);
    }
    return after;
  });
  for (int64_t place : llvm::seq(digits())) {
    k.forEach(count, [&](const Expr &i) {
      Val position = takeNext(bits(k, loadRecord(k, from, i)), place);
      copyRecord(k, from, i, to, k.bind(position, {0, count.bounds().max}));
    });
    std::swap(from, to);
  }
  return from;
}

} // namespace ferrule::generator
