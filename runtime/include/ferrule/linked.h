/* How a model that is linked into a program describes itself to the runtime.
 * It is internal: applications call the functions of the model's own header. */

#ifndef FERRULE_LINKED_H
#define FERRULE_LINKED_H

#include "ferrule/ferrule.h"
#include "ferrule/program.h"

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(readability-identifier-naming) */

#define FERRULE_LINKED_VERSION 1

/* A function of the host program, under its symbol in the manifest. */
typedef struct FerruleLinkedFunction {
  const char *symbol;
  FerruleProgramFunction address;
} FerruleLinkedFunction;

typedef struct FerruleLinkedModel {
  /* FERRULE_LINKED_VERSION and sizeof(FerruleRuntimeTable), as compiled. */
  uint64_t version, table_bytes;
  /* The JSON sections of docs/executable-format.md. */
  const char *manifest, *places;
  /* Holds the sections that are in no file. */
  const char *data;
  uint64_t function_count;
  const FerruleLinkedFunction *functions;
} FerruleLinkedModel;

/* As ferrule_load_file. The model's files are in `folder`; if that is null,
 * beside the program or library that holds the model. */
FERRULE_API FerruleStatus ferrule_load_linked(const FerruleLinkedModel *linked,
                                              const char *folder,
                                              FerruleModel **model);

/* Loads and initializes. A failure leaves no model. */
FERRULE_API FerruleStatus ferrule_initialize_linked(
    const FerruleLinkedModel *linked, const char *folder, FerruleModel **model);

/* The `main` of the llvm target: calls the model once, on .npy files. Returns
 * 0, or prints the error and returns 1. */
FERRULE_API int64_t ferrule_run_linked(const FerruleLinkedModel *linked);

/* NOLINTEND(readability-identifier-naming) */

#ifdef __cplusplus
}
#endif

#endif
