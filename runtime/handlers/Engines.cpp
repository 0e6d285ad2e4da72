#include "runtime/core/Engines.h"

namespace ferrule::runtime {

void requirePlatform(const CustomCallSpec &spec,
                     const EnginePlatform &present) {
  auto require = [&](const char *attribute, const std::string &found,
                     const char *how, const char *what) {
    if (std::string built(spec.string(attribute)); built != found)
      throw Error(ErrorCode::Unavailable,
                  "the engine '" + std::string(spec.string("engine")) +
                      "' was built " + how + " " + built + ", but " + what +
                      " " + found + "; compile the model again");
  };
  require("library", present.library, "by", "this process has");
  require("architecture", present.architecture, "for", "this GPU is");
}

void bindEngines(const Manifest &manifest, const format::Container &container,
                 [[maybe_unused]] FerruleDevice device,
                 HandlerBindings &handlers) {
  for (const CustomCallSpec &spec : manifest.customCalls) {
    if (!spec.name.starts_with("tensorrt.") || handlers.contains(spec.name))
      continue;
    std::string section = "artifact/" + std::string(spec.string("engine"));
    std::optional<std::string_view> bytes = container.find(section);
    if (!bytes)
      throw Error(ErrorCode::InvalidFile,
                  "the executable has no section '" + section + "'");
#ifdef FERRULE_WITH_TENSORRT
    handlers[spec.name] = loadEngine(spec, *bytes, device.ordinal);
#else
    throw Error(ErrorCode::Unavailable,
                "the model has engines of " +
                    std::string(spec.string("library")) +
                    ", and this runtime lacks the feature 'tensorrt'; build it "
                    "with TensorRT_ROOT naming that SDK");
#endif
  }
}

} // namespace ferrule::runtime
