/* A program written for ONNX-MLIR, for a model that gives relu(x + [1, -2, 3])
 * and the sum of x, where x is f32[?, 3]. */

#include <OnnxMlirRuntime.h>
#include <errno.h>

#ifdef __cplusplus
extern "C" {
#endif
OMTensorList *run_main_graph(OMTensorList *);
#ifdef __cplusplus
}
#endif

static void run(OMTensor *x) {
  OMTensorList *inputs = omTensorListCreate(&x, 1);
  errno = 0;
  OMTensorList *outputs = run_main_graph(inputs);
  omTensorListDestroy(inputs);
  if (!outputs) {
    printf("refused%s\n", errno == EINVAL ? " with EINVAL" : "");
    return;
  }
  OMTensor *y = omTensorListGetOmtByIndex(outputs, 0);
  omTensorPrint("%s %d%e unseen", y);
  printf(" of %ld bytes, stride %ld;", (long)omTensorGetBufferSize(y),
         (long)omTensorGetStrides(y)[0]);

  /* A result's memory can be taken over. */
  OMTensor *total = omTensorListGetOmtArray(outputs)[1];
  float *value = (float *)omTensorGetAllocatedPtr(total);
  omTensorSetOwning(total, 0);
  omTensorListDestroy(outputs);
  printf(" %g\n", *value);
  free(value);
}

int main(void) {
  int64_t count = 0;
  const char *const *names = omQueryEntryPoints(&count);
  printf("%ld %s %d\n", (long)count, names[0], !names[1]);
  printf("%d %d\n", !omInputSignature(names[0]), !omOutputSignature("other"));

  float data[] = {0, 1, 2, 3, 4, 5};
  int64_t shape[] = {2, 3}, columnMajor[] = {1, 2}, wrong[] = {3, 2},
          empty[] = {0, 3};
  run(omTensorCreate(data, shape, 2, ONNX_TYPE_FLOAT));
  OMTensor *strided = omTensorCreate(data, shape, 2, ONNX_TYPE_FLOAT);
  omTensorSetStrides(strided, columnMajor);
  run(strided);
  run(omTensorCreateEmpty(empty, 2, ONNX_TYPE_FLOAT));

  run(omTensorCreate(data, wrong, 2, ONNX_TYPE_FLOAT));
  run(omTensorCreate(data, shape, 2, ONNX_TYPE_INT32));
  run(omTensorCreate(data, shape, 2, ONNX_TYPE_STRING));
  run(omTensorCreate(NULL, shape, 2, ONNX_TYPE_FLOAT));
  run(omTensorCreate(data, NULL, 2, ONNX_TYPE_FLOAT));
  return run_main_graph(NULL) || omTensorGetRank(NULL);
}
