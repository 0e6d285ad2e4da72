#include "runtime/format/Json.h"

#include "runtime/format/Limits.h"
#include "runtime/format/Text.h"

#include <algorithm>
#include <charconv>

namespace ferrule::format {
namespace {

bool repeatsKey(const Json &object) {
  std::vector<std::string_view> keys;
  keys.reserve(object.children.size());
  for (const Json &member : object.children)
    keys.emplace_back(member.key);
  std::sort(keys.begin(), keys.end());
  return std::adjacent_find(keys.begin(), keys.end()) != keys.end();
}

/// Each `read` returns false after noting what it expected.
class Reader {
public:
  explicit Reader(std::string_view text) : text(text), rest(text) {}

  Result<Json> readDocument() {
    Json value;
    if (hasFewValues() && readValue(value, 0) &&
        (rest.empty() || expected("the end")))
      return value;
    return Failure{
        "expected " + expectation + " at byte " +
        std::to_string(text.size() - rest.size()) +
        (rest.empty() ? ", where the text ends; it may be truncated" : "")};
  }

private:
  bool expected(std::string_view what) {
    expectation = what;
    return false;
  }

  bool take(std::string_view token) {
    if (!rest.starts_with(token))
      return false;
    rest.remove_prefix(token.size());
    return true;
  }

  size_t skipAny(std::string_view characters) {
    size_t count = std::min(rest.find_first_not_of(characters), rest.size());
    rest.remove_prefix(count);
    return count;
  }
  void skipSpace() { skipAny(" \t\r\n"); }
  bool readDigits() { return skipAny("0123456789") || expected("a digit"); }

  /// Counts before anything is built. Each value but the first follows a comma
  /// or an opening bracket.
  bool hasFewValues() {
    if (text.size() < limits::jsonValues)
      return true;
    uint64_t values = 1;
    bool isInString = false;
    for (size_t at = 0; at < text.size(); ++at) {
      char c = text[at];
      isInString ^= c == '"';
      at += c == '\\' ? 1 : 0;
      if (isInString || (c != ',' && c != '[' && c != '{') ||
          ++values <= limits::jsonValues)
        continue;
      rest = text.substr(at);
      return expected("at most " + std::to_string(limits::jsonValues) +
                      " values");
    }
    return true;
  }

  bool readValue(Json &value, int depth) {
    if (depth > limits::jsonNesting)
      return expected("at most " + std::to_string(limits::jsonNesting) +
                      " levels of nesting");
    skipSpace();
    bool valid = true;
    if (take("{")) {
      valid = readObject(value, depth);
    } else if (take("[")) {
      valid = readArray(value, depth);
    } else if (rest.starts_with('"')) {
      value.kind = Json::Kind::String;
      valid = readString(value.string);
    } else if (value.boolean = take("true"); value.boolean || take("false")) {
      value.kind = Json::Kind::Boolean;
    } else if (!take("null")) {
      valid = readNumber(value);
    }
    if (valid)
      skipSpace();
    return valid;
  }

  bool readArray(Json &array, int depth) {
    array.kind = Json::Kind::Array;
    skipSpace();
    if (take("]"))
      return true;
    do {
      if (!readValue(array.children.emplace_back(), depth + 1))
        return false;
    } while (take(","));
    return take("]") || expected("',' or ']'");
  }

  bool readObject(Json &object, int depth) {
    object.kind = Json::Kind::Object;
    skipSpace();
    if (take("}"))
      return true;
    do {
      Json &member = object.children.emplace_back();
      skipSpace();
      if (!readString(member.key))
        return false;
      skipSpace();
      if (!take(":"))
        return expected("':'");
      if (!readValue(member, depth + 1))
        return false;
    } while (take(","));
    if (repeatsKey(object))
      return expected("distinct keys in the object that ends");
    return take("}") || expected("',' or '}'");
  }

  bool readNumber(Json &number) {
    const char *begin = rest.data();
    take("-");
    if (!take("0") && !readDigits())
      return expected("a value");
    const char *integerEnd = rest.data();
    if (take(".") && !readDigits())
      return false;
    if (take("e") || take("E")) {
      if (!take("+"))
        take("-");
      if (!readDigits())
        return false;
    }
    const char *end = rest.data();
    if (std::from_chars(begin, end, number.real).ec != std::errc())
      return expected("a number in the range of f64");
    bool isInteger =
        end == integerEnd &&
        std::from_chars(begin, end, number.integer).ec == std::errc();
    number.kind = isInteger ? Json::Kind::Integer : Json::Kind::Real;
    return true;
  }

  bool readString(std::string &string) {
    if (!take("\""))
      return expected("a string");
    while (!take("\"")) {
      if (rest.empty() || static_cast<unsigned char>(rest.front()) < ' ')
        return expected("a closing quote");
      if (take("\\")) {
        if (!readEscape(string))
          return false;
        continue;
      }
      string += rest.front();
      rest.remove_prefix(1);
    }
    return true;
  }

  bool readEscape(std::string &string) {
    constexpr std::string_view letters = "\"\\/bfnrt";
    constexpr std::string_view meanings = "\"\\/\b\f\n\r\t";
    for (size_t i = 0; i < letters.size(); ++i) {
      if (take(letters.substr(i, 1))) {
        string += meanings[i];
        return true;
      }
    }
    uint32_t code = 0, low = 0;
    if (!take("u") || !readCodeUnit(code))
      return expected("an escape");
    if (code >= 0xd800 && code < 0xe000) {
      if (code >= 0xdc00 || !take("\\u") || !readCodeUnit(low) ||
          low < 0xdc00 || low >= 0xe000)
        return expected("a pair of surrogates");
      code = 0x10000 + ((code - 0xd800) << 10) + (low - 0xdc00);
    }
    appendUtf8(string, code);
    return true;
  }

  bool readCodeUnit(uint32_t &unit) {
    const char *digits = rest.data();
    if (rest.size() < 4 ||
        std::from_chars(digits, digits + 4, unit, 16).ptr != digits + 4)
      return false;
    rest.remove_prefix(4);
    return true;
  }

  std::string_view text, rest;
  std::string expectation;
};

} // namespace

Result<Json> Json::parse(std::string_view text) {
  return Reader(text).readDocument();
}

const Json *Json::find(std::string_view name) const {
  if (kind == Kind::Object)
    for (const Json &member : children)
      if (member.key == name)
        return &member;
  return nullptr;
}

} // namespace ferrule::format
