#include "compiler/Plan/OpSchedule.h"

namespace ferrule {

StringRef OpSchedule::text(StringRef key) const {
  StringAttr value = entries ? entries.getAs<StringAttr>(key) : nullptr;
  return value ? value.getValue() : "";
}

StringRef OpSchedule::backend() const {
  StringRef named = text(backendKey);
  return named.empty() && needsTemplate() ? "generator" : named;
}

StringRef OpSchedule::step() const {
  return text(stepKey).empty() ? StringRef(attrName) : text(stepKey);
}

std::optional<int64_t> OpSchedule::parameter(StringRef name) const {
  IntegerAttr value = entries ? entries.getAs<IntegerAttr>(name) : nullptr;
  if (!value)
    return std::nullopt;
  return value.getValue().getLimitedValue(INT64_MAX);
}

SmallVector<StringRef> OpSchedule::parameterNames() const {
  SmallVector<StringRef> names;
  if (entries)
    for (NamedAttribute entry : entries)
      if (isParameter(entry.getName()))
        names.push_back(entry.getName());
  return names;
}

bool OpSchedule::agreesWith(const OpSchedule &other) const {
  return parameterNames() == other.parameterNames() &&
         llvm::all_of(parameterNames(), [&](StringRef name) {
           return parameter(name) == other.parameter(name);
         });
}

void OpSchedule::set(StringRef key, StringRef value) {
  NamedAttrList list(entries);
  list.set(key, StringAttr::get(op->getContext(), value));
  entries = list.getDictionary(op->getContext());
  copyTo(op);
}

InFlightDiagnostic OpSchedule::refuse() const {
  return emitError(op->getLoc()) << step() << ": ";
}

} // namespace ferrule
