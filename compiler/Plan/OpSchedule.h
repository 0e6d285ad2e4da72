// What a user, or the tuner, has decided about how one op runs.

#pragma once

#include "compiler/Support/LLVM.h"
#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Operation.h"

namespace ferrule {

/// The attribute `plan.schedule`, a dictionary such as
///
///   {template = "matmul", block_rows = 96, step = "s.json: step 2"}
///
/// `backend`, `template` and `step` are strings, and every other entry is an
/// integer parameter of the template. Heuristics decide what it leaves out.
class OpSchedule {
public:
  static constexpr llvm::StringLiteral attrName = "plan.schedule";
  static constexpr llvm::StringLiteral backendKey = "backend",
                                       templateKey = "template",
                                       stepKey = "step";
  static bool isParameter(StringRef key) {
    return key != backendKey && key != templateKey && key != stepKey;
  }

  /// Empty if the op has none.
  explicit OpSchedule(Operation *op)
      : op(op), entries(op->getAttrOfType<DictionaryAttr>(attrName)) {}
  explicit operator bool() const { return entries != nullptr; }

  /// A template or a parameter implies the generator.
  StringRef backend() const;
  StringRef templateName() const { return text(templateKey); }
  /// Where it was written, for errors.
  StringRef step() const;
  std::optional<int64_t> parameter(StringRef name) const;
  SmallVector<StringRef> parameterNames() const;
  bool needsTemplate() const {
    return !templateName().empty() || !parameterNames().empty();
  }
  /// Whether the two have the same parameters, wherever they were written.
  bool agreesWith(const OpSchedule &other) const;

  /// Sets one of the strings, in the op too.
  void set(StringRef key, StringRef value);
  void copyTo(Operation *other) const { other->setAttr(attrName, entries); }

  /// Starts an error at the op that names the step.
  InFlightDiagnostic refuse() const;

private:
  StringRef text(StringRef key) const;

  Operation *op;
  DictionaryAttr entries;
};

} // namespace ferrule
