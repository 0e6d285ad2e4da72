// SizeBuilder: new symbols, and the checks on them.

#include "compiler/Dialect/Ferrule/SizeOps.h"
#include "compiler/Dialect/Stablehlo/SizeBuilder.h"
#include "compiler/Dialect/Stablehlo/Sizes/ElementBounds.h"
#include "mlir/IR/TypeUtilities.h"

namespace ferrule {
namespace {

/// How a message at run time starts. An executable holds no paths.
std::string placeOf(Location loc) {
  if (auto named = loc->findInstanceOf<NameLoc>())
    return named.getName().str() + ": ";
  if (auto text = loc->findInstanceOf<FileLineColLoc>())
    return "line " + std::to_string(text.getLine()) + ": ";
  return "";
}

SizesAttr attributeOf(GraphBuilder &g, ArrayRef<Expr> sizes) {
  return SizesAttr::get(g.getLoc().getContext(), sizes);
}

Bounds intersect(Bounds a, Bounds b) {
  return {std::max(a.min, b.min), std::min(a.max, b.max)};
}

} // namespace

int64_t declaredBound(Type type, size_t axis) {
  auto limits = dyn_cast_if_present<stablehlo::TypeExtensionsAttr>(
      cast<RankedTensorType>(type).getEncoding());
  bool has = limits && axis < limits.getBounds().size() &&
             limits.getBounds()[axis] >= 0;
  return has ? std::min(limits.getBounds()[axis], Bounds::unbounded)
             : Bounds::unbounded;
}

bool SizeBuilder::ShapeOrder::operator()(const Shape &a, const Shape &b) const {
  return std::lexicographical_compare_three_way(a.begin(), a.end(), b.begin(),
                                                b.end(), Expr::order) < 0;
}

bool SizeBuilder::proves(const Expr &expr) const {
  if (expr.isConstant())
    return expr.constantTerm() >= 0;
  if (isNonNegative(expr) || known.facts.contains({expr}))
    return true;
  // Looking no further back keeps the time for a function linear.
  constexpr size_t lookBack = 32;
  return llvm::any_of(
      ArrayRef(known.latestFacts).take_back(lookBack),
      [&](const Expr &fact) { return (expr - fact).bounds().min >= 0; });
}

bool SizeBuilder::provesEqual(const Expr &a, const Expr &b) const {
  return a == b || (proves(a - b) && proves(b - a));
}

void SizeBuilder::learn(const Expr &fact) {
  if (fact.bounds().min < 0 && known.facts.insert({fact}).second)
    known.latestFacts.push_back(fact);
}

//===--- Sizes ------------------------------------------------------------===//

Expr SizeBuilder::read(GraphBuilder &g, Value integers, int64_t position,
                       Bounds bounds) {
  constexpr StringLiteral what = "a size that comes from a tensor's value";
  auto found = known.reads.find({integers, position});
  if (found != known.reads.end()) {
    Expr value = found->second;
    if (bounds.min == 0)
      return asSize(g, value, bounds.max);
    requireAtLeast(g, value, bounds.min, what);
    requireAtMost(g, value, bounds.max, what);
    return value;
  }

  bounds = intersect(bounds, anyInteger);
  Bounds possible = boundsOfElements(integers);
  // The limit of an integer type is no bound to plan memory for.
  constexpr int64_t largestDerived = (int64_t{1} << 31) - 2;
  if (possible.max > largestDerived)
    possible.max = Bounds::unbounded;
  Bounds both = intersect(bounds, possible);
  // A symbol needs two values, so one that can have fewer is checked apart.
  bool isFixed = both.min >= both.max;
  Bounds checked = isFixed ? anyInteger : both;
  std::string message = placeOf(g.getLoc()) + what.str() + " must be from " +
                        std::to_string(checked.min) + " to " +
                        std::to_string(checked.max) + "; got ";
  Expr symbol = newSymbol(checked);
  ReadSizeOp::create(g.getBuilder(), g.getLoc(), attributeOf(g, symbol),
                     g.convert(integers, g.getBuilder().getI64Type()), position,
                     message);
  if (isFixed) {
    requireAtLeast(g, symbol, bounds.min, what);
    requireAtMost(g, symbol, bounds.max, what);
    symbol = both.min;
  }
  return known.reads[{integers, position}] = symbol;
}

Expr SizeBuilder::define(GraphBuilder &g, const Expr &test, const Expr &a,
                         const Expr &b, Bounds bounds) {
  if (bounds.min >= bounds.max)
    return bounds.min;
  auto [entry, isNew] =
      known.choices.try_emplace({test, a, b, bounds.min, bounds.max});
  if (isNew) {
    entry->second = newSymbol(bounds);
    DefineSizeOp::create(g.getBuilder(), g.getLoc(),
                         attributeOf(g, entry->second),
                         attributeOf(g, {test, a, b}));
  }
  return entry->second;
}

std::optional<Expr> SizeBuilder::decide(const Expr &test, const Expr &a,
                                        const Expr &b) const {
  if (a == b || proves(test))
    return a;
  bool tiesAgree = test == a - b || test == b - a;
  if (proves(test * -1 - (tiesAgree ? 0 : 1)))
    return b;
  return std::nullopt;
}

Expr SizeBuilder::choose(GraphBuilder &g, const Expr &test, const Expr &a,
                         const Expr &b) {
  if (std::optional<Expr> decided = decide(test, a, b))
    return *decided;
  bool isMaximum = test == a - b, isMinimum = test == b - a;
  if ((isMaximum || isMinimum) && Expr::order(a, b) > 0)
    return choose(g, test * -1, b, a);

  auto boundsOf = [&](const Expr &value) {
    return proves(value) ? intersect(value.bounds(), {}) : value.bounds();
  };
  Bounds x = boundsOf(a), y = boundsOf(b);
  Expr symbol =
      define(g, test, a, b,
             {isMaximum ? std::max(x.min, y.min) : std::min(x.min, y.min),
              isMinimum ? std::min(x.max, y.max) : std::max(x.max, y.max)});
  for (const auto &[one, other] : {std::pair(a, b), std::pair(b, a)}) {
    if (isMaximum || isMinimum)
      learn(isMaximum ? symbol - one : one - symbol);
    if (isMinimum && proves(other - 2))
      known.capped[{symbol}] = uncapped(one);
  }
  return symbol;
}

Expr SizeBuilder::ifEqual(GraphBuilder &g, const Expr &a, const Expr &b,
                          const Expr &ifSo, const Expr &otherwise) {
  if (proves(b - a - 1))
    return otherwise;
  return choose(g, a - b, choose(g, b - a, ifSo, otherwise), otherwise);
}

Expr SizeBuilder::asSize(GraphBuilder &g, const Expr &value, int64_t most) {
  Bounds bounds = value.bounds();
  if (bounds.max <= most && isNonNegative(value))
    return value;
  bool mayFit = requireAtLeast(g, value, 0, "a size");
  mayFit &= bounds.max <= most || requireAtMost(g, value, most, "a size");
  if (!mayFit)
    return 0;
  Expr size = define(g, 0, value, value, intersect(bounds, {0, most}));
  learn(size - value);
  learn(value - size);
  return size;
}

Shape SizeBuilder::asShape(GraphBuilder &g, const Shape &sizes) {
  Shape shape;
  Expr count = 1;
  for (const Expr &given : sizes) {
    const Expr &size = shape.emplace_back(asSize(g, given));
    // Dividing the limit cannot overflow, as multiplying the sizes could.
    bool mayOverflow =
        __int128{count.bounds().max} * size.bounds().max > largest;
    if (mayOverflow && count != 0 &&
        !require(g, Expr(largest) / count - size, /*isEquality=*/false,
                 {"a tensor would have too many elements: ", " times ", ""},
                 {count, size}))
      shape.back() = 0;
    count = count * shape.back();
  }
  return shape;
}

Expr SizeBuilder::uncapped(const Expr &size) const {
  auto found = known.capped.find({size});
  return found == known.capped.end() ? size : found->second;
}

Expr SizeBuilder::broadcastSize(GraphBuilder &g, const Expr &a, const Expr &b) {
  if (a == b || b == 1)
    return a;
  if (a == 1)
    return b;
  if (a.isConstant() != b.isConstant())
    return a.isConstant() ? a : b;
  for (const auto &[whole, part] : {std::pair(a, b), std::pair(b, a)})
    if (whole == 0 || proves(whole - 2) ||
        provesEqual((part - 1) * (part - whole), 0))
      return whole;
  // Sizes that are 1 only together must be equal.
  if (uncapped(a) == uncapped(b) || provesEqual(a, b)) {
    requireEqual(g, b, a, "a dimension");
    return uncapped(b) == b && uncapped(a) != a ? b : a;
  }
  return Expr::order(a, b) < 0 ? ifEqual(g, a, 1, b, a)
                               : ifEqual(g, b, 1, a, b);
}

//===--- Requirements -----------------------------------------------------===//

bool SizeBuilder::requireEqual(GraphBuilder &g, const Expr &value,
                               const Expr &wanted, const Twine &what) {
  return value == wanted ||
         require(g, value - wanted, /*isEquality=*/true,
                 {(what + " must be ").str(), "; got ", ""}, {wanted, value});
}

bool SizeBuilder::requireAtLeast(GraphBuilder &g, const Expr &value,
                                 const Expr &least, const Twine &what) {
  return require(g, value - least, /*isEquality=*/false,
                 {(what + " must be at least ").str(), "; got ", ""},
                 {least, value});
}

bool SizeBuilder::requireAtMost(GraphBuilder &g, const Expr &value,
                                const Expr &most, const Twine &what) {
  return require(g, most - value, /*isEquality=*/false,
                 {(what + " must be at most ").str(), "; got ", ""},
                 {most, value});
}

bool SizeBuilder::require(GraphBuilder &g, const Expr &test, bool isEquality,
                          ArrayRef<std::string> pieces, ArrayRef<Expr> values) {
  if (isEquality ? provesEqual(test, 0) : proves(test))
    return true;
  bool mayHold = !proves(test * -1 - 1) && !(isEquality && proves(test - 1));
  if (!mayHold && isUnconditional()) {
    std::string message = pieces.front();
    llvm::raw_string_ostream out(message);
    for (auto [value, piece] : llvm::zip_equal(values, pieces.drop_front()))
      out << value << piece;
    if (!std::exchange(failed, true))
      emitError(g.getLoc()) << message;
    return false;
  }

  std::string first = placeOf(g.getLoc()) + pieces.front();
  SmallVector<StringRef> message(pieces.begin(), pieces.end());
  message.front() = first;
  Shape sizes = {test};
  llvm::append_range(sizes, values);
  RequireOp::create(g.getBuilder(), g.getLoc(), attributeOf(g, sizes),
                    isEquality, g.getBuilder().getStrArrayAttr(message));
  if (mayHold)
    learn(test);
  if (mayHold && isEquality)
    learn(test * -1);
  return mayHold;
}

} // namespace ferrule
