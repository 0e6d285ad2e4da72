// The data of an ONNX model's tensors.

#pragma once

#include "compiler/Import/Onnx/Read/Protobuf.h"
#include "mlir/IR/BuiltinAttributes.h"
#include "runtime/format/File.h"

#include <map>
#include <memory>

namespace ferrule::onnx {

/// A small tensor becomes a dense attribute. A large one becomes a resource
/// that refers to the model's bytes or to a mapped file, unless it must be
/// decoded.
class TensorReader {
public:
  TensorReader(StringRef modelPath, MLIRContext *context)
      : modelPath(modelPath), context(context) {}

  /// Each reports why not and returns null. `name` is for a resource, and
  /// `what` for a message.
  ElementsAttr read(proto::Message tensor, StringRef name,
                    const std::string &what);
  ElementsAttr readSparse(proto::Message tensor, StringRef name,
                          const std::string &what);

private:
  /// Elements as they lie in memory, and whatever keeps them there.
  struct Data {
    RankedTensorType type;
    StringRef bytes;
    std::shared_ptr<const void> owner;
  };

  format::Result<Data> decode(proto::Message tensor);
  format::Result<Data> densify(proto::Message sparse);
  format::Result<Data> mapExternal(proto::Message tensor, size_t size);
  format::Result<std::shared_ptr<format::MappedFile>> open(StringRef location);
  ElementsAttr attributeOf(format::Result<Data> data, StringRef name,
                           const std::string &what);

  StringRef modelPath;
  MLIRContext *context;
  std::map<StringRef, std::shared_ptr<format::MappedFile>> files;
};

} // namespace ferrule::onnx
