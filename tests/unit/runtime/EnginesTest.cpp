// What is refused before an engine reaches TensorRT.

#include "runtime/core/Engines.h"

#include <gtest/gtest.h>

using namespace ferrule::runtime;

namespace {

CustomCallSpec engineCall() {
  CustomCallSpec spec{.name = "tensorrt.0"};
  for (const auto &[name, text] :
       {std::pair<std::string, std::string>{"engine", "0.trtengine"},
        {"library", "tensorrt 11.1.0.106"},
        {"architecture", "sm_90"}}) {
    // As in a manifest that has been read, a zero follows the text.
    spec.attributes.push_back({name,
                               "string",
                               {std::ssize(text)},
                               {text.c_str(), text.c_str() + text.size() + 1}});
  }
  return spec;
}

std::string refusalOn(const EnginePlatform &platform) {
  try {
    requirePlatform(engineCall(), platform);
  } catch (const Error &error) {
    return error.what();
  }
  return "";
}

TEST(Engines, AreTiedToTheirLibraryAndTheirGpu) {
  EXPECT_EQ(refusalOn({"tensorrt 11.1.0.106", "sm_90"}), "");
  EXPECT_EQ(
      refusalOn({"tensorrt 10.16.1.11", "sm_90"}),
      "the engine '0.trtengine' was built by tensorrt 11.1.0.106, but this "
      "process has tensorrt 10.16.1.11; compile the model again");
  EXPECT_EQ(
      refusalOn({"tensorrt 11.1.0.106", "sm_89"}),
      "the engine '0.trtengine' was built for sm_90, but this GPU is sm_89; "
      "compile the model again");
}

TEST(Engines, NeedTheirSection) {
  Manifest manifest;
  manifest.customCalls.push_back(engineCall());
  HandlerBindings handlers;
  try {
    bindEngines(manifest, {}, {FERRULE_CUDA, 0}, handlers);
    FAIL();
  } catch (const Error &error) {
    EXPECT_STREQ(error.what(),
                 "the executable has no section 'artifact/0.trtengine'");
  }
}

} // namespace
