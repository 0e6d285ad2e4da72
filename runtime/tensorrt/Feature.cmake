# Adds the feature `tensorrt` to a runtime that has CUDA, if TensorRT_ROOT names an SDK. Only its headers are
# needed, since the library is opened at run time.
function(ferrule_add_tensorrt target)
  if(NOT TensorRT_ROOT)
    set(TensorRT_ROOT $ENV{TensorRT_ROOT})
  endif()
  if(NOT TensorRT_ROOT)
    return()
  endif()
  find_path(headers NvInferRuntime.h HINTS ${TensorRT_ROOT} PATH_SUFFIXES include include/${CMAKE_LIBRARY_ARCHITECTURE}
            NO_DEFAULT_PATH NO_CACHE)
  if(NOT headers)
    message(FATAL_ERROR "TensorRT_ROOT must name an SDK that has include/NvInferRuntime.h; got ${TensorRT_ROOT}")
  endif()
  cmake_path(GET CMAKE_CURRENT_FUNCTION_LIST_DIR PARENT_PATH runtime)
  target_sources(${target} PRIVATE ${runtime}/tensorrt/Engine.cpp)
  set_source_files_properties(${runtime}/tensorrt/Engine.cpp TARGET_DIRECTORY ${target}
                              PROPERTIES COMPILE_OPTIONS "-isystem;${headers}")
  set_source_files_properties(${runtime}/handlers/Engines.cpp TARGET_DIRECTORY ${target}
                              PROPERTIES COMPILE_DEFINITIONS FERRULE_WITH_TENSORRT)
  set_property(GLOBAL APPEND PROPERTY FERRULE_FEATURES tensorrt)
endfunction()
