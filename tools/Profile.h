// `ferrule-run --profile`: where a call's time goes.

#pragma once

#include "ferrule/ferrule.h"

#include <functional>
#include <span>
#include <string>

namespace ferrule {

struct Profile {
  /// A row for each piece of work, the costliest first.
  std::string table;
  /// The launches of one call, in the Trace Event format that Perfetto opens.
  std::string trace;
};

/// Times the launches of repeated `call`s, which run `entry` on `inputs`.
Profile profile(const FerruleModelInfo &model, int gpu, size_t entry,
                std::span<const FerruleTensor> inputs,
                const std::function<void()> &call);

} // namespace ferrule
