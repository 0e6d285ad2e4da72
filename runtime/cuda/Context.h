// One call at a time on a GPU. The host program's launches are only recorded,
// and each straight-line region is then submitted as a whole.

#pragma once

#include "runtime/cuda/Graph.h"
#include "runtime/cuda/GraphCache.h"

namespace ferrule::runtime::cuda {

class Context final : public DeviceContext {
public:
  /// Needs a GpuScope.
  explicit Context(const Program &program);
  ~Context() override;

  void begin(int function, Stream stream) override;
  void launchKernel(size_t kernel, Word blocks, const Word *arguments) override;
  bool launchLibrary(size_t operation, const Word *addresses) override;
  void branch(size_t number) override { recording.enterBranch(number); }
  void copy(Word to, Word from, Word bytes) override;
  Word read(Word address, Word bytes) override;
  void lendStream(const std::function<void(Stream)> &enqueue) override;
  void synchronize() override;
  bool testLoop(Word flag, bool first) override;
  void finish(bool wait) override;
  void abandon() noexcept override;

private:
  /// What must be destroyed within a GpuScope.
  struct Resources {
    explicit Resources(const Program &program);

    Launcher launcher;
    GraphCache<Graph> graphs;
    OwnedEvent callEnded;
    /// Page-locked, for `read`.
    Owned<void *, &Driver::cuMemFreeHost> mailbox;
  };

  void submitIfLong();
  void submit();
  void launchIntoCapture();
  void launchDirectly();
  Word fetch(Word address, Word bytes);
  void waitForStream() const;

  const Program &program;
  std::optional<Resources> resources;
  Recording recording;

  CUstream stream = nullptr;
  /// The loops that the recording has begun and not ended.
  size_t openLoops = 0;
  bool initializing = false;
  /// Whether the caller is capturing `stream` into a graph of its own.
  bool capturing = false;
  /// Whether the last call may be running still, until `callEnded`.
  bool unfinished = false;
};

} // namespace ferrule::runtime::cuda
