// What runs a custom call. The built-in handlers are in runtime/handlers.

#pragma once

#include "ferrule/handler.h"
#include "runtime/core/Memory.h"

#include <functional>
#include <map>

namespace ferrule::runtime {

/// One call in progress, as its handler sees it.
struct CustomCall {
  const CustomCallSpec &spec;
  /// Dense and row-major. A result that aliases an operand has its address.
  std::span<const FerruleTensor> operands, results;
  /// Where the tensors are.
  FerruleDevice device;
  /// On a GPU: the stream for the handler's work. The GPU's context is current.
  Stream stream;
  Block &scratchBlock;

  /// Memory on `device` for this call. Asking again gives up the earlier block.
  void *scratch(size_t bytes) const {
    return scratchBlock.reserve(findDevice(device), bytes);
  }
};

struct Handler {
  /// Fails by throwing Error. Threads may run it at once.
  std::function<void(const CustomCall &)> run;
  FerruleMemory memory = FERRULE_HOST_MEMORY;
};

/// The user's handlers, by name.
using HandlerBindings = std::map<std::string, Handler, std::less<>>;

Handler wrapHandler(FerruleHandler function, void *data, FerruleMemory memory);

/// Defined in runtime/handlers. Nothing if no built-in handler has the name.
std::optional<Handler> findBuiltinHandler(const CustomCallSpec &spec,
                                          FerruleDevice device);

/// A handler for each of the manifest's calls. The user's come first.
std::vector<Handler> resolveHandlers(const Manifest &manifest,
                                     const HandlerBindings &bound,
                                     FerruleDevice device);

/// Gives handlers their tensors. Its memory serves one call after another.
class HandlerRunner {
public:
  /// `words` are as FerruleRuntimeTable's `custom_call` says.
  void run(const CustomCallSpec &spec, const Handler &handler,
           const Word *words, FerruleDevice device, DeviceContext &context);

private:
  void describeTensors(const CustomCallSpec &spec, const Word *words,
                       FerruleDevice device);
  void invoke(const CustomCallSpec &spec, const Handler &handler,
              FerruleDevice device, Stream stream);
  void invokeOnHostCopies(const CustomCallSpec &spec, const Handler &handler,
                          FerruleDevice device);

  /// The operands, then the results.
  std::vector<FerruleTensor> tensors;
  std::vector<Block> hostCopies;
  Block hostScratch, deviceScratch;
};

/// The size of a tensor that the runtime described.
size_t bytesOf(const FerruleTensor &tensor);

} // namespace ferrule::runtime
