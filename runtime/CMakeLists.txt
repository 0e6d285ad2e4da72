find_package(Threads REQUIRED)

# What every part of the runtime is built with.
add_library(FerruleRuntimeOptions INTERFACE)
target_include_directories(FerruleRuntimeOptions INTERFACE ${PROJECT_SOURCE_DIR}
                                                           ${CMAKE_CURRENT_SOURCE_DIR}/include)
target_compile_options(FerruleRuntimeOptions INTERFACE -O2 -fvisibility=hidden -fvisibility-inlines-hidden)
target_compile_definitions(FerruleRuntimeOptions INTERFACE FERRULE_VERSION="${PROJECT_VERSION}")

# File formats. The compiler links these too, so they report errors without exceptions.
file(GLOB sources CONFIGURE_DEPENDS format/*.cpp)
add_library(FerruleFormat STATIC ${sources})
target_include_directories(FerruleFormat PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(FerruleFormat PRIVATE $<BUILD_INTERFACE:FerruleRuntimeOptions>)

# The runtime's insides, which unit tests link. A device's folder adds its sources to this target.
file(GLOB sources CONFIGURE_DEPENDS core/*.cpp cpu/*.cpp handlers/*.cpp)
add_library(FerruleRuntimeCore STATIC ${sources})
target_link_libraries(FerruleRuntimeCore PUBLIC FerruleRuntimeOptions FerruleFormat Threads::Threads
                                                ${CMAKE_DL_LIBS})
option(FERRULE_CPU_ONLY "Leave CUDA out of a runtime that is built without the compiler" OFF)
if(FERRULE_BUILD_COMPILER OR NOT FERRULE_CPU_ONLY)
  add_subdirectory(cuda)
  target_compile_definitions(FerruleRuntimeCore PRIVATE FERRULE_WITH_CUDA)
  set_property(GLOBAL APPEND PROPERTY FERRULE_FEATURES cuda)
  include(tensorrt/Feature.cmake)
  ferrule_add_tensorrt(FerruleRuntimeCore)
endif()

# The library that applications link. It exports the C API alone, and is never unloaded because its
# workers outlive any model.
file(GLOB sources CONFIGURE_DEPENDS api/*.cpp onnx_mlir/*.cpp)
add_library(ferrule_runtime SHARED ${sources})
target_include_directories(ferrule_runtime PUBLIC include)
target_link_libraries(ferrule_runtime PRIVATE FerruleRuntimeCore)
target_link_options(ferrule_runtime PRIVATE LINKER:--gc-sections LINKER:-z,nodelete
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map)
