cmake_minimum_required(VERSION 3.20)
project(Polynomial CXX)

find_package(Ferrule REQUIRED)
ferrule_add_plugin(polynomial Polynomial.cpp DIALECT PolyOps.td)
