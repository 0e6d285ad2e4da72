#include "runtime/core/Plugins.h"

#include "ferrule/plugin.h"
#include "runtime/format/PluginFile.h"

#include <mutex>

namespace ferrule::runtime {
namespace {

struct Offered {
  Handler handler;
  std::string path;
};

std::mutex handlersMutex;
std::map<std::string, Offered> handlers;

std::optional<Handler> findLoaded(const std::string &name) {
  std::scoped_lock lock(handlersMutex);
  auto found = handlers.find(name);
  return found == handlers.end() ? std::nullopt
                                 : std::optional(found->second.handler);
}

} // namespace

bool loadPlugin(const std::string &path) {
  format::PluginFile file = valueOrThrow(format::PluginFile::inspect(path));
  if (file.mlirVersion != 0)
    return false;
  auto offers = valueOrThrow(format::offersOf(*valueOrThrow(file.open())),
                             file.refuse("").message);
  std::scoped_lock lock(handlersMutex);
  std::map<std::string, Offered> added;
  for (const FerruleOffer &offer : offers) {
    auto earlier = handlers.find(offer.name);
    const std::string &owner =
        earlier == handlers.end() ? file.path : earlier->second.path;
    if (owner != file.path || added.contains(offer.name))
      throw Error(ErrorCode::InvalidFile,
                  file.refuse(std::string("the handler '") + offer.name +
                              "' is registered already, by '" + owner + "'")
                      .message);
    added[offer.name] = {
        wrapHandler(reinterpret_cast<FerruleHandler>(offer.function), nullptr,
                    static_cast<FerruleMemory>(offer.number)),
        file.path};
  }
  handlers.merge(added);
  return true;
}

std::optional<Handler> findPluginHandler(const CustomCallSpec &spec) {
  if (!findLoaded(spec.name))
    for (const std::string &path : format::pluginsOnPath())
      loadPlugin(path);
  std::optional<Handler> handler = findLoaded(spec.name);
  if (!handler && spec.find(FERRULE_PLUGIN_ATTRIBUTE))
    throw Error(ErrorCode::Unavailable,
                "this executable needs the runtime plugin '" +
                    std::string(spec.string(FERRULE_PLUGIN_ATTRIBUTE)) +
                    "'; give its library to --plugin, FERRULE_PLUGIN_PATH or "
                    "load_plugin");
  return handler;
}

} // namespace ferrule::runtime
