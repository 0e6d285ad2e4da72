// Prints what a kernel has logged, and fails if one of its assertions did.

#include "runtime/format/KernelLog.h"
#include "runtime/handlers/Builtins.h"

#include <algorithm>
#include <bit>
#include <cinttypes>
#include <cstdio>
#include <numeric>
#include <tuple>

namespace ferrule::runtime {
namespace {

namespace layout = format::kernel_log;

struct Site {
  char format;
  std::string text;
  std::vector<int64_t> shape;
};

struct Record {
  int64_t site, x, y, z, position, bits;
};
static_assert(sizeof(Record) == layout::recordWords * sizeof(int64_t));

std::vector<Site> readSites(const CustomCallSpec &spec) {
  std::vector<Site> sites;
  std::string_view texts = spec.string("texts");
  std::vector<int64_t> shapes = spec.integers("shapes");
  for (size_t at = 0; !texts.empty();) {
    std::string_view text = texts.substr(0, texts.find('\0'));
    texts.remove_prefix(std::min(text.size() + 1, texts.size()));
    Site &site =
        sites.emplace_back(Site{text.at(0), std::string(text.substr(1)), {}});
    for (int64_t rank = shapes.at(at++); rank > 0; --rank)
      site.shape.push_back(shapes.at(at++));
  }
  return sites;
}

/// "pid (1, 0, 0) idx (2, 5)", as Triton has it.
std::string describePlace(const Site &site, const Record &record) {
  std::string index;
  int64_t rest = record.position;
  for (size_t axis = site.shape.size(); axis-- > 0; rest /= site.shape[axis])
    index.insert(0, (axis > 0 ? ", " : "") +
                        std::to_string(rest % site.shape[axis]));
  return "pid (" + std::to_string(record.x) + ", " + std::to_string(record.y) +
         ", " + std::to_string(record.z) + ") idx (" + index + ")";
}

void print(const Site &site, const Record &record) {
  std::printf("%s%s", describePlace(site, record).c_str(), site.text.c_str());
  auto bits = static_cast<uint64_t>(record.bits);
  if (site.format == 'f')
    std::printf("%f", std::bit_cast<double>(bits));
  else if (site.format == 'd')
    std::printf("%" PRId64, record.bits);
  else if (site.format == 'u')
    std::printf("%" PRIu64, bits);
  else if (site.format == 'x')
    std::printf("0x%" PRIx64, bits);
  std::printf("\n");
}

void report(const std::vector<Site> &sites, const FerruleTensor &log) {
  const auto *words = static_cast<const int64_t *>(log.data);
  const auto *records =
      reinterpret_cast<const Record *>(words + layout::headerWords);
  int64_t room = (log.shape[0] - layout::headerWords) / layout::recordWords - 1;
  int64_t kept = std::min(words[layout::printCount], room);
  std::vector<int64_t> order(kept);
  std::iota(order.begin(), order.end(), 1);
  std::ranges::sort(order, {}, [&](int64_t i) {
    return std::tuple(records[i].z, records[i].y, records[i].x, i);
  });
  for (int64_t i : order)
    print(sites.at(records[i].site), records[i]);
  if (int64_t lost = words[layout::printCount] - kept)
    std::printf("... and %" PRId64 " more lines\n", lost);
  std::fflush(stdout);
  if (words[layout::failureCount] > 0) {
    const Site &site = sites.at(records->site);
    throw Error(ErrorCode::Failed,
                site.text + ", at " + describePlace(site, *records));
  }
}

} // namespace

std::optional<Handler> findKernelLog(const CustomCallSpec &spec,
                                     FerruleDevice) {
  if (spec.name != layout::handlerName || spec.operands.size() != 1)
    return std::nullopt;
  return Handler{[sites = readSites(spec)](const CustomCall &call) {
    report(sites, call.operands[0]);
  }};
}

} // namespace ferrule::runtime
