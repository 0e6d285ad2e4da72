#include "Pieces.h"

#include "mlir/IR/Matchers.h"

namespace loop_split {
namespace {

using Predicate = arith::CmpIPredicate;

/// "Less" and "before" are in the loop's own order, signed or unsigned.
class Cutter {
public:
  explicit Cutter(scf::ForOp loop)
      : b(loop.getLoc(), loop), loop(loop), isUnsigned(loop.getUnsignedCmp()),
        lower(loop.getLowerBound()), upper(loop.getUpperBound()) {}

  /// iv == bound: at most one iteration.
  void cutEqual(Value bound) {
    add(bound, false);
    add(justPast(bound), true);
  }

  /// iv < bound, or iv <= bound, in the order that `comparesUnsigned` names.
  void cutBelow(Value bound, bool inclusive, bool comparesUnsigned) {
    Value limit = inclusive ? justPast(bound) : bound;
    if (comparesUnsigned == isUnsigned)
      return add(limit, true);

    // The other order has the same two halves, swapped. So the test holds in
    // the loop's first half only if the bound is there too, and then holds in
    // all of the second.
    Value seam = firstOfSecondHalf();
    Value isInFirstHalf = less(bound, seam);
    if (!matchPattern(less(lower, seam), m_Zero())) {
      add(make<arith::SelectOp>(isInFirstHalf, limit, lower), true);
      add(seam, false);
    }
    add(make<arith::SelectOp>(isInFirstHalf, upper, limit), true);
  }

  SmallVector<Piece> finish(bool negates) {
    pieces.push_back({upper, false});
    for (Piece &piece : pieces)
      piece.holds ^= negates;
    return pieces;
  }

private:
  template <typename Op, typename... Operands>
  Value make(Operands... operands) {
    return b.createOrFold<Op>(operands...);
  }
  Value number(int64_t value) {
    return arith::ConstantOp::create(b,
                                     b.getIntegerAttr(lower.getType(), value));
  }
  Value less(Value x, Value y) {
    return make<arith::CmpIOp>(isUnsigned ? Predicate::ult : Predicate::slt, x,
                               y);
  }
  Value least(Value x, Value y) {
    return isUnsigned ? make<arith::MinUIOp>(x, y) : make<arith::MinSIOp>(x, y);
  }
  Value greatest(Value x, Value y) {
    return isUnsigned ? make<arith::MaxUIOp>(x, y) : make<arith::MaxSIOp>(x, y);
  }

  /// Zero, or the sign bit, whose place an index's type does not give.
  Value firstOfSecondHalf() {
    if (!isUnsigned)
      return number(0);
    return make<arith::AddIOp>(make<arith::ShRUIOp>(number(-1), number(1)),
                               number(1));
  }

  Value justPast(Value x) {
    return make<arith::SelectOp>(less(x, upper),
                                 make<arith::AddIOp>(x, number(1)), upper);
  }

  /// Ends a piece at the first iteration that is not before `limit`, or at the
  /// upper bound. Distances are unsigned, since they may not fit otherwise.
  void add(Value limit, bool holds) {
    Value start = pieces.empty() ? lower : pieces.back().end;
    limit = greatest(least(limit, upper), start);
    // A loop with no iterations may have any step.
    Value step = make<arith::MaxUIOp>(loop.getStep(), number(1));
    Value past = make<arith::RemUIOp>(make<arith::SubIOp>(limit, start), step);
    Value toNext = make<arith::RemUIOp>(make<arith::SubIOp>(step, past), step);
    Value room = make<arith::SubIOp>(upper, limit);
    pieces.push_back(
        {make<arith::AddIOp>(limit, make<arith::MinUIOp>(toNext, room)),
         holds});
  }

  ImplicitLocOpBuilder b;
  scf::ForOp loop;
  bool isUnsigned;
  Value lower, upper;
  SmallVector<Piece> pieces;
};

} // namespace

SmallVector<Piece> cutIntoPieces(scf::ForOp loop, Predicate predicate,
                                 Value bound) {
  using enum Predicate;
  bool negates = llvm::is_contained({ne, sge, sgt, uge, ugt}, predicate);
  if (negates)
    predicate = arith::invertPredicate(predicate);
  Cutter cutter(loop);
  if (predicate == eq)
    cutter.cutEqual(bound);
  else
    cutter.cutBelow(bound, predicate == sle || predicate == ule,
                    predicate == ult || predicate == ule);
  return cutter.finish(negates);
}

} // namespace loop_split
