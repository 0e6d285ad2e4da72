#include "compiler/Dialect/Host/HostOps.h"

#include "ferrule/program.h"

#include "compiler/Dialect/Host/HostDialect.cpp.inc"

#define GET_OP_CLASSES
#include "compiler/Dialect/Host/HostOps.cpp.inc"

namespace ferrule::host {
namespace {

template <typename... Parameters>
constexpr RuntimeFunction
describe(llvm::StringLiteral name, size_t byteOffset,
         FerruleWord (*FerruleRuntimeTable::*)(FerruleCall *, Parameters...)) {
  bool takesList = (std::is_pointer_v<Parameters> || ...);
  return {name, byteOffset,
          static_cast<unsigned>(sizeof...(Parameters)) - (takesList ? 1 : 0),
          takesList};
}

#define MEMBER(name)                                                           \
  describe(#name, offsetof(FerruleRuntimeTable, name),                         \
           &FerruleRuntimeTable::name)
constexpr RuntimeFunction runtimeFunctions[] = {
    MEMBER(input),          MEMBER(input_size), MEMBER(output),
    MEMBER(weight),         MEMBER(constants),  MEMBER(persistent),
    MEMBER(arena),          MEMBER(launch_cpu), MEMBER(launch_gpu),
    MEMBER(launch_library), MEMBER(copy),       MEMBER(read),
    MEMBER(custom_call),    MEMBER(test_loop),  MEMBER(require),
    MEMBER(block),          MEMBER(remember),   MEMBER(recall),
    MEMBER(branch),         MEMBER(add_guards), MEMBER(remove_guards)};
#undef MEMBER

} // namespace

void HostDialect::initialize() {
  addOperations<CallOp, ConstantOp, KernelAddressOp>();
}

const RuntimeFunction *findRuntimeFunction(StringRef name) {
  const auto *found =
      llvm::find_if(runtimeFunctions,
                    [&](const RuntimeFunction &f) { return f.name == name; });
  return found == std::end(runtimeFunctions) ? nullptr : found;
}

LogicalResult CallOp::verify() {
  const RuntimeFunction *function = findRuntimeFunction(getFunction());
  if (!function)
    return emitOpError() << "names '" << getFunction()
                         << "', which the runtime does not have";
  if (getWords().size() != function->words ||
      (!function->takesList && !getList().empty()))
    return emitOpError() << "needs " << function->words << " words and "
                         << (function->takesList ? "a" : "no") << " list; got "
                         << getWords().size() << " and a list of "
                         << getList().size();
  return success();
}

} // namespace ferrule::host
