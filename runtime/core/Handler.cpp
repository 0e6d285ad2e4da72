#include "runtime/core/Handler.h"

#include "runtime/core/Plugins.h"
#include "runtime/core/Signature.h"

namespace ferrule::runtime {
namespace {

constexpr FerruleDevice host = {FERRULE_CPU, 0};

/// Runs `body`, and names the call in its failure.
template <typename Body> auto naming(const CustomCallSpec &spec, Body body) {
  try {
    return body();
  } catch (const Error &error) {
    throw Error(error.code, spec.name + ": " + error.what());
  }
}

/// A handler in C cannot throw, so its failure waits here until it returns.
struct PublicCall : FerruleCustomCall {
  mutable std::exception_ptr failure;

  static void record(const FerruleCustomCall *call, const char *message) {
    try {
      throw Error(ErrorCode::Failed, message ? message : "the handler failed");
    } catch (...) {
      static_cast<const PublicCall *>(call)->failure = std::current_exception();
    }
  }
};

} // namespace

size_t bytesOf(const FerruleTensor &tensor) {
  return *format::byteSize(*format::findElementType(tensor.type),
                           shapeOf(tensor));
}

Handler wrapHandler(FerruleHandler function, void *data, FerruleMemory memory) {
  if (memory != FERRULE_HOST_MEMORY && memory != FERRULE_DEVICE_MEMORY)
    throw Error(
        ErrorCode::InvalidArgument,
        "'memory' must be FERRULE_HOST_MEMORY or FERRULE_DEVICE_MEMORY");
  auto run = [=](const CustomCall &call) {
    std::vector<FerruleAttribute> attributes;
    attributes.reserve(call.spec.attributes.size());
    for (const auto &[name, type, shape, bytes] : call.spec.attributes)
      attributes.push_back({name.c_str(),
                            {type.c_str(), shape.size(), shape.data(),
                             const_cast<char *>(bytes.data())}});
    PublicCall given{{.name = call.spec.name.c_str(),
                      .operand_count = call.operands.size(),
                      .result_count = call.results.size(),
                      .attribute_count = attributes.size(),
                      .operands = call.operands.data(),
                      .results = call.results.data(),
                      .attributes = attributes.data(),
                      .stream = call.stream,
                      .fail = PublicCall::record}};
    function(&given, data);
    if (given.failure)
      std::rethrow_exception(given.failure);
  };
  return {run, memory};
}

std::vector<Handler> resolveHandlers(const Manifest &manifest,
                                     const HandlerBindings &bound,
                                     FerruleDevice device) {
  std::vector<Handler> handlers;
  for (const CustomCallSpec &spec : manifest.customCalls) {
    auto own = bound.find(spec.name);
    std::optional<Handler> handler =
        own != bound.end()
            ? own->second
            : naming(spec, [&] { return findBuiltinHandler(spec, device); });
    if (!handler)
      handler = findPluginHandler(spec);
    if (!handler)
      throw Error(ErrorCode::InvalidArgument,
                  "the custom call '" + spec.name + "' was given no handler");
    handlers.push_back(std::move(*handler));
  }
  return handlers;
}

void HandlerRunner::run(const CustomCallSpec &spec, const Handler &handler,
                        const Word *words, FerruleDevice device,
                        DeviceContext &context) {
  naming(spec, [&] {
    describeTensors(spec, words, device);
    if (device.kind == FERRULE_CPU)
      return invoke(spec, handler, device, nullptr);
    if (handler.memory == FERRULE_DEVICE_MEMORY)
      return context.lendStream(
          [&](Stream stream) { invoke(spec, handler, device, stream); });
    context.synchronize();
    invokeOnHostCopies(spec, handler, device);
  });
}

void HandlerRunner::describeTensors(const CustomCallSpec &spec,
                                    const Word *words, FerruleDevice device) {
  tensors.clear();
  for (const auto *list : {&spec.operands, &spec.results}) {
    for (const CustomCallSpec::Tensor &tensor : *list) {
      tensors.push_back({tensor.type->cName(), static_cast<size_t>(tensor.rank),
                         words + 1, reinterpret_cast<void *>(*words), device});
      words += 1 + tensor.rank;
    }
  }
}

void HandlerRunner::invoke(const CustomCallSpec &spec, const Handler &handler,
                           FerruleDevice device, Stream stream) {
  std::span all(tensors);
  handler.run({spec, all.first(spec.operands.size()),
               all.last(spec.results.size()), device, stream,
               device.kind == FERRULE_CPU ? hostScratch : deviceScratch});
}

void HandlerRunner::invokeOnHostCopies(const CustomCallSpec &spec,
                                       const Handler &handler,
                                       FerruleDevice device) {
  const std::vector<FerruleTensor> originals = tensors;
  size_t operands = spec.operands.size();
  hostCopies.resize(std::max(hostCopies.size(), tensors.size()));
  for (size_t i = 0; i < tensors.size(); ++i) {
    size_t bytes = bytesOf(tensors[i]);
    int64_t alias = i < operands ? -1 : spec.results[i - operands].alias;
    tensors[i].device = host;
    tensors[i].data = alias >= 0 ? tensors[alias].data
                                 : hostCopies[i].reserve(cpuDevice(), bytes);
    if (i < operands)
      transfer(host, tensors[i].data, device, originals[i].data, bytes);
  }
  invoke(spec, handler, host, nullptr);
  for (size_t i = operands; i < tensors.size(); ++i)
    transfer(device, originals[i].data, host, tensors[i].data,
             bytesOf(tensors[i]));
}

} // namespace ferrule::runtime
