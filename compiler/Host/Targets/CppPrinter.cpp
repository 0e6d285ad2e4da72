#include "compiler/Host/Targets/CppPrinter.h"

#include "compiler/Dialect/Host/HostOps.h"
#include "compiler/Host/Targets/Names.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Iterators.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Support/IndentedOstream.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

namespace ferrule::deploy {
namespace {

using llvm::formatv;

constexpr StringLiteral prelude = R"(
// A size, or an address on the device. Its arithmetic wraps.
using Word = uint64_t;
using Signed = int64_t;

// Passes words as an array, which lasts until the end of the statement.
inline const FerruleWord *list(std::initializer_list<Word> words) {
  return reinterpret_cast<const FerruleWord *>(words.begin());
}
)";

/// Each op of integer arithmetic, and each predicate of arith.cmpi, in C++.
const llvm::StringMap<const char *> formulas = {
    {"addi", "{0} + {1}"},
    {"subi", "{0} - {1}"},
    {"muli", "{0} * {1}"},
    {"divui", "{0} / {1}"},
    {"remui", "{0} % {1}"},
    {"divsi", "Word(Signed({0}) / Signed({1}))"},
    {"remsi", "Word(Signed({0}) % Signed({1}))"},
    {"andi", "{0} & {1}"},
    {"ori", "{0} | {1}"},
    {"xori", "{0} ^ {1}"},
    {"shli", "{0} << {1}"},
    {"shrui", "{0} >> {1}"},
    {"shrsi", "Word(Signed({0}) >> {1})"},
    {"maxui", "std::max<Word>({0}, {1})"},
    {"minui", "std::min<Word>({0}, {1})"},
    {"maxsi", "Word(std::max<Signed>({0}, {1}))"},
    {"minsi", "Word(std::min<Signed>({0}, {1}))"},
    {"select", "{0} ? Word({1}) : Word({2})"},
    {"extui", "Word({0})"},
    {"extsi", "-Word({0})"},
    {"trunci", "{0} % 2 != 0"},
    {"eq", "{0} == {1}"},
    {"ne", "{0} != {1}"},
    {"ult", "{0} < {1}"},
    {"ule", "{0} <= {1}"},
    {"ugt", "{0} > {1}"},
    {"uge", "{0} >= {1}"},
    {"slt", "Signed({0}) < Signed({1})"},
    {"sle", "Signed({0}) <= Signed({1})"},
    {"sgt", "Signed({0}) > Signed({1})"},
    {"sge", "Signed({0}) >= Signed({1})"}};

/// How loosely an op's formula binds its operands, as far as readers know it.
enum class Binding : uint8_t { Atom, Product, Sum, Other };

Binding bindingOf(Operation *op) {
  if (isa<arith::MulIOp, arith::DivUIOp, arith::RemUIOp>(op))
    return Binding::Product;
  return isa<arith::AddIOp, arith::SubIOp>(op) ? Binding::Sum : Binding::Other;
}

StringRef typeOf(Value value) {
  return value.getType().isInteger(1) ? "bool" : "Word";
}

std::string literal(const APInt &number) {
  if (number.getBitWidth() == 1)
    return number.isOne() ? "true" : "false";
  if (number.isMinSignedValue())
    return "Word(INT64_MIN)";
  return formatv(number.isNegative() ? "Word({0})" : "{0}",
                 number.getSExtValue());
}

class FunctionPrinter {
public:
  explicit FunctionPrinter(raw_ostream &stream) : out(stream) {
    for (StringRef taken : {"runtime", "call", "list"})
      identifiers.make(taken);
  }

  LogicalResult print(func::FuncOp function) {
    // Dead arithmetic is never printed, so its operands would be unused.
    function.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
      if (op->getNumResults() > 0 && isOpTriviallyDead(op))
        op->erase();
    });
    out << "\nvoid " << function.getName()
        << "(const FerruleRuntimeTable *runtime, FerruleCall *call) {\n";
    printBody(function.front());
    out << "}\n";
    return success(!hasFailed);
  }

private:
  std::string textOf(Value value) const { return texts.lookup(value); }
  std::string textOf(ValueRange values) const {
    return llvm::join(
        llvm::map_range(values, [&](Value value) { return textOf(value); }),
        ", ");
  }

  std::string declare(Value value, const Twine &name, StringRef initial,
                      StringRef qualifier = "") {
    std::string variable = identifiers.make(name);
    out << qualifier << typeOf(value) << ' ' << variable << " = " << initial
        << ";\n";
    return variable;
  }

  /// Variables that control flow sets.
  void declareState(ValueRange values, ValueRange initial = {}) {
    for (auto [index, value] : llvm::enumerate(values))
      texts[value] = declare(value, "state",
                             initial.empty() ? "0" : textOf(initial[index]));
  }

  void share(ValueRange aliases, ValueRange variables) {
    for (auto [alias, variable] : llvm::zip_equal(aliases, variables))
      texts[alias] = textOf(variable);
  }

  /// All at once: a source may read a variable that is set here.
  void assign(ValueRange variables, ValueRange sources) {
    SmallVector<std::string> values;
    for (Value source : sources)
      values.push_back(sources.size() == 1
                           ? textOf(source)
                           : declare(source, "next", textOf(source), "const "));
    for (auto [variable, value] : llvm::zip_equal(variables, values))
      out << textOf(variable) << " = " << value << ";\n";
  }

  /// Sets `variables` to what the block yields.
  void printBody(Block &block, ValueRange variables = {}) {
    out.indent();
    for (Operation &op : block.without_terminator())
      print(&op);
    if (auto condition = dyn_cast<scf::ConditionOp>(block.getTerminator())) {
      assign(variables, condition.getArgs());
      out << "if (!(" << textOf(condition.getCondition()) << "))\n  break;\n";
    } else {
      assign(variables, block.getTerminator()->getOperands());
    }
    out.unindent();
  }

  void print(Operation *op) {
    llvm::TypeSwitch<Operation *>(op)
        .Case<host::CallOp, scf::ForOp, scf::WhileOp, scf::IfOp>(
            [&](auto statement) { printStatement(statement); })
        .Case([&](host::KernelAddressOp kernel) {
          texts[kernel] = formatv("Word({0})", kernel.getKernel());
        })
        .Default([&](Operation *) { printArithmetic(op); });
  }

  void printStatement(host::CallOp op) {
    std::string text = formatv("runtime->{0}(call", op.getFunction());
    if (!op.getWords().empty())
      text += ", " + textOf(op.getWords());
    if (host::findRuntimeFunction(op.getFunction())->takesList)
      text += ", list({" + textOf(op.getList()) + "})";
    text += ")";
    if (op.use_empty()) {
      out << text << ";\n";
      return;
    }
    // A first word that is a number is mostly an index: input0, weight12.
    APInt index;
    bool isIndexed = !op.getWords().empty() &&
                     matchPattern(op.getWords()[0], m_ConstantInt(&index)) &&
                     op.getFunction() != "arena";
    texts[op] =
        declare(op, op.getFunction() + (isIndexed ? literal(index) : ""), text,
                "const ");
  }

  void printStatement(scf::ForOp op) {
    declareState(op.getResults(), op.getInitArgs());
    share(op.getRegionIterArgs(), op.getResults());
    std::string turn = texts[op.getInductionVar()] = identifiers.make("turn");
    out << formatv(
        op.getUnsignedCmp()
            ? "for (Word {0} = {1}; {0} < Word({2}); {0} += {3}) {{\n"
            : "for (Word {0} = {1}; Signed({0}) < Signed({2}); "
              "{0} += {3}) {{\n",
        turn, textOf(op.getLowerBound()), textOf(op.getUpperBound()),
        textOf(op.getStep()));
    printBody(*op.getBody(), op.getResults());
    out << "}\n";
  }

  void printStatement(scf::WhileOp op) {
    declareState(op.getBeforeArguments(), op.getInits());
    declareState(op.getResults());
    share(op.getAfterArguments(), op.getResults());
    out << "while (true) {\n";
    printBody(*op.getBeforeBody(), op.getResults());
    printBody(*op.getAfterBody(), op.getBeforeArguments());
    out << "}\n";
  }

  void printStatement(scf::IfOp op) {
    declareState(op.getResults());
    out << "if (" << textOf(op.getCondition()) << ") {\n";
    printBody(*op.thenBlock(), op.getResults());
    if (Block *other = op.elseBlock();
        other && (op.getNumResults() || !llvm::hasSingleElement(*other))) {
      out << "} else {\n";
      printBody(*other, op.getResults());
    }
    out << "}\n";
  }

  std::string operandText(OpOperand &operand) const {
    std::string text = textOf(operand.get());
    bool isFirst = operand.getOperandNumber() == 0;
    // A bare number on the left would make the operation one on ints.
    if (isFirst && llvm::isDigit(text[0]))
      return "Word(" + text + ")";
    Binding outer = bindingOf(operand.getOwner()),
            inner = StringRef(text).contains(' ')
                        ? bindingOf(operand.get().getDefiningOp())
                        : Binding::Atom;
    bool isClear = inner == Binding::Atom ||
                   (outer != Binding::Other &&
                    (inner < outer || (inner == outer && isFirst)));
    return isClear ? text : "(" + text + ")";
  }

  /// An expression is written where it is used, unless it is long and shared.
  /// That is safe because a variable changes only at the end of its block.
  void printArithmetic(Operation *op) {
    auto isWordOrFlag = [](Type t) {
      return t.isInteger(64) || t.isInteger(1);
    };
    bool isArithmetic = isa<arith::ArithDialect>(op->getDialect()) &&
                        llvm::all_of(op->getResultTypes(), isWordOrFlag);
    if (APInt number;
        isArithmetic && matchPattern(op, m_ConstantInt(&number))) {
      texts[op->getResult(0)] = literal(number);
      return;
    }
    auto comparison = dyn_cast<arith::CmpIOp>(op);
    const char *formula =
        formulas.lookup(comparison ? stringifyEnum(comparison.getPredicate())
                                   : op->getName().stripDialect());
    if (!isArithmetic || !formula) {
      op->emitOpError("cannot be printed as C++");
      hasFailed = true;
      return;
    }

    std::array<std::string, 3> operands;
    for (OpOperand &operand : op->getOpOperands())
      operands[operand.getOperandNumber()] = operandText(operand);
    std::string text = formatv(/*Validate=*/false, formula, operands[0],
                               operands[1], operands[2]);
    constexpr size_t longest = 32;
    Value result = op->getResult(0);
    texts[result] = text.size() > longest && result.hasNUsesOrMore(2)
                        ? declare(result, "value", text, "const ")
                        : text;
  }

  raw_indented_ostream out;
  Identifiers identifiers;
  DenseMap<Value, std::string> texts;
  bool hasFailed = false;
};

} // namespace

LogicalResult printHostProgram(ModuleOp module, raw_ostream &out) {
  llvm::SetVector<StringRef> kernels;
  for (auto function : module.getOps<func::FuncOp>())
    function.walk(
        [&](host::KernelAddressOp op) { kernels.insert(op.getKernel()); });
  for (StringRef kernel : kernels)
    out << "extern \"C\" void " << kernel
        << "(const FerruleWord *, int64_t, int64_t, void *);\n";
  out << "\nnamespace {\n" << prelude;
  for (auto function : module.getOps<func::FuncOp>())
    if (failed(FunctionPrinter(out).print(function)))
      return failure();
  out << "\n} // namespace\n";
  return success();
}

} // namespace ferrule::deploy
