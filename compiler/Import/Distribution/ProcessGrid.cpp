#include "compiler/Import/Distribution/Exchange.h"
#include "compiler/Import/Distribution/Mesh.h"

namespace ferrule::importer {

using namespace stablehlo;

namespace {

/// The specification's ways to make groups of processes from a matrix of ids.
enum class Strategy : uint8_t {
  CrossReplica,
  CrossPartition,
  CrossReplicaAndPartition,
  FlattenedIds
};

Strategy strategyOf(Operation *op, int64_t statedReplicas) {
  auto channel = op->getAttrOfType<ChannelHandleAttr>("channel_handle");
  if (op->hasAttr("use_global_device_ids"))
    return Strategy::FlattenedIds;
  // A transfer always has a channel, so that says nothing.
  if (isa<RecvOp, SendOp>(op))
    return statedReplicas > 1 ? Strategy::CrossReplica
                              : Strategy::CrossPartition;
  if (!channel || channel.getHandle() <= 0)
    return Strategy::CrossReplica;
  return isa<AllGatherOp, AllReduceOp, ReduceScatterOp>(op)
             ? Strategy::CrossReplicaAndPartition
             : Strategy::CrossPartition;
}

DenseIntElementsAttr idsOf(Operation *op) {
  if (!isa_and_present<StablehloDialect>(op->getDialect()) ||
      isa<CustomCallOp>(op))
    return {};
  auto groups = op->getAttrOfType<DenseIntElementsAttr>("replica_groups");
  return groups
             ? groups
             : op->getAttrOfType<DenseIntElementsAttr>("source_target_pairs");
}

} // namespace

Groups rowsOf(DenseIntElementsAttr matrix) {
  Groups rows;
  if (matrix.empty() || matrix.getType().getRank() != 2 ||
      matrix.size() > 2 * mostProcesses)
    return rows;
  for (auto [index, id] : llvm::enumerate(matrix)) {
    if (index % matrix.getType().getDimSize(1) == 0)
      rows.emplace_back();
    if (id.getSExtValue() != -1)
      rows.back().push_back(id.getSExtValue());
  }
  llvm::erase(rows, SmallVector<int64_t>());
  return rows;
}

FailureOr<ProcessGrid> ProcessGrid::of(ModuleOp module) {
  auto stated = [&](StringRef name) -> int64_t {
    auto count = module->getAttrOfType<IntegerAttr>(name);
    return count ? static_cast<int64_t>(
                       count.getValue().getLimitedValue(mostProcesses + 1))
                 : 0;
  };
  ProcessGrid grid{stated("mhlo.num_replicas"), stated("mhlo.num_partitions")};
  int64_t replicas = 1, partitions = 1, all = 1;
  module.walk([&](Operation *op) {
    DenseIntElementsAttr ids = idsOf(op);
    if (!ids)
      return;
    Strategy strategy = strategyOf(op, grid.replicas);
    int64_t &count = strategy == Strategy::FlattenedIds     ? all
                     : strategy == Strategy::CrossPartition ? partitions
                                                            : replicas;
    for (ArrayRef<int64_t> row : rowsOf(ids))
      for (int64_t id : row)
        count = std::max(count, std::min(id, mostProcesses) + 1);
  });
  if (grid.replicas == 0)
    grid.replicas = replicas;
  if (grid.partitions == 0)
    grid.partitions =
        std::max(partitions, llvm::divideCeilSigned(all, grid.replicas));
  if (grid.size() > mostProcesses)
    return emitError(module.getLoc())
           << "a program can have at most " << mostProcesses << " processes";
  return grid;
}

FailureOr<Groups> ProcessGrid::groupsOf(Operation *op) const {
  Strategy strategy = strategyOf(op, replicas);
  int64_t count = strategy == Strategy::FlattenedIds     ? size()
                  : strategy == Strategy::CrossPartition ? partitions
                                                         : replicas;
  DenseIntElementsAttr ids = idsOf(op);
  Groups rows = ids ? rowsOf(ids) : Groups();
  if (rows.empty() && op->hasAttr("replica_groups"))
    rows.push_back(llvm::to_vector(llvm::seq(count)));

  Groups groups;
  for (ArrayRef<int64_t> row : rows) {
    for (int64_t id : row)
      if (id < 0 || id >= count)
        return op->emitOpError()
               << "names process " << id << " of " << count << ", in " << ids;
    for (int64_t other : llvm::seq(size() / count)) {
      if (other == 0 || strategy != Strategy::CrossReplicaAndPartition)
        groups.emplace_back();
      for (int64_t id : row)
        groups.back().push_back(strategy == Strategy::FlattenedIds ? id
                                : strategy == Strategy::CrossPartition
                                    ? other * partitions + id
                                    : id * partitions + other);
    }
  }
  return groups;
}

} // namespace ferrule::importer
