# These programs are built only when they are named, so that the product builds quickly.
find_package(GTest)
if(NOT GTest_FOUND)
  return()
endif()

# Hand-written programs, so that the runtime is tested without the compiler.
add_library(FerruleTestPrograms MODULE EXCLUDE_FROM_ALL runtime/programs/Programs.c)
target_include_directories(FerruleTestPrograms PRIVATE ${PROJECT_SOURCE_DIR}/runtime/include)

file(GLOB sources CONFIGURE_DEPENDS runtime/*.cpp)
add_executable(ferrule-unit-tests EXCLUDE_FROM_ALL ${sources})
target_link_libraries(ferrule-unit-tests PRIVATE ferrule_runtime FerruleRuntimeCore GTest::gtest_main)
target_compile_definitions(ferrule-unit-tests PRIVATE TEST_PROGRAMS="$<TARGET_FILE:FerruleTestPrograms>")
# Optimising the tests would triple their build time. This follows the runtime's own -O2.
set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS -O0)
add_dependencies(ferrule-unit-tests FerruleTestPrograms)

file(GLOB sources CONFIGURE_DEPENDS compiler/*.cpp)
if(FERRULE_BUILD_COMPILER AND sources)
  add_executable(ferrule-compiler-tests EXCLUDE_FROM_ALL ${sources})
  target_link_libraries(ferrule-compiler-tests PRIVATE FerruleCompiler FerruleFormat ferrule_runtime GTest::gtest_main)
endif()
