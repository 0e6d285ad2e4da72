// Named values, as the objects of a schedule file hold them.

#pragma once

#include "compiler/Support/LLVM.h"
#include "mlir/IR/BuiltinAttributes.h"
#include "runtime/format/Json.h"

#include <string>

namespace ferrule {

/// Each is a string, a number, a boolean, a list or a dictionary. Unlike a
/// dictionary's, their order is kept.
using Fields = SmallVector<NamedAttribute>;

/// Null if there is none of that name.
Attribute findField(ArrayRef<NamedAttribute> fields, StringRef name);

/// JSON, on one line.
std::string toJson(Attribute value);
std::string toJson(ArrayRef<NamedAttribute> fields);
/// JSON's null becomes a unit attribute.
Attribute fromJson(const format::Json &value, MLIRContext *context);
Fields membersOf(const format::Json &object, MLIRContext *context);

/// For people: `op=matmul m=64`.
std::string spellFields(ArrayRef<NamedAttribute> fields);

} // namespace ferrule
