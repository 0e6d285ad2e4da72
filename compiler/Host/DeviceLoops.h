#pragma once

#include "compiler/Support/LLVM.h"

namespace ferrule {

/// Lets the device repeat by itself each loop of a host program that asks
/// nothing of the host but to test its condition.
void leaveLoopsToDevice(Operation *program);

} // namespace ferrule
