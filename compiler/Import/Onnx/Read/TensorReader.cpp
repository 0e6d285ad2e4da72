#include "compiler/Import/Onnx/Read/TensorReader.h"

#include "compiler/Dialect/Ferrule/FerruleOps.h"
#include "compiler/Dialect/Onnx/OnnxOps.h"
#include "compiler/Support/CheckLimits.h"
#include "mlir/IR/AsmState.h"
#include "runtime/format/Identify.h"
#include "runtime/format/Limits.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/JSON.h"

#include <filesystem>

namespace ferrule::onnx {
namespace {

using format::Failure;
using format::Result;
using proto::Message;
namespace fs = std::filesystem;

constexpr size_t maximumInlineBytes = 1024;

Result<RankedTensorType> typeOf(ArrayRef<int64_t> dims, int64_t dataType,
                                MLIRContext *context) {
  constexpr int64_t strings = 8;
  Type element = elementTypeOf(dataType, context);
  if (!element)
    return Failure{dataType == strings
                       ? "strings are not supported"
                       : "its element type, number " +
                             std::to_string(dataType) + ", is unknown"};
  if (std::ssize(dims) > limits::rank)
    return Failure{tooManyDimensions(dims.size())};
  for (int64_t size : dims)
    if (size < 0)
      return Failure{"it has the negative size " + std::to_string(size)};
  if (!isAddressable(dims))
    return Failure{"it is larger than any memory"};
  return RankedTensorType::get(dims, element);
}

/// The bits that the file gives each element. Those of a boolean are a byte.
unsigned storedBits(Type element) {
  return isa<ComplexType>(element) || element.isInteger(1)
             ? 8 * bytesOf(element)
             : element.getIntOrFloatBitWidth();
}

/// Gives each of `count` elements, packed from the lowest bit, its own byte.
std::string unpack(StringRef packed, unsigned bits, size_t count) {
  std::string bytes(count, 0);
  for (size_t i = 0; i < count; ++i) {
    uint16_t window = 0;
    llvm::copy(packed.substr(i * bits / 8, 2),
               reinterpret_cast<char *>(&window));
    bytes[i] = static_cast<char>(window >> i * bits % 8 & ((1 << bits) - 1));
  }
  return bytes;
}

/// The low `width` bytes of each.
std::string narrow(ArrayRef<int64_t> integers, size_t width) {
  std::string bytes;
  for (const int64_t &integer : integers)
    bytes.append(reinterpret_cast<const char *>(&integer), width);
  return bytes;
}

/// Whether a weight can go by it: the C API and the manifest hold only text.
bool isPlainName(StringRef name) {
  return !name.empty() && name.size() < 200 && !name.contains('\0') &&
         llvm::json::isUTF8(name);
}

bool isWithin(const fs::path &file, const fs::path &folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

} // namespace

// A model hub's cache links both the model and its data into one other folder,
// so the folder that the model really lies in counts as its own too.
Result<std::shared_ptr<format::MappedFile>>
TensorReader::open(StringRef location) {
  if (auto found = files.find(location); found != files.end())
    return found->second;
  std::string subject = "its data file '" + location.str() + "' ";
  std::error_code error;
  fs::path model = fs::absolute(modelPath.str(), error);
  if (!fs::is_regular_file(model, error))
    return Failure{subject + "can be found only if the model is given by path"};

  fs::path relative = fs::path(location.str()).lexically_normal();
  Failure outside{subject + "lies outside the model's folder"};
  if (relative.is_absolute() || isWithin(relative, "..") ||
      location.contains('\0'))
    return outside;
  fs::path folder = fs::canonical(model.parent_path(), error);
  fs::path real = fs::canonical(folder / relative, error);
  if (error)
    return Failure{subject + "is missing from " + folder.string()};
  if (!isWithin(real, folder) &&
      !isWithin(real, fs::canonical(model, error).parent_path()))
    return outside;
  if (!fs::is_regular_file(real, error))
    return Failure{subject + "is not a regular file"};

  auto file = format::MappedFile::open(real);
  if (!file)
    return Failure{file.error()};
  if (format::isLfsPointer(file->bytes()))
    return Failure{subject + "is " + *format::identifyForeign(file->bytes())};
  return files[location] =
             std::make_shared<format::MappedFile>(std::move(*file));
}

Result<TensorReader::Data> TensorReader::mapExternal(Message tensor,
                                                     size_t size) {
  std::map<StringRef, StringRef> fields = {{"offset", "0"}};
  for (Message field : tensor.messages(proto::Tensor::external))
    fields[field.string(proto::Pair::key)] = field.string(proto::Pair::value);
  size_t offset = 0, length = size;
  if (fields["location"].empty() || fields["offset"].getAsInteger(10, offset) ||
      (!fields["length"].empty() && fields["length"].getAsInteger(10, length)))
    return Failure{"its external data needs a location, and numbers for its "
                   "offset and length"};
  auto file = open(fields["location"]);
  if (!file)
    return Failure{file.error()};
  StringRef whole = (*file)->bytes();
  // ONNX takes a length of 0 to mean all that is needed.
  length = length == 0 ? size : length;
  if (offset > whole.size() || length > whole.size() - offset)
    return Failure{("its data file '" + fields["location"] +
                    "' is truncated: it has " + Twine(whole.size()) +
                    " bytes, and the tensor takes " + Twine(length) +
                    " from byte " + Twine(offset))
                       .str()};
  return Data{{}, whole.substr(offset, length), *file};
}

Result<TensorReader::Data> TensorReader::decode(Message tensor) {
  using proto::Tensor;
  auto type = typeOf(tensor.integers(Tensor::dims),
                     tensor.integer(Tensor::dataType), context);
  if (!type)
    return Failure{type.error()};
  size_t count = type->getNumElements();
  size_t width = bytesOf(type->getElementType());
  unsigned bits = storedBits(type->getElementType());
  auto storedSize = [&] { return llvm::divideCeil(count * bits, 8); };

  Data data;
  auto own = [&](std::string bytes) {
    auto owner = std::make_shared<std::string>(std::move(bytes));
    data = {{}, *owner, owner};
  };
  if (tensor.integer(Tensor::location) != 0) {
    auto external = mapExternal(tensor, storedSize());
    if (!external)
      return external;
    data = *external;
  } else if (tensor.has(Tensor::raw)) {
    data.bytes = tensor.string(Tensor::raw);
  }
  for (unsigned field : {Tensor::floats, Tensor::doubles}) {
    SmallVector<StringRef> runs = tensor.runs(field);
    if (data.bytes.empty() && runs.size() == 1)
      data.bytes = runs.front();
    else if (data.bytes.empty() && !runs.empty())
      own(llvm::join(runs, ""));
  }
  for (unsigned field : {Tensor::int32s, Tensor::int64s, Tensor::uint64s}) {
    if (!data.bytes.empty() || !tensor.has(field))
      continue;
    own(narrow(tensor.integers(field), width));
    // An integer holds a packed byte, unless elements would straddle bytes.
    bits = bits < 8 && 8 % bits != 0 ? 8 : bits;
  }

  if (data.bytes.size() != storedSize())
    return Failure{spell(*type) + " needs " + std::to_string(storedSize()) +
                   " bytes of data, but it has " +
                   std::to_string(data.bytes.size())};
  if (bits < 8)
    own(unpack(data.bytes, bits, count));
  data.type = *type;
  return data;
}

Result<TensorReader::Data> TensorReader::densify(Message sparse) {
  using proto::SparseTensor;
  Message listed = sparse.message(SparseTensor::values);
  auto type = typeOf(sparse.integers(SparseTensor::dims),
                     listed.integer(proto::Tensor::dataType), context);
  if (!type)
    return Failure{type.error()};
  auto values = decode(listed);
  auto indices = decode(sparse.message(SparseTensor::indices));
  if (!values || !indices)
    return values ? indices : values;
  int64_t width = bytesOf(type->getElementType());
  if (bytesWrittenOut(*type) > limits::writtenOutBytes)
    return Failure{"a sparse tensor may stand for at most " +
                   std::to_string(limits::writtenOutBytes >> 30) + " GiB"};

  // An index is a position in the flat tensor, or a coordinate for each axis.
  SmallVector<int64_t> sizes(type->getShape());
  if (indices->type.getRank() == 1)
    sizes = {type->getNumElements()};
  int64_t count = values->type.getNumElements();
  if (!indices->type.getElementType().isInteger(64) ||
      indices->type.getNumElements() != count * std::ssize(sizes))
    return Failure{"its " + std::to_string(count) +
                   " values do not fit indices of " + spell(indices->type)};
  auto dense = std::make_shared<std::string>(type->getNumElements() * width, 0);
  const char *next = indices->bytes.begin();
  for (int64_t i : llvm::seq(count)) {
    int64_t position = 0;
    for (int64_t size : sizes) {
      auto index = static_cast<int64_t>(llvm::support::endian::read64le(next));
      next += sizeof(index);
      if (index < 0 || index >= size)
        return Failure{"its index " + std::to_string(index) +
                       " lies outside a size of " + std::to_string(size)};
      position = position * size + index;
    }
    llvm::copy(values->bytes.substr(i * width, width),
               dense->begin() + position * width);
  }
  return Data{*type, *dense, dense};
}

ElementsAttr TensorReader::attributeOf(Result<Data> data, StringRef name,
                                       const std::string &what) {
  if (!data) {
    emitError(UnknownLoc::get(context)) << what << ": " << data.error();
    return {};
  }
  ArrayRef<char> bytes(data->bytes.begin(), data->bytes.end());
  if (bytes.size() > maximumInlineBytes)
    return DenseResourceElementsAttr::get(
        data->type, isPlainName(name) ? name : "tensor",
        UnmanagedAsmResourceBlob::allocateWithAlign(
            bytes, alignof(uint64_t),
            [owner = data->owner](void *, size_t, size_t) {}));
  if (data->type.getElementType().isInteger(1))
    return DenseElementsAttr::get(
        data->type,
        ArrayRef<bool>(llvm::map_to_vector(bytes, [](char b) { return !!b; })));
  return DenseElementsAttr::getFromRawBuffer(data->type, bytes);
}

ElementsAttr TensorReader::read(Message tensor, StringRef name,
                                const std::string &what) {
  return attributeOf(decode(tensor), name, what);
}

ElementsAttr TensorReader::readSparse(Message tensor, StringRef name,
                                      const std::string &what) {
  return attributeOf(densify(tensor), name, what);
}

} // namespace ferrule::onnx
