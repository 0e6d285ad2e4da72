/* Runs an executable, with the runtime alone:
 *
 *   ferrule-compile examples/model.mlir -o model.fexe
 *   run-model model.fexe */

#include <ferrule/ferrule.h>
#include <stdio.h>

int main(int argc, char **argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: %s EXECUTABLE\n", argv[0]);
    return 2;
  }
  float x[2][3] = {{1, 2, 3}, {4, 5, 6}};
  float w[3][2] = {{1, 4}, {0, 0}, {1, -2}};
  float y[2][2];
  FerruleTensor inputs[] = {{"f32", 2, (int64_t[]){2, 3}, x},
                            {"f32", 2, (int64_t[]){3, 2}, w}};
  FerruleTensor output = {"f32", 2, (int64_t[]){2, 2}, y};

  FerruleModel *model = NULL;
  int failed = ferrule_load_file(argv[1], &model) ||
               ferrule_initialize(model, 0) ||
               ferrule_call(model, 0, inputs, 2, &output, 1, NULL);
  if (failed)
    fprintf(stderr, "%s\n", ferrule_last_error());
  else
    printf("%g %g\n%g %g\n", y[0][0], y[0][1], y[1][0], y[1][1]);
  ferrule_destroy(model);
  return failed;
}
