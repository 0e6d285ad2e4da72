// The rules that TensorRT's API reference gives each layer. A size that is not
// static fits any other.

#include "compiler/Dialect/TensorRT/TensorRTOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

#include <map>

namespace ferrule::tensorrt {
namespace {

using Dims = SmallVector<int64_t, 4>;
constexpr int64_t unknown = ShapedType::kDynamic;

Dims dimsOf(Value x) { return Dims(cast<ShapedType>(x.getType()).getShape()); }
int64_t rankOf(Value x) { return std::ssize(dimsOf(x)); }
Type elementOf(Value x) { return getElementTypeOrSelf(x); }
bool isFloat(Value x) { return isa<FloatType>(elementOf(x)); }
bool isBoolean(Value x) { return elementOf(x).isInteger(1); }
bool fits(int64_t a, int64_t b) {
  return a == b || a == unknown || b == unknown;
}
bool fit(ArrayRef<int64_t> a, ArrayRef<int64_t> b) {
  return llvm::all_of_zip(a, b, fits);
}
bool isVector(Value x, int64_t length) { return dimsOf(x) == Dims{length}; }

int64_t volumeOf(ArrayRef<int64_t> dims) {
  uint64_t volume = 1;
  for (int64_t size : dims)
    volume *= size;
  return llvm::is_contained(dims, unknown) ? unknown
                                           : static_cast<int64_t>(volume);
}

Dims join(ArrayRef<int64_t> a, ArrayRef<int64_t> b, ArrayRef<int64_t> c = {}) {
  return llvm::to_vector<4>(llvm::concat<const int64_t>(a, b, c));
}

Dims withoutOnes(Dims dims) {
  llvm::erase(dims, 1);
  return dims;
}

/// Checks one op, and reports only the first rule that it breaks.
class Checker {
public:
  explicit Checker(Operation *op) : op(op) {}

  LogicalResult run() {
    for (Value x : llvm::concat<Value>(op->getOperands(), op->getResults()))
      if (isa<RankedTensorType>(x.getType()))
        needs(rankOf(x) <= greatestRank, "a rank of at most 8");
    llvm::TypeSwitch<Operation *>(op)
        .Case<ActivationOp, ArgMaxOp, ArgMinOp, AttentionOp, BroadcastOp,
              CastOp, CollapseRankOp, ConcatenationOp, ConvolutionOp,
              CumulativeOp, DeconvolutionOp, DequantizeOp, DynamicQuantizeOp,
              EinsumOp, ElementWiseOp, ExpandRankOp, ForOp, GatherElementsOp,
              GatherNdOp, GatherOp, IdentityOp, IfOp, LinspaceOp,
              MatrixMultiplyOp, NonZeroOp, NormalizationOp, OneHotOp, PaddingOp,
              ParametricReLUOp, PoolingOp, QuantizeOp, RaggedSoftMaxOp,
              RandomNormalOp, RandomUniformOp, ReduceOp, ReshapeOp,
              ResizeCubicOp, ResizeLinearOp, ResizeNearestOp, ScatterElementsOp,
              ScatterOp, SelectOp, ShapeOp, ShuffleOp, SliceOp, SoftMaxOp,
              TopKOp, TransposeOp, UnaryOp, WhileOp>(
            [&](auto layer) { check(layer); });
    return success(isValid);
  }

private:
  /// Gives whether every rule so far has held.
  bool needs(bool holds, const Twine &what) {
    if (isValid && !holds)
      op->emitOpError() << "needs " << what << "; got "
                        << FunctionType::get(op->getContext(),
                                             op->getOperandTypes(),
                                             op->getResultTypes());
    return isValid &= holds;
  }

  bool gives(ArrayRef<int64_t> dims, Type element, unsigned index = 0) {
    Value result = op->getResult(index);
    if (fit(dims, dimsOf(result)) && element == elementOf(result))
      return isValid;
    if (llvm::any_of(dims, [](int64_t d) { return d < 0 && d != unknown; }))
      return needs(false, "a result with no negative size");
    std::string type;
    llvm::raw_string_ostream(type) << RankedTensorType::get(dims, element);
    return needs(false, "a result of type " + type);
  }
  /// With the element type of the first operand.
  bool gives(ArrayRef<int64_t> dims) {
    return gives(dims, elementOf(op->getOperand(0)));
  }
  Dims resultDims() { return dimsOf(op->getResult(0)); }

  bool isAxis(uint64_t axis, Value x) {
    return needs(axis < dimsOf(x).size(), "an axis below the input's rank");
  }
  bool areAxes(ArrayRef<int64_t> axes, size_t rank, const Twine &what) {
    llvm::SmallDenseSet<int64_t> seen;
    return needs(llvm::all_of(axes,
                              [&](int64_t axis) {
                                return static_cast<size_t>(axis) < rank &&
                                       seen.insert(axis).second;
                              }),
                 what + " to be distinct axes below " + Twine(rank));
  }
  /// Null values stand for absent operands.
  bool haveOneElement(ValueRange values) {
    for (Value x : values)
      needs(!x || elementOf(x) == elementOf(values.front()),
            "operands of one element type");
    return isValid;
  }
  bool isEither(bool isOperand, bool isAttribute, const Twine &what) {
    return needs(isOperand != isAttribute,
                 "its " + what + " as an operand or an attribute, not both");
  }

  Dims broadcast(Dims a, ArrayRef<int64_t> b) {
    if (!needs(a.size() == b.size(), "operands of one rank"))
      return a;
    for (auto [size, other] : llvm::zip(a, b)) {
      needs(size == 1 || other == 1 || fits(size, other),
            "sizes that are equal, or 1");
      size = size == 1 || (size == unknown && other != 1) ? other : size;
    }
    return a;
  }
  void repeatsTo(Value x, ArrayRef<int64_t> dims, const Twine &what) {
    needs(llvm::all_of_zip(
              dimsOf(x), dims,
              [](int64_t a, int64_t b) { return a == 1 || fits(a, b); }),
          what + " whose sizes are the input's, or 1");
  }
  Dims permuted(const Dims &dims, ArrayRef<int64_t> order) {
    if (!needs(order.size() == dims.size(), "a permutation of all axes") ||
        !areAxes(order, dims.size(), "a permutation"))
      return dims;
    return llvm::map_to_vector<4>(order, [&](int64_t d) { return dims[d]; });
  }
  /// For an op whose result's sizes are its own to choose.
  void isSizedBy(Value shape, bool typeSuffices) {
    needs(shape ? isVector(shape, std::ssize(resultDims())) : typeSuffices,
          "a shape operand with an element for each axis of the result");
  }
  bool hasStaticResult() { return volumeOf(resultDims()) != unknown; }

  //===--- Sources and elementwise layers ---------------------------------===//

  void check(ShapeOp shape) {
    gives(rankOf(shape.getInput()), elementOf(shape));
  }

  void check(LinspaceOp fill) {
    Value start = fill.getStart(), step = fill.getStep();
    isSizedBy(fill.getShape(), hasStaticResult());
    isEither(!!start, !!fill.getStaticStartAttr(), "start");
    isEither(!!step, !!fill.getStaticStepAttr(), "step");
    needs(!start == !step, "both its start and its step as operands, or none");
    needs(step ? isVector(step, rankOf(fill)) : rankOf(fill) == 1,
          "a step for each axis of the result");
    haveOneElement({fill, start, step});
  }

  void checkRandom(Value shape, Value a, Value b) {
    isSizedBy(shape, hasStaticResult());
    needs(!a == !b, "both its parameters as operands, or none");
    haveOneElement({op->getResult(0), a, b});
  }
  void check(RandomUniformOp r) {
    checkRandom(r.getShape(), r.getLow(), r.getHigh());
  }
  void check(RandomNormalOp r) {
    checkRandom(r.getShape(), r.getMean(), r.getStd());
  }

  void check(ActivationOp layer) {
    using enum ActivationType;
    ActivationType kind = layer.getActivationType();
    bool hasBeta = llvm::is_contained(
        {kSELU, kSOFTPLUS, kCLIP, kHARD_SIGMOID, kSCALED_TANH}, kind);
    bool hasAlpha =
        hasBeta ||
        llvm::is_contained({kLEAKY_RELU, kELU, kTHRESHOLDED_RELU}, kind);
    needs(kind == kRELU || isFloat(layer), "floats");
    needs(!hasAlpha || layer.getAlphaAttr(), "an alpha");
    needs(!hasBeta || layer.getBetaAttr(), "a beta");
  }

  void check(UnaryOp layer) {
    using enum UnaryOperation;
    UnaryOperation kind = layer.getUnaryOperation();
    if (kind == kNOT)
      needs(isBoolean(layer), "booleans");
    else if (kind == kABS || kind == kSIGN)
      needs(!isBoolean(layer), "numbers");
    else
      needs(isFloat(layer), "floats");
  }

  void check(ElementWiseOp layer) {
    using enum ElementWiseOperation;
    ElementWiseOperation kind = layer.getElementwiseOperation();
    Value a = layer.getInput1(), b = layer.getInput2();
    bool isLogical = llvm::is_contained({kAND, kOR, kXOR}, kind);
    bool compares = llvm::is_contained({kEQUAL, kGREATER, kLESS}, kind);
    haveOneElement({a, b});
    needs(kind == kEQUAL || isLogical == isBoolean(a),
          isLogical ? "booleans" : "numbers");
    gives(broadcast(dimsOf(a), dimsOf(b)),
          compares ? IntegerType::get(op->getContext(), 1) : elementOf(a));
  }

  void check(SelectOp layer) {
    Value a = layer.getThenInput(), b = layer.getElseInput();
    haveOneElement({a, b});
    gives(broadcast(broadcast(dimsOf(a), dimsOf(b)),
                    dimsOf(layer.getCondition())),
          elementOf(a));
  }

  void check(ParametricReLUOp layer) {
    haveOneElement(op->getOperands());
    repeatsTo(layer.getSlope(), dimsOf(layer.getInput()), "a slope");
    gives(dimsOf(layer.getInput()));
  }

  void check(CastOp layer) {
    gives(dimsOf(layer.getInput()), elementOf(layer));
  }
  void check(IdentityOp layer) {
    gives(dimsOf(layer.getInput()), elementOf(layer));
  }

  //===--- Movement -------------------------------------------------------===//

  void check(ConcatenationOp layer) {
    uint32_t axis = layer.getAxis();
    if (!needs(op->getNumOperands() > 0, "an operand") ||
        !haveOneElement(op->getOperands()) || !isAxis(axis, op->getOperand(0)))
      return;
    Dims dims = dimsOf(op->getOperand(0));
    int64_t total = 0;
    dims[axis] = unknown;
    for (Value part : op->getOperands()) {
      if (!needs(fit(dims, dimsOf(part)), "parts that differ only on its axis"))
        return;
      int64_t size = dimsOf(part)[axis];
      total = total == unknown || size == unknown ? unknown : total + size;
    }
    dims[axis] = total;
    gives(dims);
  }

  void check(ShuffleOp layer) {
    Dims before = permuted(dimsOf(layer.getInput()), layer.getFirstTranspose());
    Dims after = before;
    if (Value shape = layer.getDynamicReshape()) {
      isEither(true, !!layer.getReshapeAttr(), "shape");
      isSizedBy(shape, false);
      after.assign(resultDims().size(), unknown);
    } else if (auto sizes = layer.getReshape()) {
      needs(llvm::count(*sizes, -1) <= 1, "at most one size of -1");
      after.assign(sizes->begin(), sizes->end());
      for (auto [d, size] : llvm::enumerate(after)) {
        bool copies = size == 0 && layer.getZeroIsPlaceholder();
        if (!needs(size >= -1 && (!copies || d < before.size()),
                   "sizes that are -1 or more, and 0 only where one is copied"))
          return;
        size = copies ? before[d] : size == -1 ? unknown : size;
      }
    }
    gives(permuted(after, layer.getSecondTranspose()));
    keepsVolume();
  }

  void keepsVolume() {
    needs(fits(volumeOf(dimsOf(op->getOperand(0))), volumeOf(resultDims())),
          "as many elements in the result as in the input");
  }

  void check(ReshapeOp layer) {
    isSizedBy(layer.getShape(), hasKnownShape(layer.getType()) ||
                                    llvm::count(resultDims(), unknown) == 1);
    gives(resultDims());
    keepsVolume();
  }

  void checkRankChange(Value low, Value high) {
    needs(rankOf(low) <= rankOf(high) &&
              withoutOnes(dimsOf(low)) == withoutOnes(dimsOf(high)),
          "shapes that differ only in its axes of size 1");
    gives(resultDims());
  }
  void check(ExpandRankOp layer) { checkRankChange(layer.getInput(), layer); }
  void check(CollapseRankOp layer) { checkRankChange(layer, layer.getInput()); }

  void check(TransposeOp layer) {
    if (needs(layer.getPermutation().isPermutation(), "a permutation"))
      gives(permuted(dimsOf(layer.getInput()), orderOf(layer)));
  }

  void check(BroadcastOp layer) {
    Dims result = resultDims();
    ArrayRef<int64_t> axes = layer.getBroadcastDims();
    isSizedBy(layer.getShape(), hasKnownShape(layer.getType()));
    if (!areAxes(axes, result.size(), "broadcast_dims"))
      return;
    repeatsTo(layer.getInput(),
              llvm::map_to_vector(axes, [&](int64_t d) { return result[d]; }),
              "a result");
    gives(result);
  }

  void check(SliceOp layer) {
    Dims input = dimsOf(layer.getInput());
    int64_t rank = std::ssize(input);
    auto read = [&](Value operand, DenseI32ArrayAttr list, StringRef what) {
      bool isStatic =
          isEither(!!operand, !!list, what) &&
          needs(list ? list.size() == rank : isVector(operand, rank),
                "a " + what + " for each axis") &&
          list;
      return isStatic ? Dims(list.asArrayRef()) : Dims(rank, unknown);
    };
    Dims starts = read(layer.getStart(), layer.getStaticStartAttr(), "start");
    Dims sizes = read(layer.getSize(), layer.getStaticSizeAttr(), "size");
    Dims steps = read(layer.getStride(), layer.getStaticStrideAttr(), "stride");
    if (Value fill = layer.getFill())
      needs(layer.getMode() == SliceMode::kFILL && volumeOf(dimsOf(fill)) == 1,
            "a fill of one element, and only in the mode kFILL");
    haveOneElement({layer.getInput(), layer.getFill()});
    if (!gives(sizes) || layer.getMode() != SliceMode::kDEFAULT)
      return;
    for (auto [limit, start, size, step] :
         llvm::zip(input, starts, sizes, steps)) {
      if (size == 0 || llvm::is_contained({limit, start, size, step}, unknown))
        continue;
      int64_t last = start + (size - 1) * step;
      needs(std::min(start, last) >= 0 && std::max(start, last) < limit,
            "to stay inside its input, or else a mode");
    }
  }

  void check(PaddingOp layer) {
    Dims dims = dimsOf(layer.getInput());
    if (!needs(dims.size() >= 4 && layer.getPrePadding().size() == 2 &&
                   layer.getPostPadding().size() == 2,
               "a rank of 4 or more, and padding for two axes"))
      return;
    for (auto [size, before, after] :
         llvm::zip(MutableArrayRef(dims).take_back(2), layer.getPrePadding(),
                   layer.getPostPadding()))
      size = size == unknown ? size : size + before + after;
    gives(dims);
  }

  void check(GatherOp layer) {
    Dims data = dimsOf(layer.getData()), indices = dimsOf(layer.getIndices());
    uint64_t axis = layer.getAxis(), shared = layer.getNumBroadcastDims();
    if (!isAxis(axis, layer.getData()) ||
        !needs(shared <= std::min<uint64_t>({1, axis, indices.size()}),
               "at most one broadcast dimension, before its axis"))
      return;
    if (shared)
      data[0] = broadcast({data[0]}, indices[0])[0];
    gives(join(ArrayRef(data).take_front(axis),
               ArrayRef(indices).drop_front(shared),
               ArrayRef(data).drop_front(axis + 1)));
  }

  void picksElements(Value data, Value indices, uint64_t axis) {
    isAxis(axis, data);
    needs(rankOf(data) == rankOf(indices), "indices of the data's rank");
  }
  void check(GatherElementsOp layer) {
    picksElements(layer.getData(), layer.getIndices(), layer.getAxis());
    gives(dimsOf(layer.getIndices()));
  }
  void check(ScatterElementsOp layer) {
    picksElements(layer.getData(), layer.getIndices(),
                  layer.getAxis().value_or(0));
    checkUpdates(dimsOf(layer.getIndices()));
  }

  /// The shape of what vectors of indices pick.
  Dims picked(Value data, Value indices) {
    Dims batch = dimsOf(indices), all = dimsOf(data);
    if (!needs(!batch.empty() && batch.back() >= 1 &&
                   batch.back() <= rankOf(data),
               "index vectors of a static length, up to the data's rank"))
      return {};
    return join(ArrayRef(batch).drop_back(),
                ArrayRef(all).drop_front(batch.back()));
  }
  void check(GatherNdOp layer) {
    gives(picked(layer.getData(), layer.getIndices()));
  }
  void check(ScatterOp layer) {
    checkUpdates(picked(layer.getData(), layer.getIndices()));
  }
  void checkUpdates(const Dims &dims) {
    haveOneElement({op->getOperand(0), op->getOperand(2)});
    needs(fit(dims, dimsOf(op->getOperand(2))), "an update for each index");
  }

  void check(OneHotOp layer) {
    Dims dims = dimsOf(layer.getIndices());
    int64_t rank = std::ssize(dims) + 1, axis = layer.getAxis();
    needs(isVector(layer.getValues(), 2) && rankOf(layer.getDepth()) == 0,
          "two values and a scalar depth");
    if (!needs(axis >= -rank && axis < rank, "an axis of the result"))
      return;
    dims.insert(dims.begin() + (axis + rank) % rank, unknown);
    gives(dims, elementOf(layer.getValues()));
  }

  void check(NonZeroOp layer) {
    gives({rankOf(layer.getInput()), unknown}, elementOf(layer));
  }

  template <typename Resize> void checkResize(Resize layer, int64_t mostAxes) {
    Dims input = dimsOf(layer.getInput()), dims = input;
    auto scales = layer.getScales();
    isSizedBy(layer.getOutputShape(), scales || hasStaticResult());
    if (!needs(!scales ||
                   (scales->size() == dims.size() && !layer.getOutputShape()),
               "a scale for each axis, or else a shape"))
      return;
    for (auto [d, size] : llvm::enumerate(dims)) {
      bool mayChange = std::cmp_greater_equal(d + mostAxes, dims.size());
      if (scales && size != unknown)
        size = static_cast<int64_t>(static_cast<float>(size) * (*scales)[d]);
      else if (mayChange)
        size = unknown;
      needs(mayChange || size == input[d],
            "to resize only the last " + Twine(mostAxes) + " axes");
    }
    gives(dims);
  }
  void check(ResizeNearestOp layer) { checkResize(layer, 3); }
  void check(ResizeLinearOp layer) { checkResize(layer, 3); }
  void check(ResizeCubicOp layer) { checkResize(layer, 2); }

  //===--- Products and windows -------------------------------------------===//

  void check(MatrixMultiplyOp layer) {
    struct Factor {
      Dims batch, free;
      int64_t depth = 0;
    };
    auto split = [&](Value x, MatrixOperation how, bool isLeft) -> Factor {
      Dims dims = dimsOf(x);
      bool isVector = how == MatrixOperation::kVECTOR;
      if (!needs(dims.size() >= (isVector ? 1U : 2U), "matrices or vectors"))
        return {};
      int64_t last = dims.pop_back_val();
      if (isVector)
        return {dims, {}, last};
      int64_t first = dims.pop_back_val();
      if (isLeft == (how == MatrixOperation::kTRANSPOSE))
        std::swap(first, last);
      return {dims, {first}, last};
    };
    Factor a = split(layer.getInput0(), layer.getOp0(), true);
    Factor b = split(layer.getInput1(), layer.getOp1(), false);
    haveOneElement(op->getOperands());
    needs(fits(a.depth, b.depth), "factors of one depth");
    gives(join(broadcast(a.batch, b.batch), a.free, b.free));
  }

  void check(EinsumOp layer) {
    std::string equation = layer.getEquation().str();
    std::erase(equation, ' ');
    auto [left, right] = StringRef(equation).split("->");
    auto terms = llvm::to_vector(llvm::split(left, ','));
    if (!needs(terms.size() == op->getNumOperands() && terms.size() <= 2,
               "one or two operands, and a term for each") ||
        !haveOneElement(op->getOperands()))
      return;
    std::map<char, int64_t> sizes;
    for (auto [term, x] : llvm::zip(terms, op->getOperands())) {
      needs(std::ssize(term) == rankOf(x) && llvm::all_of(term, llvm::isLower),
            "a small letter for each axis");
      for (auto [label, size] : llvm::zip(term, dimsOf(x))) {
        int64_t &known = sizes.try_emplace(label, size).first->second;
        known = broadcast({known}, size)[0];
      }
    }
    Dims dims;
    for (char label : right)
      if (needs(sizes.contains(label) && right.count(label) == 1,
                "distinct labels in the result, each from an operand"))
        dims.push_back(sizes[label]);
    if (!StringRef(equation).contains("->"))
      for (auto [label, size] : sizes)
        if (left.count(label) == 1)
          dims.push_back(size);
    gives(dims);
  }

  void check(AttentionOp layer) {
    Dims query = dimsOf(layer.getQuery()), key = dimsOf(layer.getKey());
    haveOneElement(op->getOperands().take_front(3));
    needs(fit(key, dimsOf(layer.getValue())) && fits(query[0], key[0]) &&
              fits(query[3], key[3]),
          "one batch and head size, and a value for each key");
    needs(query[1] > 0 && key[1] > 0 && query[1] % key[1] == 0,
          "a static number of heads, which is a multiple of the key's");
    if (Value mask = layer.getMask()) {
      needs(!layer.getCausal(), "no mask if it is causal");
      needs(isBoolean(mask) || elementOf(mask) == elementOf(layer),
            "a mask of booleans or of the query's type");
      Dims dims = dimsOf(mask);
      needs(fit(ArrayRef(dims).take_back(2), {query[2], key[2]}),
            "a mask for each query and key");
      repeatsTo(mask, {query[0], query[1], query[2], key[2]}, "a mask");
    }
    gives(query);
  }

  /// `dims`, after a window has slid over its last axes, or the adjoint of
  /// that.
  Dims slide(Dims dims, ArrayRef<int64_t> window, ArrayRef<int64_t> strides,
             ArrayRef<int64_t> low, ArrayRef<int64_t> high,
             std::optional<ArrayRef<int64_t>> dilations = {},
             bool isAdjoint = false) {
    size_t rank = window.size();
    Dims gaps = dilations ? Dims(*dilations) : Dims(rank, 1);
    if (!needs((rank == 2 || rank == 3) && dims.size() == rank + 2,
               "a batch, channels, and two or three spatial axes") ||
        !needs(llvm::all_equal({rank, strides.size(), low.size(), high.size(),
                                gaps.size()}),
               "a stride, padding and dilation for each spatial axis") ||
        !needs(*llvm::min_element(join(window, strides, gaps)) > 0 &&
                   *llvm::min_element(join(low, high)) >= 0,
               "a static window, positive steps and no negative padding"))
      return dims;
    for (auto [d, size] : llvm::enumerate(llvm::drop_begin(dims, 2))) {
      int64_t reach = (window[d] - 1) * gaps[d] + 1 - low[d] - high[d];
      if (size != unknown &&
          needs(isAdjoint || size >= reach, "a window that fits its input"))
        size = isAdjoint ? (size - 1) * strides[d] + reach
                         : (size - reach) / strides[d] + 1;
    }
    return dims;
  }

  template <typename Convolution>
  void checkConvolution(Convolution layer, Value kernel,
                        ElementsAttr fixedKernel, Value bias,
                        ElementsAttr fixedBias) {
    constexpr bool isAdjoint = std::is_same_v<Convolution, DeconvolutionOp>;
    auto typeOf = [](Value operand, ElementsAttr attribute) {
      return cast<ShapedType>(operand ? operand.getType()
                                      : attribute.getType());
    };
    Dims dims = dimsOf(layer.getInput());
    if (!isEither(!!kernel, !!fixedKernel, "kernel") ||
        ((bias || fixedBias) && !isEither(!!bias, !!fixedBias, "bias")))
      return;
    ShapedType filter = typeOf(kernel, fixedKernel);
    int64_t groups = layer.getNumGroups();
    if (!needs(filter.hasStaticShape() && filter.getRank() >= 2 &&
                   filter.getRank() == std::ssize(dims) &&
                   filter.getElementType() == elementOf(layer),
               "a static kernel of the input's rank and element type"))
      return;
    int64_t whole = filter.getDimSize(0),
            grouped = filter.getDimSize(1) * groups;
    needs(groups > 0 && whole % groups == 0 &&
              dims[1] == (isAdjoint ? whole : grouped),
          "static channels that fit the kernel and the groups");
    dims[1] = isAdjoint ? grouped : whole;
    if (bias || fixedBias)
      needs(typeOf(bias, fixedBias) ==
                RankedTensorType::get(dims[1], elementOf(layer)),
            "a bias for each channel of the result");
    gives(slide(dims, filter.getShape().drop_front(2), layer.getStride(),
                layer.getPrePadding(), layer.getPostPadding(),
                layer.getDilation(), isAdjoint));
  }
  void check(ConvolutionOp c) {
    checkConvolution(c, c.getKernel(), c.getKernelStaticAttr(), c.getBias(),
                     c.getBiasStaticAttr());
  }
  void check(DeconvolutionOp c) {
    checkConvolution(c, c.getKernelWeights(), c.getKernelWeightsStaticAttr(),
                     c.getBiasWeights(), c.getBiasWeightsStaticAttr());
  }

  void check(PoolingOp layer) {
    PoolingType kind = layer.getPoolingType();
    needs(!layer.getBlendFactorAttr() ==
              (kind != PoolingType::kMAX_AVERAGE_BLEND),
          "a blendFactor exactly if it blends");
    for (auto [size, before, after] :
         llvm::zip(layer.getWindowSize(), layer.getPrePadding(),
                   layer.getPostPadding()))
      needs(std::max(before, after) < size, "less padding than its window");
    gives(slide(dimsOf(layer.getInput()), layer.getWindowSize(),
                layer.getStride(), layer.getPrePadding(),
                layer.getPostPadding()));
  }

  //===--- Reductions -----------------------------------------------------===//

  void check(ReduceOp layer) {
    Dims input = dimsOf(layer.getInput()), dims;
    needs(!layer.getReduceAxes().empty(), "an axis");
    areAxes(layer.getReduceAxes(), input.size(), "reduceAxes");
    for (auto [d, size] : llvm::enumerate(input)) {
      bool isReduced = llvm::is_contained(layer.getReduceAxes(), d);
      if (!isReduced || layer.getKeepDimensions())
        dims.push_back(isReduced ? 1 : size);
    }
    gives(dims);
  }

  void check(CumulativeOp layer) { isAxis(layer.getAxis(), layer); }
  void check(SoftMaxOp layer) { isAxis(layer.getAxis(), layer); }

  void check(RaggedSoftMaxOp layer) {
    Dims dims = dimsOf(layer.getInput());
    if (needs(dims.size() == 3, "an input of rank 3"))
      needs(fit(dimsOf(layer.getBounds()), {dims[0], dims[1], 1}),
            "a bound for each row");
    gives(dims);
  }

  void check(NormalizationOp layer) {
    Dims dims = dimsOf(layer.getInput());
    ArrayRef<int64_t> axes = layer.getAxis();
    int64_t groups = layer.getNumGroups().value_or(1);
    haveOneElement(op->getOperands());
    gives(dims);
    needs(!axes.empty(), "an axis");
    if (!areAxes(axes, dims.size(), "axis"))
      return;
    if (groups != 1) {
      if (!needs(groups > 0 && dims.size() == axes.size() + 2 &&
                     *llvm::min_element(axes) == 2 && dims[1] > 0 &&
                     dims[1] % groups == 0,
                 "groups that divide the channels, and all axes after those"))
        return;
      dims[1] = groups;
    }
    needs(fit(dimsOf(layer.getScale()), dimsOf(layer.getBias())),
          "a scale and a bias of one shape");
    repeatsTo(layer.getScale(), dims, "a scale");
  }

  void checkRanking(uint64_t axis, int64_t count) {
    Dims dims = dimsOf(op->getOperand(0));
    if (!isAxis(axis, op->getOperand(0)))
      return;
    needs(axis + 4 >= dims.size(), "one of the last four axes");
    needs(count >= 1 && count <= greatestTopK &&
              (dims[axis] == unknown || count <= dims[axis]),
          "a k from 1 to 3840, and at most the size of its axis");
    dims[axis] = count;
    gives(dims);
    gives(dims, elementOf(op->getResult(1)), 1);
  }
  void check(TopKOp layer) {
    checkRanking(layer.getAxis(), layer.getKAttr().getInt());
  }
  void check(ArgMaxOp layer) { checkRanking(layer.getAxis(), 1); }
  void check(ArgMinOp layer) { checkRanking(layer.getAxis(), 1); }

  //===--- Quantisation ---------------------------------------------------===//

  void checkScaling(Value input, Value scale, std::optional<uint32_t> axis) {
    Dims dims = dimsOf(input), scales = dimsOf(scale);
    auto divides = [](int64_t count, int64_t size) {
      return fits(count, size) || (count > 0 && size % count == 0);
    };
    if (axis && scales.size() == 1)
      needs(isAxis(*axis, input) && fits(scales[0], dims[*axis]),
            "a scale for each position along its axis");
    else
      needs(scales.empty() ||
                (scales.size() > 1 && llvm::all_of_zip(scales, dims, divides)),
            "a scalar scale, a vector with an axis, or one for each block");
    gives(dims, elementOf(op->getResult(0)));
  }
  void check(QuantizeOp q) {
    checkScaling(q.getInput(), q.getScale(), q.getAxis());
  }
  void check(DequantizeOp q) {
    checkScaling(q.getInput(), q.getScale(), q.getAxis());
  }

  void check(DynamicQuantizeOp layer) {
    Dims dims = dimsOf(layer.getInput());
    uint32_t axis = layer.getAxis();
    int64_t block = layer.getBlockSize();
    if (!isAxis(axis, layer.getInput()) ||
        !needs(axis + 2 >= dims.size() && block == 16 && dims[axis] > 0 &&
                   dims[axis] % block == 0,
               "whole blocks of 16 along one of the last two axes"))
      return;
    gives(dims, elementOf(layer.getResult()));
    dims[axis] /= block;
    gives(dims, elementOf(layer.getScales()), 1);
  }

  //===--- Control flow ---------------------------------------------------===//

  void hasResultTypes(ValueRange values, const Twine &what) {
    auto isCompatible = [](Type a, Type b) {
      return getElementTypeOrSelf(a) == getElementTypeOrSelf(b) &&
             succeeded(verifyCompatibleShape(a, b));
    };
    needs(
        llvm::all_of_zip(values.getTypes(), op->getResultTypes(), isCompatible),
        what + " to have the types of its results");
  }
  template <typename End> void endsWith(Region &region, unsigned skipped = 0) {
    Block &block = region.front();
    if (needs(!block.empty() && isa<End>(block.back()) &&
                  block.back().getNumOperands() >= skipped,
              "a region that ends with " + End::getOperationName()))
      hasResultTypes(block.back().getOperands().drop_front(skipped),
                     "what a region gives");
  }

  void check(IfOp layer) {
    endsWith<YieldOp>(layer.getTrueRegion());
    endsWith<YieldOp>(layer.getFalseRegion());
  }

  void check(WhileOp loop) {
    hasResultTypes(loop.getInit(), "its operands");
    for (Region &region : op->getRegions())
      hasResultTypes(region.getArguments(), "a region's arguments");
    endsWith<ConditionOp>(loop.getCondRegion(), 1);
    endsWith<YieldOp>(loop.getBodyRegion());
    Block &test = loop.getCondRegion().front();
    needs(isValid && llvm::equal(test.back().getOperands().drop_front(),
                                 test.getArguments()),
          "a condition that passes the state on unchanged");
  }

  void check(ForOp loop) {
    ValueRange arguments = loop.getBodyRegion().getArguments();
    hasResultTypes(loop.getInit(), "its state");
    if (needs(!arguments.empty() &&
                  arguments[0].getType() == loop.getLb().getType(),
              "a body that takes the count"))
      hasResultTypes(arguments.drop_front(), "the body's other arguments");
    endsWith<YieldOp>(loop.getBodyRegion());
  }

  Operation *op;
  bool isValid = true;
};

} // namespace

LogicalResult verifyLayer(Operation *op) { return Checker(op).run(); }

} // namespace ferrule::tensorrt
