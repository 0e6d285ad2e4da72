// A model's native code, in this process.

#pragma once

#include "ferrule/linked.h"

#include <span>
#include <string>
#include <string_view>

namespace ferrule::runtime {

class Code {
public:
  /// Loads an ELF shared object from memory, if this CPU has those features.
  Code(std::string_view image, std::span<const std::string> cpuFeatures);
  /// Takes functions that are in the process already, on the same condition.
  Code(std::span<const FerruleLinkedFunction> linked,
       std::span<const std::string> cpuFeatures);
  Code(const Code &) = delete;
  Code &operator=(const Code &) = delete;
  ~Code();

  /// Throws if there is no such symbol.
  FerruleProgramFunction function(const std::string &symbol) const;

private:
  void *handle = nullptr;
  std::span<const FerruleLinkedFunction> linked;
};

} // namespace ferrule::runtime
