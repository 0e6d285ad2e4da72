#include "runtime/cuda/Branches.h"

#include <utility>

namespace ferrule::runtime::cuda {
namespace {

constexpr std::string_view action = "run branches side by side";

void record(OwnedEvent &event, CUstream stream) {
  if (!event)
    event = createEvent(CU_EVENT_DISABLE_TIMING);
  check(driver().cuEventRecord(event.get(), stream), action);
}

void waitFor(const OwnedEvent &event, CUstream stream) {
  check(driver().cuStreamWaitEvent(stream, event.get(), 0), action);
}

} // namespace

CUstream Branches::streamOf(const Launch &launch) {
  if (launch.fork != fork) {
    join();
    fork = launch.fork;
    if (fork != 0)
      record(forked, trunk);
  }
  if (launch.branch == 0)
    return trunk;
  Side &side = sides[launch.branch - 1];
  if (!side.stream)
    side.stream = createStream();
  if (!std::exchange(side.isBusy, true))
    waitFor(forked, side.stream.get());
  return side.stream.get();
}

void Branches::join() {
  fork = 0;
  for (Side &side : sides) {
    if (!std::exchange(side.isBusy, false))
      continue;
    record(ended, side.stream.get());
    waitFor(ended, trunk);
  }
}

} // namespace ferrule::runtime::cuda
