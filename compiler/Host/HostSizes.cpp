#include "compiler/Host/HostSizes.h"

#include "compiler/Dialect/Host/HostOps.h"
#include "compiler/Dialect/Stablehlo/StablehloOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

namespace ferrule {
namespace {

/// The symbol that `op` defines or advances, if it may be a variable.
std::optional<Expr::Atom> symbolSetBy(Operation *op) {
  if (!isa<DefineSizeOp, NextSizeOp>(op))
    return std::nullopt;
  return *asSymbol(op->getAttrOfType<SizesAttr>("symbol").getSizes().front());
}

} // namespace

HostSizes::HostSizes(func::FuncOp source, ImplicitLocOpBuilder &builder,
                     Manifest &manifest)
    : source(source), builder(builder), manifest(manifest),
      arguments(source.getArgumentTypes()),
      exprs(std::in_place, builder, builder.getI64Type()) {
  DenseSet<unsigned> seen;
  source.walk([&](Operation *op) {
    std::optional<Expr::Atom> set = symbolSetBy(op);
    if (set && !seen.insert(set->symbol).second)
      variables.try_emplace(set->symbol, variables.size());
  });
}

Value HostSizes::call(StringRef function, ValueRange words, ValueRange list) {
  return host::CallOp::create(builder, builder.getI64Type(), function, words,
                              list);
}

Value HostSizes::atLeast(Value a, Value b) {
  return arith::CmpIOp::create(builder, arith::CmpIPredicate::sge, a, b);
}

void HostSizes::require(Value holds, ArrayAttr message, ValueRange values) {
  call("require",
       {arith::ExtUIOp::create(builder, builder.getI64Type(), holds),
        emit(manifest.sizeErrorNumber(message))},
       values);
}

// The program runs on after a failure, and relies on the bounds, for instance
// not to divide by zero. So they hold even of a value that was refused.
void HostSizes::bind(const Expr::Atom &symbol, Value value) {
  value = arith::MaxSIOp::create(builder, value, emit(symbol.bounds.min));
  value = arith::MinSIOp::create(builder, value, emit(symbol.bounds.max));
  if (values.insert_or_assign(symbol.symbol, value).second)
    return exprs->bind(symbol.symbol, value);
  // What was computed from the old value must not be used again.
  exprs.emplace(builder, builder.getI64Type());
  for (auto [id, current] : values)
    exprs->bind(id, current);
}

void HostSizes::bindArguments() {
  for (BlockArgument argument : source.getArguments()) {
    for (auto [axis, size] : llvm::enumerate(shapeOf(argument))) {
      std::optional<SymbolicDimension> symbolic = SymbolicDimension::of(size);
      if (!symbolic || values.contains(symbolic->symbol))
        continue;
      Value given = call("input_size", {emit(argument.getArgNumber()),
                                        emit(static_cast<int64_t>(axis))});
      values[symbolic->symbol] =
          builder.createOrFold<arith::DivUIOp>(given, emit(symbolic->times));
      exprs->bind(symbolic->symbol, values[symbolic->symbol]);
    }
  }
}

void HostSizes::run(Operation *op, function_ref<Value(Value)> addressOf) {
  if (auto read = dyn_cast<ReadSizeOp>(op))
    run(read, addressOf(read.getIntegers()));
  else if (auto define = dyn_cast<DefineSizeOp>(op))
    run(define);
  else if (auto check = dyn_cast<RequireOp>(op))
    run(check);
}

void HostSizes::run(ReadSizeOp op, Value address) {
  constexpr int64_t bytes = sizeof(int64_t);
  Expr::Atom symbol = *asSymbol(op.getSymbol().getSizes().front());
  Value offset = emit(static_cast<int64_t>(op.getPosition()) * bytes);
  Value value =
      call("read",
           {builder.createOrFold<arith::AddIOp>(address, offset), emit(bytes)});
  Value enough = atLeast(value, emit(symbol.bounds.min));
  Value fits = atLeast(emit(symbol.bounds.max), value);
  require(arith::AndIOp::create(builder, enough, fits),
          builder.getStrArrayAttr({op.getMessage(), ""}), value);
  bind(symbol, value);
}

void HostSizes::run(DefineSizeOp op) {
  Expr::Atom symbol = *symbolSetBy(op);
  Shape choice = op.getChoice().getSizes();
  Value value = emit(choice[1]);
  if (choice[1] != choice[2]) {
    Value test = emit(choice[0]), otherwise = emit(choice[2]);
    value = arith::SelectOp::create(builder, atLeast(test, emit(0)), value,
                                    otherwise);
  }
  if (auto variable = variables.find(symbol.symbol);
      variable != variables.end())
    call("remember", {emit(variable->second), value});
  bind(symbol, value);
}

void HostSizes::run(RequireOp op) {
  auto sizes = llvm::map_to_vector(
      op.getSizes().getSizes(), [&](const Expr &size) { return emit(size); });
  auto predicate =
      op.getZero() ? arith::CmpIPredicate::eq : arith::CmpIPredicate::sge;
  require(arith::CmpIOp::create(builder, predicate, sizes.front(), emit(0)),
          op.getMessage(), ArrayRef(sizes).drop_front());
}

void HostSizes::recall(Operation *op) {
  if (variables.empty())
    return;
  // Each branch defines the same symbols, and a loop's body comes last.
  for (Operation &inner : op->getRegions().back().front()) {
    std::optional<Expr::Atom> set = symbolSetBy(&inner);
    if (set && variables.contains(set->symbol) &&
        isa<NextSizeOp>(inner) == isa<stablehlo::WhileOp>(op))
      bind(*set, call("recall", emit(variables.at(set->symbol))));
  }
}

void HostSizes::advance(Block &body) {
  for (NextSizeOp op : body.getOps<NextSizeOp>()) {
    Value variable = emit(variables.at(symbolSetBy(op)->symbol));
    call("remember", {variable, emit(op.getValue().getSizes().front())});
  }
}

} // namespace ferrule
