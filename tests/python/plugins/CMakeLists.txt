# Plugins that go wrong.
cmake_minimum_required(VERSION 3.20)
project(FaultyPlugins C CXX)

find_package(Ferrule REQUIRED)
ferrule_add_plugin(vandal Vandal.cpp)

foreach(fault OTHER_API OTHER_MLIR TRITONS NO_PLUGIN MISSING_SYMBOL TAKEN_PASS TAKEN_DIALECT TAKEN_BACKEND MIXED)
  ferrule_add_plugin(${fault} faulty.c RUNTIME)
  target_compile_definitions(${fault} PRIVATE ${fault})
endforeach()
