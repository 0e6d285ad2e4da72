// Machine code that several host targets hold.

#pragma once

#include "compiler/Host/Targets/Interface.h"

namespace ferrule::deploy {

inline constexpr llvm::StringLiteral runtimeLibrary = "libferrule_runtime.so";

/// The ELF objects of the CPU kernels, of `programs` and of the embedded data.
FailureOr<std::vector<Pieces>> compileObjects(Deployment &deployment,
                                              const Interface &interface,
                                              ArrayRef<ModuleOp> programs);

/// The whole model as a shared library, which needs the runtime's.
FailureOr<std::string_view> linkLibrary(Deployment &deployment,
                                        const Interface &interface,
                                        StringRef fileName);

} // namespace ferrule::deploy
