// The processes that `mpirun` started. Open MPI and MPICH's family both serve.

#pragma once

#include "runtime/core/Group.h"

#include <span>

namespace ferrule::runtime::mpi {

/// Joins the others, the first time, and gives this process's rank. Throws
/// ErrorCode::Unavailable unless there are just that many.
int join(int64_t processes);

/// All processes call this together. Those with one `leader` form a group.
std::unique_ptr<Group> split(int leader, int place);

/// Returns without waiting for the receiver.
void send(std::span<const char> bytes, int target, int64_t channel);
void receive(std::span<char> bytes, int source, int64_t channel);

} // namespace ferrule::runtime::mpi
