// The log in which a kernel leaves what it prints, and an assertion that fails.
//
// It is a list of 64-bit words, all zero at first: two counts, the record of
// the first failure, and then the records of prints. A record is the number of
// a site, the program's three coordinates, the element's position in its tile,
// and its bits.
//
// The call that reads it has two attributes. `texts` has for each site a letter
// (one of printf's d, u, x and f, a blank for no value, or ! for an assertion),
// its text and a zero byte. `shapes` has for each site a rank, then the sizes.

#pragma once

#include <cstdint>

namespace ferrule::format::kernel_log {

inline constexpr const char *handlerName = "kernel.log";

inline constexpr int64_t printCount = 0, failureCount = 1, headerWords = 2;
inline constexpr int64_t recordWords = 6;
/// Further prints are only counted.
inline constexpr int64_t mostPrints = 1 << 16;

} // namespace ferrule::format::kernel_log
