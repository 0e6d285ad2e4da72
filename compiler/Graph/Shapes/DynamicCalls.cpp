// The custom calls by which JAX passes sizes that an op's attributes cannot
// hold.

#include "compiler/Calls/Calls.h"
#include "compiler/Dialect/Stablehlo/Sizes/Gathering.h"
#include "compiler/Graph/Shapes/Refiner.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/IR/Verifier.h"

namespace ferrule::graph {
namespace {

using namespace stablehlo;
using Values = Refiner::Values;

constexpr StringLiteral shapeOperandsName = "indices_of_shape_operands",
                        windowName = "stablehlo.dynamic_reduce_window",
                        bitsName = "stablehlo.dynamic_rng_bit_generator";

LogicalResult refuse(CustomCallOp call, const Twine &need) {
  return emitError(call.getLoc())
         << "the custom call '" << call.getCallTargetName() << "' needs "
         << need;
}

bool holdsSizes(Value x, int64_t count) {
  return isTensorOf(x.getType(), ElementKind::Integer) &&
         elementCount(x) == count;
}

/// Whether `sizes` can be the shape of `result`.
bool describes(Value sizes, Value result) {
  return isa<RankedTensorType>(result.getType()) &&
         holdsSizes(sizes, rankOf(result));
}

Type typeFrom(Refiner &refiner, Value sizes, Value result) {
  return tensorOf(refiner.shapeFrom(sizes, result.getType()),
                  getElementTypeOrSelf(result));
}

/// The last operands are the shapes of the results, and the handler does not
/// see them.
FailureOr<Values> takeShapeOperands(CustomCallOp call, Refiner &refiner) {
  auto indices = call->getAttrOfType<DenseIntElementsAttr>(shapeOperandsName);
  int64_t count = call.getNumResults(), kept = call.getNumOperands() - count;
  auto isAt = [](const APInt &index, int64_t place) {
    return index.getSExtValue() == place;
  };
  if (!indices || kept < 0 ||
      !llvm::all_of_zip(indices, llvm::seq(kept, kept + count), isAt) ||
      !llvm::all_of_zip(call.getOperands().drop_front(kept), call.getResults(),
                        describes))
    return refuse(call, "the shapes of its results as its last operands");

  SmallVector<Type> types;
  for (auto [sizes, result] :
       llvm::zip(call.getOperands().drop_front(kept), call.getResults()))
    types.push_back(typeFrom(refiner, sizes, result));
  if (refiner.isStale())
    return failure();
  Values operands = call.getOperands().take_front(kept);
  GraphBuilder &g = refiner.graph();
  for (auto [result, type] : llvm::enumerate(types))
    if (std::optional<unsigned> alias = aliasOf(call, result);
        alias && *alias < kept)
      operands[*alias] =
          refiner.sizes().conform(g, operands[*alias], shapeOf(type));

  auto plain = CustomCallOp::create(g.getBuilder(), g.getLoc(), types, operands,
                                    call->getAttrs());
  plain->removeAttr(shapeOperandsName);
  if (ArrayAttr layouts = plain.getOperandLayoutsAttr())
    plain.setOperandLayoutsAttr(
        g.getBuilder().getArrayAttr(layouts.getValue().take_front(kept)));
  return Values(plain.getResults());
}

/// (state, shape)  =>  rng_bit_generator(state).
FailureOr<Values> generateBits(CustomCallOp call, Refiner &refiner) {
  auto algorithm = call->getAttrOfType<RngAlgorithmAttr>("rng_algorithm");
  if (!algorithm || call.getNumOperands() != 2 || call.getNumResults() != 2 ||
      !describes(call.getOperand(1), call.getResult(1)))
    return refuse(call, "a state, a shape, an rng_algorithm and two results");
  GraphBuilder &g = refiner.graph();
  Value state = call.getOperand(0);
  Type bits = typeFrom(refiner, call.getOperand(1), call.getResult(1));
  auto op = RngBitGeneratorOp::create(g.getBuilder(), g.getLoc(),
                                      state.getType(), bits, algorithm, state);
  if (failed(op.verifyInvariants()))
    return failure();
  return Values(op.getResults());
}

/// Takes inputs, initial values, and then the window's sizes, strides, input
/// dilations, window dilations and padding.
class DynamicWindow {
public:
  DynamicWindow(CustomCallOp call, Refiner &refiner)
      : call(call), refiner(refiner), g(refiner.graph()),
        sizes(refiner.sizes()), count(call.getNumResults()) {}

  FailureOr<Values> build() {
    if (!isWellFormed())
      return refuse(call, "inputs, initial values, five tensors that describe "
                          "the window, and a function that combines");
    inputs = call.getOperands().take_front(count);
    initial = call.getOperands().slice(count, count);
    for (Value &input : inputs)
      input = sizes.conform(g, input, shapeOf(inputs.front()));
    readWindow();

    // A window of numbers stays a window, and so does a cumulative one. Any
    // other is gathered into a dimension of its own, which is then reduced.
    size_t rank = rankOf(inputs.front());
    Axes window(rank, 1), strides(rank, 1), dilations(rank, 1),
        padding(2 * rank, 0), gathered;
    for (auto d = static_cast<int64_t>(rank); d-- > 0;) {
      const Axis &axis = axes[d];
      if (axis.isCumulative(shapeOf(inputs.front())[d])) {
        window[d] = ShapedType::kDynamic;
        padding[2 * d + (axis.low == 0 ? 1 : 0)] = ShapedType::kDynamic;
        continue;
      }
      pad(d);
      if (axis.isFixed()) {
        window[d] = axis.extent.constantTerm();
        strides[d] = axis.stride.constantTerm();
        dilations[d] = axis.dilation.constantTerm();
        continue;
      }
      gatherWindows(d);
      for (int64_t &later : gathered)
        ++later;
      gathered.insert(gathered.begin(), d + 1);
    }

    OpBuilder &builder = g.getBuilder();
    if (!gathered.empty() &&
        failed(finish(ReduceOp::create(builder, g.getLoc(), openTypes(rank),
                                       inputs, initial, gathered))))
      return failure();
    if (window == Axes(rank, 1) && strides == window && !gathered.empty())
      return inputs;
    auto pairs = DenseIntElementsAttr::get(
        RankedTensorType::get({std::ssize(window), 2}, builder.getI64Type()),
        padding);
    if (failed(finish(ReduceWindowOp::create(
            builder, g.getLoc(), openTypes(rank), inputs, initial, window,
            builder.getDenseI64ArrayAttr(strides), nullptr,
            builder.getDenseI64ArrayAttr(dilations), pairs))))
      return failure();
    return inputs;
  }

private:
  struct Axis {
    Expr extent, stride, inputDilation, dilation, low, high;

    bool isFixed() const {
      return extent.isConstant() && stride.isConstant() &&
             dilation.isConstant();
    }
    bool isCumulative(const Expr &size) const {
      return !size.isConstant() && extent == size && low * high == 0 &&
             low + high == size - 1 && stride * inputDilation * dilation == 1;
    }
  };

  bool isWellFormed() {
    ArrayAttr names = call.getCalledComputationsAttr();
    if (count == 0 || call.getNumOperands() != 2 * count + 5 || !names ||
        names.size() != 1 ||
        !llvm::all_of(call.getOperandTypes(), hasKnownShape))
      return false;
    combiner = refiner.findFunction(cast<FlatSymbolRefAttr>(names[0]));
    int64_t rank = rankOf(call.getOperand(0));
    ValueRange lists = call.getOperands().take_back(5);
    auto fits = [&](Type result, Value input) {
      auto tensor = dyn_cast<RankedTensorType>(result);
      return tensor && tensor.getRank() == rank &&
             tensor.getElementType() == getElementTypeOrSelf(input);
    };
    return combiner && !combiner.isExternal() &&
           llvm::all_of(lists.drop_back(),
                        [&](Value list) { return holdsSizes(list, rank); }) &&
           holdsSizes(lists.back(), 2 * rank) &&
           llvm::all_of_zip(call.getResultTypes(),
                            call.getOperands().take_front(count), fits);
  }

  void readWindow() {
    SmallVector<Shape> lists;
    for (Value list : call.getOperands().take_back(5).drop_back()) {
      lists.push_back(refiner.elementsOf(list, {1, INT32_MAX}));
      for (Expr &factor : lists.back())
        if (!sizes.requireAtLeast(g, factor, 1,
                                  "a window's size, stride or dilation"))
          factor = 1;
    }
    Shape padding = refiner.elementsOf(call.getOperands().back());
    for (size_t d : llvm::seq(lists[0].size()))
      axes.push_back({lists[0][d], lists[1][d], lists[2][d], lists[3][d],
                      padding[2 * d], padding[2 * d + 1]});
  }

  void pad(int64_t d) {
    const Axis &axis = axes[d];
    Shape low(rankOf(inputs.front())), interior = low;
    low[d] = axis.low;
    interior[d] = axis.inputDilation - 1;
    Expr size = shapeOf(inputs.front())[d];
    if (interior[d] != 0)
      size = size + sizes.maximum(g, size - 1, 0) * interior[d];
    size = sizes.maximum(g, size + axis.low + axis.high, 0);
    for (auto [input, value] : llvm::zip(inputs, initial))
      input =
          sizes.pad(g, input, value, low, interior, resized(input, d, size));
  }

  void gatherWindows(int64_t d) {
    const Axis &axis = axes[d];
    Expr room =
        shapeOf(inputs.front())[d] - (axis.extent - 1) * axis.dilation - 1;
    Shape grid = {sizes.maximum(g, room / axis.stride + 1, 0), axis.extent};
    Value positions =
        g.add(g.broadcast(progression(g, grid[0], 0, axis.stride), grid, 0),
              g.broadcast(progression(g, grid[1], 0, axis.dilation), grid, 1));
    for (Value &input : inputs)
      input = take(g, input, d, positions);
  }

  static Type openType(Value like, size_t rank) {
    return RankedTensorType::get(Axes(rank, ShapedType::kDynamic),
                                 getElementTypeOrSelf(like));
  }
  SmallVector<Type> openTypes(size_t rank) const {
    return llvm::map_to_vector(inputs,
                               [&](Value x) { return openType(x, rank); });
  }

  /// Gives a reduction its body and its sizes. Its results become the inputs.
  LogicalResult finish(Operation *op) {
    IRMapping mapping;
    combiner.getBody().cloneInto(&op->getRegion(0), mapping);
    IRRewriter rewriter(op->getContext());
    Operation *end = op->getRegion(0).front().getTerminator();
    rewriter.setInsertionPoint(end);
    rewriter.replaceOpWithNewOp<ReturnOp>(end, end->getOperands());
    inputs = op->getResults();

    OpBuilder::InsertionGuard guard(g.getBuilder());
    g.getBuilder().setInsertionPoint(op);
    return success(succeeded(verify(op)) &&
                   succeeded(refiner.setResultTypes(op)));
  }

  CustomCallOp call;
  Refiner &refiner;
  GraphBuilder &g;
  SizeBuilder &sizes;
  size_t count;
  func::FuncOp combiner;
  Values inputs, initial;
  SmallVector<Axis> axes;
};

} // namespace

bool takesSizes(CustomCallOp call) {
  return call->hasAttr(shapeOperandsName) ||
         llvm::is_contained({windowName, bitsName}, call.getCallTargetName());
}

FailureOr<Values> buildStaticForm(CustomCallOp call, Refiner &refiner) {
  if (call.getCallTargetName() == windowName)
    return DynamicWindow(call, refiner).build();
  if (call.getCallTargetName() == bitsName)
    return generateBits(call, refiner);
  if (call->hasAttr(shapeOperandsName) && call.getNumResults() > 0)
    return takeShapeOperands(call, refiner);
  return Values();
}

} // namespace ferrule::graph
