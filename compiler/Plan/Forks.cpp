// A small kernel spends most of its time waiting: to start, for its first loads
// and for its last stores. Independent ones can wait at the same time.

#include "compiler/Plan/Forks.h"

#include "compiler/Dialect/Ferrule/FerruleOps.h"
#include "compiler/Dialect/Plan/PlanOps.h"
#include "compiler/Dialect/Stablehlo/StablehloOps.h"
#include "compiler/Plan/Work.h"
#include "ferrule/program.h"

#include <array>

namespace ferrule {
namespace {

/// A set of neighbouring launches, as bits.
using Launches = uint32_t;
constexpr size_t longestFork = 32;

// Times are in nanoseconds, and roughly those of an H100.
constexpr int64_t waitOfLaunch = 2500;
constexpr int64_t costOfFork = 1500;

struct Launch {
  Operation *op;
  /// How long it would keep the whole GPU busy.
  int64_t busy;
  /// Bit `i` is set if it must follow the launch that is `i + 1` before it.
  Launches follows = 0;
  SmallVector<const Storage *> reads, writes;
};

/// A polynomial of `describeWork`, at small sizes: those are the ones to gain.
double valueOf(Attribute polynomial) {
  constexpr double size = 32, unknown = 1e12;
  auto terms = dyn_cast_if_present<ArrayAttr>(polynomial);
  if (!terms)
    return unknown;
  double sum = 0;
  for (auto term : terms.getAsRange<ArrayAttr>())
    sum += static_cast<double>(cast<IntegerAttr>(term[0]).getInt()) *
           std::pow(size, term.size() - 1);
  return std::clamp(sum, 0.0, unknown);
}

int64_t busyTime(DictionaryAttr work) {
  auto factorBytes = work.getAs<IntegerAttr>("factor_bytes");
  double flopRate = factorBytes && factorBytes.getInt() <= 2 ? 6e5 : 6e4;
  return static_cast<int64_t>(std::max(valueOf(work.get("flops")) / flopRate,
                                       valueOf(work.get("bytes")) / 2500));
}

Launch describe(plan::DispatchOp op, DictionaryAttr work,
                ArrayRef<Launch> earlier, const BufferAssignment &buffers) {
  // An output may lie in the argument that is donated to it.
  auto memoryOf = [&](Value tensor) {
    const Storage &storage = buffers.storageOf(tensor);
    return storage.donor ? &buffers.storageOf(storage.donor) : &storage;
  };
  Launch launch{op, busyTime(work), 0,
                llvm::map_to_vector(op.getInputs(), memoryOf),
                llvm::map_to_vector(op.getOutputs(), memoryOf)};
  auto meet = [](ArrayRef<const Storage *> a, ArrayRef<const Storage *> b) {
    return std::ranges::find_first_of(a, b) != a.end();
  };
  for (auto [i, other] :
       llvm::enumerate(llvm::reverse(earlier.take_back(longestFork))))
    if (meet(launch.reads, other.writes) || meet(launch.writes, other.reads) ||
        meet(launch.writes, other.writes))
      launch.follows |= Launches{1} << i;
  return launch;
}

/// A fork that grows by one launch at a time.
class Candidate {
public:
  void add(const Launch &launch) {
    Group joined{1, launch.busy + waitOfLaunch};
    llvm::erase_if(groups, [&](Group &group) {
      bool isFollowed = (group.members & launch.follows) != 0;
      group.members <<= 1;
      if (isFollowed)
        joined = {joined.members | group.members, joined.time + group.time};
      return isFollowed;
    });
    groups.insert(llvm::find_if(groups,
                                [&](const Group &group) {
                                  return group.time < joined.time;
                                }),
                  joined);
    busy += launch.busy;
    serial += launch.busy + waitOfLaunch;
  }

  /// Zero if it is too little to pay for the memory that a fork holds on to.
  int64_t saving() const {
    int64_t longest = std::ranges::max(shareOut(), {}, &Group::time).time;
    int64_t saved =
        serial - std::max(longest, busy + waitOfLaunch) - costOfFork;
    return groups.size() > 1 && 20 * saved >= serial ? saved : 0;
  }

  /// `launches` are those that were added.
  Fork finish(ArrayRef<Launch> launches) const {
    Fork fork;
    auto branches = shareOut();
    for (auto [i, launch] : llvm::enumerate(launches))
      for (auto [number, branch] : llvm::enumerate(branches))
        if (branch.members >> (launches.size() - 1 - i) & 1)
          fork.emplace_back(launch.op, number + 1);
    return fork;
  }

private:
  /// Bit 0 is the latest launch.
  struct Group {
    Launches members = 0;
    int64_t time = 0;
  };

  /// Each group in turn goes to the branch that has the least to do.
  std::array<Group, FERRULE_MOST_BRANCHES> shareOut() const {
    std::array<Group, FERRULE_MOST_BRANCHES> branches;
    for (const Group &group : groups) {
      Group &least = *std::ranges::min_element(branches, {}, &Group::time);
      least = {least.members | group.members, least.time + group.time};
    }
    return branches;
  }

  /// Launches that depend on each other, the longest group first.
  SmallVector<Group> groups;
  int64_t busy = 0, serial = 0;
};

/// Cuts a straight run of launches into forks and single ones.
void addBestForks(ArrayRef<Launch> run, SmallVector<Fork> &forks) {
  // For each number of launches: the most that they can save, and where the
  // last piece then starts.
  SmallVector<std::pair<int64_t, size_t>> best(run.size() + 1, {-1, 0});
  best.front().first = 0;
  for (size_t start : llvm::seq(run.size())) {
    Candidate candidate;
    size_t end = start;
    for (const Launch &launch : run.drop_front(start).take_front(longestFork)) {
      candidate.add(launch);
      best[end + 1] = std::max(best[end + 1],
                               {best[start].first + candidate.saving(), start});
      ++end;
    }
  }
  for (size_t end = run.size(); end > 0; end = best[end].second) {
    ArrayRef<Launch> piece = run.take_front(end).drop_front(best[end].second);
    Candidate candidate;
    for (const Launch &launch : piece)
      candidate.add(launch);
    if (candidate.saving() > 0)
      forks.push_back(candidate.finish(piece));
  }
}

bool onlyNamesMemory(Operation *op) {
  return isa<stablehlo::ReshapeOp, stablehlo::ConstantOp, WeightOp,
             plan::PreparedOp>(op);
}

} // namespace

SmallVector<Fork> planForks(func::FuncOp function,
                            const BufferAssignment &buffers) {
  SmallVector<Fork> forks;
  function.walk([&](Block *block) {
    SmallVector<Launch, 0> run;
    for (Operation &op : *block) {
      auto dispatch = dyn_cast<plan::DispatchOp>(op);
      auto work = op.getAttrOfType<DictionaryAttr>(workAttrName);
      if (dispatch && work && buffers.copiesBefore(&op).empty()) {
        run.push_back(describe(dispatch, work, run, buffers));
      } else if (!onlyNamesMemory(&op)) {
        addBestForks(run, forks);
        run.clear();
      }
    }
  });
  return forks;
}

} // namespace ferrule
