# ferrule_add_plugin(NAME SOURCE... [RUNTIME] [PASSES FILE.td] [DIALECT FILE.td])
#
# Builds libNAME.so. With RUNTIME it is a plugin of the runtime, and sees no MLIR. PASSES generates
# FILE.h.inc; DIALECT generates FILE.h.inc, FILE.cpp.inc, FILEDialect.h.inc and FILEDialect.cpp.inc.
#
# The includer sets Ferrule_PLUGIN_INCLUDE_DIRS, and Ferrule_MLIR_PREFIX, where the MLIR that Ferrule was
# built with lies.

function(_ferrule_tablegen target source output flag)
  cmake_path(ABSOLUTE_PATH source)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${target}-generated)
  file(MAKE_DIRECTORY ${folder})
  list(TRANSFORM Ferrule_PLUGIN_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE includes)
  add_custom_command(OUTPUT ${folder}/${output} DEPENDS ${source} DEPFILE ${folder}/${output}.d
    COMMAND ${Ferrule_MLIR_PREFIX}/bin/mlir-tblgen ${flag} ${source} -o ${folder}/${output} -d ${folder}/${output}.d
            -I${CMAKE_CURRENT_SOURCE_DIR} -I${Ferrule_MLIR_PREFIX}/include ${includes}
    VERBATIM)
  target_sources(${target} PRIVATE ${folder}/${output})
  target_include_directories(${target} SYSTEM PRIVATE ${folder})
endfunction()

function(ferrule_add_plugin name)
  cmake_parse_arguments(PARSE_ARGV 1 plugin RUNTIME "PASSES;DIALECT" "")
  if(Ferrule_BUILDS_PLUGINS_IN AND NOT plugin_RUNTIME)
    add_library(${name} OBJECT ${plugin_UNPARSED_ARGUMENTS})
    target_compile_definitions(${name} PRIVATE FERRULE_PLUGIN_BUILT_IN)
    add_dependencies(${name} FerruleCompilerObjects)
    target_link_libraries(FerruleCompiler PRIVATE ${name})
    set_property(GLOBAL APPEND PROPERTY FERRULE_BUILT_IN_PLUGINS ${name})
  else()
    add_library(${name} MODULE ${plugin_UNPARSED_ARGUMENTS})
  endif()
  target_include_directories(${name} SYSTEM PRIVATE ${Ferrule_PLUGIN_INCLUDE_DIRS})
  if(plugin_RUNTIME)
    return()
  endif()

  if(NOT EXISTS ${Ferrule_MLIR_PREFIX}/include/mlir/Pass/Pass.h)
    message(FATAL_ERROR "A plugin of the compiler needs MLIR's headers, and ${Ferrule_MLIR_PREFIX} has none. "
                        "Set Ferrule_MLIR_PREFIX.")
  endif()
  target_include_directories(${name} SYSTEM PRIVATE ${Ferrule_MLIR_PREFIX}/include)
  target_compile_definitions(${name} PRIVATE NDEBUG)
  target_compile_features(${name} PRIVATE cxx_std_20)
  target_compile_options(${name} PRIVATE -fno-exceptions)
  set_target_properties(${name} PROPERTIES CXX_SCAN_FOR_MODULES OFF)
  if(NOT Ferrule_BUILDS_PLUGINS_IN)
    # MLIR comes through Ferrule, whether that links it or holds it, so a process has one copy.
    target_link_options(${name} PRIVATE LINKER:--no-as-needed)
    target_link_libraries(${name} PRIVATE Ferrule::Compiler)
  endif()
  # MLIR knows a trait by the name that the C++ compiler gives its type, and GCC's differ from Clang's.
  if(NOT CMAKE_CXX_COMPILER_ID MATCHES Clang)
    set_target_properties(${name} PROPERTIES CXX_COMPILER_LAUNCHER
                          "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/with-compiler;${Ferrule_MLIR_PREFIX}/bin/clang++")
  endif()

  if(plugin_PASSES)
    cmake_path(GET plugin_PASSES STEM stem)
    _ferrule_tablegen(${name} ${plugin_PASSES} ${stem}.h.inc -gen-pass-decls)
  endif()
  if(plugin_DIALECT)
    cmake_path(GET plugin_DIALECT STEM stem)
    _ferrule_tablegen(${name} ${plugin_DIALECT} ${stem}.h.inc -gen-op-decls)
    _ferrule_tablegen(${name} ${plugin_DIALECT} ${stem}.cpp.inc -gen-op-defs)
    _ferrule_tablegen(${name} ${plugin_DIALECT} ${stem}Dialect.h.inc -gen-dialect-decls)
    _ferrule_tablegen(${name} ${plugin_DIALECT} ${stem}Dialect.cpp.inc -gen-dialect-defs)
  endif()
endfunction()
