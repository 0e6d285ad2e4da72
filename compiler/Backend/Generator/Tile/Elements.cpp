// The ops of `arith` and `math`, on registers. None traps, so an element that
// is masked off may hold anything.

#include "compiler/Backend/Generator/Arithmetic/FloatMath.h"
#include "compiler/Backend/Generator/Arithmetic/IntegerMath.h"
#include "compiler/Backend/Generator/Tile/Emitter.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"

#include <numbers>

namespace ferrule::generator {
namespace {

struct Call {
  const Arithmetic &arithmetic;
  Operation *op;
  Type from, to;
  FloatMath floats;
  /// The operands, which have the same number of lanes.
  ArrayRef<Val> x;
};

Type unsignedLike(Type type) {
  return type.isInteger()
             ? IntegerType::get(type.getContext(), type.getIntOrFloatBitWidth(),
                                IntegerType::Unsigned)
             : type;
}

template <typename Op> Val unary(const Call &call) {
  return call.x[0].apply<Op>();
}
template <typename Op> Val binary(const Call &call) {
  return call.x[0].apply<Op>(call.x[1].value());
}
template <typename Op> Val resize(const Call &call) {
  return call.x[0].cast<Op>(call.to);
}
template <typename Op> Val compare(const Call &call) {
  ImplicitLocOpBuilder &builder = call.x[0].builder();
  return {builder, builder.createOrFold<Op>(cast<Op>(call.op).getPredicate(),
                                            call.x[0], call.x[1])};
}
template <Val (FloatMath::*Method)(Val) const> Val real(const Call &call) {
  return (call.floats.*Method)(call.x[0]);
}
template <Val (FloatMath::*Method)(Val, Val) const> Val real(const Call &call) {
  return (call.floats.*Method)(call.x[0], call.x[1]);
}
template <Val (IntegerMath::*Method)(Val, Val) const, bool IsSigned = true>
Val whole(const Call &call) {
  return (IntegerMath(IsSigned ? call.from : unsignedLike(call.from)).*
          Method)(call.x[0], call.x[1]);
}

Val choose(const Call &call) { return select(call.x[0], call.x[1], call.x[2]); }
Val fuse(const Call &call) {
  return multiplyAdd(call.x[0], call.x[1], call.x[2]);
}
Val magnitude(const Call &call) {
  return IntegerMath(call.from).absolute(call.x[0]);
}
Val convert(const Call &call) {
  return call.arithmetic.convert(call.x[0], call.from, call.to);
}
Val convertUnsigned(const Call &call) {
  return call.arithmetic.convert(call.x[0], unsignedLike(call.from),
                                 unsignedLike(call.to));
}
Val bitcast(const Call &call) {
  return call.arithmetic.fromMemory(
      call.arithmetic.toMemory(call.x[0], call.from)
          .bitcast(Arithmetic::memoryType(call.to)),
      call.to);
}
Val truncate(const Call &call) {
  return copySign(call.floats.floor(absolute(call.x[0])), call.x[0]);
}
Val decimalLog(const Call &call) {
  return call.floats.log(call.x[0]) * std::numbers::log10e;
}

/// The exponent is taken out first, so a power of two gives a whole number.
Val binaryLog(const Call &call) {
  Val x = call.x[0], bits = toBits(x);
  FloatLayout layout(x);
  Val exponent = (bits - toBits(x.literal(std::numbers::sqrt2 / 2))) >>
                 layout.mantissaBits;
  Val isNormal = isFinite(x) & (bits > layout.mantissaMask());
  exponent = select(isNormal, exponent, 0);
  return multiplyAdd(
      call.floats.log(fromBits(bits - (exponent << layout.mantissaBits))),
      std::numbers::log2e, exponent.cast<arith::SIToFPOp>(x.elementType()));
}

struct Rule {
  StringLiteral name;
  Val (*emit)(const Call &);
  int64_t cost = 1;
  /// Whether the f32 that it gives is already a value of a narrow result type.
  bool isExact = false;
};

using F = FloatMath;
using I = IntegerMath;
using namespace arith;
constexpr bool exact = true;

// clang-format off
constexpr Rule rules[] = {
  {"arith.addi", binary<AddIOp>},         {"arith.addf", binary<AddFOp>},
  {"arith.subi", binary<SubIOp>},         {"arith.subf", binary<SubFOp>},
  {"arith.muli", binary<MulIOp>},         {"arith.mulf", binary<MulFOp>},
  {"arith.divsi", whole<&I::divide>, 64}, {"arith.divui", whole<&I::divide, false>, 64},
  {"arith.remsi", whole<&I::remainder>, 64}, {"arith.remui", whole<&I::remainder, false>, 64},
  {"arith.divf", real<&F::divide>, 8},    {"arith.remf", real<&F::remainder>, 40},
  {"arith.andi", binary<AndIOp>},         {"arith.shli", whole<&I::shiftLeft>},
  {"arith.ori", binary<OrIOp>},           {"arith.shrsi", whole<&I::shiftRightArithmetic>},
  {"arith.xori", binary<XOrIOp>},         {"arith.shrui", whole<&I::shiftRightLogical>},
  {"arith.minsi", binary<MinSIOp>},       {"arith.maxsi", binary<MaxSIOp>},
  {"arith.minui", binary<MinUIOp>},       {"arith.maxui", binary<MaxUIOp>},
  {"arith.minnumf", binary<MinNumFOp>, 3, exact},   {"arith.maxnumf", binary<MaxNumFOp>, 3, exact},
  {"arith.minimumf", real<&F::minimum>, 3, exact},  {"arith.maximumf", real<&F::maximum>, 3, exact},
  {"arith.cmpi", compare<CmpIOp>},        {"arith.cmpf", compare<CmpFOp>},
  {"arith.select", choose, 1, exact},     {"arith.negf", unary<NegFOp>, 1, exact},
  {"arith.extsi", resize<ExtSIOp>},       {"arith.extui", resize<ExtUIOp>},
  {"arith.trunci", resize<TruncIOp>},     {"arith.bitcast", bitcast, 0, exact},
  {"arith.extf", convert, 0, exact},      {"arith.truncf", convert, 2, exact},
  {"arith.sitofp", convert, 1, exact},    {"arith.uitofp", convertUnsigned, 4, exact},
  {"arith.fptosi", convert, 4},           {"arith.fptoui", convertUnsigned, 4},
  {"math.absi", magnitude},               {"math.absf", unary<math::AbsFOp>, 1, exact},
  {"math.ctpop", unary<math::CtPopOp>, 4}, {"math.ctlz", unary<math::CountLeadingZerosOp>, 4},
  {"math.fma", fuse},                     {"math.copysign", binary<math::CopySignOp>, 2, exact},
  {"math.floor", real<&F::floor>},        {"math.ceil", real<&F::ceil>},
  {"math.trunc", truncate, 3},            {"math.roundeven", real<&F::roundToEven>},
  {"math.round", real<&F::roundAwayFromZero>, 5},
  {"math.sqrt", real<&F::sqrt>, 8},       {"math.rsqrt", real<&F::rsqrt>, 12},
  {"math.cbrt", real<&F::cbrt>, 64},      {"math.powf", real<&F::pow>, 128},
  {"math.exp", real<&F::exp>, 18},        {"math.exp2", real<&F::exp2>, 18},
  {"math.expm1", real<&F::expm1>, 20},    {"math.log1p", real<&F::log1p>, 45},
  {"math.log", real<&F::log>, 35},        {"math.log2", binaryLog, 40},
  {"math.log10", decimalLog, 35},         {"math.tanh", real<&F::tanh>, 24},
  {"math.sin", real<&F::sin>, 40},        {"math.cos", real<&F::cos>, 40},
  {"math.tan", real<&F::tan>, 50},        {"math.atan2", real<&F::atan2>, 35},
  {"math.erf", real<&F::erf>, 48},        {"math.erfc", real<&F::erfc>, 38},
};
// clang-format on

const Rule *findRule(Operation *op) {
  StringRef name = op->getName().getStringRef();
  const Rule *rule = llvm::find_if(
      rules, [&](const Rule &candidate) { return candidate.name == name; });
  return rule == std::end(rules) ? nullptr : rule;
}

/// A GPU's approximate division, written out so that the elements that share a
/// divisor share its reciprocal. Scaling keeps that reciprocal normal.
Val divideByShared(const Target &target, Val a, Val b) {
  Val size = absolute(b);
  Val scale = select(size > 0x1p126, 0.25,
                     select(size < 0x1p-126, 0x1p24, b.literal(1.0)));
  FloatMath quick(target, b.builder().getF16Type());
  return a * scale * quick.divide(b.literal(1.0), b * scale);
}

bool mayApproximate(Operation *op) {
  auto flagged = dyn_cast<ArithFastMathInterface>(op);
  FastMathFlagsAttr flags = flagged ? flagged.getFastMathFlagsAttr() : nullptr;
  return flags && bitEnumContainsAll(flags.getValue(), FastMathFlags::afn);
}

} // namespace

bool TileEmitter::canApply(Operation *op) {
  return isa<ConstantOp>(op) || findRule(op);
}

int64_t TileEmitter::costOf(Operation *op) {
  const Rule *rule = findRule(op);
  return rule ? rule->cost : 0;
}

Val TileEmitter::apply(Operation *op, ArrayRef<Val> operands) {
  const Rule &rule = *findRule(op);
  Type from = getElementTypeOrSelf(op->getOperands().back()),
       to = getElementTypeOrSelf(op->getResult(0));
  // What a GPU's special function unit gives for bf16 is a few units off in
  // f32.
  Type precision = isa<FloatType>(to) ? to : k.builder.getF32Type();
  if (k.target.isCuda() && to.isF32() && mayApproximate(op))
    precision = k.builder.getBF16Type();
  if (precision != to && to.isF32() && isa<DivFOp>(op) &&
      op->getOperand(1).getDefiningOp<tile::BroadcastOp>())
    return divideByShared(k.target, operands[0], operands[1]);
  auto x = Operand::unify(llvm::to_vector_of<Operand>(operands));
  Val result = rule.emit(
      {k.arithmetic, op, from, to, FloatMath(k.target, precision), x});
  return result.isFloat() && !rule.isExact
             ? k.arithmetic.convert(result, result.elementType(), to)
             : result;
}

/// Lanes may take different branches, so both are computed.
Vals TileEmitter::evaluate(Block &block, DenseMap<Value, Val> &locals) {
  auto operandsOf = [&](Operation *op) {
    return llvm::map_to_vector<4>(op->getOperands(), [&](Value operand) {
      return locals.contains(operand) ? locals.at(operand) : at(operand);
    });
  };
  for (Operation &op : block.without_terminator()) {
    Vals operands = operandsOf(&op), results;
    if (op.getNumResults() == 0)
      continue;
    if (auto branch = dyn_cast<scf::IfOp>(op)) {
      results = evaluate(*branch.thenBlock(), locals);
      for (auto [result, other] :
           llvm::zip_equal(results, evaluate(*branch.elseBlock(), locals)))
        result = select(operands[0], result, other);
    } else {
      results = {isa<ConstantOp>(op) ? compute(&op, {}) : apply(&op, operands)};
    }
    for (auto [result, value] : llvm::zip_equal(op.getResults(), results))
      locals[result] = value;
  }
  return operandsOf(block.getTerminator());
}

Vals TileEmitter::combine(Region &combiner, ArrayRef<Val> earlier,
                          ArrayRef<Val> later) {
  DenseMap<Value, Val> locals;
  for (auto [argument, value] : llvm::zip(
           combiner.getArguments(), llvm::concat<const Val>(earlier, later)))
    locals[argument] = value;
  return evaluate(combiner.front(), locals);
}

Vals TileEmitter::combineLanes(Region &combiner, Vals values) {
  for (int64_t half = values.front().lanes() / 2; half > 0; half /= 2) {
    auto part = [&](int64_t first) {
      return llvm::map_to_vector<4>(
          values, [&](Val x) { return x.slice(first, half); });
    };
    values = combine(combiner, part(0), part(half));
  }
  return values;
}

} // namespace ferrule::generator
