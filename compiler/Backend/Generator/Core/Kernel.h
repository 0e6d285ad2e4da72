// One function that runs a segment, or a part of one.

#pragma once

#include "compiler/Backend/Generator/Core/Elemental.h"
#include "compiler/Plan/Backend.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace ferrule::generator {

/// A segment to lower, and where its kernels go.
struct Job {
  plan::SegmentOp segment;
  const Target &target;
  SymbolTable &symbols;
  Lowering &lowering;
  /// Its kernels run only where no tensor exceeds `largestSmallTensor`.
  bool hasSmallTensors = false;
};

/// A GPU does 32-bit arithmetic much faster, and indexes tensors of up to this
/// many elements so. The margin leaves room for tiles that overhang them.
inline constexpr int64_t largestSmallTensor = 1 << 30;

/// Visits the shape of every tensor in a segment.
void forEachShape(plan::SegmentOp segment,
                  function_ref<void(ArrayRef<Expr>)> visit);

/// Adds an empty function to a unit of its own, and moves `builder` into it.
/// The name is made unique.
LLVM::LLVMFuncOp createKernelFunction(SymbolTable &symbols,
                                      ImplicitLocOpBuilder &builder,
                                      StringRef name, TypeRange arguments);

/// Constructing one adds it to the job's launches. A job that needs a workspace
/// sets its size first.
class Kernel : public CodeBuilder {
public:
  virtual ~Kernel() = default;

  /// Runs `body` on every index of `shape`, in parallel, in vectors that stay
  /// inside aligned runs of `run` elements. Sets the grid.
  virtual void forEachElement(ArrayRef<Expr> shape, const Expr &run,
                              function_ref<void(ArrayRef<Expr>)> body) = 0;

  /// The same with no vectors, for a body that does much: `cycles` in all.
  virtual void forEachLongTask(ArrayRef<Expr> shape, const Expr &cycles,
                               function_ref<void(ArrayRef<Expr>)> body);

  /// Computes and stores the segment's results at `index`.
  void storeResults(ArrayRef<Expr> index) {
    storeResults(job.segment.getYielded(), index);
  }
  /// The same for other tensors, one for each of `outputs`.
  void storeResults(ValueRange results, ArrayRef<Expr> index);
  /// Given the element of the anchor's result at `index`, in a register of any
  /// type of its kind that is `from`, runs the epilogue and stores the result.
  void finish(Value anchor, ArrayRef<Expr> index, Val value, Type from);

  struct Output {
    Expr position;
    Val value;
  };
  /// The same without the store: the segment's result, and where it goes.
  Output runEpilogue(Value anchor, ArrayRef<Expr> index, Val value, Type from);

  /// The part of the workspace that starts at a multiple of 256 bytes.
  Buffer workspace(Type element, int64_t byteOffset);

  Job &job;
  Elemental elements;
  SmallVector<Buffer> inputs, outputs;

protected:
  Kernel(Job &job, StringRef name, TypeRange extraArguments);

  /// `cycles` estimates the work of all the tasks together.
  void setGrid(const Expr &tasks, const Expr &cycles);
  void setLaunchField(StringRef name, Attribute value);
  /// A buffer at a byte offset from `base`, which is aligned to `alignment`.
  Buffer carve(Val base, int64_t alignment, Type element, int64_t byteOffset);

  LLVM::LLVMFuncOp function;
  plan::KernelOp unit;

private:
  Val workspacePointer;
};

/// The longest aligned run of `count` elements along which no op of the segment
/// jumps, so that vectors inside it are contiguous or uniform.
Expr contiguousRun(plan::SegmentOp segment, const Expr &count);
/// Whether each element of the segment takes a loop.
bool hasInnerLoops(plan::SegmentOp segment);
/// Roughly the instructions for one element of the segment's result.
Expr instructionsPerElement(plan::SegmentOp segment, const Expr &count);
/// The least and the greatest size in bytes of the elements that the segment
/// reads or writes in bulk.
std::pair<int64_t, int64_t> elementSizes(plan::SegmentOp segment);

} // namespace ferrule::generator
