// Reads upstream ops one by one, and builds StableHLO for each.
//
// Every value becomes a tensor, and a scalar one of rank 0. The body of a
// linalg op is read once for all its iterations: there a scalar becomes a
// tensor with an axis for each loop, of size 1 if it does not vary along that
// loop. So one rule serves an op on scalars, on tensors and in a body.

#pragma once

#include "compiler/Import/Tensors/TensorBuilder.h"
#include "llvm/ADT/StringMap.h"

namespace ferrule::raising {

using tensors::Tensor;
using tensors::TensorBuilder;
using Tensors = SmallVector<Tensor>;
using Equalities = SmallVector<std::pair<Expr, Expr>>;

class Space;

/// What the scopes of one function share.
struct Function {
  OpBuilder &builder;
  tensors::Translation &translation;
  /// Sizes that every call needs equal, which may narrow the signature.
  Equalities &equalities;
  /// The functions that are being inlined.
  SmallVector<Operation *> callers;
};

/// What the values of one block have become.
class Scope {
public:
  explicit Scope(Function &function) : function(function) {}
  /// For a block inside that of `outer`.
  explicit Scope(Scope *outer)
      : function(outer->function), space(outer->space), outer(outer) {}
  /// For a body, whose ops are raised only once their results are asked for.
  Scope(Scope *outer, Block &body, const Space *space)
      : function(outer->function), space(space), outer(outer), block(&body) {}

  void bind(Value source, Value raised) { values[source] = raised; }
  void bindIndex(Value source, const Expr &index) { indices[source] = index; }
  Value valueOf(Value source);
  SmallVector<Value> valuesOf(ValueRange sources);
  /// An integer scalar, if it follows from sizes and from loops' positions.
  std::optional<Expr> indexOf(Value source);

  /// Raises each op of `block` but the last, and gives that one's operands.
  SmallVector<Value> run(Block &block, ValueRange arguments);

  Function &function;
  /// The loops around a body; null outside one.
  const Space *space = nullptr;

private:
  void raise(Operation *op);

  Scope *outer = nullptr;
  Block *block = nullptr;
  DenseMap<Value, Value> values;
  DenseMap<Value, std::optional<Expr>> indices;
};

/// What a rule builds the results of one op with.
class Site : public TensorBuilder {
public:
  Site(Scope &scope, Operation *op)
      : TensorBuilder(scope.function.builder, op->getLoc(),
                      scope.function.translation),
        scope(scope), op(op) {}

  Tensor at(Value source) { return wrap(scope.valueOf(source)); }
  Tensors all(ValueRange sources) { return wrapAll(scope.valuesOf(sources)); }
  Tensor operand(unsigned position) { return at(op->getOperand(position)); }
  /// The element type of the first result.
  Type element() const;

  /// An index, if it is known without the device.
  std::optional<Expr> known(OpFoldResult index);
  /// An index as a size of at most `most`, for which the host may have to wait.
  Expr sizeFrom(OpFoldResult index, int64_t most = SizeBuilder::largest);
  /// An index as a tensor.
  Tensor position(OpFoldResult index);
  /// The shape of the first result, whose `?` are the `dynamic` values.
  Shape resultShape(ValueRange dynamic);

  /// `conform`, which also notes the equalities for the signature.
  Tensor fit(Tensor x, const Shape &shape, const Twine &what);
  void noteEqual(const Expr &a, const Expr &b);

  /// Records an error that names the op, and gives no results.
  Tensors refuse(const Twine &reason);

  Scope &scope;
  Operation *op;
};

using Rule = std::function<Tensors(Site &)>;
using Rules = llvm::StringMap<Rule>;

void addScalarRules(Rules &rules);
void addIndexRules(Rules &rules);
void addTensorRules(Rules &rules);
void addControlRules(Rules &rules);
/// Any op of linalg that has indexing maps and a body.
Tensors raiseStructured(Site &site);

/// The integer that `site.op` computes, where its operands are known.
std::optional<Expr> computeIndex(Site &site);
Expr evaluate(AffineExpr expr, ArrayRef<Expr> dimensions,
              ArrayRef<Expr> symbols = {});
Tensor evaluate(TensorBuilder &g, AffineExpr expr, ArrayRef<Tensor> dimensions,
                ArrayRef<Tensor> symbols = {});

/// `destination` with the source of a slice-inserting op written into it.
Tensor insertSlice(Site &site, Tensor destination);
/// The block of `shape` that starts at `corner`, which is clamped to fit.
Tensor blockAt(Tensor x, ArrayRef<Tensor> corner, const Shape &shape);
Tensor withBlockAt(Tensor x, ArrayRef<Tensor> corner, Tensor block);

/// StableHLO's type for the elements of an upstream scalar or tensor.
Type elementFor(Type type);
LogicalResult checkTypes(Location loc, TypeRange types);
/// The same bits, as unsigned integers. Booleans stay as they are.
Tensor asUnsigned(Tensor x);
/// The constant that `x` repeats, or null.
DenseElementsAttr splatIn(Value x);

} // namespace ferrule::raising
