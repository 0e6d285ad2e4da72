/* Prints the nanoseconds that a call of x + x on f32[4] takes: first into the
 * caller's buffer, then with a result that the runtime provides. */

#include <ferrule/ferrule.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { Rounds = 21, Calls = 20000 };

static void require(int holds, const char *problem) {
  if (!holds) {
    fprintf(stderr, "%s\n", problem ? problem : ferrule_last_error());
    exit(1);
  }
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e9 + time.tv_nsec;
}

static int ascending(const void *a, const void *b) {
  double difference = *(const double *)a - *(const double *)b;
  return (difference > 0) - (difference < 0);
}

static double median(FerruleModel *model, int ownBuffer) {
  int64_t size = 4;
  float x[4] = {0}, y[4];
  FerruleTensor input = {"f32", 1, &size, x};
  double times[Rounds];
  for (int round = 0; round < Rounds; ++round) {
    double start = now();
    for (int call = 0; call < Calls; ++call) {
      FerruleTensor output = {"f32", 1, &size, ownBuffer ? y : NULL};
      x[call % 4] = call;
      require(!ferrule_call(model, 0, &input, 1, &output, 1, NULL), NULL);
      require(((float *)output.data)[call % 4] == 2 * call, "a wrong answer");
      ferrule_release(&output);
    }
    times[round] = (now() - start) / Calls;
  }
  qsort(times, Rounds, sizeof *times, ascending);
  return times[Rounds / 2];
}

int main(int argc, char **argv) {
  FerruleModel *model = NULL;
  require(argc == 2, "usage: overhead EXECUTABLE");
  require(!ferrule_load_file(argv[1], &model), NULL);
  require(!ferrule_initialize(model, 0), NULL);
  printf("%g\n", median(model, 1));
  printf("%g\n", median(model, 0));
  ferrule_destroy(model);
  return 0;
}
