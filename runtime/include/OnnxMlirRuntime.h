/* ONNX-MLIR's C interface, for the libraries and objects that `onnx-mlir`
 * writes. docs/onnx-mlir.md shows it in use.
 *
 * A function that fails sets errno, and returns null or 0. */

#ifndef FERRULE_ONNX_MLIR_RUNTIME_H
#define FERRULE_ONNX_MLIR_RUNTIME_H

/* Programs written for ONNX-MLIR count on these being included. */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/* NOLINTBEGIN(readability-identifier-naming) */

/* An element narrower than a byte takes a byte. */
typedef enum OM_DATA_TYPE {
  ONNX_TYPE_UNDEFINED,
  ONNX_TYPE_FLOAT,
  ONNX_TYPE_UINT8,
  ONNX_TYPE_INT8,
  ONNX_TYPE_UINT16,
  ONNX_TYPE_INT16,
  ONNX_TYPE_INT32,
  ONNX_TYPE_INT64,
  ONNX_TYPE_STRING,
  ONNX_TYPE_BOOL,
  ONNX_TYPE_FLOAT16,
  ONNX_TYPE_DOUBLE,
  ONNX_TYPE_UINT32,
  ONNX_TYPE_UINT64,
  ONNX_TYPE_COMPLEX64,
  ONNX_TYPE_COMPLEX128,
  ONNX_TYPE_BFLOAT16,
  ONNX_TYPE_FLOAT8E4M3FN,
  ONNX_TYPE_FLOAT8E4M3FNUZ,
  ONNX_TYPE_FLOAT8E5M2,
  ONNX_TYPE_UINT4,
  ONNX_TYPE_INT4
} OM_DATA_TYPE;

/* NOLINTEND(readability-identifier-naming) */

typedef struct OMTensor OMTensor;
typedef struct OMTensorList OMTensorList;

/* ---- Tensors ---- */

/* The shape is copied, and the data is not. A tensor that owns its data passes
 * it to `free` when it is destroyed. */
OMTensor *omTensorCreate(void *data, const int64_t *shape, int64_t rank,
                         OM_DATA_TYPE type);
OMTensor *omTensorCreateWithOwnership(void *data, const int64_t *shape,
                                      int64_t rank, OM_DATA_TYPE type,
                                      int64_t owning);
OMTensor *omTensorCreateEmpty(const int64_t *shape, int64_t rank,
                              OM_DATA_TYPE type);
void omTensorDestroy(OMTensor *tensor);

void *omTensorGetDataPtr(const OMTensor *tensor);
void *omTensorGetAllocatedPtr(const OMTensor *tensor);
int64_t omTensorGetRank(const OMTensor *tensor);
int64_t omTensorGetNumElems(const OMTensor *tensor);
int64_t omTensorGetBufferSize(const OMTensor *tensor);

const int64_t *omTensorGetShape(const OMTensor *tensor);
/* Also makes the strides those of a dense, row-major array. */
void omTensorSetShape(OMTensor *tensor, const int64_t *shape);
/* In elements. */
const int64_t *omTensorGetStrides(const OMTensor *tensor);
void omTensorSetStrides(OMTensor *tensor, const int64_t *strides);
void omTensorSetStridesWithPyArrayStrides(OMTensor *tensor,
                                          const int64_t *stridesInBytes);
OM_DATA_TYPE omTensorGetDataType(const OMTensor *tensor);
void omTensorSetDataType(OMTensor *tensor, OM_DATA_TYPE type);
int64_t omTensorGetOwning(const OMTensor *tensor);
void omTensorSetOwning(OMTensor *tensor, int64_t owning);

/* Prints the message, with the tensor's type for %t, its type and shape for %s
 * and its elements for %d. %e ends it. */
void omTensorPrint(const char *message, const OMTensor *tensor);

/* ---- Lists ---- */

/* The array is copied. */
OMTensorList *omTensorListCreate(OMTensor **tensors, int64_t count);
/* Destroys the tensors too. */
void omTensorListDestroy(OMTensorList *list);
void omTensorListDestroyShallow(OMTensorList *list);
OMTensor **omTensorListGetOmtArray(const OMTensorList *list);
int64_t omTensorListGetSize(const OMTensorList *list);
OMTensor *omTensorListGetOmtByIndex(const OMTensorList *list, int64_t index);

/* ---- What each model has ----
 *
 * It also has `OMTensorList *run_main_graph(OMTensorList *inputs)`, which a
 * program declares for itself. Any number of threads may call that at once. */

/* A list of names that ends with null. `count` may be null. */
const char *const *omQueryEntryPoints(int64_t *count);
/* JSON: [{"type": "f32", "dims": [-1, 8], "name": "x"}]. */
const char *omInputSignature(const char *entryPoint);
const char *omOutputSignature(const char *entryPoint);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
