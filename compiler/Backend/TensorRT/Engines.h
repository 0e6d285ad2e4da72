// Builds engines with the real library. No package has its C++ headers, so a
// child process drives its Python bindings: build_engines.py.

#pragma once

#include "compiler/Backend/TensorRT/Settings.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <set>
#include <vector>

namespace ferrule::tensorrt {

struct Library {
  /// The Python package, and all four numbers of its version.
  std::string name, version;
  /// The ops of the dialect that it has no layer for.
  std::set<std::string> missingLayers;
  /// The GPUs that it builds for without one: "sm_89". Empty if it needs the
  /// GPU itself.
  std::vector<std::string> architectures;
};

/// Reports what to install if there is none.
FailureOr<Library> findLibrary(const Settings &settings, Location loc);
/// Reports why the library cannot build for that GPU here.
LogicalResult checkArchitecture(const Library &library, StringRef architecture,
                                Location loc);

struct Engine {
  /// Empty if the builder rejected the network.
  std::string bytes;
  std::string rejection;
};

/// An engine for each network, which holds only legal layers. Its inputs are
/// named `input0`, `input1` and so on, and its outputs likewise. With no
/// architecture, it is for the library's default GPUs.
FailureOr<std::vector<Engine>> buildEngines(ArrayRef<func::FuncOp> networks,
                                            StringRef architecture,
                                            const Settings &settings,
                                            Location loc);

} // namespace ferrule::tensorrt
