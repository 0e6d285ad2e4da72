#include "tools/Profile.h"

#include "runtime/api/Profiling.h"
#include "runtime/format/Json.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <iomanip>
#include <map>
#include <sstream>

namespace ferrule {
namespace {

using format::Json;
using runtime::DeviceLimits;
using Clock = runtime::LaunchObserver::Clock;
using Microseconds = runtime::LaunchObserver::Microseconds;

/// It spreads to whatever is computed from it.
constexpr double unknown = std::numeric_limits<double>::quiet_NaN();

struct Event {
  std::string name;
  Clock::time_point start;
  Microseconds time;
};

/// Collects this thread's launches for as long as it lives.
struct Recorder final : runtime::LaunchObserver {
  Recorder() { ferrule_internal_observe(this); }
  Recorder(const Recorder &) = delete;
  ~Recorder() { ferrule_internal_observe(nullptr); }

  void record(const char *name, Clock::time_point start,
              Microseconds time) override {
    events.push_back({name, start, time});
  }

  std::vector<Event> events;
};

/// The launches of the median one of a number of calls.
std::vector<Event> recordTypicalCall(const std::function<void()> &call) {
  constexpr size_t mostCalls = 25;
  std::vector<std::pair<Microseconds, std::vector<Event>>> calls;
  auto end = Clock::now() + std::chrono::milliseconds(500);
  do {
    Recorder recorder;
    call();
    Microseconds total{};
    for (const Event &event : recorder.events)
      total += event.time;
    calls.emplace_back(total, std::move(recorder.events));
  } while (calls.size() < mostCalls && Clock::now() < end);
  std::ranges::sort(calls, {}, [](const auto &one) { return one.first; });
  return calls[(calls.size() - 1) / 2].second;
}

/// A member that is absent reads as null.
const Json &member(const Json &object, std::string_view name) {
  static const Json null;
  const Json *found = object.find(name);
  return found ? *found : null;
}

using Symbols = std::map<int64_t, double>;

Symbols findSymbols(const Json &entry, std::span<const FerruleTensor> inputs) {
  Symbols symbols;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const int64_t *size = inputs[i].shape;
    for (const Json &dimension :
         member(member(entry, "inputs").children[i], "shape").children) {
      if (const Json *symbol = dimension.find("symbol"))
        symbols[symbol->integer] =
            static_cast<double>(*size) /
            std::max(member(dimension, "times").real, 1.0);
      ++size;
    }
  }
  return symbols;
}

double evaluate(const Json &polynomial, const Symbols &symbols) {
  double sum = polynomial.children.empty() ? unknown : 0;
  for (const Json &term : polynomial.children) {
    double product = 1;
    for (const Json &factor : term.children) {
      auto symbol = symbols.find(factor.integer);
      product *= &factor == term.children.data() ? factor.real
                 : symbol == symbols.end()       ? unknown
                                                 : symbol->second;
    }
    sum += product;
  }
  return sum;
}

/// A piece of work, which one kernel does or several share.
struct Row {
  std::string result, operations;
  /// The least time that arithmetic, and memory, need to do it once.
  double computing = unknown, moving = unknown;

  std::map<std::string, size_t> launches;
  double microseconds = 0;

  size_t runs() const {
    size_t most = 0;
    for (const auto &[name, count] : launches)
      most = std::max(most, count);
    return most;
  }
  double mean() const { return microseconds / static_cast<double>(runs()); }
  std::string roofline() const {
    double share = std::max(computing, moving) / mean();
    if (!std::isfinite(computing + moving))
      return "-        ";
    return std::to_string(std::lround(100 * share)) +
           (computing > moving ? "% compute" : "% memory ");
  }
};

Row describe(const Json &work, const Symbols &symbols,
             const DeviceLimits &limits) {
  double flops = evaluate(member(work, "flops"), symbols);
  auto bytes = static_cast<uint64_t>(member(work, "factor_bytes").integer);
  double rate = limits.flopsPerSecond[std::min(std::countr_zero(bytes), 3)];
  return {member(work, "result").string, member(work, "operations").string,
          flops == 0 ? 0 : 1e6 * flops / rate,
          1e6 * evaluate(member(work, "bytes"), symbols) /
              limits.bytesPerSecond};
}

std::string tabulate(std::vector<Row> rows, const DeviceLimits &limits) {
  std::erase_if(rows, [](const Row &row) { return row.launches.empty(); });
  std::ranges::sort(rows, std::greater(), &Row::microseconds);
  double total = 0;
  for (const Row &row : rows)
    total += row.microseconds;
  std::ostringstream out;
  out << std::fixed << std::setprecision(1) << "The kernels of a call take "
      << total << " us. The roofline is " << limits.bytesPerSecond / 1e9
      << " GB/s, and " << limits.flopsPerSecond[2] / 1e9
      << " GFLOP/s in f32 or " << limits.flopsPerSecond[1] / 1e9
      << " in bf16.\n"
      << " share   runs    mean us      roofline  kernels: result = "
         "operations\n";
  for (const Row &row : rows) {
    out << std::setw(5) << 100 * row.microseconds / total << '%' << std::setw(7)
        << row.runs() << std::setw(11) << row.mean() << std::setw(14)
        << row.roofline() << ' ';
    for (const auto &[name, count] : row.launches)
      out << ' ' << name;
    if (!row.result.empty())
      out << ": " << row.result << " = " << row.operations;
    out << '\n';
  }
  return out.str();
}

std::string quote(std::string_view text) {
  std::ostringstream out;
  for (unsigned char c : text)
    if (c < ' ' || c == '"' || c == '\\')
      out << "\\u" << std::hex << std::setw(4) << std::setfill('0') << int{c};
    else
      out << c;
  return '"' + out.str() + '"';
}

} // namespace

Profile profile(const FerruleModelInfo &model, int gpu, size_t entry,
                std::span<const FerruleTensor> inputs,
                const std::function<void()> &call) {
  std::vector<Event> events = recordTypicalCall(call);
  DeviceLimits limits;
  ferrule_internal_find_limits({model.device, gpu}, &limits);

  // Loading the model has checked that it has a manifest, with this entry
  // point.
  std::span sections(model.sections, model.section_count);
  auto section = std::ranges::find(sections, std::string_view("manifest"),
                                   &FerruleSectionInfo::name);
  Json manifest =
      *Json::parse({static_cast<const char *>(section->bytes), section->size});
  Symbols symbols =
      findSymbols(member(manifest, "entry_points").children[entry], inputs);
  std::vector<Row> rows;
  std::map<std::string, size_t> rowOf;
  for (const Json &work : member(manifest, "work").children) {
    for (const Json &kernel : member(work, "kernels").children)
      rowOf.emplace(kernel.string, rows.size());
    rows.push_back(describe(work, symbols, limits));
  }

  std::ostringstream trace;
  trace << std::fixed << std::setprecision(3)
        << R"({"displayTimeUnit": "ns", "traceEvents": [)";
  Microseconds previousEnd{};
  for (const Event &event : events) {
    auto [place, isNew] = rowOf.emplace(event.name, rows.size());
    Row &row = isNew ? rows.emplace_back() : rows[place->second];
    ++row.launches[event.name];
    row.microseconds += event.time.count();
    // Rounding must not make one launch overlap the next, which Perfetto drops.
    Microseconds start =
        std::max<Microseconds>(event.start - events.front().start, previousEnd);
    previousEnd = start + event.time + std::chrono::nanoseconds(2);
    trace << (&event == events.data() ? "\n" : ",\n")
          << R"({"ph": "X", "pid": 1, "tid": 1, "name": )" << quote(event.name)
          << R"(, "ts": )" << start.count() << R"(, "dur": )"
          << event.time.count() << R"(, "args": {"result": )"
          << quote(row.result) << R"(, "operations": )" << quote(row.operations)
          << "}}";
  }
  trace << "\n]}\n";
  return {tabulate(std::move(rows), limits), trace.str()};
}

} // namespace ferrule
