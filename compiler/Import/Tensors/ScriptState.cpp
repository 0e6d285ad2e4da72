#include "compiler/Import/Tensors/ScriptState.h"

#include "compiler/Dialect/Chlo/ChloOps.h"
#include "compiler/Dialect/Fused/FusedOps.h"

#include "mlir/AsmParser/AsmParser.h"

namespace ferrule::tensors {

Script::State::State() {
  context.loadDialect<chlo::ChloDialect, FerruleDialect, func::FuncDialect,
                      fused::FusedDialect, stablehlo::StablehloDialect>();
  context.printOpOnDiagnostic(false);
  // The newest handler is asked first. The oldest takes what the translation
  // reports when it ends.
  DiagnosticEngine &diagnostics = context.getDiagEngine();
  diagnostics.registerHandler([](Diagnostic &) {});
  translation.emplace(&context);
  diagnostics.registerHandler([this](Diagnostic &found) {
    if (!translation->hasFailed() &&
        found.getSeverity() == DiagnosticSeverity::Error) {
      auto name = dyn_cast<NameLoc>(found.getLocation());
      error = (name ? name.getName().str() + ": " : "") + found.str();
    }
    return failure();
  });

  Location nowhere = builder.getUnknownLoc();
  module = ModuleOp::create(nowhere);
  builder.setInsertionPointToEnd(module->getBody());
  function = func::FuncOp::create(builder, nowhere, "main",
                                  builder.getFunctionType({}, {}));
  builder.setInsertionPointToEnd(function.addEntryBlock());
  moveTo(nowhere);
}

Tensors Script::State::run(const Callback &callback, const Items &arguments,
                           ArrayRef<Tensor> fallback) {
  Location outer = g->getLoc();
  Item made = callback(arguments);
  moveTo(outer);
  Tensors results;
  if (std::holds_alternative<TensorItem>(made.value))
    read(made, results.emplace_back());
  else
    read(made, results);
  return g->hasFailed() ? Tensors(fallback) : results;
}

void Script::State::read(const Item &item, double &out) {
  const auto *whole = std::get_if<int64_t>(&item.value);
  out = whole ? static_cast<double>(*whole) : get<double>(item);
}

void Script::State::read(const Item &item, Expr &out) {
  const auto *size = std::get_if<SizeItem>(&item.value);
  out = size && size->handle < sizes.size() ? sizes[size->handle]
                                            : Expr(get<int64_t>(item));
}

void Script::State::read(const Item &item, Type &out) {
  if (std::holds_alternative<std::monostate>(item.value))
    return;
  const auto &text = get<std::string>(item);
  Type &type = types[text];
  out = type = type ? type : parseType(text, &context);
}

void Script::State::read(const Item &item, Tensor &out) {
  const auto *tensor = std::get_if<TensorItem>(&item.value);
  if (tensor && tensor->handle < values.size())
    out = g->wrap(values[tensor->handle]);
  else
    refuse();
}

void Script::State::read(const Item &item, Operand &out) {
  out = 0.0;
  if (std::holds_alternative<TensorItem>(item.value))
    read(item, out.tensor);
  else if (std::holds_alternative<double>(item.value))
    read(item, out.number);
  else
    read(item, out.size.emplace());
}

Item Script::State::write(const Expr &size) {
  if (size.isConstant())
    return {size.constantTerm()};
  auto [entry, isNew] = handleOfSize.try_emplace(size, sizes.size());
  if (isNew)
    sizes.push_back(size);
  return {SizeItem{entry->second}};
}

Item Script::State::write(Tensor x) {
  values.push_back(x);
  return {
      TensorItem{values.size() - 1, spell(x.element()), writeAll(x.shape())}};
}

} // namespace ferrule::tensors
