#pragma once

#include "compiler/Dialect/Triton/TritonOps.h"

#include "compiler/Dialect/TritonGpu/TritonGpuDialect.h.inc"

#define GET_ATTRDEF_CLASSES
#include "compiler/Dialect/TritonGpu/TritonGpuAttributes.h.inc"

#define GET_TYPEDEF_CLASSES
#include "compiler/Dialect/TritonGpu/TritonGpuTypes.h.inc"

#define GET_OP_CLASSES
#include "compiler/Dialect/TritonGpu/TritonGpuOps.h.inc"
