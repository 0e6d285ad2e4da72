// Ops are visited from the last to the first. By its turn an op knows which
// groups read it and how, and either joins them or starts a group of its own.
// Only a root is read from outside its group, so the groups form no cycle.

#include "compiler/Plan/Fusion.h"

#include "compiler/Calls/Calls.h"
#include "compiler/Dialect/Stablehlo/StablehloOps.h"
#include "compiler/Plan/AtLoad.h"
#include "compiler/Plan/Indexing.h"
#include "compiler/Plan/Passes.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/MapVector.h"

namespace ferrule {
namespace {

using Role = FusionRule::Role;
using Reads = FusionRule::Reads;

/// Bounds a group's operands: a GPU kernel has room for 512 parameters.
constexpr unsigned maxEdges = 384;
/// An op is written out once for each different index that it is read at.
constexpr size_t maxPaths = 2;
/// Padding is only a test, which a stencil makes for each neighbour.
constexpr size_t maxPadPaths = 9;

/// How one group reads one op.
struct Access {
  /// Names the map from the root's index to the op's. This one keeps row-major
  /// order, though it may add or drop trailing dimensions.
  static constexpr size_t inOrder = 0;

  SmallVector<size_t, 2> paths = {inOrder};
  /// Each element becomes exactly one of the root's.
  bool oneToOne = true;
  /// Fusing would compute the same elements again and again.
  bool repeated = false;
  /// The strictest limit on the way.
  Reads limit = Reads::Once;

  bool isInOrder() const { return paths.size() == 1 && paths[0] == inOrder; }

  void merge(const Access &other) {
    for (size_t path : other.paths)
      if (paths.size() <= maxPadPaths && !llvm::is_contained(paths, path))
        paths.push_back(path);
    oneToOne &= other.oneToOne;
    repeated |= other.repeated;
    limit = std::max(limit, other.limit);
  }
};

/// Whether the operand's dimensions lead the result's, unit ones aside.
bool onlyAppendsDimensions(stablehlo::BroadcastInDimOp op) {
  Shape from = shapeOf(op.getOperand()), to = shapeOf(op.getResult());
  Expr before = 1;
  for (auto [size, d] : llvm::zip_equal(from, op.getBroadcastDimensions())) {
    if (size != 1 && product(ArrayRef(to).take_front(d)) != before)
      return false;
    before = before * size;
  }
  return true;
}

/// How an op's operand is read, given how its result is.
Access accessOf(Operation *op, FusionRule rule, unsigned operand,
                Access access) {
  if (rule.role == Role::RowReduction)
    return {{Access::inOrder}, /*oneToOne=*/false};
  auto broadcast = dyn_cast<stablehlo::BroadcastInDimOp>(op);
  bool keepsOrder = rule.role == Role::Computation ||
                    isa<stablehlo::ReshapeOp, stablehlo::ConvertOp>(op) ||
                    (broadcast && onlyAppendsDimensions(broadcast));
  if (keepsOrder && !broadcast &&
      elementCount(op->getOperand(operand)) == elementCount(op->getResult(0)))
    return access;

  access.oneToOne &= isa<stablehlo::TransposeOp>(op);
  // Neighbours that share an element compute it once for a whole vector or row.
  if (keepsOrder && access.isInOrder())
    return access;
  access.repeated |= broadcast || keepsOrder || rule.reads != Reads::Once;
  access.limit = std::max(access.limit, rule.reads);
  for (size_t &path : access.paths)
    path = llvm::hash_combine(path, op, operand) | 1U;
  return access;
}

class Fuser {
public:
  Fuser(Operation *function, const Backends &backends)
      : backends(backends), target(Target::of(function)) {
    function->walk<WalkOrder::PreOrder>([&](Operation *op) {
      ops.push_back(op);
      classify(op);
      return belongsToHost(op) ? WalkResult::advance() : WalkResult::skip();
    });
  }

  std::vector<FusionGroup> run() {
    for (Operation *op : llvm::reverse(ops))
      visit(op);
    for (auto [group, state] : llvm::zip_equal(groups, states))
      group.isElementwise = !state.hasAnchor && state.domain.empty();
    return std::move(groups);
  }

private:
  /// What limits a group's growth.
  struct State {
    unsigned edges = 0;
    bool hasAnchor = false;
    /// The rows and the columns, once it has a row reduction.
    Shape domain;
  };
  using Readers = llvm::SmallMapVector<size_t, Access, 2>;

  void classify(Operation *op) {
    auto isIn = [](const DenseSet<Operation *> &set) {
      return
          [&set](Value value) { return set.contains(value.getDefiningOp()); };
    };
    bool isData = isa<WeightOp>(op) || op->hasAttr(invariantAttrName) ||
                  (isa<stablehlo::ConstantOp>(op) && belongsToHost(op));
    if (belongsToCall(op) || !llvm::all_of(op->getOperands(), isIn(invariant)))
      return;
    invariant.insert(op);
    if (isData || llvm::any_of(op->getOperands(), isIn(fromWeights)))
      fromWeights.insert(op);
  }

  const Backend *backendOf(Operation *op) const {
    return findBackend(backends,
                       op->getAttrOfType<StringAttr>(backendAttrName));
  }

  Role roleOf(Operation *op) const {
    return belongsToHost(op) ? Role::Sealed
                             : backendOf(op)->fusionRule(op, target).role;
  }

  void requireInMemory(ValueRange values) {
    for (Value value : values)
      inMemory.insert(value.getDefiningOp());
  }

  void visit(Operation *op) {
    if (belongsToHost(op))
      return requireInMemory(op->getOperands());
    Readers readers = std::move(accesses[op]);
    const Backend *backend = backendOf(op);
    FusionRule rule = backend->fusionRule(op, target);
    auto accepts = [&](const auto &reader) {
      return canJoin(op, rule, reader.first, reader.second);
    };

    bool isNeeded = inMemory.contains(op) || !llvm::all_of(readers, accepts) ||
                    (rule.role != Role::Free && readers.size() > 1);
    // What is in memory is read from there, unless that is more to read.
    bool expands =
        op->getNumOperands() == 0 || isa<stablehlo::BroadcastInDimOp>(op);
    if (!isNeeded || (rule.role == Role::Free && expands))
      for (const auto &reader : readers)
        if (accepts(reader))
          join(op, rule, reader.first, reader.second);
    if (!isNeeded)
      return;
    if (isa<stablehlo::ReshapeOp>(op))
      return requireInMemory(op->getOperands());
    groups.push_back({backend, {}, rule.role == Role::InPlace});
    states.emplace_back();
    join(op, rule, groups.size() - 1, Access());
  }

  static Shape domainOf(Operation *reduction) {
    Expr rows = elementCount(reduction->getResult(0));
    Shape input = shapeOf(reduction->getOperand(0));
    return {rows, product(ArrayRef(input).drop_front(
                      shapeOf(reduction->getResult(0)).size()))};
  }

  /// Whether the op rounds an anchor's result. If that has to be stored, it is
  /// stored narrow.
  bool narrowsAnchor(Operation *op) const {
    auto bytes = [](Value x) { return bytesOf(getElementTypeOrSelf(x)); };
    if (!isa<stablehlo::ConvertOp>(op) ||
        bytes(op->getResult(0)) >= bytes(op->getOperand(0)))
      return false;
    Operation *source = op->getOperand(0).getDefiningOp();
    while (source && source->hasOneUse() &&
           isa<stablehlo::ReshapeOp, stablehlo::TransposeOp>(source))
      source = source->getOperand(0).getDefiningOp();
    return source && source->hasOneUse() && roleOf(source) == Role::Anchor;
  }

  bool canJoin(Operation *op, FusionRule rule, size_t group,
               const Access &access) const {
    if (access.limit == Reads::Memory)
      return isView(op) ||
             (rule.role == Role::Free && rule.reads == Reads::Memory);
    if (rule.role == Role::Free || access.limit == Reads::Freely)
      return rule.role == Role::Free;
    const State &state = states[group];
    Operation *root = groups[group].ops.front();
    if (op->getBlock() != root->getBlock() ||
        state.edges + op->getNumOperands() > maxEdges ||
        access.paths.size() >
            (isa<stablehlo::PadOp>(op) ? maxPadPaths : maxPaths) ||
        (fromWeights.contains(op) && !invariant.contains(root)))
      return false;

    switch (rule.role) {
    case Role::Selection:
      // One kernel for the whole is better than one for each computed part.
      return !access.repeated ||
             !llvm::all_of(op->getOperands(), [&](Value operand) {
               return operand.getDefiningOp() &&
                      roleOf(operand.getDefiningOp()) == Role::Computation;
             });
    case Role::Computation:
      return !access.repeated &&
             !((state.hasAnchor || !state.domain.empty()) && narrowsAnchor(op));
    case Role::RowReduction: {
      if (state.hasAnchor || !access.isInOrder())
        return false;
      Shape domain = domainOf(op);
      Expr results = elementCount(root->getResult(0));
      return state.domain.empty()
                 ? results == domain[0] || results == product(domain)
                 : state.domain == domain;
    }
    case Role::Anchor:
      return !state.hasAnchor && state.domain.empty() && access.oneToOne &&
             access.paths.size() == 1;
    default:
      return false;
    }
  }

  void join(Operation *op, FusionRule rule, size_t group,
            const Access &access) {
    groups[group].ops.push_back(op);
    State &state = states[group];
    state.edges += rule.role == Role::Free ? 0 : op->getNumOperands();
    state.hasAnchor |= rule.role >= Role::Anchor;
    if (rule.role == Role::RowReduction)
      state.domain = domainOf(op);

    auto read = [&](Value value, const Access &how) {
      if (Operation *producer = value.getDefiningOp())
        if (auto [entry, isNew] = accesses[producer].insert({group, how});
            !isNew)
          entry->second.merge(how);
    };
    unsigned updated = rule.role == Role::InPlace ? op->getNumResults() : 0;
    requireInMemory(op->getOperands().take_front(updated));
    for (unsigned operand : llvm::seq(updated, op->getNumOperands()))
      read(op->getOperand(operand), accessOf(op, rule, operand, access));
    visitUsedValuesDefinedAbove(op->getRegions(), [&](OpOperand *use) {
      read(use->get(),
           {{1}, /*oneToOne=*/false, /*repeated=*/true, Reads::Freely});
    });
  }

  const Backends &backends;
  Target target;
  SmallVector<Operation *> ops;
  /// The ops that do not depend on a call, and those of them that read data.
  DenseSet<Operation *> invariant, fromWeights;
  DenseSet<Operation *> inMemory;
  DenseMap<Operation *, Readers> accesses;
  std::vector<FusionGroup> groups;
  std::vector<State> states;
};

} // namespace

std::vector<FusionGroup> fuse(Operation *function, const Backends &backends) {
  return Fuser(function, backends).run();
}

} // namespace ferrule
