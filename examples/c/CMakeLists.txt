cmake_minimum_required(VERSION 3.20)
project(RunModel LANGUAGES C)

find_package(Ferrule REQUIRED COMPONENTS Runtime)
add_executable(run-model main.c)
target_link_libraries(run-model PRIVATE Ferrule::Runtime)
