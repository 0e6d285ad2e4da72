/* What a plugin exports. docs/plugins.md describes plugins, and
 * ferrule/plugin.hpp writes these structures for the compiler's. */

#ifndef FERRULE_PLUGIN_H
#define FERRULE_PLUGIN_H

#include "ferrule/handler.h"

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(readability-identifier-naming) */

/* It changes with these structures, and with the C++ classes that they name. */
#define FERRULE_PLUGIN_API_VERSION 1

/* Each says what the offer's `function` is. */
typedef enum FerruleOfferKind {
  /* Ends a list. */
  FERRULE_OFFER_END = 0,
  /* mlir::Pass *(), which the caller then owns. */
  FERRULE_OFFER_PASS = 1,
  /* void(mlir::DialectRegistry &) */
  FERRULE_OFFER_DIALECT = 2,
  /* ferrule::Backend *(), which the caller then owns. */
  FERRULE_OFFER_BACKEND = 3,
  /* mlir::Value(mlir::OpBuilder &, mlir::Location, mlir::ValueRange) */
  FERRULE_OFFER_OP = 4,
  /* A FerruleHandler. It is all that a plugin of the runtime offers. */
  FERRULE_OFFER_HANDLER = 5
} FerruleOfferKind;

typedef struct FerruleOffer {
  FerruleOfferKind kind;
  const char *name;
  void (*function)(void);
  /* May be null. */
  const char *description;
  /* For a pass of the default pipeline: "before=import", "after=graph" or
   * "replace=plan". Otherwise null. */
  const char *place;
  /* How many operands an op has, or a handler's FerruleMemory. */
  uint32_t number;
} FerruleOffer;

typedef struct FerrulePlugin {
  /* These two come first in every version. They are read from the file, so
   * that no code runs from a library that does not fit. */
  uint32_t api_version;
  /* 2201 for MLIR 22.1, or 0 for a plugin of the runtime. */
  uint32_t mlir_version;
  const char *name;
  /* Gives a list that lasts as long as the process. */
  const FerruleOffer *(*offers)(void);
} FerrulePlugin;

/* The entry point, which a plugin defines with a constant initializer. */
FERRULE_API extern const FerrulePlugin ferrule_plugin;

/* On a custom call: the name of the runtime's plugin that has its handler. */
#define FERRULE_PLUGIN_ATTRIBUTE "ferrule.plugin"

/* Gives a plugin's handlers to every model that this process initializes from
 * now on. Loading a library again does nothing. */
FERRULE_API FerruleStatus ferrule_load_plugin(const char *path);

/* NOLINTEND(readability-identifier-naming) */

#ifdef __cplusplus
}
#endif

#endif
