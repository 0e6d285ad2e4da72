# Each folder of FERRULE_PLUGIN_DIRS is a plugin's own project, unchanged. Here its find_package(Ferrule)
# finds nothing to do, and its ferrule_add_plugin() links it into the compiler.
set(FERRULE_PLUGIN_DIRS "" CACHE STRING "The folders of plugins to build into the compiler")

set(Ferrule_BUILDS_PLUGINS_IN ON)
set(Ferrule_PLUGIN_INCLUDE_DIRS ${PROJECT_SOURCE_DIR}/compiler/include ${PROJECT_SOURCE_DIR}/runtime/include
                                ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
include(${CMAKE_CURRENT_LIST_DIR}/FerrulePlugin.cmake)
file(WRITE ${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}/FerruleConfig.cmake "")
file(WRITE ${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}/FerruleConfigVersion.cmake "set(PACKAGE_VERSION_COMPATIBLE TRUE)")

foreach(folder IN LISTS FERRULE_PLUGIN_DIRS)
  file(REAL_PATH ${folder} folder)
  cmake_path(GET folder FILENAME name)
  add_subdirectory(${folder} plugins/${name})
endforeach()
