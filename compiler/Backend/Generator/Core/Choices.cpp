#include "compiler/Backend/Generator/Core/Choices.h"

#include "compiler/Backend/Generator/Core/Template.h"
#include "llvm/Support/FormatVariadic.h"

namespace ferrule::generator {
namespace {

/// A list of [name, value, legal values].
constexpr StringLiteral notesAttrName = "plan.decisions";

void note(Operation *segment, const Decision &decision) {
  Builder b(segment);
  SmallVector<Attribute> notes;
  if (auto earlier = segment->getAttrOfType<ArrayAttr>(notesAttrName))
    llvm::append_range(notes, earlier);
  // Of the variants of a kernel, the last and most general one counts.
  StringAttr name = b.getStringAttr(decision.name);
  llvm::erase_if(
      notes, [&](Attribute old) { return cast<ArrayAttr>(old)[0] == name; });
  notes.push_back(b.getArrayAttr({name, b.getI64IntegerAttr(decision.value),
                                  b.getDenseI64ArrayAttr(decision.legal)}));
  segment->setAttr(notesAttrName, b.getArrayAttr(notes));
}

} // namespace

Values multiplesOf(int64_t unit, int64_t most) {
  Values values;
  for (int64_t value = unit; value <= most; value += unit)
    values.push_back(value);
  return values;
}

Values powersOfTwo(int64_t least, int64_t most) {
  Values values;
  for (int64_t value = least; value <= most; value *= 2)
    values.push_back(value);
  return values;
}

Values between(int64_t least, int64_t most) {
  return llvm::to_vector(llvm::seq_inclusive(least, std::max(least, most)));
}

std::string spellValues(ArrayRef<int64_t> values) {
  int64_t first = values.front(), last = values.back();
  if (values.size() > 3 && last - first + 1 == std::ssize(values))
    return llvm::formatv("{0} to {1}", first, last);
  if (values.size() > 3 && first > 0 &&
      values == ArrayRef(multiplesOf(first, last)))
    return llvm::formatv("a multiple of {0} up to {1}", first, last);
  if (values.size() == 1)
    return std::to_string(last);
  return llvm::formatv(
      "{0} or {1}", llvm::make_range(values.begin(), values.end() - 1), last);
}

Choices::Choices(Operation *op, const Template &owner) : schedule(op) {
  bool isNamed = schedule.templateName() == owner.name;
  applies = isNamed || schedule.templateName().empty();
  segment = isNamed ? op->getParentOfType<plan::SegmentOp>() : nullptr;
}

int64_t Choices::pick(StringRef name, int64_t heuristic, Values legal) {
  if (!hasDeparted || legal.empty())
    legal.push_back(heuristic);
  llvm::sort(legal);
  legal.erase(llvm::unique(legal), legal.end());
  int64_t value = std::ranges::min(
      legal, {}, [&](int64_t other) { return std::abs(other - heuristic); });
  if (std::optional<int64_t> wanted = given(name);
      wanted && llvm::is_contained(legal, *wanted))
    value = *wanted;
  hasDeparted |= value != heuristic;
  if (segment)
    note(segment, {name.str(), value, legal});
  return value;
}

std::vector<Decision> Choices::take(Operation *segment) {
  std::vector<Decision> decisions;
  if (auto notes = cast_or_null<ArrayAttr>(segment->removeAttr(notesAttrName)))
    for (ArrayAttr fields : notes.getAsRange<ArrayAttr>())
      decisions.push_back(
          {cast<StringAttr>(fields[0]).str(),
           cast<IntegerAttr>(fields[1]).getInt(),
           Values(cast<DenseI64ArrayAttr>(fields[2]).asArrayRef())});
  return decisions;
}

} // namespace ferrule::generator
