// Makes a plugin of one pass. Include it last, in one source file:
//
//   #define PLUGIN_NAME "my-pass"
//   #define PLUGIN_PASS_CLASS createMyPass
//   #include "PassPlugin.h"
//
// PLUGIN_ALIAS may give the pass a second name.

#ifndef FERRULE_PASS_PLUGIN_H
#define FERRULE_PASS_PLUGIN_H

#if !defined(PLUGIN_NAME) || !defined(PLUGIN_PASS_CLASS)
#error "define PLUGIN_NAME and PLUGIN_PASS_CLASS before including PassPlugin.h"
#endif

#include "ferrule/plugin.hpp"
#include "mlir/Pass/PassManager.h"

/// The factory may be overloaded, or give a pointer to a derived class.
static std::unique_ptr<mlir::Pass> createPluginPass() {
  return PLUGIN_PASS_CLASS();
}

#ifdef PLUGIN_ALIAS
FERRULE_PLUGIN(PLUGIN_NAME, ferrule::offerPass<createPluginPass>(PLUGIN_NAME),
               ferrule::offerPass<createPluginPass>(PLUGIN_ALIAS))
#else
FERRULE_PLUGIN(PLUGIN_NAME, ferrule::offerPass<createPluginPass>(PLUGIN_NAME))
#endif

// Triton's names for the same, for a host that has this MLIR. Each gives 0 for
// success and 1 for failure.
#ifndef FERRULE_PLUGIN_BUILT_IN

static bool isPluginPass(const char *name) {
  for (const FerruleOffer *each = listFerruleOffers(); name && each->name;
       ++each)
    if (llvm::StringRef(name) == each->name)
      return true;
  return false;
}

// NOLINTBEGIN(misc-definitions-in-headers): one source file includes this.
extern "C" {

FERRULE_API int tritonAddPluginPass(mlir::PassManager *manager,
                                    const char *name) {
  if (!manager || !isPluginPass(name))
    return 1;
  manager->addPass(createPluginPass());
  return 0;
}

FERRULE_API int tritonRegisterPluginPass(const char *name) {
  if (!isPluginPass(name) || createPluginPass()->getArgument().empty())
    return 1;
  mlir::registerPass(createPluginPass);
  return 0;
}

/// With null `names`, it gives just the count.
FERRULE_API int tritonEnumeratePluginPasses(uint32_t *count,
                                            const char **names) {
  if (!count)
    return 1;
  for (*count = 0; listFerruleOffers()[*count].name; ++*count)
    if (names)
      names[*count] = listFerruleOffers()[*count].name;
  return 0;
}
}
// NOLINTEND(misc-definitions-in-headers)

#endif
#endif
