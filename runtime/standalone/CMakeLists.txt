# Builds Ferrule's runtime as Ferrule::Runtime, from the sources that come with a model of the cpp target.
# The first model of a project defines it, and the first for a GPU adds CUDA.
if(NOT TARGET Ferrule::Runtime)
  find_package(Threads REQUIRED)
  file(GLOB sources */*.cpp)
  list(FILTER sources EXCLUDE REGEX "/cuda/[^/]*$")
  add_library(FerruleModelRuntime ${sources})
  add_library(Ferrule::Runtime ALIAS FerruleModelRuntime)
  target_include_directories(FerruleModelRuntime PUBLIC include PRIVATE ..)
  target_compile_features(FerruleModelRuntime PRIVATE cxx_std_20)
  target_compile_options(FerruleModelRuntime PRIVATE $<$<CONFIG:>:-O2>)
  target_link_libraries(FerruleModelRuntime PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  set_target_properties(FerruleModelRuntime PROPERTIES OUTPUT_NAME ferrule_runtime
                        POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
endif()

if(NOT FERRULE_WITH_CUDA OR NOT TARGET FerruleModelRuntime)
  return()
endif()
get_target_property(definitions FerruleModelRuntime COMPILE_DEFINITIONS)
if(FERRULE_WITH_CUDA IN_LIST definitions)
  return()
endif()

# Only headers are needed, since the libraries are opened at run time. CMAKE_INCLUDE_PATH adds places to look.
foreach(header cuda cublasLt cudnn cudnn_frontend)
  find_path(FERRULE_${header}_INCLUDE_DIR ${header}.h PATHS $ENV{CUDA_HOME}/include /usr/local/cuda/include)
  if(FERRULE_${header}_INCLUDE_DIR)
    target_include_directories(FerruleModelRuntime SYSTEM PRIVATE ${FERRULE_${header}_INCLUDE_DIR})
  elseif(NOT header MATCHES cudnn)
    message(FATAL_ERROR "${header}.h was not found. Set CUDA_HOME to a CUDA toolkit.")
  endif()
endforeach()

file(GLOB sources cuda/*.cpp)
if(NOT FERRULE_cudnn_INCLUDE_DIR OR NOT FERRULE_cudnn_frontend_INCLUDE_DIR)
  message(WARNING "cudnn.h or cudnn_frontend.h was not found, so the model's own kernels will do cuDNN's work.")
  list(TRANSFORM sources REPLACE "/cuda/Cudnn\\.cpp$" "/WithoutCudnn.cpp")
endif()
target_sources(FerruleModelRuntime PRIVATE ${sources})
target_include_directories(FerruleModelRuntime PRIVATE ..)
target_compile_definitions(FerruleModelRuntime PRIVATE FERRULE_WITH_CUDA)
# Optimising cuDNN's front end takes minutes, and a replayed graph runs none of it.
set_source_files_properties(cuda/Cudnn.cpp TARGET_DIRECTORY FerruleModelRuntime PROPERTIES COMPILE_OPTIONS -O0)
