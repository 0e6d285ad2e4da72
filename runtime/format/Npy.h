// NumPy's .npy files.

#pragma once

#include "runtime/format/Result.h"
#include "runtime/format/Tensor.h"

namespace ferrule::format {

/// An array as the file stores it.
struct NpyArray {
  /// Null for raw bytes, which is how NumPy saves a type it lacks, such as
  /// bf16.
  const ElementType *type = nullptr;
  size_t elementBytes = 0;
  std::vector<int64_t> shape;
  bool columnMajor = false, bigEndian = false;
  std::string_view bytes;

  bool isCanonical() const { return !columnMajor && !bigEndian; }
  /// A row-major, little-endian copy of the elements.
  std::string canonicalBytes() const;
  /// The array as an input of the `wanted` type, which may be null. A .npy file
  /// cannot name a type that NumPy lacks: for such an input, raw bytes of the
  /// right width are taken as they are, and f32 is rounded to bf16. The result
  /// may point into `converted`.
  TensorView asInput(const ElementType *wanted, std::string &converted) const;
};

/// The result points into `file`.
Result<NpyArray> readNpy(std::string_view file);

/// What precedes the elements. A type that NumPy lacks is marked as raw bytes.
std::string npyHeader(const ElementType &type, std::span<const int64_t> shape);

Status writeNpy(const std::string &path, const TensorView &tensor);

} // namespace ferrule::format
