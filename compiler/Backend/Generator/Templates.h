// Every template. Generator.cpp lists them by device, in order of preference.

#pragma once

#include "compiler/Backend/Generator/Core/Template.h"

namespace ferrule::generator {

extern const Template depthwise;
extern const Template dynamicUpdateSlice;
extern const Template fourierTransform;
extern const Template mergeSort;
extern const Template scan;
extern const Template scatter;
extern const Template smallLoop;
extern const Template smallSolver;
extern const Template tileProgram;

extern const Template cpuAttention;
extern const Template cpuInterleavedMatmul;
extern const Template cpuMatmul;
extern const Template cpuNarrowWeights;
extern const Template cpuRows;
extern const Template cpuTopK;
extern const Template cpuWinograd;

extern const Template gpuDecodingAttention;
extern const Template gpuFlashAttention;
extern const Template gpuMatrixVector;
extern const Template gpuRows;
extern const Template gpuSplitAttention;
extern const Template hopperAttention;
extern const Template hopperF32Attention;
extern const Template hopperMatmul;
extern const Template plainGpuMatmul;
extern const Template tensorCoreMatmul;

/// Emits a segment with no template in tiles, if it transposes enough for that
/// to pay, and says whether it did.
bool emitTransposingLoop(Job &job);

/// If the segment ends by joining the two parts of complex numbers, emits a
/// loop with whole vectors of each part, and says so.
bool emitInterleavingLoop(Job &job);

/// How an op with no template fuses.
FusionRule elementalFusionRule(Operation *op);

/// A kernel for the job's device, for templates that serve both.
std::unique_ptr<Kernel> createKernel(Job &job, StringRef name);

} // namespace ferrule::generator
