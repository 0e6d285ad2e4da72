#include "compiler/Host/Targets/Names.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

namespace ferrule::deploy {
namespace {

/// Letters and digits, with one underscore for each run of anything else.
std::string simplified(StringRef text) {
  std::string name;
  for (char c : text)
    if (llvm::isAlnum(c))
      name += c;
    else if (!name.empty() && name.back() != '_')
      name += '_';
  return StringRef(name).rtrim('_').str();
}

/// An exported name always holds an underscore, so no others can be met.
constexpr StringRef keywords[] = {
    "and_eq",           "co_await",      "co_return",
    "co_yield",         "const_cast",    "dynamic_cast",
    "contract_assert",  "not_eq",        "or_eq",
    "xor_eq",           "static_assert", "static_cast",
    "reinterpret_cast", "typeof_unqual", "thread_local"};

} // namespace

std::string modelName(StringRef text) {
  std::string name = simplified(text);
  if (name.empty())
    return "model";
  // The runtime's own names start with its name.
  bool isReserved = StringRef(name + "_").starts_with_insensitive("ferrule_");
  return llvm::isDigit(name.front()) || isReserved ? "model_" + name : name;
}

std::string quoted(StringRef text) {
  std::string result = "\"";
  for (char c : text) {
    if (llvm::isPrint(c) && !StringRef("\"\\?").contains(c))
      result += c;
    else
      result += llvm::formatv("\\{0}{1}{2}", (c >> 6) & 3, (c >> 3) & 7, c & 7);
  }
  return result + "\"";
}

Identifiers::Identifiers() { taken.insert_range(keywords); }

std::string Identifiers::make(const Twine &text) {
  std::string wanted = simplified(text.str()), name = wanted;
  // The standard library's types, and some keywords, end in _t.
  for (int number = 2; name.ends_with("_t") || !taken.insert(name).second;
       ++number)
    name = wanted + "_" + std::to_string(number);
  return name;
}

} // namespace ferrule::deploy
