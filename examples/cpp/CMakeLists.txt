cmake_minimum_required(VERSION 3.20)
project(CompileAndRun LANGUAGES CXX)

find_package(Ferrule REQUIRED COMPONENTS Compiler Runtime)
add_executable(compile-and-run main.cpp)
target_link_libraries(compile-and-run PRIVATE Ferrule::Compiler Ferrule::Runtime)
