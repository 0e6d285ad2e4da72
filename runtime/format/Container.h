// The container of named sections that an executable is stored in. Its bytes
// are described in docs/executable-format.md.

#pragma once

#include "runtime/format/File.h"

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace ferrule::format {

constexpr uint32_t containerVersion = 1;
/// Sections start at multiples of this, counted from the start of the file.
constexpr size_t sectionAlignment = 256;

struct Section {
  std::string name;
  std::string_view bytes;
};

/// The zeros between `offset` and the next section.
std::string_view paddingAt(uint64_t offset);

/// The file as a list of pieces. The first is `directory`, which this fills.
std::vector<std::string_view> layOutContainer(std::span<const Section> sections,
                                              std::string &directory);

std::string writeContainer(std::span<const Section> sections);

/// Writes the same bytes to a file, atomically and with no copy in memory.
Status saveContainer(const std::string &path,
                     std::span<const Section> sections);

/// A view of a container. The bytes must outlive it, unless it keeps their
/// file.
class Container {
public:
  /// Refuses what is truncated, altered or of another version.
  static Result<Container> read(std::string_view bytes);

  std::span<const Section> sections() const { return contents; }
  std::optional<std::string_view> find(std::string_view name) const;

  void add(Section section) { contents.push_back(std::move(section)); }
  /// Takes over a file that sections lie in, and gives its bytes.
  std::string_view keep(MappedFile file) {
    return files.emplace_back(std::move(file)).bytes();
  }
  /// Takes a part, or all, of the kept files out of resident memory.
  void evict(std::optional<std::string_view> part = std::nullopt) const;

private:
  std::vector<Section> contents;
  std::vector<MappedFile> files;
};

/// Detects damage, not forgery.
uint64_t checksum(std::string_view bytes);

} // namespace ferrule::format
