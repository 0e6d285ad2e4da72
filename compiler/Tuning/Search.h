// Which schedules of a task to try next.

#pragma once

#include "compiler/Tuning/Journal.h"
#include "compiler/Tuning/Task.h"
#include "llvm/ADT/StringSet.h"

#include <deque>

namespace ferrule::tuning {

/// It starts from every backend and template, as their heuristics set them.
/// Then it changes one parameter at a time of the fastest few so far, small
/// changes first. It knows nothing of any template but what `Choices` noted.
class Search {
public:
  Search(Task &task, const Backends &backends);

  /// Schedules that are legal, and give kernels not seen before. None once the
  /// fastest few have no such neighbour.
  SmallVector<Fields> propose(size_t most);
  /// A final trial's time replaces the earlier one.
  void record(const Trial &trial);

  /// The fastest few, if they seem to gain and have had no final trial.
  SmallVector<Fields> finalists() const;
  /// The fastest in a final trial, if it clearly beat the heuristic.
  const Trial *winner() const;

private:
  /// A change of one parameter, and what to keep of the rest: first all that
  /// was set, and if that is illegal, only what is picked before it.
  using Move = std::array<Fields, 2>;
  struct Point {
    Trial trial;
    /// Absent until the point is first among the fastest.
    std::optional<std::deque<Move>> moves;
  };

  SmallVector<size_t> fastest() const;
  std::deque<Move> movesFrom(const Fields &settings);
  /// Takes moves until one gives something new.
  std::optional<Fields> take(std::deque<Move> &moves);
  bool isNew(const Outcome &outcome);

  Task &task;
  const Backends &backends;
  std::deque<Move> starts;
  std::vector<Point> points;
  /// Whether each schedule that was looked at is legal.
  llvm::StringMap<bool> legality;
  llvm::StringSet<> kernels;
};

} // namespace ferrule::tuning
