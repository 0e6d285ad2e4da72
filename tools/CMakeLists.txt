add_executable(ferrule-run ferrule-run.cpp Profile.cpp TrialData.cpp Trials.cpp)
target_link_libraries(ferrule-run PRIVATE ferrule_runtime FerruleFormat FerruleRuntimeOptions)

if(FERRULE_BUILD_COMPILER)
  foreach(command ferrule-compile ferrule-opt onnx-mlir)
    add_executable(${command} ${command}.cpp)
    target_link_libraries(${command} PRIVATE FerruleCompiler)
  endforeach()
endif()
