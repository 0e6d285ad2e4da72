#include "runtime/cpu/Features.h"

#include "runtime/core/Error.h"
#include "runtime/cpu/AmxState.h"

#include <cstring>

#include <elf.h>

#ifdef __x86_64__
#include <cpuid.h>
#else
#include <sys/auxv.h>
#endif

namespace ferrule::runtime {
namespace {

#ifdef __x86_64__
constexpr uint16_t thisMachine = EM_X86_64;

bool hasFeature(std::string_view name) {
  enum Register : uint8_t { Eax, Ebx, Ecx, Edx };
  // The registers that the operating system must save, as bits of XCR0.
  constexpr unsigned ymm = 0x06, zmm = 0xe6, tiles = 0x60000;
  static constexpr struct {
    std::string_view name;
    unsigned leaf, subleaf;
    Register reg;
    unsigned bit, state;
  } features[] = {
      {"sse4.2", 1, 0, Ecx, 20, 0},       {"popcnt", 1, 0, Ecx, 23, 0},
      {"avx", 1, 0, Ecx, 28, ymm},        {"fma", 1, 0, Ecx, 12, ymm},
      {"f16c", 1, 0, Ecx, 29, ymm},       {"bmi", 7, 0, Ebx, 3, 0},
      {"bmi2", 7, 0, Ebx, 8, 0},          {"avx2", 7, 0, Ebx, 5, ymm},
      {"avx512f", 7, 0, Ebx, 16, zmm},    {"avx512dq", 7, 0, Ebx, 17, zmm},
      {"avx512bw", 7, 0, Ebx, 30, zmm},   {"avx512vl", 7, 0, Ebx, 31, zmm},
      {"avx512vnni", 7, 0, Ecx, 11, zmm}, {"avx512bf16", 7, 1, Eax, 5, zmm},
      {"amx-bf16", 7, 0, Edx, 22, tiles}, {"amx-tile", 7, 0, Edx, 24, tiles},
      {"amx-int8", 7, 0, Edx, 25, tiles},
  };
  auto cpuid = [](unsigned leaf, unsigned subleaf, Register reg) {
    unsigned out[4] = {};
    __get_cpuid_count(leaf, subleaf, &out[Eax], &out[Ebx], &out[Ecx],
                      &out[Edx]);
    return out[reg];
  };
  static const unsigned savedState = [&] {
    unsigned low = 0, high = 0;
    if (cpuid(1, 0, Ecx) & bit_OSXSAVE)
      asm volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
  }();
  for (const auto &feature : features)
    if (feature.name == name)
      return (cpuid(feature.leaf, feature.subleaf, feature.reg) >> feature.bit &
              1) &&
             (savedState & feature.state) == feature.state &&
             (feature.state != tiles || systemOffersAmx());
  return false;
}
#elif defined(__aarch64__)
constexpr uint16_t thisMachine = EM_AARCH64;

bool hasFeature(std::string_view name) {
  static constexpr std::pair<std::string_view, uint64_t> features[] = {
      {"neon", HWCAP_ASIMD},
      {"fullfp16", HWCAP_FPHP | HWCAP_ASIMDHP},
      {"dotprod", HWCAP_ASIMDDP},
  };
  for (auto [feature, bits] : features)
    if (feature == name)
      return (getauxval(AT_HWCAP) & bits) == bits;
  return false;
}
#else
#error "Ferrule runs on x86-64 and AArch64"
#endif

std::string nameOf(uint16_t machine) {
  if (machine == EM_X86_64)
    return "x86-64";
  return machine == EM_AARCH64 ? "AArch64" : "an unknown kind of CPU";
}

} // namespace

void requireInstructionSet(std::string_view image) {
  Elf64_Ehdr header;
  if (!image.starts_with(ELFMAG) || image.size() < sizeof header)
    return;
  std::memcpy(&header, image.data(), sizeof header);
  if (header.e_machine != thisMachine)
    throw Error(ErrorCode::Unavailable,
                "the executable is for " + nameOf(header.e_machine) +
                    ", and this machine is " + nameOf(thisMachine) +
                    "; compile it again for this machine");
}

void requireFeatures(std::span<const std::string> features) {
  std::string missing;
  for (const std::string &feature : features)
    if (!hasFeature(feature))
      missing += (missing.empty() ? "" : ", ") + feature;
  if (!missing.empty())
    throw Error(ErrorCode::Unavailable,
                "the executable uses instructions that this CPU lacks (" +
                    missing + "); compile it again for this machine");
}

} // namespace ferrule::runtime
