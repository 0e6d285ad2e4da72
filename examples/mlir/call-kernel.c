/* Calls the kernel that make-kernel wrote: x * y + y. */

#include "kernel.h"

#include <stdint.h>
#include <stdio.h>

void KERNEL(const int64_t *words, int64_t first, int64_t end, void *scratch);

int main(void) {
  float x[] = {0, 1, 2, 3, 4}, y[] = {10, 20, 30, 40, 50}, result[5];
  _Alignas(64) char scratch[SCRATCH + 1];
  KERNEL((int64_t[]){(intptr_t)x, (intptr_t)y, (intptr_t)result}, 0, TASKS,
         scratch);
  for (int i = 0; i < 5; ++i)
    printf("%g\n", result[i]);
}
