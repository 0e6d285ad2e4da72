#include "compiler/Dialect/TritonGpu/TritonGpuOps.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/ADT/TypeSwitch.h"

namespace ferrule::ttg {
namespace {

ParseResult parseStarts(OpAsmParser &parser, DenseI32ArrayAttr &starts) {
  return parser.parseCustomAttributeWithFallback(starts);
}

void printStarts(OpAsmPrinter &printer, Operation *, DenseI32ArrayAttr starts) {
  printer.printStrippedAttrOrType(starts);
}

/// Gives layouts the short names that Triton gives them.
struct LayoutNames : OpAsmDialectInterface {
  using OpAsmDialectInterface::OpAsmDialectInterface;

  AliasResult getAlias(Attribute attribute, raw_ostream &out) const override {
    auto layout = dyn_cast<LayoutAttr>(attribute);
    StringRef kind = layout ? layout.getKind().getValue() : "";
    StringRef name = llvm::StringSwitch<StringRef>(kind)
                         .Cases({"blocked", "linear"}, kind)
                         .Case("shared_memory", "smem")
                         .EndsWith("_shared", "shared")
                         .EndsWith("_mma", "mma")
                         .Default("");
    out << name;
    return name.empty() ? AliasResult::NoAlias : AliasResult::FinalAlias;
  }
};

} // namespace
} // namespace ferrule::ttg

#include "compiler/Dialect/TritonGpu/TritonGpuDialect.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "compiler/Dialect/TritonGpu/TritonGpuAttributes.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "compiler/Dialect/TritonGpu/TritonGpuTypes.cpp.inc"

#define GET_OP_CLASSES
#include "compiler/Dialect/TritonGpu/TritonGpuOps.cpp.inc"

namespace ferrule::ttg {

void TtgDialect::initialize() {
  addAttributes<LayoutAttr>();
  addTypes<MemoryType, TokenType>();
  addInterfaces<LayoutNames>();
  addOperations<
#define GET_OP_LIST
#include "compiler/Dialect/TritonGpu/TritonGpuOps.cpp.inc"
      >();
}

Attribute TtgDialect::parseAttribute(DialectAsmParser &parser, Type) const {
  Builder &builder = parser.getBuilder();
  SmallVector<Attribute> names, values;
  auto parseField = [&]() -> ParseResult {
    StringRef name;
    if (parser.parseKeyword(&name) || parser.parseEqual())
      return failure();
    names.push_back(builder.getStringAttr(name));
    return parser.parseAttribute(values.emplace_back());
  };
  StringRef kind;
  if (parser.parseKeyword(&kind) ||
      (succeeded(parser.parseOptionalLess()) &&
       (parser.parseCommaSeparatedList(AsmParser::Delimiter::Braces,
                                       parseField) ||
        parser.parseGreater())))
    return {};
  return LayoutAttr::get(getContext(), builder.getStringAttr(kind),
                         builder.getArrayAttr(names),
                         builder.getArrayAttr(values));
}

void TtgDialect::printAttribute(Attribute attribute,
                                DialectAsmPrinter &printer) const {
  auto layout = cast<LayoutAttr>(attribute);
  printer << layout.getKind().getValue();
  if (layout.getNames().empty())
    return;
  StringRef separator = "<{";
  for (auto [name, value] :
       llvm::zip_equal(layout.getNames().getAsValueRange<StringAttr>(),
                       layout.getValues())) {
    printer << std::exchange(separator, ", ") << name << " = ";
    if (isa<IntegerAttr>(value))
      printer.printAttributeWithoutType(value);
    else
      printer << value;
  }
  printer << "}>";
}

Attribute LayoutAttr::lookup(StringRef name) const {
  for (auto [field, value] :
       llvm::zip_equal(getNames().getAsValueRange<StringAttr>(), getValues()))
    if (field == name)
      return value;
  return {};
}

/// `<2x64xf16, #layout, #space (, mutable)? (, 4x64)?>`
Type MemoryType::parse(AsmParser &parser) {
  SmallVector<int64_t> shape, whole;
  Type element;
  Attribute layout, space;
  if (parser.parseLess() ||
      parser.parseDimensionList(shape, /*allowDynamic=*/false) ||
      parser.parseType(element) || parser.parseComma() ||
      parser.parseAttribute(layout) || parser.parseComma() ||
      parser.parseAttribute(space))
    return {};
  bool isMutable = false;
  while (succeeded(parser.parseOptionalComma())) {
    if (succeeded(parser.parseOptionalKeyword("mutable")))
      isMutable = true;
    else if (parser.parseDimensionList(whole, /*allowDynamic=*/false,
                                       /*withTrailingX=*/false))
      return {};
  }
  if (parser.parseGreater())
    return {};
  return get(parser.getContext(), shape, element, layout, space, isMutable,
             whole);
}

void MemoryType::print(AsmPrinter &printer) const {
  printer << '<';
  for (int64_t size : getShape())
    printer << size << 'x';
  printer << getElementType() << ", " << getLayout() << ", " << getSpace()
          << (getIsMutable() ? ", mutable" : "")
          << (getWhole().empty() ? "" : ", ");
  printer.printDimensionList(getWhole());
  printer << '>';
}

LogicalResult IndexOp::verify() {
  ArrayRef<int64_t> shape = getSource().getType().getShape();
  if (shape.empty() || shape.drop_front() != getType().getShape())
    return emitOpError("must drop the first dimension");
  return success();
}

LogicalResult TransOp::verify() {
  return tt::verifyTranspose(*this, getSource().getType(), getOrder(),
                             getType());
}

LogicalResult ReshapeOp::verify() {
  if (getSource().getType().getNumElements() != getType().getNumElements())
    return emitOpError("must keep the number of elements");
  return success();
}

LogicalResult SliceOp::verify() {
  int64_t rank = getSource().getType().getRank();
  if (getType().getRank() != rank || std::ssize(getOffsets()) != rank)
    return emitOpError("needs an offset and a size for each dimension");
  return success();
}

} // namespace ferrule::ttg
