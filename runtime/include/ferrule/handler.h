/* Functions of your own that a program calls through `stablehlo.custom_call`.
 * docs/custom-calls.md shows one in use. */

#ifndef FERRULE_HANDLER_H
#define FERRULE_HANDLER_H

#include "ferrule/ferrule.h"

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(readability-identifier-naming) */

/* An entry of the call's `backend_config`, in host memory. A number has rank 0.
 * Text has the type "string" and rank 1, and a zero follows its bytes. */
typedef struct FerruleAttribute {
  const char *name;
  FerruleTensor value;
} FerruleAttribute;

/* Valid until the handler returns. Fields may be added at the end. */
typedef struct FerruleCustomCall {
  const char *name;
  size_t operand_count, result_count, attribute_count;
  /* The handler reads the operands and writes the results. A result that
   * aliases an operand has that operand's `data`. */
  const FerruleTensor *operands, *results;
  const FerruleAttribute *attributes;
  /* The CUstream on which to enqueue work on device memory. */
  void *stream;
  /* Makes the model's call fail with this message, once the handler returns. */
  void (*fail)(const struct FerruleCustomCall *call, const char *message);
} FerruleCustomCall;

typedef enum FerruleMemory {
  /* All earlier work has finished, and the tensors are in the host's memory. */
  FERRULE_HOST_MEMORY = 0,
  /* The tensors are on the model's device. On a GPU, earlier work may still be
   * running on the stream. */
  FERRULE_DEVICE_MEMORY = 1
} FerruleMemory;

/* Runs on the thread that called the model, so on several at once if they do.
 */
typedef void (*FerruleHandler)(const FerruleCustomCall *call, void *data);

/* Says what runs the custom calls of that name, before the model is
 * initialized. `data` must outlive the model. A name that the model never calls
 * is accepted. */
FERRULE_API FerruleStatus ferrule_bind_handler(FerruleModel *model,
                                               const char *name,
                                               FerruleHandler handler,
                                               void *data,
                                               FerruleMemory memory);

/* NOLINTEND(readability-identifier-naming) */

#ifdef __cplusplus
}
#endif

#endif
