#include "compiler/Import/Bounds.h"

#include "compiler/Dialect/Ferrule/ArgumentBounds.h"
#include "compiler/Dialect/Stablehlo/SizeBuilder.h"
#include "compiler/Dialect/TensorRT/TensorRTAttributes.h"
#include "compiler/Support/CheckLimits.h"
#include "compiler/Support/SignatureAttributes.h"
#include "compiler/Support/SignedValue.h"
#include "mlir/IR/DialectImplementation.h"
#include "runtime/format/Limits.h"

namespace ferrule::importer {
namespace {

using Numbers = SmallVector<int64_t>;

/// `[1, 8]`, or `dense<[1, 8]> : tensor<2xi32>`. Floats bound no size, and
/// leave the list empty.
ParseResult parseNumbers(AsmParser &parser, Numbers &numbers) {
  Attribute list;
  if (parser.parseAttribute(list))
    return failure();
  auto dense = dyn_cast<DenseIntElementsAttr>(list);
  // The module's limits are checked only once it is read.
  if (dense && countOf(dense.getType()) > limits::attributeElements)
    return parser.emitError(parser.getNameLoc())
           << "a bound may have at most " << limits::attributeElements
           << " elements; got " << dense.getType();
  if (dense)
    for (const APInt &number : dense)
      numbers.push_back(signedValueOr(number, INT64_MAX));
  if (isa<DenseElementsAttr>(list))
    return success();
  auto array = dyn_cast<ArrayAttr>(list);
  if (!array || !llvm::all_of(array, llvm::IsaPred<IntegerAttr>))
    return parser.emitError(parser.getNameLoc())
           << "a bound must be a list of integers; got " << list;
  for (const APInt &number : array.getAsValueRange<IntegerAttr>())
    numbers.push_back(signedValueOr(number, INT64_MAX));
  return success();
}

/// `<shape, [...], [...]>`, `<value, dense<...>, dense<...>>` or `<none>`
ParseResult parsePlanBounds(AsmParser &parser, Numbers &least, Numbers &most) {
  StringRef kind;
  if (parser.parseLess() || parser.parseKeyword(&kind))
    return failure();
  if (kind != "none" && (parser.parseComma() || parseNumbers(parser, least) ||
                         parser.parseComma() || parseNumbers(parser, most)))
    return failure();
  return parser.parseGreater();
}

struct BoundsDialect : Dialect {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(BoundsDialect)

  explicit BoundsDialect(MLIRContext *context)
      : Dialect(getDialectNamespace(), context, TypeID::get<BoundsDialect>()) {}

  static constexpr StringLiteral getDialectNamespace() { return "bounds"; }

  /// The bounds become a pair of lists.
  Attribute parseAttribute(DialectAsmParser &parser, Type) const override {
    Numbers least, most;
    if (parser.parseKeyword(planBoundsStandIn.split('.').second) ||
        parsePlanBounds(parser, least, most))
      return {};
    Builder builder(getContext());
    return builder.getArrayAttr({builder.getDenseI64ArrayAttr(least),
                                 builder.getDenseI64ArrayAttr(most)});
  }
};

struct Spelling {
  StringLiteral name, meaning;
};

constexpr Spelling spellings[] = {
    {"tensorrt.shape_profile", shapeBoundsAttrName},
    {"plan.shape_bounds", shapeBoundsAttrName},
    {"tensorrt.value_bounds", valueBoundsAttrName},
    {"plan.value_bounds", valueBoundsAttrName},
};

/// Whether some tensor of the type `type` lies within the bounds.
bool fit(ArrayRef<Bounds> bounds, Type type, bool areOfShape) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor || llvm::any_of(bounds, [](Bounds b) { return b.min > b.max; }))
    return false;
  if (!areOfShape)
    return tensor.hasStaticShape() &&
           std::ssize(bounds) == tensor.getNumElements();
  auto allows = [&](Bounds b, int64_t axis) {
    int64_t size = tensor.getDimSize(axis);
    return b.min >= 0 &&
           (ShapedType::isDynamic(size) ? b.min <= declaredBound(tensor, axis)
                                        : b.min <= size && size <= b.max);
  };
  return llvm::all_of_zip(bounds, llvm::seq(tensor.getRank()), allows);
}

} // namespace

void registerBoundsDialect(DialectRegistry &registry) {
  registry.insert<BoundsDialect, tensorrt::TensorRTDialect>();
}

LogicalResult recordBounds(func::FuncOp entry) {
  SignatureAttributes signature(entry);
  for (auto [i, type] : llvm::enumerate(entry.getArgumentTypes())) {
    NamedAttrList &attributes = signature.arguments[i];
    for (auto [name, meaning] : spellings) {
      Attribute given = attributes.erase(name);
      if (!given)
        continue;
      if (auto profile = dyn_cast<tensorrt::ShapeProfileAttr>(given)) {
        given = ArrayAttr::get(entry.getContext(),
                               {profile.getMin(), profile.getMax()});
        if (meaning == shapeBoundsAttrName)
          attributes.set(tensorrt::usualShapeAttrName, profile.getOpt());
      }
      std::optional<SmallVector<Bounds>> bounds = decodeBounds(given);
      if (bounds && bounds->empty())
        continue;
      if (!bounds || !fit(*bounds, type, meaning == shapeBoundsAttrName))
        return entry.emitError()
               << "the " << name << " of argument " << i
               << " must give a least and a greatest value for each "
               << (meaning == shapeBoundsAttrName ? "dimension" : "element")
               << " of " << type << "; got " << given;
      attributes.set(meaning, given);
    }
  }
  return success();
}

} // namespace ferrule::importer
