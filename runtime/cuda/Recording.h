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
  /// The region's forks are counted from 1, and their branches from 0. Outside
  /// a fork both are 0.
  uint32_t fork = 0, branch = 0;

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
                        static_cast<uint32_t>(head.size() + rest.size()),
                        branch > 0 ? forks : 0, branch > 0 ? branch - 1 : 0});
    for (Word word : head)
      words.push_back(word);
    words.insert(words.end(), rest.begin(), rest.end());
  }

  /// As `branch` of FerruleRuntimeTable.
  void enterBranch(uint32_t number) {
    forks += branch == 0 && number > 0 ? 1 : 0;
    branch = number;
  }

  /// What is left of a fork in progress goes on after all that came before.
  void clear() {
    launches.clear();
    words.clear();
    forks = branch = 0;
  }

  std::span<const Word> wordsOf(const Launch &launch) const {
    return std::span(words).subspan(launch.firstWord, launch.wordCount);
  }

  std::vector<Launch> launches;
  std::vector<Word> words;

private:
  uint32_t forks = 0, branch = 0;
};

} // namespace ferrule::runtime::cuda
