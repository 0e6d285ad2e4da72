cmake_minimum_required(VERSION 3.20)
project(OpenBlasBackend C CXX)

find_package(Ferrule REQUIRED)
ferrule_add_plugin(openblas-backend Backend.cpp)

find_library(OPENBLAS_LIBRARY openblas REQUIRED)
find_path(OPENBLAS_INCLUDE_DIR cblas.h PATH_SUFFIXES openblas REQUIRED)
ferrule_add_plugin(openblas-runtime runtime.c RUNTIME)
target_include_directories(openblas-runtime SYSTEM PRIVATE ${OPENBLAS_INCLUDE_DIR})
target_link_libraries(openblas-runtime PRIVATE ${OPENBLAS_LIBRARY})
