#include "compiler/Backend/TensorRT/TensorRT.h"

#include "compiler/Backend/TensorRT/Engines.h"
#include "compiler/Dialect/Fused/FusedOps.h"
#include "compiler/Dialect/TensorRT/NetworkBuilder.h"
#include "compiler/Plan/Indexing.h"
#include "compiler/Plan/Regions.h"
#include "compiler/Support/ExprProof.h"
#include "compiler/Support/ModulePass.h"
#include "compiler/Support/Target.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Transforms/CSE.h"

namespace ferrule::tensorrt {
namespace {

/// TensorRT plans memory for the greatest shape, so a looser bound is none.
bool isBounded(const Expr &size) { return size.bounds().max <= INT32_MAX; }

/// The value that each symbol is tuned for, where the model names one.
using UsualSizes = std::map<unsigned, int64_t>;

/// Gives the network's dynamic arguments the profiles that their bounds imply.
void addProfiles(func::FuncOp network, const UsualSizes &usual = {}) {
  Builder builder(network);
  for (auto [i, type] : llvm::enumerate(network.getArgumentTypes())) {
    if (!hasKnownShape(type) || cast<ShapedType>(type).hasStaticShape() ||
        network.getArgAttr(i, profileAttrName) ||
        !llvm::all_of(shapeOf(type), isBounded))
      continue;
    auto shapeAt = [&](function_ref<int64_t(unsigned, Bounds)> valueOf) {
      Axes sizes;
      for (Expr size : shapeOf(type)) {
        for (auto [symbol, bounds] : symbolsOf(size))
          size = size.substitute(symbol, valueOf(symbol, bounds));
        sizes.push_back(size.constantTerm());
      }
      return builder.getDenseI64ArrayAttr(sizes);
    };
    network.setArgAttr(i, profileAttrName,
                       ShapeProfileAttr::get(
                           builder.getContext(),
                           shapeAt([](unsigned, Bounds b) { return b.min; }),
                           shapeAt([&](unsigned symbol, Bounds b) {
                             return usual.contains(symbol)
                                        ? std::clamp(usual.at(symbol), b.min,
                                                     b.max)
                                        : b.max;
                           }),
                           shapeAt([](unsigned, Bounds b) { return b.max; })));
  }
}

void mergeEqualLayers(Operation *root) {
  IRRewriter rewriter(root->getContext());
  DominanceInfo dominance(root);
  eliminateCommonSubExpressions(rewriter, dominance, root);
}

class TensorRTBackend final : public RegionBackend {
public:
  TensorRTBackend(Settings settings, ConversionOptions options)
      : settings(std::move(settings)), options(std::move(options)) {}

  LogicalResult open(ModuleOp module) {
    if (settings.roundTrip)
      return success();
    Location loc = UnknownLoc::get(module.getContext());
    Target target = Target::of(module);
    if (!target.isCuda())
      return emitError(loc, "the tensorrt backend needs --target=cuda");
    FailureOr<Library> found = findLibrary(settings, loc);
    if (failed(found))
      return failure();
    library = *found;
    architecture = target.architecture;
    settings.library = library.name;
    options.missingLayers = library.missingLayers;
    return checkArchitecture(library, architecture, loc);
  }

  StringRef name() const override { return "tensorrt"; }

  LogicalResult enter(func::FuncOp entry) override {
    usual.clear();
    for (BlockArgument argument : entry.getArguments()) {
      unsigned i = argument.getArgNumber();
      auto sizes =
          entry.getArgAttrOfType<DenseI64ArrayAttr>(i, usualShapeAttrName);
      for (auto [axis, size] : llvm::enumerate(shapeOf(argument))) {
        if (!isBounded(size) && !size.isConstant() && !settings.roundTrip)
          return refuseUnbounded(entry, i, axis);
        if (sizes && std::cmp_less(axis, sizes.size()))
          for (auto [symbol, bounds] : symbolsOf(size))
            usual.try_emplace(symbol, sizes[axis] / size.divisor());
      }
    }
    return success();
  }

  std::string objection(Operation *op) override {
    return objectionTo(op, options);
  }

  /// Any other backend reads through views for nothing.
  bool isWorthTaking(ArrayRef<Operation *> ops) override {
    return settings.roundTrip || !llvm::all_of(ops, isView);
  }

  LogicalResult convert(func::FuncOp region) override {
    convertToLayers(region, options);
    addProfiles(region, usual);
    return optimizeAndLegalize(region);
  }

  FailureOr<std::vector<CompiledRegion>>
  compile(ArrayRef<func::FuncOp> regions) override {
    std::vector<CompiledRegion> compiled(regions.size());
    if (settings.roundTrip || regions.empty())
      return compiled;
    Builder builder(regions.front());
    auto engines =
        buildEngines(regions, architecture, settings, builder.getUnknownLoc());
    if (failed(engines))
      return failure();
    for (auto [region, engine] : llvm::zip_equal(compiled, *engines)) {
      region.rejection = engine.rejection;
      if (!engine.rejection.empty())
        continue;
      std::string number = std::to_string(engineCount++);
      region.callName = "tensorrt." + number;
      region.artifactName = number + ".trtengine";
      region.artifact = std::move(engine.bytes);
      region.callAttributes = {
          {"engine", builder.getStringAttr(region.artifactName)},
          {"library",
           builder.getStringAttr(library.name + " " + library.version)},
          {"architecture", builder.getStringAttr(architecture)}};
    }
    return compiled;
  }

private:
  static LogicalResult refuseUnbounded(func::FuncOp entry, unsigned i,
                                       size_t axis) {
    auto name = entry.getArgAttrOfType<StringAttr>(i, nameAttrName);
    auto position = entry.getArgAttrOfType<IntegerAttr>(i, positionAttrName);
    return entry.emitError()
           << "TensorRT needs bounds for dimension " << axis << " of argument "
           << (position ? position.getInt() : i)
           << (name && !name.empty() ? " ('" + name.str() + "')" : "")
           << "; add {" << profileAttrName << " = #" << profileAttrName
           << "<min = [...], opt = [...], max = [...]>} to it, or bound an "
              "ONNX "
              "model's with --dim";
  }

  Settings settings;
  ConversionOptions options;
  Library library;
  std::string architecture;
  UsualSizes usual;
  int engineCount = 0;
};

} // namespace

LogicalResult legalize(Operation *root) {
  // A workaround may apply to what a shorthand becomes, and may use one.
  for (auto step : {expandShorthands, applyWorkarounds, expandShorthands})
    if (failed(step(root)))
      return failure();
  return success();
}

LogicalResult optimizeAndLegalize(Operation *root) {
  for (auto step : {eliminateMovement, raiseLayers, expandShorthands}) {
    if (failed(step(root)))
      return failure();
    mergeEqualLayers(root);
  }
  return legalize(root);
}

std::unique_ptr<Pass> createOffloadPass(
    const Settings &settings,
    const std::function<ConversionOptions(ModuleOp)> &optionsFor) {
  return makeModulePass<TensorRTDialect, fused::FusedDialect>(
      "tensorrt-offload", [=](ModuleOp module) {
        TensorRTBackend backend(settings, optionsFor(module));
        return failure(failed(backend.open(module)) ||
                       failed(offloadRegions(module, backend)));
      });
}

void registerPasses() {
  auto add = [](StringLiteral name, LogicalResult (*step)(Operation *)) {
    registerPass([=] {
      return makeModulePass<TensorRTDialect, fused::FusedDialect>(name, step);
    });
  };
  add("convert-to-tensorrt", [](Operation *module) {
    module->walk<WalkOrder::PreOrder>([](func::FuncOp function) {
      convertToLayers(function, {});
      return WalkResult::skip();
    });
    return success();
  });
  add("tensorrt-eliminate-movement", eliminateMovement);
  add("tensorrt-raise", raiseLayers);
  add("tensorrt-expand", expandShorthands);
  add("tensorrt-apply-workarounds", applyWorkarounds);
  add("tensorrt-optimize", optimizeAndLegalize);
}

FailureOr<std::vector<NamedEngine>>
translate(ModuleOp module, StringRef architecture, const Settings &settings) {
  // Where there are modules of networks, the other functions only call them.
  bool hasModules = !module.getOps<TensorRTModuleOp>().empty();
  SmallVector<func::FuncOp> networks;
  module.walk([&](func::FuncOp function) {
    if (!function.isExternal() &&
        (!hasModules || isa<TensorRTModuleOp>(function->getParentOp())))
      networks.push_back(function);
  });
  Location loc = UnknownLoc::get(module.getContext());
  if (networks.empty())
    return emitError(loc, "the module has no function to translate");
  module.getContext()->loadDialect<TensorRTDialect>();
  for (func::FuncOp network : networks) {
    addProfiles(network);
    if (failed(legalize(network)))
      return failure();
  }
  if (!architecture.empty()) {
    FailureOr<Library> library = findLibrary(settings, loc);
    if (failed(library) ||
        failed(checkArchitecture(*library, architecture, loc)))
      return failure();
  }
  auto engines = buildEngines(networks, architecture, settings, loc);
  if (failed(engines))
    return failure();
  std::vector<NamedEngine> named;
  for (auto [network, engine] : llvm::zip_equal(networks, *engines))
    if (engine.rejection.empty())
      named.emplace_back(network.getName(), std::move(engine.bytes));
    else
      emitError(network.getLoc()) << "TensorRT rejected '" << network.getName()
                                  << "': " << engine.rejection;
  if (named.size() != networks.size())
    return failure();
  return named;
}

} // namespace ferrule::tensorrt
