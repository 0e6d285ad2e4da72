// A tile program owns its segment, and updates its leading inputs in place.

#include "compiler/Backend/Generator/Templates.h"
#include "compiler/Backend/Generator/Tile/Emitter.h"
#include "compiler/Dialect/Stablehlo/GraphBuilder.h"
#include "llvm/ADT/StringExtras.h"

namespace ferrule::generator {
namespace {

bool accepts(Operation *op, const Target &) { return isa<tile::LaunchOp>(op); }

/// Buffers must be in memory. A scalar that follows from sizes joins the
/// kernel.
void prepare(Operation *op, RewriterBase &rewriter, const Target &) {
  for (auto [input, argument] :
       llvm::zip_equal(op->getOpOperands(), op->getRegion(0).getArguments()))
    if (isa<MemRefType>(argument.getType()))
      input.set(
          plan::MaterializeOp::create(rewriter, op->getLoc(), input.get()));
}

LogicalResult emit(Job &job, Operation *op) {
  auto launch = cast<tile::LaunchOp>(op);
  // A kernel is given the sizes that its segment mentions.
  OpBuilder builder(op);
  for (const Expr &size : launch.getGrid().getSizes())
    GraphBuilder(builder, op->getLoc()).size(size, builder.getI64Type());
  std::string name = "tiles_";
  for (char letter : launch.getLabel().take_front(40))
    name += llvm::isAlnum(letter) ? letter : '_';
  return job.target.isCuda() ? emitGpuTiles(job, launch, name)
                             : emitCpuTiles(job, launch, name);
}

} // namespace

const Template tileProgram = {
    .accepts = accepts,
    .rule = {FusionRule::Role::InPlace, FusionRule::Reads::Freely},
    .prepare = prepare,
    .emitOrRefuse = emit};

} // namespace ferrule::generator
