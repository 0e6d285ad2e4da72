// The calls that run TensorRT's engines. runtime/tensorrt does the running, in
// a runtime that was built with an SDK.

#pragma once

#include "runtime/core/Handler.h"

namespace ferrule::runtime {

/// Defined in runtime/handlers. Loads each engine, and adds its handler.
void bindEngines(const Manifest &manifest, const format::Container &container,
                 FerruleDevice device, HandlerBindings &handlers);

/// What an engine is tied to: "tensorrt 11.1.0.106", and "sm_90".
struct EnginePlatform {
  std::string library, architecture;
};
/// Throws an Error that names both, unless the call's engine was built for it.
void requirePlatform(const CustomCallSpec &spec, const EnginePlatform &present);

/// Defined in runtime/tensorrt.
Handler loadEngine(const CustomCallSpec &spec, std::string_view bytes, int gpu);

} // namespace ferrule::runtime
