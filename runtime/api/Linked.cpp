// Loads a model whose code is already in the process.

#include "ferrule/linked.h"
#include "runtime/api/Boundary.h"
#include "runtime/format/Places.h"

#include <climits>

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

using namespace ferrule;
using namespace ferrule::runtime;

namespace {

/// The folder of the program or library that holds an address. Code that was
/// compiled in memory has none, and gets the working directory.
std::string folderHolding(const void *address) {
  Dl_info symbol{};
  void *map = nullptr;
  if (!dladdr1(address, &symbol, &map, RTLD_DL_LINKMAP))
    return ".";
  std::string path = static_cast<link_map *>(map)->l_name;
  if (path.empty()) {
    path.resize(PATH_MAX);
    path.resize(std::max<ssize_t>(
        readlink("/proc/self/exe", path.data(), path.size()), 0));
  }
  return format::folderOf(path);
}

std::unique_ptr<FerruleModel> load(const FerruleLinkedModel &linked,
                                   const char *folder) {
  if (linked.version != FERRULE_LINKED_VERSION ||
      linked.table_bytes > sizeof(FerruleRuntimeTable))
    throw Error(ErrorCode::InvalidFile,
                "the model was compiled for a later runtime than this one");
  format::Container container;
  container.add({"manifest", linked.manifest});
  valueOrThrow(
      format::addPlacedSections(container, linked.places, linked.data,
                                folder ? folder : folderHolding(&linked)));
  return std::make_unique<FerruleModel>(
      std::move(container), std::span(linked.functions, linked.function_count));
}

} // namespace

FerruleStatus ferrule_load_linked(const FerruleLinkedModel *linked,
                                  const char *folder, FerruleModel **model) {
  return guard([&] {
    *given(model, "model") = nullptr;
    *model = load(*given(linked, "linked"), folder).release();
  });
}

FerruleStatus ferrule_initialize_linked(const FerruleLinkedModel *linked,
                                        const char *folder,
                                        FerruleModel **model) {
  return guard([&] {
    *given(model, "model") = nullptr;
    auto loaded = load(*given(linked, "linked"), folder);
    loaded->initialize(0);
    *model = loaded.release();
  });
}
