#include "compiler/Codegen/Codegen.h"

#include "compiler/Codegen/LlvmOptions.h"
#include "compiler/Codegen/PtxWorkarounds.h"
#include "compiler/Codegen/Translate.h"
#include "llvm-c/Target.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Target/TargetMachine.h"

#include <mutex>

namespace ferrule {
namespace {

/// What LLVM is to do with one unit.
struct Recipe {
  std::string triple, processor, features, passes;
  llvm::CodeGenOptLevel level;
  llvm::CodeGenFileType output;
};

/// Code for the oldest CPU of the host's kind, as LLVM makes it most quickly.
Recipe plainRecipe(const Target &target) {
  return {target.triple,
          target.isAArch64() ? "generic" : "x86-64",
          "",
          "",
          llvm::CodeGenOptLevel::None,
          llvm::CodeGenFileType::ObjectFile};
}

Recipe cpuRecipe(const Target &target, const LlvmOptions &options) {
  Recipe recipe = plainRecipe(target);
  recipe.features = llvm::join(
      llvm::map_range(target.features,
                      [](const std::string &name) { return "+" + name; }),
      ",");
  recipe.passes = options.pipeline();
  recipe.level = options.codegenLevel();
  return recipe;
}

Recipe gpuRecipe(const Target &target) {
  int capability = target.computeCapability();
  // Hopper's own instructions need the target that no later chip runs.
  return {"nvptx64-nvidia-cuda",
          capability == 90 ? "sm_90a" : target.architecture,
          capability > 90    ? "+ptx88"
          : capability == 90 ? "+ptx87"
                             : "+ptx80",
          "default<O2>",
          llvm::CodeGenOptLevel::Default,
          llvm::CodeGenFileType::AssemblyFile};
}

/// Gives a CPU kernel the signature of a FerruleCpuKernel.
void packArguments(llvm::Function &kernel) {
  constexpr unsigned unpacked = 3; // The range of tasks, and scratch memory.
  llvm::IRBuilder<> builder(kernel.getContext());
  llvm::Type *word = builder.getInt64Ty(), *pointer = builder.getPtrTy();
  auto *wrapper = llvm::Function::Create(
      llvm::FunctionType::get(builder.getVoidTy(),
                              {pointer, word, word, pointer}, false),
      llvm::Function::ExternalLinkage, "", kernel.getParent());
  wrapper->takeName(&kernel);
  kernel.setLinkage(llvm::Function::InternalLinkage);
  kernel.addFnAttr(llvm::Attribute::AlwaysInline);

  builder.SetInsertPoint(
      llvm::BasicBlock::Create(builder.getContext(), "", wrapper));
  SmallVector<llvm::Value *> arguments;
  for (llvm::Argument &argument : llvm::drop_end(kernel.args(), unpacked))
    arguments.push_back(builder.CreateLoad(
        argument.getType(), builder.CreateConstGEP1_32(word, wrapper->getArg(0),
                                                       argument.getArgNo())));
  for (llvm::Argument &argument : llvm::drop_begin(wrapper->args()))
    arguments.push_back(&argument);
  builder.CreateCall(&kernel, arguments);
  builder.CreateRetVoid();
}

void tuneForCpu(llvm::Module &module, plan::KernelOp kernel,
                const Target &target) {
  llvm::Function &function = *module.getFunction(kernel.getSymName());
  if (kernel.getGrid())
    packArguments(function);
  else // What a shared function writes overlaps nothing else that it touches.
    for (llvm::Argument &argument : function.args())
      if (argument.getType()->isPointerTy())
        argument.addAttr(llvm::Attribute::NoAlias);
  for (llvm::Function &each : module) {
    if (each.isIntrinsic())
      continue;
    if (target.architecture != "aarch64") // LLVM has no CPU of that name.
      each.addFnAttr("tune-cpu", target.architecture);
    each.setDoesNotThrow();
  }
}

/// Whoever compiles bitcode would otherwise use all that its own CPU has, and a
/// fused multiply-add rounds differently.
void pinProcessor(llvm::Module &module, const Recipe &recipe) {
  StringRef baseline = module.getTargetTriple().isX86() ? "+sse2" : "+neon";
  for (llvm::Function &function : module) {
    if (function.isDeclaration())
      continue;
    function.addFnAttr("target-cpu", recipe.processor);
    function.addFnAttr("target-features",
                       recipe.features.empty() ? baseline : recipe.features);
  }
}

/// At each call, LLVM's quick register allocator visits every value that it has
/// seen in the block, so one long list of calls would take quadratic time.
void splitLongBlocks(llvm::Module &module) {
  constexpr size_t mostCalls = 256;
  for (llvm::Function &function : module) {
    SmallVector<llvm::Instruction *> starts;
    for (llvm::BasicBlock &block : function) {
      size_t calls = 0;
      for (llvm::Instruction &instruction : block)
        if (isa<llvm::CallInst>(instruction) && ++calls % mostCalls == 0)
          starts.push_back(&instruction);
    }
    // From the end, so that each instruction moves once.
    for (llvm::Instruction *start : llvm::reverse(starts))
      start->getParent()->splitBasicBlock(start);
  }
}

FailureOr<std::string> compile(Operation *unit, const Recipe &recipe,
                               CodeForm form,
                               function_ref<void(llvm::Module &)> adjust) {
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  std::unique_ptr<llvm::Module> module = translateToLLVM(unit, context);
  if (!module)
    return failure();

  llvm::Triple triple(recipe.triple);
  std::string problem;
  const llvm::Target *backend =
      llvm::TargetRegistry::lookupTarget(triple, problem);
  if (!backend)
    return emitError(unit->getLoc(), problem);
  std::unique_ptr<llvm::TargetMachine> machine(backend->createTargetMachine(
      triple, recipe.processor, recipe.features, targetOptions(triple),
      llvm::Reloc::PIC_, std::nullopt, recipe.level));
  module->setTargetTriple(triple);
  module->setDataLayout(machine->createDataLayout());
  adjust(*module);
  if (llvm::Error error = optimize(*module, *machine, recipe.passes))
    return emitError(unit->getLoc(), llvm::toString(std::move(error)));

  SmallString<0> bytes;
  llvm::raw_svector_ostream out(bytes);
  if (form == CodeForm::Bitcode) {
    pinProcessor(*module, recipe);
    llvm::WriteBitcodeToFile(*module, out, /*ShouldPreserveUseListOrder=*/true);
    return std::string(bytes);
  }
  llvm::legacy::PassManager emission;
  if (machine->addPassesToEmitFile(emission, out, nullptr, recipe.output))
    return emitError(unit->getLoc())
           << "LLVM cannot write code for " << recipe.triple;
  emission.run(*module);
  return std::string(bytes);
}

} // namespace

void prepareCodegen(MLIRContext *context) {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
  });
  registerTranslations(context);
  // Many of the flags print or count, and none of that is made for threads.
  if (hasLlvmFlags())
    context->disableMultithreading();
}

FailureOr<std::string> compileKernel(plan::KernelOp kernel,
                                     const Target &target, CodeForm form) {
  if (!target.isCuda())
    return compile(
        kernel, cpuRecipe(target, LlvmOptions::of(kernel)), form,
        [&](llvm::Module &module) { tuneForCpu(module, kernel, target); });
  FailureOr<std::string> ptx = compile(kernel, gpuRecipe(target),
                                       CodeForm::Object, [](llvm::Module &) {});
  return succeeded(ptx) ? applyPtxWorkarounds(*ptx) : ptx;
}

FailureOr<std::string> compileHostProgram(ModuleOp program,
                                          const Target &target, CodeForm form) {
  // It is a list of calls: optimising it would gain nothing and take long.
  return compile(program, plainRecipe(target), form, splitLongBlocks);
}

} // namespace ferrule
