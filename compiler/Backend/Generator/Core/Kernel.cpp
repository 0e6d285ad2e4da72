#include "compiler/Backend/Generator/Core/Kernel.h"

#include "compiler/Backend/Generator/Core/LoopingOps.h"
#include "compiler/Dialect/Stablehlo/StablehloOps.h"
#include "compiler/Plan/Indexing.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/TypeUtilities.h"

#include <numeric>
#include <set>

namespace ferrule::generator {

void forEachShape(plan::SegmentOp segment,
                  function_ref<void(ArrayRef<Expr>)> visit) {
  for (Value input : segment.getInputs())
    visit(shapeOf(input));
  for (Operation &op : segment.getBlock()) {
    for (Value result : op.getResults())
      visit(shapeOf(result));
    if (auto size = dyn_cast<SizeOp>(op))
      visit(size.getValue().getSizes());
  }
}

namespace {

unsigned indexBits(const Job &job) {
  bool small = job.target.isCuda(), mayBeFarNegative = false;
  forEachShape(job.segment, [&](ArrayRef<Expr> shape) {
    small &= product(shape).bounds().max <= largestSmallTensor;
    // A small size may be computed from large ones, such as a pad's edges.
    for (const Expr &size : shape) {
      size.forEachSymbol([&](unsigned, Bounds bounds) {
        small &= bounds.max <= INT32_MAX;
        mayBeFarNegative |= bounds.min < INT32_MIN;
      });
    }
  });
  return (small || job.hasSmallTensors) && !mayBeFarNegative ? 32 : 64;
}

Expr commonFactor(const Expr &a, const Expr &b) {
  if (a % b == 0 || b % a == 0)
    return a % b == 0 ? b : a;
  return std::gcd(a.divisor(), b.divisor());
}

/// The product of the trailing dimensions of the op's result over which it
/// reads its first operand contiguously, or reads one element.
Expr runOf(Operation *op) {
  Shape shape = shapeOf(op->getResult(0));
  for (size_t first = 0; isView(op) && first + 1 < shape.size(); ++first) {
    Expr run = product(ArrayRef(shape).drop_front(first));
    if (!run.isConstant())
      continue;
    Index index(first);
    llvm::append_range(
        index, delinearize(probe(0, run), ArrayRef(shape).drop_front(first)));
    if (strideOfProbe(
            linearize(viewedIndex(op, index), shapeOf(op->getOperand(0))), 0))
      return run;
  }
  auto last = llvm::find_if(llvm::reverse(shape),
                            [](const Expr &size) { return size != 1; });
  return last == shape.rend() ? 1 : *last;
}

/// Kernels of one kind are numbered from 0, so bisection finds the next number.
std::string unusedName(const SymbolTable &symbols, StringRef kind) {
  auto nameOf = [&](int number) { return (kind + "_" + Twine(number)).str(); };
  return nameOf(*llvm::partition_point(llvm::seq(1 << 24), [&](int number) {
    return symbols.lookup(nameOf(number)) != nullptr;
  }));
}

} // namespace

LLVM::LLVMFuncOp createKernelFunction(SymbolTable &symbols,
                                      ImplicitLocOpBuilder &builder,
                                      StringRef name, TypeRange arguments) {
  builder.clearInsertionPoint();
  auto unit =
      plan::KernelOp::create(builder, name, SizesAttr(), ArrayRef<int64_t>(),
                             builder.getDictionaryAttr({}));
  symbols.insert(unit);
  builder.createBlock(&unit.getBodyRegion());
  auto function = LLVM::LLVMFuncOp::create(
      builder, unit.getSymName(),
      LLVM::LLVMFunctionType::get(builder.getType<LLVM::LLVMVoidType>(),
                                  llvm::to_vector(arguments)));
  builder.setInsertionPointToStart(function.addEntryBlock(builder));
  builder.setInsertionPoint(LLVM::ReturnOp::create(builder, ValueRange()));
  return function;
}

Kernel::Kernel(Job &job, StringRef name, TypeRange extraArguments)
    : CodeBuilder(job.segment.getLoc(), job.target, indexBits(job)), job(job),
      elements(*this) {
  plan::SegmentOp segment = job.segment;
  std::set<int64_t> sizeSymbols;
  forEachShape(segment, [&](ArrayRef<Expr> shape) {
    for (const Expr &size : shape)
      size.forEachSymbol(
          [&](unsigned symbol, Bounds) { sizeSymbols.insert(symbol); });
  });
  bool hasWorkspace = job.lowering.workspaceBytes > 0;
  SmallVector<Type> types(segment.getNumOperands() + segment.getNumResults() +
                              (hasWorkspace ? 1 : 0),
                          builder.getType<LLVM::LLVMPointerType>());
  types.append(sizeSymbols.size(), builder.getI64Type());
  llvm::append_range(types, extraArguments);

  function = createKernelFunction(job.symbols, builder,
                                  unusedName(job.symbols, name), types);
  unit = function->getParentOfType<plan::KernelOp>();
  unit.setSymbols(llvm::to_vector(sizeSymbols));
  job.lowering.kernels.push_back(unit);

  BlockArgument *argument = function.args_begin();
  auto nextBuffer = [&](Value tensor) {
    Type element = getElementTypeOrSelf(tensor);
    return Buffer{wrap(*argument++), element,
                  target.isCuda() ? 16 : bytesOf(element)};
  };
  for (BlockArgument input : segment.getBlock().getArguments()) {
    Buffer &buffer = inputs.emplace_back(nextBuffer(input));
    buffer.stable =
        llvm::is_contained(segment.getStable(), input.getArgNumber());
    elements.bind(input, buffer);
  }
  for (Value output : segment.getResults())
    outputs.push_back(nextBuffer(output));
  if (hasWorkspace)
    workspacePointer = wrap(*argument++);
  for (int64_t symbol : sizeSymbols)
    bindSymbol(symbol, wrap(*argument++));
}

void Kernel::setGrid(const Expr &tasks, const Expr &cycles) {
  unit.setGridAttr(SizesAttr::get(builder.getContext(), {tasks, cycles}));
}

void Kernel::setLaunchField(StringRef name, Attribute value) {
  NamedAttrList fields(unit.getLaunch());
  fields.set(name, value);
  unit.setLaunchAttr(fields.getDictionary(builder.getContext()));
}

Buffer Kernel::carve(Val base, int64_t alignment, Type element,
                     int64_t byteOffset) {
  Buffer buffer = offset({base, builder.getI8Type(), alignment}, byteOffset);
  buffer.element = element;
  return buffer;
}

Buffer Kernel::workspace(Type element, int64_t byteOffset) {
  return carve(workspacePointer, 256, element, byteOffset);
}

void Kernel::forEachLongTask(ArrayRef<Expr> shape, const Expr &,
                             function_ref<void(ArrayRef<Expr>)> body) {
  forEachElement(shape, 1, body);
}

void Kernel::storeResults(ValueRange results, ArrayRef<Expr> index) {
  for (auto [result, output] : llvm::zip_equal(results, outputs))
    store(output, linearize(index, shapeOf(result)),
          elements.at(result, index));
}

Kernel::Output Kernel::runEpilogue(Value anchor, ArrayRef<Expr> anchorIndex,
                                   Val value, Type from) {
  elements.fix(anchor,
               arithmetic.convert(value, from, getElementTypeOrSelf(anchor)));
  // Fusion made sure that every path to the result moves the element alike.
  Index index(anchorIndex);
  Value tensor = anchor, result = job.segment.getYielded().front();
  while (tensor != result) {
    Operation *user = *tensor.user_begin();
    if (auto transpose = dyn_cast<stablehlo::TransposeOp>(user))
      index = llvm::map_to_vector<4>(transpose.getPermutation(),
                                     [&](int64_t d) { return index[d]; });
    else
      index = reshapeIndex(index, shapeOf(tensor), shapeOf(user->getResult(0)));
    tensor = user->getResult(0);
  }
  return {linearize(index, shapeOf(result)), elements.at(result, index)};
}

void Kernel::finish(Value anchor, ArrayRef<Expr> index, Val value, Type from) {
  Output output = runEpilogue(anchor, index, value, from);
  store(outputs.front(), output.position, output.value);
}

Expr contiguousRun(plan::SegmentOp segment, const Expr &count) {
  Expr run = count;
  for (Operation &op : segment.getBlock().without_terminator())
    if (!Arithmetic::supports(&op) &&
        !isa<stablehlo::ReshapeOp, stablehlo::ConstantOp>(op) &&
        elementCount(op.getResult(0)) == count)
      run = commonFactor(run, runOf(&op));
  return run;
}

bool hasInnerLoops(plan::SegmentOp segment) {
  return llvm::any_of(segment.getBlock(),
                      [](Operation &op) { return Elemental::loops(&op); });
}

Expr instructionsPerElement(plan::SegmentOp segment, const Expr &count) {
  Expr plain = segment.getNumOperands() + segment.getNumResults(), steps = 1;
  for (Operation &op : segment.getBlock().without_terminator()) {
    if (Arithmetic::supports(&op))
      plain = plain + Arithmetic::cost(&op);
    else if (auto window = dyn_cast<stablehlo::ReduceWindowOp>(op))
      steps = product(extentsOf(window));
    else if (isa<stablehlo::ReduceOp>(op))
      steps = ceilDiv(elementCount(op.getOperand(0)), count);
    else if (Elemental::loops(&op))
      steps = 32;
  }
  return plain * steps;
}

std::pair<int64_t, int64_t> elementSizes(plan::SegmentOp segment) {
  auto tensors = llvm::to_vector(
      llvm::concat<Value>(segment.getInputs(), segment.getOutputs()));
  int64_t largest = 0, least = 8, greatest = 1;
  for (Value tensor : tensors)
    largest = std::max(largest, elementCount(tensor).bounds().max);
  for (Value tensor : tensors) {
    if (elementCount(tensor).bounds().max < largest / 4)
      continue;
    least = std::min(least, bytesOf(getElementTypeOrSelf(tensor)));
    greatest = std::max(greatest, bytesOf(getElementTypeOrSelf(tensor)));
  }
  return {least, greatest};
}

} // namespace ferrule::generator
