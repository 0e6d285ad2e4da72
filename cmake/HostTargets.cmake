# What the compiler copies into its outputs. It looks for these in lib/ and share/ferrule/, beside its own library.
set(share ${PROJECT_BINARY_DIR}/share/ferrule)
set(runtime ${PROJECT_SOURCE_DIR}/runtime)

# The cpp target comes with the runtime's sources.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${runtime} runtime/*.cpp runtime/*.h runtime/*.hpp runtime/*.cmake)
list(FILTER sources EXCLUDE REGEX "^(java|onnx_mlir|standalone)/|/OnnxMlir|/Probe\\.")
list(TRANSFORM sources PREPEND ${runtime}/ OUTPUT_VARIABLE paths)
set(standalone ${runtime}/standalone/CMakeLists.txt ${runtime}/standalone/WithoutCudnn.cpp)
add_custom_command(OUTPUT ${share}/runtime/CMakeLists.txt DEPENDS ${paths} ${standalone}
  COMMAND rm -rf ${share}/runtime
  COMMAND install -D -m 644 -t ${share}/runtime ${standalone}
  COMMAND cp --parents -t ${share}/runtime ${sources}
  WORKING_DIRECTORY ${runtime} COMMENT "Copying the runtime's sources" VERBATIM)
add_custom_target(host-target-files ALL DEPENDS ${share}/runtime/CMakeLists.txt)
add_dependencies(host-target-files ferrule_runtime)
install(DIRECTORY ${share} DESTINATION share COMPONENT Compiler)

# A jar comes with the Java classes and their native half.
find_package(Java 11 QUIET COMPONENTS Development)
if(Java_FOUND)
  file(REAL_PATH ${Java_JAVAC_EXECUTABLE} javac)
  cmake_path(SET jdk_include NORMALIZE ${javac}/../../include)
  add_library(ferrule_jni MODULE runtime/java/Jni.cpp)
  target_include_directories(ferrule_jni SYSTEM PRIVATE ${jdk_include} ${jdk_include}/linux)
  target_link_libraries(ferrule_jni PRIVATE ferrule_runtime FerruleFormat FerruleRuntimeOptions ${CMAKE_DL_LIBS})
  target_link_options(ferrule_jni PRIVATE -s LINKER:--gc-sections)
  set_target_properties(ferrule_jni PROPERTIES INSTALL_RPATH $ORIGIN BUILD_WITH_INSTALL_RPATH ON)
  install(TARGETS ferrule_jni DESTINATION lib COMPONENT Compiler)

  file(GLOB sources CONFIGURE_DEPENDS runtime/java/ferrule/*.java)
  add_custom_command(OUTPUT ${share}/java/ferrule/Model.class DEPENDS ${sources}
    COMMAND rm -rf ${share}/java
    COMMAND ${javac} --release 11 -Xlint:all -Werror -d ${share}/java ${sources}
    COMMENT "Compiling the Java classes" VERBATIM)
  add_custom_target(java-classes DEPENDS ${share}/java/ferrule/Model.class)
  add_dependencies(host-target-files java-classes ferrule_jni)
else()
  message(STATUS "The jni target needs a JDK to be built; this compiler will refuse it")
endif()

if(TARGET bundle)
  add_custom_target(bundled-host-target-files
    COMMAND rm -rf ${bundle}/share/ferrule
    COMMAND ${CMAKE_COMMAND} -E copy_directory ${share} ${bundle}/share/ferrule
    COMMAND ${CMAKE_COMMAND} -E copy_directory ${runtime}/include ${bundle}/include
    COMMAND "$<$<BOOL:${Java_FOUND}>:install;-Dt;${bundle}/lib;${PROJECT_BINARY_DIR}/lib/libferrule_jni.so>"
    COMMAND_EXPAND_LISTS VERBATIM)
  add_dependencies(bundled-host-target-files host-target-files)
  add_dependencies(bundle bundled-host-target-files)
endif()
