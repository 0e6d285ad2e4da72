#include "compiler/Dialect/Host/HostOps.h"
#include "compiler/Dialect/Stablehlo/StablehloOps.h"
#include "compiler/Host/DeviceLoops.h"
#include "compiler/Host/HostSizes.h"
#include "compiler/Host/Manifest.h"
#include "compiler/Host/Passes.h"
#include "compiler/Plan/Passes.h"
#include "compiler/Support/Interleaved.h"
#include "compiler/Support/ModulePass.h"
#include "compiler/Support/Target.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/TypeSwitch.h"

namespace ferrule {
namespace {

/// Writes the host function for one function on tensors.
class HostFunction {
public:
  HostFunction(func::FuncOp source, const SymbolTable &kernels,
               Manifest &manifest, bool guardsBuffers)
      : source(source), kernels(kernels), manifest(manifest), buffers(source),
        builder(source.getLoc(), source), sizes(source, builder, manifest),
        isCuda(Target::of(source).isCuda()),
        isInitializer(source->hasAttr(plan::initializerAttrName)),
        guardsBuffers(guardsBuffers) {}

  LogicalResult emit() {
    FailureOr<std::string> name = isInitializer
                                      ? manifest.addInitializer(source)
                                      : manifest.addEntryPoint(source, buffers);
    if (failed(name))
      return failure();
    auto function =
        func::FuncOp::create(builder, *name, builder.getFunctionType({}, {}));
    builder.setInsertionPointToStart(function.addEntryBlock());
    sizes.bindArguments();
    findMemory();
    emit(source.front());
    func::ReturnOp::create(builder);
    if (isCuda)
      leaveLoopsToDevice(function);
    return success();
  }

private:
  Value word(const Expr &value) { return sizes.emit(value); }

  Value call(StringRef function, ValueRange words = {}, ValueRange list = {}) {
    return host::CallOp::create(builder, builder.getI64Type(), function, words,
                                list);
  }

  Value plus(Value base, const Expr &offset) {
    return builder.createOrFold<arith::AddIOp>(base, word(offset));
  }

  /// Asks the runtime for everything up front, outside any control flow.
  void findMemory() {
    arena = call("arena", word(buffers.arenaBytes()));
    Value constants = call("constants");
    persistent = call("persistent");
    auto give = [&](Value tensor, Value address) {
      addresses[&buffers.storageOf(tensor)] = address;
    };
    for (BlockArgument argument : source.getArguments())
      give(argument, call("input", word(argument.getArgNumber())));
    source.walk([&](Operation *op) {
      if (auto weight = dyn_cast<WeightOp>(op))
        give(weight, call("weight",
                          word(manifest.weightNumber(weight, !isInitializer))));
      else if (auto constant = dyn_cast<stablehlo::ConstantOp>(op))
        give(constant,
             plus(constants, manifest.constantOffset(constant.getValue())));
      else if (auto prepared = dyn_cast<plan::PreparedOp>(op))
        give(prepared,
             plus(persistent, manifest.preparedOffset(
                                  static_cast<int64_t>(prepared.getIndex()))));
    });
    findOutputs(/*late=*/false);
  }

  /// An output with a late size can be asked for only at the end.
  void findOutputs(bool late) {
    for (auto [output, type] :
         llvm::zip_equal(buffers.outputs(), source.getResultTypes())) {
      if (sizes.isLate(shapeOf(type)) != late)
        continue;
      auto shape = llvm::map_to_vector(
          shapeOf(type), [&](const Expr &size) { return word(size); });
      if (source.getResultAttr(output->output, complexAttrName))
        shape.pop_back();
      addresses[output] =
          isInitializer
              ? plus(persistent, manifest.preparedOffset(output->output))
              : call("output", word(output->output), shape);
    }
  }

  /// Where `storage` lies, once it has room for `bytes`.
  Value addressOf(const Storage &storage, const Expr &bytes) {
    if (storage.kind != Storage::Kind::Temporary)
      return addresses.at(&storage);
    return storage.ownBlock
               ? call("block", {word(*storage.ownBlock), word(bytes)})
               : plus(arena, storage.offset);
  }
  Value addressOf(const Storage &storage) {
    return addressOf(storage, storage.bytes);
  }
  Value addressOf(Value tensor) { return addressOf(buffers.storageOf(tensor)); }

  Value read(Value scalar) {
    return call("read", {addressOf(scalar), word(bytesOf(scalar))});
  }
  Value compare(arith::CmpIPredicate predicate, Value value, int64_t number) {
    return arith::CmpIOp::create(builder, predicate, value, word(number));
  }

  void emit(Block &block) {
    for (Operation &op : block) {
      if (isa<func::ReturnOp>(op))
        findOutputs(/*late=*/true);
      // The size of `to` may be a variable that is about to change.
      for (auto [to, from] : buffers.copiesBefore(&op))
        call("copy", {addressOf(*to, from->bytes), addressOf(*from),
                      word(from->bytes)});
      if (isHostSizeOp(&op))
        sizes.run(&op, [&](Value tensor) { return addressOf(tensor); });
      llvm::TypeSwitch<Operation *>(&op)
          .Case([&](plan::DispatchOp dispatch) { emitDispatch(dispatch); })
          .Case([&](stablehlo::CustomCallOp custom) { emitCustomCall(custom); })
          .Case([&](stablehlo::WhileOp loop) { emitLoop(loop); })
          .Case([&](stablehlo::CaseOp) {
            emitCases(read(op.getOperand(0)), 0, op.getRegions());
          })
          .Case([&](stablehlo::IfOp) {
            emitCases(read(op.getOperand(0)), 1, op.getRegions());
          });
      if (op.getNumRegions() > 0)
        sizes.recall(&op);
    }
  }

  void emitIfElse(Value condition, function_ref<void()> ifTrue,
                  function_ref<void()> ifFalse) {
    auto branch =
        scf::IfOp::create(builder, condition, /*withElseRegion=*/true);
    builder.setInsertionPointToStart(branch.thenBlock());
    ifTrue();
    builder.setInsertionPointToStart(branch.elseBlock());
    ifFalse();
    builder.setInsertionPointAfter(branch);
  }

  /// The branches are numbered from `first`, and the last takes any other
  /// index.
  void emitCases(Value index, int64_t first, MutableArrayRef<Region> branches) {
    if (branches.size() == 1)
      return emit(branches.front().front());
    emitIfElse(
        compare(arith::CmpIPredicate::eq, index, first),
        [&] { emit(branches.front().front()); },
        [&] { emitCases(index, first + 1, branches.drop_front()); });
  }

  void emitTurn(stablehlo::WhileOp op) {
    sizes.recall(op);
    emit(op.getBody().front());
    sizes.advance(op.getBody().front());
  }

  void emitLoop(stablehlo::WhileOp op) {
    Block &condition = op.getCond().front();
    if (auto turns = op->getAttrOfType<IntegerAttr>(turnsAttrName)) {
      Value zero = word(0), end = word(turns.getInt()), one = word(1);
      auto counted = scf::ForOp::create(builder, zero, end, one);
      builder.setInsertionPointToStart(counted.getBody());
      emitTurn(op);
      builder.setInsertionPointAfter(counted);
      return;
    }
    auto loop = scf::WhileOp::create(builder, TypeRange(), ValueRange());
    builder.createBlock(&loop.getBefore());
    sizes.recall(op);
    emit(condition);
    Value proceed = compare(arith::CmpIPredicate::ne,
                            read(condition.getTerminator()->getOperand(0)), 0);
    scf::ConditionOp::create(builder, proceed, ValueRange());
    builder.createBlock(&loop.getAfter());
    emitTurn(op);
    scf::YieldOp::create(builder);
    builder.setInsertionPointAfter(loop);
  }

  void emitCustomCall(stablehlo::CustomCallOp op) {
    SmallVector<Value> words;
    for (const CallTensor &tensor : tensorsOf(op)) {
      words.push_back(addressOf(tensor.value));
      for (const Expr &size : tensor.shape)
        words.push_back(word(size));
    }
    call("custom_call", word(manifest.customCallNumber(op)), words);
  }

  void emitDispatch(plan::DispatchOp op) {
    if (!isInitializer)
      manifest.addWork(op);
    SmallVector<Value> operands;
    for (const Operand &operand : operandsOf(op))
      operands.push_back(addressOf(*operand.storage));
    if (guardsBuffers)
      return emitGuarded(op, operands);
    if (int64_t branch = buffers.branchOf(op))
      call("branch", word(branch));
    emitLaunches(op, operands);
    if (buffers.endsFork(op))
      call("branch", word(0));
  }

  struct Operand {
    const Storage *storage;
    Expr bytes;
    bool isRead, isWritten;
  };

  SmallVector<Operand> operandsOf(plan::DispatchOp op) const {
    SmallVector<Operand> operands;
    for (Value input : op.getInputs())
      operands.push_back(
          {&buffers.storageOf(input), bytesOf(input), true, false});
    for (Value output : op.getOutputs())
      operands.push_back(
          {&buffers.storageOf(output), bytesOf(output), op.getInPlace(), true});
    if (const Storage *workspace = buffers.workspaceOf(op))
      operands.push_back({workspace, workspace->bytes, false, false});
    return operands;
  }

  /// Each operand gets a stand-in of its own, even where two share memory.
  void emitGuarded(plan::DispatchOp op, MutableArrayRef<Value> addresses) {
    for (auto [operand, address] : llvm::zip_equal(operandsOf(op), addresses))
      address = call("add_guards", {address, word(operand.bytes),
                                    word(operand.isRead ? 1 : 0),
                                    word(operand.isWritten ? 1 : 0)});
    emitLaunches(op, addresses);
    Value damaged = call("remove_guards");
    std::string names =
        llvm::join(op.getKernels().getAsValueRange<FlatSymbolRefAttr>(), ", ");
    int64_t error = manifest.sizeErrorNumber(builder.getStrArrayAttr(
        {"the launch of " + names + " wrote outside its operand ",
         ", counted from 1"}));
    Value isIntact =
        arith::ExtUIOp::create(builder, builder.getI64Type(),
                               compare(arith::CmpIPredicate::eq, damaged, 0));
    call("require", {isIntact, word(error)}, damaged);
  }

  void emitLaunches(plan::DispatchOp op, ArrayRef<Value> operands) {
    auto launchKernels = [&] {
      for (auto name : op.getKernels().getAsRange<FlatSymbolRefAttr>())
        emitLaunch(kernels.lookup<plan::KernelOp>(name.getAttr()), operands,
                   op.getLibrary().has_value());
    };
    if (!op.getLibrary())
      return launchKernels();

    SmallVector<Value> tensors;
    for (ArrayRef<int64_t> rest = op.getAddresses(); !rest.empty();
         rest = rest.drop_front(2))
      tensors.push_back(plus(operands[rest[0]], rest[1]));
    Value taken =
        call("launch_library",
             word(manifest.libraryNumber(op.getLibraryAttr())), tensors);
    emitIfElse(compare(arith::CmpIPredicate::eq, taken, 0), launchKernels,
               [] {});
  }

  void emitLaunch(plan::KernelOp kernel, ArrayRef<Value> operands,
                  bool isFallback) {
    SmallVector<Value> arguments(operands);
    for (int64_t symbol : kernel.getSymbols())
      arguments.push_back(word(Expr::symbol(symbol)));
    Shape grid = kernel.getGridAttr().getSizes();
    if (isCuda) {
      for (const Expr &size : llvm::drop_begin(grid, 2))
        arguments.push_back(word(size));
      call("launch_gpu",
           {word(manifest.gpuKernelNumber(kernel, isFallback)), word(grid[0])},
           arguments);
      return;
    }
    Value address = host::KernelAddressOp::create(builder, builder.getI64Type(),
                                                  kernel.getSymName());
    int64_t scratchBytes =
        kernel.getLaunch().getAs<IntegerAttr>("scratch_bytes").getInt();
    call("launch_cpu",
         {address, word(grid[0]), word(grid[1]), word(scratchBytes)},
         arguments);
  }

  func::FuncOp source;
  const SymbolTable &kernels;
  Manifest &manifest;
  BufferAssignment buffers;
  ImplicitLocOpBuilder builder;
  HostSizes sizes;
  bool isCuda, isInitializer, guardsBuffers;
  Value arena, persistent;
  DenseMap<const Storage *, Value> addresses;
};

LogicalResult buildHostProgram(ModuleOp module, bool guardsBuffers) {
  SymbolTable kernels(module);
  Manifest manifest(module);
  // The initializer comes first, so the places of its results are known.
  for (func::FuncOp function : llvm::to_vector(module.getOps<func::FuncOp>())) {
    if (failed(HostFunction(function, kernels, manifest, guardsBuffers).emit()))
      return failure();
    function.erase();
  }
  manifest.attach();
  return success();
}

} // namespace

void buildHostPipeline(OpPassManager &manager, bool guardsBuffers) {
  manager.addPass(
      makeModulePass<host::HostDialect, arith::ArithDialect, scf::SCFDialect>(
          "ferrule-host-program", [=](ModuleOp module) {
            return buildHostProgram(module, guardsBuffers);
          }));
}

} // namespace ferrule
