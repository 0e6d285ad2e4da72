#include "runtime/handlers/Builtins.h"

namespace ferrule::runtime {

std::optional<Handler> findBuiltinHandler(const CustomCallSpec &spec,
                                          FerruleDevice device) {
  static constexpr decltype(&findBuiltinHandler) families[] = {
      findCheck,
      findKernelLog,
      findSolver,
      findCollective,
  };
  for (auto find : families)
    if (std::optional<Handler> handler = find(spec, device))
      return handler;
  return std::nullopt;
}

} // namespace ferrule::runtime
