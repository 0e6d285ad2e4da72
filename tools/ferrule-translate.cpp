#include "compiler/Driver/Commands.h"

int main(int argc, char **argv) {
  return ferrule::translateCommand(argc, argv);
}
