// Reads the .pt2 files of `torch.export.save`. Only PyTorch can, so a child
// process runs Python.

#pragma once

#include "runtime/format/File.h"

#include <string>

namespace ferrule::importer {

bool isExportedProgram(std::string_view bytes);

struct ConvertedProgram {
  /// StableHLO text, and a safetensors file that names some of its arguments.
  format::MappedFile text, weights;
};

/// Runs $FERRULE_PYTHON, or else the `python` beside `command`, or else the one
/// on the path. `command` is this process's `argv[0]`.
format::Result<ConvertedProgram> convertExportedProgram(std::string_view bytes,
                                                        const char *command);

} // namespace ferrule::importer
