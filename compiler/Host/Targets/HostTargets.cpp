#include "compiler/Host/Targets/HostTargets.h"

#include "compiler/Host/Targets/Deployment.h"

namespace ferrule {
namespace {

using enum Placement;

struct HostTarget {
  StringRef name;
  LogicalResult (*emit)(deploy::Deployment &);
  deploy::Habits habits;
};

constexpr HostTarget hostTargets[] = {
    {"executor", deploy::emitExecutable, {Embedded, Nowhere}},
    {"object", deploy::emitObject, {Embedded, Embedded}},
    {"library", deploy::emitLibrary, {Embedded, Embedded}},
    {"cpp", deploy::emitCpp, {Files, Files, /*isFolder=*/true}},
    {"emitc", deploy::emitCpp, {Files, Files, /*isFolder=*/true}},
    // As text, a byte takes three; and LLVM counts a constant's in 32 bits.
    {"llvm", deploy::emitLlvm, {Embedded, Embedded, false, 512 << 20}},
    {"jni", deploy::emitJar, {Embedded, Embedded}},
};

} // namespace

SmallVector<StringRef> hostTargetNames() {
  return llvm::map_to_vector(
      hostTargets, [](const HostTarget &target) { return target.name; });
}

FailureOr<std::string> writeHostTarget(ModuleOp module,
                                       const HostOptions &options,
                                       const WeightValues &weights) {
  const HostTarget *target =
      llvm::find_if(hostTargets, [&](const HostTarget &t) {
        return t.name == options.target;
      });
  if (target == std::end(hostTargets))
    return module.emitError("unknown host target '" + options.target + "'");
  deploy::Deployment deployment(module, options, target->habits);
  if (failed(deployment.gather(weights)) || failed(target->emit(deployment)))
    return failure();
  return deployment.write();
}

} // namespace ferrule
