// What this CPU can do at best, timed on all the pool's threads.

#include "runtime/core/Profiling.h"
#include "runtime/cpu/ThreadPool.h"

#include <algorithm>
#include <cstring>
#include <vector>

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace ferrule::runtime {
namespace {

/// Enough independent sums to keep two pipelines of any latency busy.
constexpr int chains = 12;
constexpr Word stepsPerTask = 1 << 16, bytesPerTask = 1 << 20;

/// Defines a kernel of multiply-adds. Each instruction set needs a function of
/// its own, which a template cannot give it.
#define FERRULE_MULTIPLY_ADDS(name, Vector, multiplyAdd)                       \
  void name(const Word *, Word begin, Word end, void *scratch) {               \
    Vector sums[chains];                                                       \
    std::memset(scratch, 0, sizeof(sums));                                     \
    asm volatile("" : : "r"(scratch) : "memory");                              \
    std::memcpy(sums, scratch, sizeof(sums));                                  \
    for (Word step = begin * stepsPerTask; step < end * stepsPerTask; ++step)  \
      _Pragma("GCC unroll 12") for (auto &sum : sums) sum =                    \
          multiplyAdd(sum, sum, sum);                                          \
    std::memcpy(scratch, sums, sizeof(sums));                                  \
  }

using Floats = float __attribute__((vector_size(16)));
Floats plainMultiplyAdd(Floats a, Floats b, Floats c) { return a * b + c; }
FERRULE_MULTIPLY_ADDS(inFourLanes, Floats, plainMultiplyAdd)

#ifdef __x86_64__
__attribute__((target("avx2,fma"))) FERRULE_MULTIPLY_ADDS(inEightLanes, __m256,
                                                          _mm256_fmadd_ps)
    __attribute__((target("avx512f")))
    FERRULE_MULTIPLY_ADDS(inSixteenLanes, __m512, _mm512_fmadd_ps)
#endif

        std::pair<FerruleCpuKernel, int> widestMultiplyAdds() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f"))
    return {inSixteenLanes, 16};
  if (__builtin_cpu_supports("fma"))
    return {inEightLanes, 8};
#endif
  return {inFourLanes, 4};
}

/// Reads a byte of each cache line, in several streams as kernels do.
void readLines(const Word *arguments, Word begin, Word end, void *scratch) {
  constexpr Word lineBytes = 64, streams = 4,
                 streamBytes = bytesPerTask / streams;
  const char *bytes = reinterpret_cast<const char *>(arguments[0]);
  char sum = 0;
  for (Word task = begin; task < end; ++task)
    for (Word at = 0; at < streamBytes; at += lineBytes)
      for (Word stream = 0; stream < streams; ++stream)
        sum ^= bytes[task * bytesPerTask + stream * streamBytes + at];
  *static_cast<char *>(scratch) = sum;
}

/// The best of a few tries.
double tasksPerSecond(FerruleCpuKernel kernel, Word tasks, Word argument = 0) {
  using Clock = std::chrono::steady_clock;
  constexpr int tries = 5;
  constexpr Word cyclesPerTask = 100000;
  alignas(64) char scratch[chains * 64];
  double best = 0;
  for (int i = 0; i < tries; ++i) {
    Clock::time_point start = Clock::now();
    ThreadPool::run(
        {kernel, &argument, tasks, tasks * cyclesPerTask, sizeof(scratch)},
        scratch);
    best = std::max(
        best, static_cast<double>(tasks) /
                  std::chrono::duration<double>(Clock::now() - start).count());
  }
  return best;
}

} // namespace

DeviceLimits cpuLimits() {
  auto [kernel, lanes] = widestMultiplyAdds();
  double flops = 2.0 * lanes * chains * stepsPerTask *
                 tasksPerSecond(kernel, Word{32} * ThreadPool::threadCount());
  constexpr Word tasks = 256;
  std::vector<char> memory(tasks * bytesPerTask, 1);
  double bytes =
      bytesPerTask *
      tasksPerSecond(readLines, tasks, reinterpret_cast<Word>(memory.data()));
  // Narrower factors are multiplied as f32.
  return {bytes, {flops, flops, flops, flops / 2}};
}

} // namespace ferrule::runtime
