#include "compiler/Support/CheckLimits.h"

#include "runtime/format/Limits.h"

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"

namespace ferrule {
namespace {

/// How large something is once all that it refers to is written out in place.
struct Extent {
  uint64_t count = 0;
  int height = 0;
  /// The height in loops that an importer translates several times.
  int loops = 0;

  void include(const Extent &part) {
    count = llvm::SaturatingAdd(count, part.count);
    height = std::max(height, part.height);
    loops = std::max(loops, part.loops);
  }
};

std::string largerThanMemory(ArrayRef<int64_t> shape) {
  auto spell = [](int64_t size) {
    return ShapedType::isDynamic(size) ? "?" : std::to_string(size);
  };
  return "a tensor of shape " +
         llvm::join(llvm::map_to_vector(shape, spell), "x") +
         " is larger than any memory";
}

/// Measures attributes and types, each of them once.
class AttributeChecker {
public:
  /// The value of a constant may be as large as a weight. Any other splat is a
  /// list that something will read element by element.
  LogicalResult check(Operation *op, ArrayRef<NamedAttribute> attributes) {
    auto fits = [&](auto element) {
      if (measure(element, 0).count > limits::attributeElements)
        refuse("an attribute or a type stands for more than " +
               Twine(limits::attributeElements) + " elements");
    };
    SmallVector<BlockArgument> arguments;
    for (Region &region : op->getRegions())
      for (Block &block : region)
        llvm::append_range(arguments, block.getArguments());
    fits(LocationAttr(op->getLoc()));
    for (BlockArgument argument : arguments)
      fits(LocationAttr(argument.getLoc()));
    // The message cannot be given a location that is itself at fault.
    if (!problem.empty())
      return emitError(UnknownLoc::get(op->getContext()), problem);
    for (BlockArgument argument : arguments) {
      fits(argument.getType());
      if (!problem.empty())
        return emitError(argument.getLoc(), problem);
    }
    for (NamedAttribute attribute : attributes) {
      auto value = dyn_cast<ElementsAttr>(attribute.getValue());
      if (value && op->getNumOperands() == 0)
        measure(attribute.getValue(), 0);
      else
        fits(attribute.getValue());
    }
    llvm::for_each(op->getResultTypes(), fits);
    return problem.empty() ? success() : emitError(op->getLoc(), problem);
  }

private:
  void refuse(const Twine &message) {
    if (problem.empty())
      problem = message.str();
  }

  uint64_t ownCount(Type type) {
    auto shaped = dyn_cast<ShapedType>(type);
    if (shaped && shaped.hasRank() && shaped.getRank() > limits::rank)
      refuse(tooManyDimensions(shaped.getRank()));
    else if (shaped && shaped.hasRank() && !isAddressable(shaped.getShape()))
      refuse(largerThanMemory(shaped.getShape()));
    if (type.isInteger(0))
      refuse("an integer type needs at least one bit, and i0 has none");
    return 1;
  }

  uint64_t ownCount(Attribute attribute) {
    auto elements = dyn_cast<ElementsAttr>(attribute);
    ShapedType type = elements ? elements.getShapedType() : ShapedType();
    if (!type || !type.hasStaticShape())
      return 1;
    if (bytesWrittenOut(type) > limits::constantBytes)
      refuse("a constant of " + Twine(countOf(type)) +
             " elements is larger than the limit of " +
             Twine(limits::constantBytes >> 30) + " GiB");
    ownCount(type);
    return isa<SplatElementsAttr, SparseElementsAttr>(attribute) ? countOf(type)
                                                                 : 1;
  }

  template <typename Element> Extent measure(Element element, int depth) {
    if (!element || !problem.empty())
      return {};
    auto [known, isNew] = extents.try_emplace(element.getAsOpaquePointer());
    Extent extent = known->second;
    if (isNew && depth <= limits::attributeNesting) {
      extent.count = ownCount(element);
      auto visit = [&](auto part) { extent.include(measure(part, depth + 1)); };
      element.walkImmediateSubElements(visit, visit);
      ++extent.height;
      extents[element.getAsOpaquePointer()] = extent;
    }
    if (depth + extent.height > limits::attributeNesting)
      refuse("attributes, types or locations are nested more than " +
             Twine(limits::attributeNesting) + " deep");
    return extent;
  }

  DenseMap<const void *, Extent> extents;
  std::string problem;
};

NamedAttrList attributesOf(Operation *op) {
  NamedAttrList attributes(op->getRawDictionaryAttrs());
  if (op->getPropertiesStorageSize())
    op->getName().populateInherentAttrs(op, attributes);
  return attributes;
}

bool isInTriton(Operation *op) {
  while (op && !isa<FunctionOpInterface>(op))
    op = op->getParentOp();
  return op && op->getName().getDialectNamespace() == "tt";
}

bool isRetranslatedLoop(Operation *op) {
  StringRef name = op->getName().getStringRef();
  return llvm::is_contained({"onnx.Loop", "onnx.Scan", "onnx.SequenceMap"},
                            name) ||
         (llvm::is_contained({"scf.for", "scf.while"}, name) && isInTriton(op));
}

/// Measures blocks, each of them once. A cycle counts for nothing here: the
/// importers have their own words for recursion.
class OperationChecker {
public:
  LogicalResult check(ModuleOp module) {
    uint64_t written = 0;
    module->walk([&](Operation *op) {
      ++written;
      if (op->getNumRegions() != 0 && isa<FunctionOpInterface>(op))
        if (auto name = op->getAttrOfType<StringAttr>("sym_name"))
          functions[name] = op;
    });
    if (written > limits::operations)
      return emitError(UnknownLoc::get(module.getContext()),
                       tooManyOperations());
    return measure(module, 0);
  }

private:
  FailureOr<Extent> measure(Operation *op, int depth) {
    NamedAttrList attributes = attributesOf(op);
    if (failed(attributeChecker.check(op, attributes.getAttrs())))
      return failure();

    SmallVector<Block *> inner;
    for (Region &region : op->getRegions())
      llvm::append_range(inner, llvm::make_pointer_range(region));
    for (NamedAttribute attribute : attributes)
      if (auto name = dyn_cast<SymbolRefAttr>(attribute.getValue()))
        if (Operation *callee = functions.lookup(name.getLeafReference());
            callee && !callee->getRegion(0).empty())
          inner.push_back(&callee->getRegion(0).front());
    // Triton's importer gives each arm of a branch a copy of all that follows.
    if (op->getNumSuccessors() != 0 && isInTriton(op))
      llvm::append_range(inner, op->getSuccessors());

    Extent extent{.count = 1};
    for (Block *block : inner) {
      FailureOr<Extent> part = measure(*block, op, depth + 1);
      if (failed(part))
        return failure();
      extent.include(*part);
    }
    if (!inner.empty() && isRetranslatedLoop(op) &&
        ++extent.loops > limits::loopNesting)
      return emitError(op->getLoc())
             << "loops are nested more than " << limits::loopNesting << " deep";
    // A function costs only where it is called.
    if (!inner.empty() && isa<FunctionOpInterface>(op))
      extent.count = 1;
    return extent;
  }

  FailureOr<Extent> measure(Block &block, Operation *user, int depth) {
    auto [known, isNew] = extents.try_emplace(&block);
    Extent extent = known->second;
    if (depth + std::max(extent.height - 1, 0) > limits::nesting)
      return emitError(user->getLoc()) << "regions and calls are nested more "
                                       << "than " << limits::nesting << " deep";
    if (!isNew)
      return extent;
    for (Operation &op : block) {
      FailureOr<Extent> part = measure(&op, depth);
      if (failed(part))
        return failure();
      extent.include(*part);
      if (extent.count > limits::operations)
        return emitError(op.getLoc())
               << "with its calls inlined, " << tooManyOperations();
    }
    ++extent.height;
    return extents[&block] = extent;
  }

  AttributeChecker attributeChecker;
  DenseMap<StringAttr, Operation *> functions;
  DenseMap<Block *, Extent> extents;
};

} // namespace

LogicalResult checkLimits(ModuleOp module) {
  return OperationChecker().check(module);
}

std::string tooManyOperations() {
  return "the model has more than " + std::to_string(limits::operations) +
         " ops; write what repeats as a loop";
}

std::string tooManyDimensions(uint64_t rank) {
  return "a tensor has " + std::to_string(rank) +
         " dimensions, and the limit is " + std::to_string(limits::rank);
}

bool isAddressable(ArrayRef<int64_t> shape) {
  uint64_t count = 1;
  for (int64_t size : shape)
    count =
        llvm::SaturatingMultiply<uint64_t>(count, std::max<int64_t>(size, 1));
  return count <= limits::elements;
}

uint64_t countOf(ShapedType type) {
  uint64_t count = 1;
  for (int64_t size : type.getShape())
    count = llvm::SaturatingMultiply<uint64_t>(count, size);
  return count;
}

uint64_t bytesWrittenOut(ShapedType type) {
  Type element = type.getElementType();
  auto complex = dyn_cast<ComplexType>(element);
  Type part = complex ? complex.getElementType() : element;
  uint64_t bytes = part.isIntOrFloat()
                       ? llvm::divideCeil(part.getIntOrFloatBitWidth(), 8)
                       : sizeof(int64_t);
  return llvm::SaturatingMultiply(countOf(type), complex ? 2 * bytes : bytes);
}

} // namespace ferrule
