// What every host target is made from, and the files that it makes.

#pragma once

#include "compiler/Codegen/Codegen.h"
#include "compiler/Codegen/Link.h"
#include "compiler/Host/Targets/HostTargets.h"
#include "runtime/format/Container.h"
#include "llvm/Support/JSON.h"

#include <deque>

namespace ferrule::deploy {

/// How a host target stores things unless it is told otherwise.
struct Habits {
  Placement artifacts, weights;
  /// Whether the output names a folder.
  bool isFolder = false;
  /// Weights of more bytes than this cannot be embedded.
  uint64_t embeddingLimit = UINT64_MAX;
};

class Deployment {
public:
  Deployment(ModuleOp module, const HostOptions &options, const Habits &habits);

  /// Compiles the GPU kernels, and places them, the constants and the weights.
  LogicalResult gather(const WeightValues &values);
  /// The CPU kernels, followed by each of `programs`.
  FailureOr<std::vector<std::string>> compile(ArrayRef<ModuleOp> programs,
                                              CodeForm form = CodeForm::Object);
  /// Lays the embedded sections end to end, and adds them to the places.
  Pieces packEmbedded();

  std::string manifestJson() const;
  std::string placesJson() const;

  /// Holds bytes until the files are written.
  std::string_view keep(std::string bytes);
  std::string_view keep(format::MappedFile file);
  FailureOr<std::string_view> link(ArrayRef<Pieces> objects,
                                   ArrayRef<std::string> flags);
  /// A file of the compiler's own installation, by its path from the root.
  FailureOr<std::string_view> installed(StringRef path);
  /// The files under one of its folders, by their paths from that folder.
  FailureOr<std::vector<format::Section>> installedUnder(StringRef folder);
  /// Whether the installation's runtime is for the target's kind of CPU.
  bool isNative() const;

  /// Adds a file in the output folder, or beside the output file.
  void addFile(const Twine &name, Pieces pieces);
  /// The same, for a file that the model works without. It is left out if the
  /// output is a stream.
  void offerFile(const Twine &name, std::string_view bytes);
  void setOutput(Pieces pieces) { output = std::move(pieces); }
  /// Writes the output last, or gives it if it has no path.
  FailureOr<std::string> write();

  InFlightDiagnostic emitError() const;

  ModuleOp module;
  const HostOptions &options;
  const Target target;
  const DictionaryAttr manifest;
  /// The output's last part, with no extension.
  const std::string stem;
  /// The identifier that the exported names start with.
  const std::string name;
  /// The sections that are in no file.
  std::vector<format::Section> embedded;
  llvm::json::Array places;

private:
  FailureOr<std::vector<format::Section>> gatherWeights(const WeightValues &);
  LogicalResult gatherPtx();
  Pieces pack(ArrayRef<format::Section> sections, StringRef file);
  void place(ArrayRef<format::Section> sections, Placement placement,
             const std::string &file);
  bool isStream() const;

  const Habits habits;
  std::deque<std::string> keptBytes;
  std::deque<format::MappedFile> keptFiles;
  std::vector<std::pair<std::string, Pieces>> files;
  Pieces output;
};

// The host targets.
LogicalResult emitExecutable(Deployment &deployment);
LogicalResult emitObject(Deployment &deployment);
LogicalResult emitLibrary(Deployment &deployment);
LogicalResult emitCpp(Deployment &deployment);
LogicalResult emitLlvm(Deployment &deployment);
LogicalResult emitJar(Deployment &deployment);

} // namespace ferrule::deploy
