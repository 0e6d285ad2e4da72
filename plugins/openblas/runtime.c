/* The runtime half of the OpenBLAS backend. It needs no MLIR. */

#include <cblas.h>
#include <ferrule/plugin.h>
#include <limits.h>
#include <string.h>

/* [batch, m, k] times [batch, k, n], in f32 or f64. */
static void gemm(const FerruleCustomCall *call, void *unused) {
  const FerruleTensor *a = &call->operands[0], *b = &call->operands[1];
  const FerruleTensor *c = &call->results[0];
  int64_t m = c->shape[1], n = c->shape[2], k = a->shape[2];
  if (m > INT_MAX || n > INT_MAX || k > INT_MAX) {
    call->fail(call, "a size exceeds OpenBLAS's 32 bits");
    return;
  }
  /* BLAS wants a stride of at least 1, even for rows with no elements. */
  int strideOfA = k > 0 ? (int)k : 1;
  for (int64_t i = 0; i < c->shape[0] && m > 0 && n > 0; ++i) {
    if (strcmp(c->type, "f32") == 0)
      cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, (int)m, (int)n,
                  (int)k, 1, (const float *)a->data + i * m * k, strideOfA,
                  (const float *)b->data + i * k * n, (int)n, 0,
                  (float *)c->data + i * m * n, (int)n);
    else
      cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, (int)m, (int)n,
                  (int)k, 1, (const double *)a->data + i * m * k, strideOfA,
                  (const double *)b->data + i * k * n, (int)n, 0,
                  (double *)c->data + i * m * n, (int)n);
  }
}

static const FerruleOffer *listOffers(void) {
  static const FerruleOffer offers[] = {
      {.kind = FERRULE_OFFER_HANDLER,
       .name = "openblas.gemm",
       .function = (void (*)(void))gemm,
       .description = "Batches of matrix products",
       .number = FERRULE_HOST_MEMORY},
      {.kind = FERRULE_OFFER_END}};
  return offers;
}

const FerrulePlugin ferrule_plugin = {FERRULE_PLUGIN_API_VERSION, 0, "openblas",
                                      listOffers};
