// The exchanges that the compiler makes of StableHLO's collectives. Each has a
// table with an entry for every process: its group's first process and its
// place there, or the target that it sends to.

#include "runtime/handlers/Builtins.h"
#include "runtime/handlers/Mpi.h"

#include <algorithm>
#include <cstring>
#include <numeric>

namespace ferrule::runtime {
namespace {

using Table = std::vector<int64_t>;

void require(bool condition) {
  if (!condition)
    throw Error(ErrorCode::InvalidFile,
                "the call's tensors or attributes do not fit its name");
}

/// Processes load the same models in the same order, so they all make a group,
/// or all find it made.
Group &findGroup(const Table &leaders, const Table &places,
                 FerruleDevice device) {
  using Key = std::tuple<Table, Table, int>;
  static std::recursive_mutex mutex;
  static auto &groups = *new std::map<Key, std::unique_ptr<Group>>;
  require(leaders.size() == places.size());
  bool onGpu = device.kind == FERRULE_CUDA;
  bool needsMpi = !onGpu || leaders.size() != 1;
  int rank = needsMpi ? mpi::join(std::ssize(leaders)) : 0;
  auto leader = static_cast<int>(leaders[rank]),
       place = static_cast<int>(places[rank]);

  std::scoped_lock lock(mutex);
  auto &group = groups[{leaders, places, onGpu ? device.ordinal : -1}];
  if (!group && !onGpu)
    group = mpi::split(leader, place);
#ifdef FERRULE_WITH_CUDA
  if (!group)
    group = createNcclGroup(
        device.ordinal, place,
        static_cast<int>(std::ranges::count(leaders, leader)),
        needsMpi ? &findGroup(leaders, places, {FERRULE_CPU}) : nullptr);
#endif
  return *group;
}

/// `run` gets the smaller of the operand and the result as a member's part.
template <typename Run> Handler inGroup(const CustomCallSpec &spec, Run run) {
  require(spec.operands.size() == 1 && spec.results.size() == 1);
  return {[run](const CustomCall &call) {
            const FerruleTensor &from = call.operands[0], &to = call.results[0];
            if (size_t bytes = std::min(bytesOf(from), bytesOf(to)))
              run(call, Group::Buffers{from.data, to.data, bytes, call.stream});
          },
          FERRULE_DEVICE_MEMORY};
}

Handler groupExchange(const CustomCallSpec &spec, std::string_view name,
                      FerruleDevice device) {
  Group &group =
      findGroup(spec.integers("leaders"), spec.integers("places"), device);
  return inGroup(
      spec, [&group, name](const CustomCall &call, Group::Buffers buffers) {
        const ElementType &type = *call.spec.operands[0].type;
        if (name == "all_reduce")
          return group.allReduce(buffers, type);
        if (name == "reduce_scatter")
          return group.reduceScatter(buffers, type);
        if (name == "all_gather")
          return group.allGather(buffers);
        if (name == "broadcast")
          return group.broadcast(buffers);
        require(name == "all_to_all" && call.operands[0].rank > 0);
        buffers.bytes /= call.operands[0].shape[0];
        group.allToAll(buffers);
      });
}

std::span<char> contentOf(const FerruleTensor &tensor) {
  return {static_cast<char *>(tensor.data), bytesOf(tensor)};
}

/// A send must not wait for its receiver, which NCCL's does. So both ends of a
/// transfer go through the host.
Handler pairExchange(const CustomCallSpec &spec, std::string_view name,
                     FerruleDevice device) {
  Table targets = spec.integers("targets");
  int64_t channel = spec.integer("channel");
  bool needsMpi = name != "permute" || targets.size() != 1;
  int rank = needsMpi ? mpi::join(std::ssize(targets)) : 0;
  auto sender = std::ranges::find(targets, rank);
  auto target = static_cast<int>(targets[rank]),
       source = sender == targets.end()
                    ? Group::nobody
                    : static_cast<int>(sender - targets.begin());
  if (name != "permute") {
    return {[=](const CustomCall &call) {
      for (const FerruleTensor &sent : call.operands)
        if (target != Group::nobody)
          mpi::send(contentOf(sent), target, channel);
      for (const FerruleTensor &received : call.results)
        if (source != Group::nobody)
          mpi::receive(contentOf(received), source, channel);
    }};
  }
  Table places(targets.size());
  std::iota(places.begin(), places.end(), 0);
  Group &all = findGroup(Table(targets.size()), places, device);
  return inGroup(spec, [=, &all](const CustomCall &, Group::Buffers buffers) {
    all.permute(buffers, source, target);
  });
}

} // namespace

std::optional<Handler> findCollective(const CustomCallSpec &spec,
                                      FerruleDevice device) {
  constexpr std::string_view family = "collective.";
  if (!spec.name.starts_with(family))
    return std::nullopt;
  std::string_view name = std::string_view(spec.name).substr(family.size());
  if (name != "process")
    return spec.find("targets") ? pairExchange(spec, name, device)
                                : groupExchange(spec, name, device);
  int32_t rank = mpi::join(spec.integer("processes"));
  return Handler{[rank](const CustomCall &call) {
    require(call.results.size() == 1 &&
            bytesOf(call.results[0]) == sizeof rank);
    std::memcpy(call.results[0].data, &rank, sizeof rank);
  }};
}

} // namespace ferrule::runtime
