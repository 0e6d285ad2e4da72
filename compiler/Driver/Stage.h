// A pipeline as data, and its file. docs/pipelines.md describes both.

#pragma once

#include "compiler/Support/LLVM.h"
#include "llvm/Support/Error.h"

#include <string>
#include <vector>

namespace ferrule {

struct Stage {
  enum class Kind : uint8_t {
    Phase,
    Passes,
    Transform,
    Dialect,
    Python,
    Command
  };

  Kind kind;
  /// A phase's name, a pass pipeline, a script's path or text, or
  /// `FILE.py:function`.
  std::string subject;
  /// A command, and whether it is given MLIR's generic form.
  std::vector<std::string> words;
  bool generic = false;
  /// What paths are relative to; empty for the current folder.
  std::string folder;
  /// Its place in the pipeline as that was written, from 1.
  size_t number = 0;
  /// The phase that it is, or that it was placed before, after or instead of.
  std::string phase;

  /// Whether `subject` is a script itself. No path looks like one.
  bool isInline() const { return subject.find('{') != std::string::npos; }
  /// "stage 3 (passes cse)".
  std::string describe() const;
};

using Stages = std::vector<Stage>;

/// Passes that go before, after or instead of a phase.
struct Insertion {
  enum class Side : uint8_t { Before, After, Instead };

  Side side;
  std::string phase, passes;
};

/// What `--stop-after` calls the end of any pipeline.
inline constexpr llvm::StringLiteral lastStageName = "last";

/// `source` is a file's path, or its text. With none, this gives the default.
llvm::Expected<Stages> readPipeline(const std::string &source,
                                    ArrayRef<Insertion> insertions = {});
std::string printPipeline(const Stages &stages);

} // namespace ferrule
