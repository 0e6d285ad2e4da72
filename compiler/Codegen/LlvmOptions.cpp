#include "compiler/Codegen/LlvmOptions.h"

#include "mlir/IR/Builders.h"
#include "llvm/CodeGen/CommandFlags.h"
#include "llvm/IR/Module.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Passes/StandardInstrumentations.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Target/TargetMachine.h"

namespace ferrule {
namespace {

constexpr llvm::StringLiteral levelAttrName = "ferrule.opt_level";
constexpr llvm::StringLiteral passesAttrName = "ferrule.llvm_passes";

/// Kernels arrive tiled, vectorised and unrolled, so LLVM need only tidy their
/// scalar arithmetic. Its default pipeline takes several times as long.
constexpr llvm::StringLiteral tidying =
    "always-inline,function(early-cse,simplifycfg,"
    "instcombine<no-verify-fixpoint>,reassociate,loop-mssa(loop-rotate,licm),"
    "early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg)";

constexpr struct {
  llvm::StringLiteral passes;
  llvm::CodeGenOptLevel codegen;
} levels[] = {
    {"always-inline", llvm::CodeGenOptLevel::None},
    {"always-inline,function(early-cse,simplifycfg)",
     llvm::CodeGenOptLevel::Less},
    {tidying, llvm::CodeGenOptLevel::Default},
    {tidying, llvm::CodeGenOptLevel::Aggressive},
    {"default<O2>", llvm::CodeGenOptLevel::Aggressive},
    {"default<O3>", llvm::CodeGenOptLevel::Aggressive},
};
constexpr unsigned defaultLevel = 2;

/// llc's flags exist, and may be read, only once this does.
std::optional<llvm::codegen::RegisterCodeGenFlags> codegenFlags;

} // namespace

llvm::Error LlvmOptions::setLevel(StringRef text) {
  if (text.getAsInteger(10, level.emplace()) || *level >= std::size(levels))
    return llvm::createStringError("the optimisation level must be 0 to " +
                                   Twine(std::size(levels) - 1) + "; got '" +
                                   text + "'");
  return llvm::Error::success();
}

void LlvmOptions::attachTo(Operation *module) const {
  Builder builder(module->getContext());
  if (level)
    module->setAttr(levelAttrName, builder.getI64IntegerAttr(*level));
  if (!passes.empty())
    module->setAttr(passesAttrName, builder.getStringAttr(passes));
}

LlvmOptions LlvmOptions::of(Operation *op) {
  LlvmOptions options;
  for (; op; op = op->getParentOp()) {
    if (auto level = op->getAttrOfType<IntegerAttr>(levelAttrName))
      options.level = level.getValue().getLimitedValue(std::size(levels) - 1);
    if (auto passes = op->getAttrOfType<StringAttr>(passesAttrName))
      options.passes = passes.str();
  }
  return options;
}

std::string LlvmOptions::pipeline() const {
  return passes.empty() ? levels[level.value_or(defaultLevel)].passes.str()
                        : passes;
}

llvm::CodeGenOptLevel LlvmOptions::codegenLevel() const {
  return levels[level.value_or(defaultLevel)].codegen;
}

llvm::Error setLlvmFlags(ArrayRef<std::string> flags) {
  if (flags.empty())
    return llvm::Error::success();
  codegenFlags.emplace();
  SmallVector<const char *> words = {"LLVM"};
  for (const std::string &flag : flags) {
    StringRef name = StringRef(flag).ltrim('-');
    if (name == "h" || name.starts_with("help") || name == "version")
      return llvm::createStringError("LLVM's flag '" + flag +
                                     "' would end the compile unfinished");
    words.push_back(flag.c_str());
  }
  std::string problem;
  llvm::raw_string_ostream out(problem);
  if (llvm::cl::ParseCommandLineOptions(words.size(), words.data(), "", &out))
    return llvm::Error::success();
  return llvm::createStringError(
      "LLVM refuses '" + llvm::join(flags, " ") + "'" +
      (problem.empty() ? "" : ": ") +
      StringRef(problem).split(".  Try").first.rtrim());
}

bool hasLlvmFlags() { return codegenFlags.has_value(); }

llvm::TargetOptions targetOptions(const llvm::Triple &triple) {
  return hasLlvmFlags()
             ? llvm::codegen::InitTargetOptionsFromCodeGenFlags(triple)
             : llvm::TargetOptions();
}

llvm::Error optimize(llvm::Module &module, llvm::TargetMachine &machine,
                     StringRef pipeline) {
  if (hasLlvmFlags())
    llvm::codegen::setFunctionAttributes("", "", module);
  if (pipeline.empty())
    return llvm::Error::success();

  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager callGraph;
  llvm::ModuleAnalysisManager modules;
  llvm::PassInstrumentationCallbacks callbacks;
  std::optional<llvm::StandardInstrumentations> reports;
  if (hasLlvmFlags())
    reports.emplace(module.getContext(), /*DebugLogging=*/false)
        .registerCallbacks(callbacks, &modules);
  llvm::PassBuilder builder(&machine, {}, std::nullopt,
                            reports ? &callbacks : nullptr);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(callGraph);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, callGraph, modules);
  llvm::ModulePassManager manager;
  if (llvm::Error error = builder.parsePassPipeline(manager, pipeline))
    return llvm::createStringError("cannot run LLVM's passes '" + pipeline +
                                   "': " + llvm::toString(std::move(error)));
  manager.run(module, modules);
  return llvm::Error::success();
}

} // namespace ferrule
