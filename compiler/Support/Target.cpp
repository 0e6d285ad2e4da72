#include "compiler/Support/Target.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"
#include "runtime/cpu/AmxState.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/TargetParser/AArch64TargetParser.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/Triple.h"
#include "llvm/TargetParser/X86TargetParser.h"

namespace ferrule {
namespace {

constexpr llvm::StringLiteral attributeName = "ferrule.target";
constexpr llvm::StringLiteral tripleAttrName = "ferrule.triple";

constexpr int knownCapabilities[] = {80, 86, 87, 89, 90, 100, 103, 120, 121};

using Features = llvm::StringMap<bool>;

/// The CPUs that share an instruction set.
struct Family {
  StringRef triple;
  /// The name of its oldest CPU, and some others for a message.
  StringRef baseline, examples;
  /// What all generated code assumes.
  SmallVector<StringRef> required;
  /// The extensions that generated code gains from. Others stay off, so that an
  /// executable asks no more of a machine than it uses.
  SmallVector<StringRef> useful;
  /// Nothing if the family has no such CPU.
  std::optional<Features> (*featuresOf)(StringRef cpu);
  /// Also sets what follows from it. False if there is no such feature.
  bool (*set)(Features &, StringRef name, bool on);
};

bool setX86Feature(Features &features, StringRef name, bool on) {
  static constexpr StringRef known[] = {
#define X86_FEATURE(ENUM, NAME) NAME,
#include "llvm/TargetParser/X86TargetParser.def"
  };
  if (name.empty() || !llvm::is_contained(known, name))
    return false;
  features[name] = on;
  llvm::X86::updateImpliedFeatures(name, on, features);
  return true;
}

std::optional<Features> x86Features(StringRef cpu) {
  if (llvm::X86::parseArchX86(cpu, /*Only64Bit=*/true) == llvm::X86::CK_None)
    return std::nullopt;
  SmallVector<StringRef> listed;
  llvm::X86::getFeaturesForCPU(cpu, listed);
  Features features;
  for (StringRef name : listed)
    setX86Feature(features, name, true);
  return features;
}

void record(const llvm::AArch64::ExtensionSet &extensions, Features &features) {
  std::vector<StringRef> signedNames;
  extensions.toLLVMFeatureList(signedNames);
  for (StringRef name : signedNames)
    features[name.drop_front()] = name.starts_with("+");
}

bool setAArch64Feature(Features &features, StringRef name, bool on) {
  // LLVM and the C compilers spell a few of them differently.
  auto extension = llvm::AArch64::targetFeatureToExtension(("+" + name).str());
  if (!extension)
    extension = llvm::AArch64::parseArchExtension(name);
  if (!extension)
    return false;
  llvm::AArch64::ExtensionSet changed;
  if (on) {
    changed.enable(extension->ID);
  } else {
    changed.Enabled = ~llvm::AArch64::ExtensionBitset();
    changed.disable(extension->ID);
  }
  record(changed, features);
  return true;
}

std::optional<Features> aarch64Features(StringRef cpu) {
  auto known = llvm::AArch64::parseCpu(cpu == "aarch64" ? "generic" : cpu);
  if (!known)
    return std::nullopt;
  llvm::AArch64::ExtensionSet extensions;
  extensions.addCPUDefaults(*known);
  Features features;
  record(extensions, features);
  return features;
}

const Family x86 = {"x86_64-unknown-linux-gnu",
                    "x86-64",
                    "x86-64-v3, x86-64-v4, znver3, sapphirerapids",
                    {"sse2"},
                    {"sse4.2", "popcnt", "avx", "avx2", "fma", "f16c", "bmi",
                     "bmi2", "avx512f", "avx512bw", "avx512dq", "avx512vl",
                     "avx512vnni", "amx-tile", "amx-bf16", "amx-int8"},
                    x86Features,
                    setX86Feature};

const Family aarch64 = {"aarch64-unknown-linux-gnu",
                        "aarch64",
                        "cortex-a72, neoverse-v2",
                        {"fp-armv8", "neon"},
                        {"neon", "fullfp16", "dotprod"},
                        aarch64Features,
                        setAArch64Feature};

llvm::Error refuse(const Twine &message) {
  return llvm::createStringError(message);
}

/// Null unless the triple is one of Linux with glibc. Parts may be left out.
const Family *familyOf(StringRef text) {
  llvm::Triple triple(llvm::Triple::normalize(text));
  auto isOpenOr = [](StringRef name, bool fits) {
    return fits || name.empty() || name == "unknown";
  };
  if (!isOpenOr(triple.getOSName(), triple.isOSLinux()) ||
      !isOpenOr(triple.getEnvironmentName(),
                triple.getEnvironment() == llvm::Triple::GNU))
    return nullptr;
  if (triple.getArch() == llvm::Triple::x86_64)
    return &x86;
  return triple.getArch() == llvm::Triple::aarch64 ? &aarch64 : nullptr;
}

const Family &thisFamily() {
  return familyOf(llvm::sys::getProcessTriple()) == &aarch64 ? aarch64 : x86;
}

llvm::Error applyChanges(const Family &family, StringRef changes,
                         Features &features) {
  for (StringRef change : llvm::split(changes, ',')) {
    bool on = change.starts_with("+");
    if (!on && !change.starts_with("-"))
      return refuse("a feature needs a + or - before it; got '" + change + "'");
    if (!family.set(features, change.drop_front(), on))
      return refuse("unknown " + family.baseline + " feature '" +
                    change.drop_front() + "'; expected one of LLVM's, such " +
                    "as " + llvm::join(family.useful, ", "));
    for (StringRef name : family.required)
      if (auto found = features.find(name);
          found != features.end() && !found->second)
        return refuse("generated code cannot do without " + name + "; got '" +
                      change + "'");
  }
  return llvm::Error::success();
}

/// `family` is null if the name is to decide it. With neither, this machine.
llvm::Expected<Target> cpuTarget(std::optional<StringRef> name,
                                 const Family *family, StringRef changes) {
  std::optional<Features> features;
  if (!name && !family) {
    family = &thisFamily();
    name = llvm::sys::getHostCPUName();
    features = llvm::sys::getHostCPUFeatures();
    if (features->lookup("amx-tile") && !runtime::systemOffersAmx())
      setX86Feature(*features, "amx-tile", false);
  } else {
    if (name == "generic" || !name)
      name = (family ? *family : thisFamily()).baseline;
    const Family *owner = x86.featuresOf(*name) ? &x86 : &aarch64;
    features = owner->featuresOf(*name);
    if (!features)
      return refuse("unknown CPU '" + *name + "'; expected one of LLVM's " +
                    "names, such as x86-64, " + x86.examples + ", aarch64, " +
                    aarch64.examples);
    if (family && family != owner)
      return refuse("the CPU '" + *name + "' does not run " + family->triple +
                    "; expected one such as " + family->examples);
    family = owner;
  }
  if (!changes.empty())
    if (llvm::Error error = applyChanges(*family, changes, *features))
      return error;

  Target target{Target::Device::Cpu, name->str(), {}, family->triple.str()};
  for (StringRef feature : family->useful)
    if (features->lookup(feature) ||
        llvm::is_contained(family->required, feature))
      target.features.push_back(feature.str());
  return target;
}

} // namespace

llvm::Expected<Target> Target::parse(StringRef text, StringRef triple,
                                     StringRef changes) {
  const Family *family = triple.empty() ? nullptr : familyOf(triple);
  if (!triple.empty() && !family)
    return refuse("unknown triple '" + triple + "'; expected " + x86.triple +
                  " or " + aarch64.triple);
  auto [device, architecture] = text.split(':');
  if (device == "cpu")
    return cpuTarget(text == device ? std::nullopt
                                    : std::optional(architecture),
                     family, changes);
  if (device != "cuda")
    return refuse("unknown target '" + text +
                  "'; expected cpu, cpu:ARCH, cuda or cuda:sm_NN");
  if (!changes.empty())
    return refuse("only a CPU target has features; got '" + changes + "' for " +
                  text);
  Target target{Device::Cuda,
                text == device ? "sm_80" : architecture.str(),
                {},
                (family ? *family : thisFamily()).triple.str()};
  if (!llvm::is_contained(knownCapabilities, target.computeCapability()))
    return refuse("unknown GPU '" + architecture + "'; expected one of " +
                  llvm::join(llvm::map_range(
                                 knownCapabilities,
                                 [](int n) { return "sm_" + llvm::itostr(n); }),
                             ", "));
  return target;
}

void Target::attachTo(ModuleOp module) const {
  Builder builder(module);
  SmallVector<StringRef> words = {isCuda() ? "cuda" : "cpu", architecture};
  llvm::append_range(words, features);
  module->setAttr(attributeName, builder.getStrArrayAttr(words));
  module->setAttr(tripleAttrName, builder.getStringAttr(triple));
}

Target Target::of(Operation *op) {
  for (; op; op = op->getParentOp()) {
    auto words = op->getAttrOfType<ArrayAttr>(attributeName);
    if (!words || words.size() < 2 ||
        !llvm::all_of(words, llvm::IsaPred<StringAttr>))
      continue;
    auto text = llvm::to_vector(words.getAsValueRange<StringAttr>());
    auto triple = op->getAttrOfType<StringAttr>(tripleAttrName);
    const Family *family = triple ? familyOf(triple) : nullptr;
    return {text[0] == "cuda" ? Device::Cuda : Device::Cpu, text[1].str(),
            std::vector<std::string>(text.begin() + 2, text.end()),
            (family ? *family : thisFamily()).triple.str()};
  }
  return llvm::cantFail(parse("cpu"));
}

bool Target::isAArch64() const { return triple == aarch64.triple; }

bool Target::has(StringRef feature) const {
  return llvm::is_contained(features, feature);
}

int Target::computeCapability() const {
  StringRef digits = architecture;
  int capability = 0;
  if (!digits.consume_front("sm_") || digits.getAsInteger(10, capability))
    return 0;
  return capability;
}

int64_t Target::vectorBytes() const {
  if (has("avx512f"))
    return 64;
  return has("avx2") ? 32 : 16;
}

int64_t Target::vectorRegisters() const {
  return has("avx512f") || has("neon") ? 32 : 16;
}

} // namespace ferrule
