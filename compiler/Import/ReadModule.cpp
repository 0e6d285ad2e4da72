// Tells the forms of a model apart. Text is parsed after one look through it
// for what the parser cannot take.

#include "compiler/Import/Import.h"

#include "compiler/Import/Bounds.h"
#include "compiler/Import/Bytecode/Bytecode.h"
#include "compiler/Import/Onnx/Onnx.h"

#include "mlir/Parser/Parser.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/SourceMgr.h"

namespace ferrule {
namespace {

/// The parser and most passes recurse once for each open bracket.
constexpr int maximumNesting = 256;

/// The element count, if `text` closes a literal of type `tensor<...xi1>`.
std::optional<uint64_t> booleanCountAfter(StringRef text) {
  for (StringRef token : {"\"", ">", ":", "tensor", "<"}) {
    if (!text.consume_front(token))
      return std::nullopt;
    text = text.ltrim();
  }
  uint64_t count = 1, size = 0;
  while (!text.consumeInteger(10, size) && text.consume_front("x"))
    count = llvm::SaturatingMultiply(count, size);
  return text.starts_with("i1>") ? std::optional(count) : std::nullopt;
}

/// Newer MLIR spells a boolean in a hex literal as a byte, and this one as a
/// bit. `literal` has the digits and the closing quote. Blanks fill what is
/// saved, so that every location stays true.
void packBooleans(MutableArrayRef<char> literal) {
  StringRef digits(literal.data(), literal.size() - 1);
  std::string bytes;
  if (!llvm::tryGetFromHex(digits, bytes))
    return;
  SmallVector<uint8_t> bits(llvm::divideCeil(bytes.size(), 8));
  for (auto [index, byte] : llvm::enumerate(bytes))
    bits[index / 8] |= (byte != 0) << (index % 8);
  llvm::fill(literal, ' ');
  llvm::copy(llvm::toHex(bits) + '"', literal.begin());
}

/// The position of the quote that closes the string opened at `start`.
size_t endOfString(StringRef text, size_t start) {
  size_t end = start + 1;
  while (end < text.size() && text[end] != '"' && text[end] != '\n')
    end += text[end] == '\\' ? 2 : 1;
  return std::min(end, text.size());
}

/// Respells boolean literals, bounds and mesh groups in place. Returns the
/// first bracket that is nested too deeply, or null.
const char *prepare(MutableArrayRef<char> buffer) {
  StringRef text(buffer.data(), buffer.size());
  int depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    StringRef rest = text.substr(at);
    if (rest.starts_with("//")) {
      at += std::min(rest.find('\n'), rest.size());
    } else if (rest.starts_with("->")) {
      ++at;
    } else if (rest.starts_with(importer::planBoundsSpelling)) {
      llvm::copy(importer::planBoundsStandIn, &buffer[at]);
    } else if (rest.starts_with("#stablehlo.replica_group_mesh_axes<")) {
      // The dialect that knows the meshes turns these into numbers.
      llvm::copy(StringRef("      #sdy"), &buffer[at]);
    } else if (rest.front() == '"') {
      size_t digits = at + 3;
      at = endOfString(text, at);
      if (rest.starts_with("\"0x") && at - digits > 2 &&
          booleanCountAfter(text.substr(at)) == (at - digits) / 2)
        packBooleans(buffer.slice(digits, at + 1 - digits));
    } else if (StringRef("([{<").contains(rest.front())) {
      if (++depth > maximumNesting)
        return rest.data();
    } else if (StringRef(")]}>").contains(rest.front())) {
      depth = std::max(depth - 1, 0);
    }
  }
  return nullptr;
}

} // namespace

OwningOpRef<ModuleOp> readModule(StringRef text, StringRef name,
                                 StringRef entrypoint, MLIRContext *context) {
  if (text.starts_with(bytecode::magic))
    return bytecode::read(text, entrypoint, context);
  if (text.empty() && name.ends_with(".onnx")) {
    emitError(UnknownLoc::get(context)) << "the file is empty";
    return nullptr;
  }
  if (onnx::isModel(text))
    return onnx::read(text, name, context);
  if (std::optional<std::string> pointer = onnx::explainLfsPointer(text)) {
    emitError(UnknownLoc::get(context)) << "this is " << *pointer;
    return nullptr;
  }
  // A flatbuffer starts with a small number of four bytes, and no text does.
  if (text.take_front(4).contains('\0')) {
    if (std::optional<StringRef> module = bytecode::findInJaxExport(text))
      return bytecode::read(*module, entrypoint, context);
    emitError(UnknownLoc::get(context))
        << "this is not MLIR text, MLIR bytecode or a whole serialised "
           "jax.export result";
    return nullptr;
  }

  text.consume_front("\xEF\xBB\xBF");
  auto buffer =
      llvm::WritableMemoryBuffer::getNewUninitMemBuffer(text.size(), name);
  llvm::copy(text, buffer->getBufferStart());
  const char *tooDeep = prepare(buffer->getBuffer());
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(std::move(buffer), SMLoc());
  if (tooDeep) {
    auto [line, column] =
        sources.getLineAndColumn(SMLoc::getFromPointer(tooDeep));
    emitError(FileLineColLoc::get(context, name, line, column))
        << "brackets are nested more than " << maximumNesting << " deep";
    return nullptr;
  }
  return parseSourceFile<ModuleOp>(sources, ParserConfig(context));
}

} // namespace ferrule
