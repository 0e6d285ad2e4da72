#include "runtime/core/CustomCallSpec.h"

#include "runtime/core/Error.h"
#include "runtime/format/Elements.h"

#include <algorithm>

namespace ferrule::runtime {
namespace {

[[noreturn]] void refuseAttribute(std::string_view name, const char *kind) {
  throw Error(ErrorCode::InvalidFile,
              "the attribute '" + std::string(name) + "' must be " + kind);
}

std::string_view viewOf(const std::vector<char> &bytes) {
  return {bytes.data(), bytes.size()};
}

} // namespace

const CustomCallSpec::Attribute *
CustomCallSpec::find(std::string_view attribute) const {
  auto found = std::ranges::find(attributes, attribute, &Attribute::name);
  return found == attributes.end() ? nullptr : &*found;
}

std::vector<int64_t>
CustomCallSpec::integers(std::string_view attribute) const {
  const Attribute *found = find(attribute);
  const auto *type = found ? format::findElementType(found->type) : nullptr;
  if (!type || !format::isInteger(*type))
    refuseAttribute(attribute, "made of integers");
  std::vector<int64_t> values;
  for (size_t at = 0; at < found->bytes.size(); at += type->bytes)
    values.push_back(
        format::readInteger(*type, viewOf(found->bytes).substr(at)));
  return values;
}

int64_t CustomCallSpec::integer(std::string_view attribute) const {
  std::vector<int64_t> values = integers(attribute);
  if (values.size() != 1)
    refuseAttribute(attribute, "one integer");
  return values.front();
}

double CustomCallSpec::real(std::string_view attribute) const {
  const Attribute *found = find(attribute);
  const auto *type = found ? format::findElementType(found->type) : nullptr;
  if (!type || format::isInteger(*type) || &format::partOf(*type) != type ||
      !found->shape.empty())
    refuseAttribute(attribute, "one float");
  return format::readReal(*type, viewOf(found->bytes));
}

std::string_view CustomCallSpec::string(std::string_view attribute) const {
  const Attribute *found = find(attribute);
  if (!found || found->type != "string")
    refuseAttribute(attribute, "a string");
  return viewOf(found->bytes).substr(0, found->shape.front());
}

} // namespace ferrule::runtime
