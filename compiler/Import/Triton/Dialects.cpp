#include "compiler/Import/Triton/Triton.h"

#include "compiler/Dialect/Tile/TileOps.h"
#include "compiler/Dialect/TritonNvidia/TritonNvidiaOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace ferrule::triton {

void registerDialects(DialectRegistry &registry) {
  // `tl.debug_barrier` is `gpu.barrier`.
  registry.insert<gpu::GPUDialect, tile::TileDialect, tt::TtDialect,
                  ttg::TtgDialect, ttng::TtngDialect>();
}

} // namespace ferrule::triton
