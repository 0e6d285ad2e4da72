// The binary encodings of attributes. VHLO's decode straight to builtin and
// StableHLO attributes.

#include "compiler/Dialect/Ferrule/FerruleOps.h"
#include "compiler/Dialect/Stablehlo/StablehloOps.h"
#include "compiler/Import/Bytecode/File.h"
#include "compiler/Import/Distribution/Mesh.h"
#include "compiler/Support/CheckLimits.h"

#include "mlir/IR/AsmState.h"
#include "mlir/IR/DialectResourceBlobManager.h"

namespace ferrule::bytecode {
namespace {

using namespace stablehlo;

//===--- Scalars and containers -------------------------------------------===//

Attribute array(Cursor &in) {
  auto items = in.list(&Cursor::attribute<Attribute>);
  return in.ok() ? ArrayAttr::get(in.context(), items) : Attribute();
}

Attribute dictionary(Cursor &in) {
  NamedAttrList entries;
  for (uint64_t left = in.count(); left; --left) {
    auto name = in.attribute<StringAttr>();
    Attribute value = in.attribute();
    if (!in.ok() || name.empty())
      return {};
    entries.append(name, value);
  }
  return entries.findDuplicate() ? Attribute()
                                 : entries.getDictionary(in.context());
}

Attribute string(Cursor &in) {
  return StringAttr::get(in.context(), in.string());
}

Attribute symbol(Cursor &in) {
  auto name = in.attribute<StringAttr>();
  return name ? FlatSymbolRefAttr::get(name) : Attribute();
}

Attribute type(Cursor &in) {
  Type value = in.type();
  return value ? TypeAttr::get(value) : Attribute();
}

Attribute unit(Cursor &in) { return UnitAttr::get(in.context()); }

Attribute boolean(Cursor &in) {
  uint64_t value = in.number();
  return value <= 1 ? BoolAttr::get(in.context(), value != 0) : Attribute();
}

Attribute integer(Cursor &in) {
  Type kind = in.type();
  if (!kind || !kind.isIntOrIndex())
    return {};
  return IntegerAttr::get(
      kind, in.integer(kind.isIndex() ? 64 : kind.getIntOrFloatBitWidth()));
}

Attribute real(Cursor &in) {
  auto kind = dyn_cast_if_present<FloatType>(in.type());
  return kind ? FloatAttr::get(kind, in.real(kind.getFloatSemantics()))
              : Attribute();
}

//===--- Tensors ----------------------------------------------------------===//

/// The type of a constant: numbers, of a shape whose size does not overflow.
RankedTensorType constantType(Cursor &in) {
  auto tensor = dyn_cast_if_present<RankedTensorType>(in.type());
  if (!tensor || !tensor.hasStaticShape() || !kindOf(tensor.getElementType()) ||
      kindOf(tensor.getElementType()) == ElementKind::Quantized)
    return in.fail("a constant has a type that no constant can have");
  return isAddressable(tensor.getShape()) ? tensor
                                          : in.fail("a constant is too large");
}

Attribute elements(Cursor &in) {
  RankedTensorType tensor = constantType(in);
  StringRef bytes = in.blob();
  if (!in.ok())
    return {};
  // Newer MLIR may spell a boolean as a byte, and this one as a bit. A single
  // byte is too short for more than eight bits, so then it is a splat.
  int64_t count = tensor.getNumElements();
  if (tensor.getElementType().isInteger(1) && count != 0 &&
      (std::cmp_equal(bytes.size(), count) || (bytes == "\1" && count > 8)))
    return DenseElementsAttr::get(
        tensor,
        llvm::map_to_vector(bytes, [](char byte) { return byte != 0; }));
  ArrayRef<char> raw(bytes.data(), bytes.size());
  bool isSplat = false;
  if (!DenseElementsAttr::isValidRawBuffer(tensor, raw, isSplat))
    return in.fail("a constant's size does not match its type");
  return DenseElementsAttr::getFromRawBuffer(tensor, raw);
}

Attribute resource(Cursor &in) {
  RankedTensorType tensor = constantType(in);
  File::Resource *stored = in.file().resourceAt(in.number());
  if (!in.ok())
    return {};
  Cursor blob(in.file(), stored->bytes);
  uint64_t alignment = blob.number(), size = blob.number();
  blob.align(alignment);
  StringRef bytes = blob.bytes(size);
  Type element = tensor.getElementType();
  if (!in.require(
          !element.isIndex() &&
              std::cmp_equal(size, tensor.getNumElements() * bytesOf(element)),
          "a resource's size does not match its type"))
    return {};
  if (!stored->loaded)
    stored->loaded = DenseResourceElementsAttr::get(
        tensor, stored->name,
        HeapAsmResourceBlob::allocateAndCopyWithAlign(
            {bytes.data(), bytes.size()}, alignof(uint64_t)));
  return DenseResourceElementsAttr::get(tensor, stored->loaded.getRawHandle());
}

Attribute denseArray(Cursor &in) {
  Type element = in.type();
  uint64_t size = in.count();
  StringRef bytes = in.blob();
  if (!in.ok() || !element.isIntOrFloat() ||
      bytes.size() != size * bytesOf(element))
    return {};
  return DenseArrayAttr::get(in.context(), element, static_cast<int64_t>(size),
                             {bytes.data(), bytes.size()});
}

//===--- Locations --------------------------------------------------------===//

Attribute unknownLoc(Cursor &in) { return UnknownLoc::get(in.context()); }

Attribute callSiteLoc(Cursor &in) {
  Location callee = in.location(), caller = in.location();
  return CallSiteLoc::get(callee, caller);
}

Attribute nameLoc(Cursor &in) {
  auto name = in.attribute<StringAttr>();
  Location child = in.location();
  return in.ok() ? NameLoc::get(name, child) : Attribute();
}

template <bool HasMetadata> Attribute fusedLoc(Cursor &in) {
  auto parts = in.list(&Cursor::location);
  Attribute metadata = HasMetadata ? in.attribute() : Attribute();
  return FusedLoc::get(in.context(), parts, metadata);
}

/// Of a range, diagnostics show only the start.
template <bool IsRange> Attribute fileLoc(Cursor &in) {
  auto path = in.attribute<StringAttr>();
  auto position = IsRange ? in.list(&Cursor::number)
                          : SmallVector<uint64_t>{in.number(), in.number()};
  position.resize(2);
  return in.ok() ? FileLineColLoc::get(path, position[0], position[1])
                 : Attribute();
}

//===--- StableHLO's own --------------------------------------------------===//

/// VHLO numbers the cases in our order, from `First` on.
template <typename Attr, auto Last, uint64_t First = 0>
Attribute enumeration(Cursor &in) {
  uint64_t index = in.number() - First;
  if (index > static_cast<uint64_t>(Last))
    return in.fail("an enumeration has an unknown case");
  return Attr::get(in.context(), static_cast<decltype(Last)>(index));
}

Attribute apiVersion(Cursor &in) {
  return Builder(in.context())
      .getI32IntegerAttr(static_cast<int32_t>(in.number()));
}

Attribute alias(Cursor &in) {
  auto inOutput = in.list(&Cursor::signedNumber);
  int64_t operand = in.signedNumber();
  auto inOperand = in.list(&Cursor::signedNumber);
  return OutputOperandAliasAttr::get(in.context(), inOutput, operand,
                                     inOperand);
}

Attribute bounds(Cursor &in) {
  return TypeExtensionsAttr::get(in.context(), in.list(&Cursor::signedNumber));
}

Attribute accuracy(Cursor &in) {
  APFloat absolute = in.real(), relative = in.real();
  int64_t ulps = in.signedNumber();
  auto mode = in.attribute<ResultAccuracyModeAttr>();
  return mode ? ResultAccuracyAttr::get(in.context(), absolute, relative, ulps,
                                        mode)
              : Attribute();
}

//===--- Meshes and shardings, in the form that Mesh.h gives --------------===//

Attribute fields(Cursor &in, ArrayRef<Attribute> items) {
  return in.ok() ? ArrayAttr::get(in.context(), items) : Attribute();
}

Attribute reference(Cursor &in) { return in.attribute(); }

Attribute signedNumber(Cursor &in) {
  return Builder(in.context()).getI64IntegerAttr(in.signedNumber());
}

Attribute numbers(Cursor &in) { return fields(in, in.list(signedNumber)); }

Attribute optionalReference(Cursor &in) {
  auto [index, isPresent] = in.flagged();
  return isPresent ? in.file().attributeAt(index) : Attribute();
}

template <auto... Fields> Attribute structure(Cursor &in) {
  return fields(in, {Fields(in)...});
}

template <bool IsVhlo> Attribute axis(Cursor &in) {
  SmallVector<Attribute> items = {IsVhlo ? reference(in) : string(in)};
  Attribute part = !IsVhlo       ? optionalReference(in)
                   : in.number() ? reference(in)
                                 : Attribute();
  if (auto sizes = dyn_cast_if_present<ArrayAttr>(part))
    llvm::append_range(items, sizes);
  return fields(in, items);
}

Attribute vhloMesh(Cursor &in) {
  Attribute axes = reference(in);
  SmallVector<Attribute> ids;
  if (auto given =
          dyn_cast_if_present<DenseIntElementsAttr>(optionalReference(in));
      given && given.size() <= importer::mostProcesses)
    llvm::append_range(ids, given.getValues<Attribute>());
  return fields(in, {axes, fields(in, ids)});
}

/// Without a mesh that has the axes, a placeholder that the op refuses.
Attribute meshGroups(Cursor &in) {
  std::optional<importer::Mesh> mesh = importer::findMesh(reference(in));
  auto axes = in.attribute<ArrayAttr>();
  Attribute groups =
      mesh && axes ? mesh->groupsAlong(axes.getValue()) : nullptr;
  return groups ? groups : unit(in);
}

using Decoder = Attribute (*)(Cursor &);

// Each table is indexed by the code that starts an attribute.
// clang-format off
constexpr Decoder builtinAttributes[] = {
    /* 0*/ array, dictionary, string, nullptr, symbol,
    /* 5*/ nullptr, type, unit, integer, real,
    /*10*/ callSiteLoc, fileLoc<false>, fusedLoc<false>, fusedLoc<true>, nameLoc,
    /*15*/ unknownLoc, resource, denseArray, elements, nullptr,
    /*20*/ nullptr, nullptr, fileLoc<true>};

constexpr Decoder vhloAttributes[] = {
    /* 0*/ nullptr, array, boolean,
           enumeration<ComparisonDirectionAttr, ComparisonDirection::LT>,
           enumeration<ComparisonTypeAttr, ComparisonType::UNSIGNED>,
    /* 5*/ apiVersion, dictionary, enumeration<FftTypeAttr, FftType::IRFFT>,
           real, integer,
    /*10*/ alias, enumeration<PrecisionAttr, Precision::HIGHEST>,
           enumeration<RngAlgorithmAttr, RngAlgorithm::PHILOX>,
           enumeration<RngDistributionAttr, RngDistribution::NORMAL, 1>, string,
    /*15*/ elements, enumeration<TransposeAttr, Transpose::ADJOINT, 1>, type,
           bounds,
           enumeration<ResultAccuracyModeAttr, ResultAccuracyMode::TOLERANCE>,
    /*20*/ accuracy, structure<signedNumber, signedNumber>, axis<true>,
           meshGroups, structure<reference, signedNumber>,
    /*25*/ vhloMesh};

// These read only as far as they need to.
constexpr Decoder shardyAttributes[] = {
    /* 0*/ array, structure<string, signedNumber>, structure<array, numbers>,
           structure<signedNumber, signedNumber>, axis<false>,
    /* 5*/ array, structure<reference, array>, array, unit, unit,
    /*10*/ unit, unit, unit, unit, unit,
    /*15*/ structure<reference, array>, array, structure<reference, array>};
// clang-format on

} // namespace

Attribute decodeAttribute(StringRef dialect, Cursor &in) {
  auto table = llvm::StringSwitch<ArrayRef<Decoder>>(dialect)
                   .Case("builtin", builtinAttributes)
                   .Case("sdy", shardyAttributes)
                   .Case("vhlo", vhloAttributes)
                   .Default({});
  uint64_t code = in.number();
  if (code < table.size() && table[code])
    return table[code](in);
  return in.fail("attribute " + Twine(code) + " of the dialect '" + dialect +
                 "' is not supported; give text or a portable artifact");
}

} // namespace ferrule::bytecode
