#pragma once

#include "compiler/Dialect/TritonGpu/TritonGpuOps.h"

#include "compiler/Dialect/TritonNvidia/TritonNvidiaDialect.h.inc"

#define GET_OP_CLASSES
#include "compiler/Dialect/TritonNvidia/TritonNvidiaOps.h.inc"
