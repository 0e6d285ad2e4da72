cmake_minimum_required(VERSION 3.20)
project(LoopSplit CXX)

find_package(Ferrule REQUIRED)
ferrule_add_plugin(loop-split LoopSplit.cpp Pieces.cpp PASSES Passes.td)
