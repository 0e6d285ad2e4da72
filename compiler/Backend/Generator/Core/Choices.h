// How a template lets a schedule overrule its heuristics.

#pragma once

#include "compiler/Plan/OpSchedule.h"
#include "llvm/ADT/STLExtras.h"

#include <string>
#include <vector>

namespace ferrule::generator {

struct Template;

/// A number that a template picks, and a schedule may set.
struct Parameter {
  llvm::StringLiteral name, meaning;
};

/// The legal values of a parameter, in ascending order.
using Values = SmallVector<int64_t>;
Values multiplesOf(int64_t unit, int64_t most);
Values powersOfTwo(int64_t least, int64_t most);
Values between(int64_t least, int64_t most);
/// No, and yes if that is `possible`.
inline Values offOrOn(bool possible = true) { return between(0, possible); }
/// "1, 2 or 4", or "a multiple of 8 up to 512".
std::string spellValues(ArrayRef<int64_t> values);

/// One use of `Choices::pick`.
struct Decision {
  std::string name;
  int64_t value;
  Values legal;
};

/// A template picks its parameters in turn, so what is legal for one may depend
/// on those before it. Every legal value must give the right answer.
///
/// A pick never fails: it passes over an illegal value, and is noted on the
/// segment, where the generator finds that the schedule was not followed.
class Choices {
public:
  /// A template that stands in for another ignores that one's schedule.
  Choices(Operation *op, const Template &owner);

  /// The schedule's value, or else `heuristic`. That is trusted to be legal
  /// until the schedule departs from it; then the nearest legal value serves.
  int64_t pick(StringRef name, int64_t heuristic, Values legal);

  template <typename T> struct Field {
    StringRef name;
    int64_t T::*member;
  };
  /// Picks several parameters at once, from their legal combinations: the first
  /// of `ranked` that agrees with the schedule.
  template <typename T>
  T pickFrom(SmallVector<T> ranked, std::initializer_list<Field<T>> fields) {
    auto agreeing = llvm::find_if(ranked, [&](const T &candidate) {
      return llvm::all_of(fields, [&](const Field<T> &field) {
        int64_t value = candidate.*field.member;
        return given(field.name).value_or(value) == value;
      });
    });
    if (agreeing != ranked.end())
      std::rotate(ranked.begin(), agreeing, agreeing + 1);
    for (const Field<T> &field : fields) {
      auto valueOf = [&](const T &candidate) {
        return candidate.*field.member;
      };
      int64_t value = pick(field.name, valueOf(ranked.front()),
                           llvm::to_vector(llvm::map_range(ranked, valueOf)));
      llvm::erase_if(ranked, [&](const T &c) { return valueOf(c) != value; });
    }
    return ranked.front();
  }

  std::optional<int64_t> given(StringRef name) const {
    return applies ? schedule.parameter(name) : std::nullopt;
  }
  bool anyGiven() const {
    return applies && !schedule.parameterNames().empty();
  }

  /// Removes the notes from a segment, and gives them in order.
  static std::vector<Decision> take(Operation *segment);

private:
  OpSchedule schedule;
  bool applies, hasDeparted = false;
  /// Null if picks are not noted.
  Operation *segment;
};

} // namespace ferrule::generator
