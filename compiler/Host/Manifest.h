// Collects what the runtime must know about a program, as its host functions
// are written. docs/executable-format.md describes the result.

#pragma once

#include "compiler/Calls/Calls.h"
#include "compiler/Dialect/Plan/PlanOps.h"
#include "compiler/Plan/BufferAssignment.h"
#include "llvm/ADT/MapVector.h"

#include <variant>

namespace ferrule {

/// An input's dimension that is a multiple of a size symbol.
struct SymbolicDimension {
  unsigned symbol;
  int64_t times;
  Bounds bounds;

  static std::optional<SymbolicDimension> of(const Expr &size);
};

class Manifest {
public:
  explicit Manifest(ModuleOp module);

  // Each of these numbers its argument the first time that it is asked.
  int64_t weightNumber(WeightOp weight, bool neededByCalls);
  int64_t gpuKernelNumber(plan::KernelOp kernel, bool isFallback);
  int64_t libraryNumber(DictionaryAttr operation);
  int64_t customCallNumber(stablehlo::CustomCallOp call);
  int64_t sizeErrorNumber(ArrayAttr pieces);
  /// Says what a dispatch's kernels and its library operation do.
  void addWork(plan::DispatchOp dispatch);
  int64_t constantOffset(ElementsAttr value);
  /// The place of one of the initializer's results in the persistent block.
  int64_t preparedOffset(int64_t index) const { return preparedOffsets[index]; }

  /// Both give the function's name in the code.
  std::string addInitializer(func::FuncOp function);
  FailureOr<std::string> addEntryPoint(func::FuncOp function,
                                       const BufferAssignment &buffers);

  /// Puts the manifest and the constants into the module.
  void attach();

private:
  struct Weight {
    NamedAttrList fields;
    bool retained = false;
  };

  NamedAttrList describe(Type tensor, ArrayRef<Attribute> shape,
                         bool isComplex);

  ModuleOp module;
  OpBuilder builder;
  llvm::MapVector<StringAttr, Weight> weights;
  llvm::MapVector<plan::KernelOp, bool> gpuKernels;
  llvm::MapVector<Attribute, std::monostate> libraryOperations, customCalls;
  llvm::MapVector<Attribute, std::monostate> sizeErrors;
  llvm::MapVector<Attribute, int64_t> constants;
  llvm::SetVector<Attribute> work;
  int64_t constantBytes = 0;
  SmallVector<int64_t> preparedOffsets = {0};
  SmallVector<Attribute> entryPoints;
};

} // namespace ferrule
