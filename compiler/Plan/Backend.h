// What the planner asks of a backend.

#pragma once

#include "compiler/Dialect/Plan/PlanOps.h"
#include "compiler/Support/Target.h"
#include "mlir/IR/PatternMatch.h"

#include <memory>
#include <vector>

namespace ferrule {

/// How an op may share a segment with its neighbours.
struct FusionRule {
  enum class Role : uint8_t {
    /// Costs nothing, so every user computes it for itself.
    Free,
    /// Only selects among its operands' elements, so it may be repeated.
    Selection,
    /// Computes each element on its own, and should do so once.
    Computation,
    /// Reduces trailing dimensions. Several may share a segment that works
    /// through its tensors row by row.
    RowReduction,
    /// Owns its segment's loops. Elementwise users may follow as an epilogue.
    Anchor,
    /// Owns its segment's loops, and ends the segment.
    Sealed,
    /// Sealed, and updates its leading operands in place.
    InPlace,
  };
  /// What may be fused into the op's operands.
  enum class Reads : uint8_t {
    /// Each element once, so any producer.
    Once,
    /// Elements many times, so only free ops and selections.
    Repeatedly,
    /// Only what costs nothing.
    Freely,
    /// Straight from memory, so only views.
    Memory,
  };

  Role role;
  Reads reads = Reads::Once;
};

/// What a segment becomes: the attributes of its `plan.dispatch`.
struct Lowering {
  SmallVector<plan::KernelOp, 1> kernels;
  int64_t workspaceBytes = 0;
  DictionaryAttr library;
  SmallVector<int64_t> addresses;
};

/// The scale on which backends bid for an op.
struct Benefit {
  /// Gives the right answer.
  static constexpr int plain = 10;
  /// A vendor's kernel.
  static constexpr int library = 20;
  /// Measured to be faster than that.
  static constexpr int tuned = 30;
};

class Backend {
public:
  virtual ~Backend() = default;

  virtual StringRef name() const = 0;
  /// The op goes to the backend that gives the most. Zero declines it.
  virtual int benefit(Operation *op, const Target &target) const = 0;
  /// Rewrites an op that it won: chooses the layouts of its operands, or
  /// replaces it. The planner then offers the new ops to all backends.
  virtual void prepare(Operation *op, RewriterBase &rewriter,
                       const Target &target) const = 0;
  virtual FusionRule fusionRule(Operation *op, const Target &target) const = 0;
  /// Adds the segment's kernels to `symbols`, and may rewrite its body. If it
  /// adds none, the last backend does: they are a library operation's fallback.
  virtual LogicalResult lower(plan::SegmentOp segment, SymbolTable &symbols,
                              const Target &target,
                              Lowering &lowering) const = 0;
};

/// The backends of one compile. The last one covers every op.
using Backends = std::vector<std::shared_ptr<const Backend>>;

} // namespace ferrule
