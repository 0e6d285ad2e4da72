// Sections that lie outside a container: in files beside it, or in a linked
// model's data. docs/executable-format.md describes their list.

#pragma once

#include "runtime/format/Container.h"

namespace ferrule::format {

/// Adds each listed section that the container lacks. Those with no file are in
/// `data`. Refuses a file that is missing, or is not the one that was written.
Status addPlacedSections(Container &container, std::string_view places,
                         const char *data, const std::string &folder);

} // namespace ferrule::format
