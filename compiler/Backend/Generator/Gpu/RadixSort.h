#pragma once

#include "compiler/Backend/Generator/Core/SortKey.h"

namespace ferrule::generator {

/// Sorts the rows of `operands` into the first half of the job's results, with
/// the second half as spare memory. Returns false, and emits nothing, if their
/// sizes have no bounds that a workspace can be planned for.
bool emitRadixSort(Job &job, ValueRange operands, const SortKey &key);

} // namespace ferrule::generator
