// Reads and changes a module through handles that cannot dangle. It is what
// `ferrule.ir` is made of. This header needs no MLIR.

#pragma once

#include "runtime/format/Result.h"

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

namespace mlir {
class Operation;
} // namespace mlir

namespace ferrule {

/// One thread at a time may use an editor.
class Editor {
public:
  template <typename T> using Result = format::Result<T>;
  using Status = format::Status;

  /// Never given out twice. Its remainder by four is its `Kind`.
  using Handle = uint64_t;
  using Handles = std::vector<Handle>;
  enum class Kind : uint8_t { Operation, Block, Value, Attribute };
  /// The module, which is the one handle that outlasts `run` and `replace`.
  static constexpr Handle root = 0;

  /// Reads a model in any form. `pipeline` declares the dialects that it uses.
  static Result<std::shared_ptr<Editor>> read(const std::string &source,
                                              const std::string &name,
                                              const std::string &pipeline);
  /// Works on a compile's module, until `close`.
  explicit Editor(mlir::Operation *module);
  ~Editor();
  void close();

  enum class Link : uint8_t {
    /// A value's op or block, a block's op, or an op's block.
    Owner,
    /// An op's operands, or a block's arguments.
    Inputs,
    Results,
    Users,
    /// An op's blocks, or a block's ops.
    Children,
    /// An op and all those in it, each before those that it holds.
    Nested,
  };
  Result<Handles> follow(Handle handle, Link link);

  /// Of an op. An attribute gives its text, and a value its type.
  enum class Text : uint8_t { Name, Location, Printed, WithLocations };
  Result<std::string> describe(Handle handle, Text text);
  bool isValid(Handle handle) const;

  Result<std::vector<std::pair<std::string, Handle>>> attributes(Handle op);
  /// An attribute of this module, or the text of a new one.
  using AttributeSource = std::variant<Handle, std::string>;
  /// Removes the attribute if there is no source.
  Status setAttribute(Handle op, const std::string &name,
                      const std::optional<AttributeSource> &source);

  /// Dense and row-major, with a byte for each boolean.
  struct Array {
    std::string type;
    std::vector<int64_t> shape;
    std::string bytes;
  };
  /// Nothing, for an attribute that is only text.
  using Contents = std::variant<std::monostate, bool, int64_t, uint64_t, double,
                                std::string, Handles, Array>;
  Result<Contents> contents(Handle attribute);

  /// Before an op, or at the end of a block.
  using Place = Handle;
  struct NewOp {
    std::string name;
    Handles operands;
    std::vector<std::string> resultTypes;
    std::vector<std::pair<std::string, AttributeSource>> attributes;
    /// For each region, the types of its one block's arguments.
    std::vector<std::vector<std::string>> regions;
  };
  /// The op takes the location of what it is placed at.
  Result<Handle> create(Place place, const NewOp &op);
  Status move(Handle op, Place place);
  Status erase(Handle op);
  Status setOperand(Handle op, size_t index, Handle value);
  /// In every op but the one that gives the replacement.
  Status replaceUses(Handle value, Handle replacement);

  Status verify();
  /// Runs the stages of `--pipeline` among these flags of `ferrule-compile`.
  Status run(const std::vector<std::string> &flags);
  /// Makes the module the one that `text` spells.
  Status replace(const std::string &text);

private:
  struct State;
  explicit Editor(std::unique_ptr<State> state);

  std::unique_ptr<State> state;
};

} // namespace ferrule
