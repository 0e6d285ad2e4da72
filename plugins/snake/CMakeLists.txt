cmake_minimum_required(VERSION 3.20)
project(Snake CXX)

find_package(Ferrule REQUIRED)
ferrule_add_plugin(snake Snake.cpp)
