// An executable's manifest. docs/executable-format.md explains each field.

#pragma once

#include "runtime/core/CustomCallSpec.h"
#include "runtime/format/Tensor.h"

#include <array>
#include <limits>

namespace ferrule::runtime {

using format::ElementType;

struct Symbol {
  int64_t min = 0, max = std::numeric_limits<int64_t>::max();
};

/// An input, an output or a weight.
struct TensorSpec {
  static constexpr int64_t dynamic = -1;
  /// A dimension of an input that is `times` a symbol.
  struct Multiple {
    size_t axis, symbol;
    int64_t times;
  };

  std::string name;
  int64_t position = -1;
  const ElementType *type = nullptr;
  std::vector<int64_t> shape;
  std::vector<Multiple> multiples;
  /// Outputs only; -1 for none.
  int64_t donor = -1;
  /// Weights only.
  bool retained = true;
};

struct EntryPoint {
  std::string name, symbol;
  std::vector<Symbol> symbols;
  std::vector<TensorSpec> inputs, outputs;
};

/// Describes a kernel's argument to the bulk tensor copy engine. Lists have the
/// innermost dimension first.
struct TensorMap {
  static constexpr size_t maxRank = 5;

  /// A number, unless it names one of the launch's words.
  struct Quantity {
    int64_t number = 0;
    std::optional<int64_t> word;
  };

  int64_t word = 0, elementBytes = 0, swizzle = 0;
  Quantity offsetBytes;
  std::vector<Quantity> sizes, strideBytes;
  std::vector<int64_t> box;
  /// For each spatial dimension, if the engine gathers a convolution's windows.
  std::vector<int64_t> windowStrides, lowerCorner, upperCorner;
};

/// Kernel N's module is the section `ptx/N`.
struct GpuKernel {
  std::string name;
  int64_t words = 0, threads = 0, sharedBytes = 0;
  bool overlaps = false, fallback = false;
  int64_t cluster = 1;
  std::vector<TensorMap> tensorMaps;
};

struct LibraryTensor {
  std::string role;
  const ElementType *type = nullptr;
  std::vector<int64_t> shape, strides;
};

/// `kind` and `activation` stay text: a device declines those it does not know.
struct LibraryOperation {
  std::string kind, activation = "none";
  std::vector<LibraryTensor> tensors;

  // Convolution.
  std::array<int64_t, 2> strides{1, 1}, dilations{1, 1};
  std::array<int64_t, 2> paddingLow{}, paddingHigh{};
  int64_t groups = 1;

  // Attention.
  double scale = 1;
  bool causal = false;
};

struct Manifest {
  /// Throws an Error that names the field at fault.
  static Manifest parse(std::string_view json);

  std::string producer, device, architecture;
  std::vector<std::string> cpuFeatures;
  /// Empty if there is nothing to initialize.
  std::string initialize;
  int64_t persistentBytes = 0;
  std::vector<TensorSpec> weights;
  std::vector<EntryPoint> entryPoints;
  /// The pieces of each message, between which a program quotes sizes.
  std::vector<std::vector<std::string>> sizeErrors;
  std::vector<GpuKernel> gpuKernels;
  std::vector<LibraryOperation> libraryOperations;
  std::vector<CustomCallSpec> customCalls;
};

} // namespace ferrule::runtime
