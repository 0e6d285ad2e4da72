// From func, scf, arith, math and vector to machine code, through LLVM.

#pragma once

#include "compiler/Dialect/Plan/PlanOps.h"
#include "compiler/Support/Target.h"
#include "mlir/IR/BuiltinOps.h"

namespace ferrule {

/// Bitcode is the optimised IR of what would have been the object.
enum class CodeForm : uint8_t { Object, Bitcode };

/// Call this first. The two below may then run on several threads at once.
void prepareCodegen(MLIRContext *context);

/// An ELF object for a CPU, or a PTX module. The kernel is lowered in place.
FailureOr<std::string> compileKernel(plan::KernelOp kernel,
                                     const Target &target,
                                     CodeForm form = CodeForm::Object);
/// An ELF object that runs on any CPU of the target's triple.
FailureOr<std::string> compileHostProgram(ModuleOp program,
                                          const Target &target, CodeForm form);

} // namespace ferrule
