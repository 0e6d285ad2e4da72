// The device that a program is compiled for.

#pragma once

#include "compiler/Support/LLVM.h"
#include "llvm/Support/Error.h"

#include <string>
#include <vector>

namespace mlir {
class ModuleOp;
class Operation;
} // namespace mlir

namespace ferrule {

struct Target {
  enum class Device : uint8_t { Cpu, Cuda };

  Device device = Device::Cpu;
  /// LLVM's name for the processor: "x86-64-v3", "znver3", "sm_90".
  std::string architecture;
  /// The instruction set extensions that CPU code may use, as LLVM names them.
  std::vector<std::string> features;
  /// LLVM's name for the system that runs the host program and CPU kernels.
  std::string triple;

  /// Reads `cpu` (this machine), `cpu:ARCH`, `cuda` (sm_80) or `cuda:sm_NN`.
  /// With a triple, plain `cpu` is the oldest CPU of its kind. `changes` turns
  /// features on and off: "+avx2,-fma".
  static llvm::Expected<Target> parse(StringRef text, StringRef triple = "",
                                      StringRef changes = "");

  /// The target travels with the module, so that each phase can run alone.
  void attachTo(ModuleOp module) const;
  /// The target of the module around `op`; this machine's CPU if it has none.
  static Target of(Operation *op);

  bool isCuda() const { return device == Device::Cuda; }
  /// Of the host, whichever the device is.
  bool isAArch64() const;
  bool has(StringRef feature) const;
  /// 80 for sm_80; 0 for a CPU.
  int computeCapability() const;
  /// The bytes in the widest register (CPU) or memory access (GPU).
  int64_t vectorBytes() const;
  /// How many such registers a CPU has.
  int64_t vectorRegisters() const;
};

} // namespace ferrule
