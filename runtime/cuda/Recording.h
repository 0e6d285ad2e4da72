// The launches of a straight-line region, held back so that they can be
// replayed as a graph.

#pragma once

#include "runtime/core/Device.h"

#include <span>

namespace ferrule::runtime::cuda {

struct Launch {
  enum class Kind : uint32_t {
    /// Its words are the number of blocks, then the arguments.
    Kernel,
    /// Its words are the tensors' addresses.
    Library,
    /// Its words are the destination, the source and the number of bytes.
    Copy,
    /// The launches between these two run for as long as a byte is set. Their
    /// word is its address.
    LoopBegin,
    LoopEnd
  };

  Kind kind;
  /// Which kernel or library operation, counted as in the manifest.
  uint32_t index;
  uint32_t firstWord, wordCount;

  bool operator==(const Launch &) const = default;
};

/// `launches` is the region's structure. Two recordings of one structure differ
/// only in `words`, and one graph can be updated to run either.
struct Recording {
  /// Allocates nothing once the recording has held as much.
  void add(Launch::Kind kind, size_t index, std::initializer_list<Word> head,
           std::span<const Word> rest = {}) {
    launches.push_back({kind, static_cast<uint32_t>(index),
                        static_cast<uint32_t>(words.size()),
                        static_cast<uint32_t>(head.size() + rest.size())});
    for (Word word : head)
      words.push_back(word);
    words.insert(words.end(), rest.begin(), rest.end());
  }

  void clear() {
    launches.clear();
    words.clear();
  }

  std::span<const Word> wordsOf(const Launch &launch) const {
    return std::span(words).subspan(launch.firstWord, launch.wordCount);
  }

  std::vector<Launch> launches;
  std::vector<Word> words;
};

} // namespace ferrule::runtime::cuda
