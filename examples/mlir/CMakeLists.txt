cmake_minimum_required(VERSION 3.20)
project(AnotherMlirProject LANGUAGES C CXX)

find_package(Ferrule REQUIRED COMPONENTS Generator Host TensorRT)

# The generator alone: its kernel is linked into a C program that has no Ferrule in it.
add_executable(make-kernel make-kernel.cpp)
target_link_libraries(make-kernel PRIVATE Ferrule::Generator)
add_custom_command(OUTPUT kernel.o kernel.h COMMAND make-kernel kernel.o kernel.h DEPENDS make-kernel)
add_executable(call-kernel call-kernel.c kernel.o kernel.h)
target_include_directories(call-kernel PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

# The host dialect alone: a program of this project's making, written for any host target.
add_executable(make-host-program make-host-program.cpp)
target_link_libraries(make-host-program PRIVATE Ferrule::Host)

# The tensorrt dialect, its passes and its translation alone.
add_executable(make-engine make-engine.cpp)
target_link_libraries(make-engine PRIVATE Ferrule::TensorRT)
