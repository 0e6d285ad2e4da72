// Finds the launches that a GPU should run side by side.

#pragma once

#include "compiler/Plan/BufferAssignment.h"

namespace ferrule {

/// Launches that follow one another in a block, each with its branch, counted
/// from 1. No branch touches a storage that another writes.
using Fork = SmallVector<std::pair<Operation *, int64_t>>;

/// The forks that save the most time. `buffers` must have given every tensor
/// its storage. Memory may be shared between storages only afterwards.
SmallVector<Fork> planForks(func::FuncOp function,
                            const BufferAssignment &buffers);

} // namespace ferrule
