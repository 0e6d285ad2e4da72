#pragma once

#include <sys/syscall.h>
#include <unistd.h>

namespace ferrule::runtime {

/// Linux saves the registers of AMX only for a process that asks, and a sandbox
/// may refuse. This asks.
inline bool systemOffersAmx() {
#ifdef __x86_64__
  constexpr int requestPermission = 0x1023, tileData = 18;
  return syscall(SYS_arch_prctl, requestPermission, tileData) == 0;
#else
  return false;
#endif
}

} // namespace ferrule::runtime
