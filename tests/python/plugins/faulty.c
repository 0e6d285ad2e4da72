/* A library with the one fault that a macro names. */

#include <ferrule/plugin.h>
#include <stdlib.h>

/* These must be refused from the file alone. */
#if defined(OTHER_API) || defined(OTHER_MLIR) || defined(TRITONS) ||           \
    defined(NO_PLUGIN)
__attribute__((constructor)) static void onLoad(void) { abort(); }
#endif

#if defined(TRITONS)
int tritonEnumeratePluginPasses(void) { return 0; }
#elif !defined(NO_PLUGIN)

#ifdef MISSING_SYMBOL
void absentFunction(void);
#else
#define absentFunction abort
#endif

static const FerruleOffer *listOffers(void) {
  static const FerruleOffer offers[] = {
#if defined(TAKEN_PASS)
      {FERRULE_OFFER_PASS, "cse", absentFunction},
#elif defined(TAKEN_DIALECT)
      {FERRULE_OFFER_DIALECT, "linalg", absentFunction},
#elif defined(TAKEN_BACKEND)
      {FERRULE_OFFER_BACKEND, "generator", absentFunction},
#else
      {FERRULE_OFFER_HANDLER, "handler", absentFunction},
#endif
      {FERRULE_OFFER_END}};
  return offers;
}

#if defined(OTHER_API)
const FerrulePlugin ferrule_plugin = {99, 2201, "faulty", listOffers};
#elif defined(OTHER_MLIR)
const FerrulePlugin ferrule_plugin = {FERRULE_PLUGIN_API_VERSION, 2101,
                                      "faulty", listOffers};
#else
const FerrulePlugin ferrule_plugin = {FERRULE_PLUGIN_API_VERSION, 2201,
                                      "faulty", listOffers};
#endif

#endif
