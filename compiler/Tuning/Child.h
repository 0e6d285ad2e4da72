// A process that may crash or hang without harm to this one.

#pragma once

#include "compiler/Support/LLVM.h"
#include "llvm/Support/Error.h"

#include <chrono>
#include <memory>
#include <string>

namespace ferrule::tuning {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

inline Clock::time_point fromNow(Seconds time) {
  return Clock::now() + std::chrono::ceil<Clock::duration>(time);
}

/// Its input, output and errors are all one channel. Destroying it kills it.
class Child {
public:
  /// `words` start with the name of one of Ferrule's own commands.
  static llvm::Expected<std::unique_ptr<Child>>
  start(std::vector<std::string> words);
  Child(const Child &) = delete;
  Child &operator=(const Child &) = delete;
  ~Child();

  void writeLine(const std::string &line) const;
  /// Nothing once it has ended, or the deadline has passed.
  std::optional<std::string> readLine(Clock::time_point deadline);
  /// Lets it end, or ends it at the deadline. Says what went wrong, if
  /// anything.
  std::string finish(Clock::time_point deadline);

private:
  Child(int process, int channel) : process(process), channel(channel) {}

  int process, channel;
  bool hasEnded = false;
  std::string unread;
};

} // namespace ferrule::tuning
