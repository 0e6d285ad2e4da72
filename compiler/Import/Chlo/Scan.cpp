#include "compiler/Import/Chlo/Scan.h"
#include "compiler/Dialect/Stablehlo/CountedLoop.h"

#include "compiler/Dialect/Stablehlo/GraphBuilder.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

namespace ferrule::importer {
namespace {

using namespace stablehlo;

/// Whether combining `scalar` in many times is the same as doing so once.
bool isIdempotent(Operation *combine, Value scalar) {
  if (isa<AddOp>(combine))
    return matchPattern(scalar, m_AnyZeroFloat()) ||
           matchPattern(scalar, m_Zero());
  if (isa<MulOp>(combine))
    return matchPattern(scalar, m_OneFloat()) || matchPattern(scalar, m_One());
  return isa<MaxOp, MinOp>(combine);
}

/// scan(x, c, f)  =>  reduce_window(x, c, f), with a window that holds all that
/// comes before each element: the other way that frameworks spell a cumulative
/// sum. The window is padded with c, so more copies of c must change nothing.
bool expandToWindow(RewriterBase &rewriter, chlo::ScanOp scan, int64_t length) {
  Block &body = scan.getBody().front();
  Operation *combine = &body.front();
  if (scan.getInputs().size() != 1 || scan.getInits().size() != 1 ||
      scan.getOutputs().size() != 1 || !scan.getCarries().use_empty() ||
      !scan.getIsAssociative().value_or(false) || length == 0 ||
      body.getOperations().size() != 2 ||
      !llvm::equal(combine->getOperands(), body.getArguments()) ||
      llvm::any_of(body.back().getOperands(),
                   [&](Value v) { return v.getDefiningOp() != combine; }))
    return false;
  Value x = scan.getInputs()[0], init = scan.getInits()[0];
  if (isa_and_present<BroadcastInDimOp, DynamicBroadcastInDimOp>(
          init.getDefiningOp()))
    init = init.getDefiningOp()->getOperand(0);
  if (rankOf(init) != 0 || !isIdempotent(combine, init))
    return false;

  int64_t rank = rankOf(x), dim = scan.getDimension();
  Axes sizes(rank, 1), padding(2 * rank, 0);
  sizes[dim] = length;
  padding[2 * dim + (scan.getIsReverse() ? 1 : 0)] =
      ShapedType::isDynamic(length) ? length : length - 1;
  auto window = ReduceWindowOp::create(
      rewriter, scan.getLoc(), x.getType(), x, init, sizes, nullptr, nullptr,
      nullptr,
      DenseIntElementsAttr::get(
          RankedTensorType::get({rank, 2}, rewriter.getI64Type()), padding));
  buildReducer(rewriter, scan.getLoc(), window.getBody(),
               getElementTypeOrSelf(x), combine->getName().getStringRef());
  rewriter.replaceAllUsesWith(scan.getOutputs(), window.getResults());
  rewriter.eraseOp(scan);
  return true;
}

/// scan  =>  a loop over a counter, the outputs and the carried values.
void expandToLoop(RewriterBase &rewriter, chlo::ScanOp scan, int64_t length) {
  GraphBuilder g(rewriter, scan.getLoc());
  SmallVector<Value> initial;
  for (Value output : scan.getOutputs())
    initial.push_back(g.splatLike(output, 0));
  llvm::append_range(initial, scan.getInits());
  if (length == 0)
    return rewriter.replaceOp(scan, initial);

  auto axis = static_cast<int64_t>(scan.getDimension());
  auto step = [&](Value turn, ValueRange now) {
    Value position =
        scan.getIsReverse()
            ? g.subtract(g.size(length - 1, rewriter.getI64Type()), turn)
            : turn;
    Block &body = scan.getBody().front();
    IRMapping values;
    for (auto [input, argument] :
         llvm::zip(scan.getInputs(), body.getArguments()))
      values.map(argument, g.reshape(readPart(g, input, axis, position, 1),
                                     shapeOf(argument)));
    size_t carried = scan.getInits().size();
    values.map(body.getArguments().take_back(carried), now.take_back(carried));
    for (Operation &op : body.without_terminator())
      rewriter.clone(op, values);

    SmallVector<Value> next;
    for (Value given : body.back().getOperands())
      next.push_back(values.lookupOrDefault(given));
    for (size_t i : llvm::seq(scan.getOutputs().size())) {
      Shape slice = shapeOf(now[i]);
      slice[axis] = 1;
      next[i] = writePart(g, now[i], axis, position, g.reshape(next[i], slice));
    }
    return next;
  };
  rewriter.replaceOp(scan, countedLoop(g, length, initial, step));
}

} // namespace

void expandScan(RewriterBase &rewriter, chlo::ScanOp scan) {
  SmallVector<Type> types(scan.getOperandTypes());
  llvm::append_range(types, scan.getResultTypes());
  llvm::append_range(types, scan.getBody().getArgumentTypes());
  if (llvm::any_of(types, [](Type type) {
        return isTensorOf(type, ElementKind::Quantized | ElementKind::Index);
      }))
    return;
  Value scanned =
      scan.getInputs().empty() ? scan.getResult(0) : scan.getOperand(0);
  int64_t length =
      cast<ShapedType>(scanned.getType()).getDimSize(scan.getDimension());
  rewriter.setInsertionPoint(scan);
  auto isStatic = [](Type type) {
    return cast<ShapedType>(type).hasStaticShape();
  };
  if (!expandToWindow(rewriter, scan, length) && llvm::all_of(types, isStatic))
    expandToLoop(rewriter, scan, length);
}

} // namespace ferrule::importer
