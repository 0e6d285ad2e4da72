#include "runtime/api/Libraries.h"

#include "runtime/core/Loader.h"

const char *ferrule_internal_find_library(const char *name) {
  thread_local std::string path;
  path = ferrule::runtime::SharedLibrary::find({name}).path();
  return path.c_str();
}
