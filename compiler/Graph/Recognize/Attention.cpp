// softmax(scale * q . k + bias) . v  =>  fused.attention.
//
// Every tensor involved is read as a View over one space: the rows of the
// softmax, then the keys or the features. The rows are cut into the coarsest
// axes along which each tensor has a single stride, and the strides tell what
// an axis is. Along a batch or key-head axis the keys change; along a query or
// group axis they repeat. So no spelling of heads and groups needs its own
// case.

#include "compiler/Graph/Recognize/Scores.h"

namespace ferrule::graph {
namespace {

/// One factor of a matmul.
struct Factor {
  Value value;
  bool isLeft;
  /// Its dimensions: the shared one, its own, and the one summed over.
  Digit batch, free, depth;

  Factor(fused::MatmulOp op, bool isLeft)
      : value(isLeft ? op.getLhs() : op.getRhs()), isLeft(isLeft) {
    Digits digits = digitsOf(shapeOf(value));
    batch = digits[0];
    free = digits[isLeft ? 1 : 2];
    depth = digits[isLeft ? 2 : 1];
  }

  /// The strides in this factor of the dimensions of the product.
  Digits layoutOfProduct(const Factor &other) const {
    Digit repeat = {other.free.size, 0};
    return isLeft ? Digits{batch, free, repeat} : Digits{batch, repeat, free};
  }
};

/// A tensor that attention reads: a run of digits for the rows of the softmax,
/// and one for the rest.
struct Operand {
  Value source;
  Digits rows, rest;

  static std::optional<Operand> of(const View &view, const Expr &rows,
                                   const Expr &rest) {
    std::optional<SmallVector<Digits>> runs =
        regroup(view.digits(), {rows, rest});
    if (!runs)
      return std::nullopt;
    return Operand{view.source(), runs->front(), runs->back()};
  }
};

Digits join(ArrayRef<Digits> runs) {
  Digits all;
  for (const Digits &run : runs)
    all.append(run);
  return all;
}

/// Skips converts that widen a tensor of type `element`.
View asElement(const View &term, Type element) {
  View view = term.traced(), narrow = inputOf(view);
  return getElementTypeOrSelf(narrow.source()) == element ? narrow : view;
}

class Attention {
public:
  /// `mix` is the second matmul; one of its factors may be a softmax.
  static Value recognize(GraphBuilder &g, fused::MatmulOp mix,
                         bool weightsOnLeft) {
    Factor weights(mix, weightsOnLeft), values(mix, !weightsOnLeft);
    Step<fused::SoftmaxOp> softmax(
        View(weights.value, {weights.batch, weights.free, weights.depth}));
    if (!softmax)
      return {};
    Expr rows = weights.batch.size * weights.free.size,
         keys = weights.depth.size;
    std::optional<Operand> byRow = Operand::of(softmax.view, rows, keys);
    if (!byRow || byRow->rest != Digits{{keys, 1}} || keys == 0 ||
        shapeOf(softmax.op.getInput()).back() != keys)
      return {};
    std::optional<Scores> scores = matchScores(softmax[0]);
    if (!scores)
      return {};
    Attention attention(mix, weights, values, *scores);
    if (!attention.findOperands() || !attention.findAxes())
      return {};
    attention.assignAxes();
    return attention.build(g);
  }

private:
  Attention(fused::MatmulOp mix, const Factor &weights, const Factor &values,
            Scores scores)
      : mix(mix), element(mix.getType().getElementType()), weights(weights),
        values(values), scores(std::move(scores)),
        rows(weights.batch.size * weights.free.size), keys(weights.depth.size) {
  }

  /// Positions among `operands`.
  enum : uint8_t { Queries, Keys, Values, FirstBias };

  bool addOperand(const View &view, const Expr &rest) {
    std::optional<Operand> operand = Operand::of(view, rows, rest);
    if (operand)
      operands.push_back(*operand);
    return operand.has_value();
  }

  bool addFactor(const Factor &factor, ArrayRef<Digits> runs,
                 const Expr &rest) {
    View view = asElement(View(factor.value, join(runs)), element);
    return getElementTypeOrSelf(view.source()) == element &&
           addOperand(view, rest);
  }

  /// Lists the factors of the first matmul, if the query is the one on that
  /// side: it stays the same along each row of the softmax.
  bool findQueryAndKey(bool queryOnLeft) {
    auto product = scores.product.source().getDefiningOp<fused::MatmulOp>();
    Factor query(product, queryOnLeft), key(product, !queryOnLeft);
    const Digits &grid = scores.product.digits();
    std::optional<Digits> inQuery = compose(grid, query.layoutOfProduct(key));
    std::optional<Digits> inKey = compose(grid, key.layoutOfProduct(query));
    auto runs = inQuery ? regroup(*inQuery, {rows, keys}) : std::nullopt;
    features = query.depth.size;
    operands.clear();
    return runs && inKey && runs->back() == Digits{{keys, 0}} &&
           features != 0 &&
           addFactor(query, {runs->front(), {query.depth}}, features) &&
           addFactor(key, {*inKey, {key.depth}}, keys * features);
  }

  /// Lists the query, the key, the value, the biases and the masks.
  bool findOperands() {
    Digits valueRows = {values.batch, {weights.free.size, 0}};
    return (findQueryAndKey(true) || findQueryAndKey(false)) &&
           addFactor(values, {valueRows, {values.depth, values.free}},
                     keys * values.free.size) &&
           llvm::all_of(scores.biases,
                        [&](const Scores::Bias &bias) {
                          return addOperand(bias.term, keys);
                        }) &&
           llvm::all_of(scores.masks, [&](const Scores::Mask &mask) {
             return addOperand(mask.condition, keys);
           });
  }

  /// Leaves each operand with one digit for each axis.
  bool findAxes() {
    SmallVector<Digits> walks = {{weights.batch, weights.free}};
    for (const Operand &operand : operands)
      walks.push_back(operand.rows);
    std::optional<Shape> factors = commonFactors(walks);
    if (!factors)
      return false;
    axes = *factors;
    for (Operand &operand : operands) {
      std::optional<SmallVector<Digits>> runs = regroup(operand.rows, axes);
      if (!runs)
        return false;
      operand.rows = join(*runs);
    }
    return true;
  }

  /// A row masked by a finite score must keep a key that outweighs the masked
  /// ones, which a bias or a second mask could take away.
  bool isCausalAlong(int64_t axis) const {
    bool exact =
        scores.maskedScore == -HUGE_VAL ||
        (scores.maskedScore <= overwhelmingScore && scores.biases.empty());
    Shape grid = axes;
    grid.push_back(keys);
    return exact && scores.masks.size() == 1 &&
           isCausal(scores.masks.front(), grid, axis);
  }

  /// Any choice within each of the two kinds of axes is right. This one gives
  /// long runs of queries, and heads that have one stride.
  void assignAxes() {
    for (int64_t axis : axesUpTo(axes.size())) {
      bool sharesKeys = operands[Keys].rows[axis].repeats() &&
                        operands[Values].rows[axis].repeats();
      (sharesKeys ? groupAxes : batchAxes).push_back(axis);
    }
    if (!groupAxes.empty()) {
      auto *chosen =
          llvm::find_if(groupAxes, [&](int64_t a) { return isCausalAlong(a); });
      causal = chosen != groupAxes.end();
      if (!causal)
        chosen = llvm::max_element(groupAxes, [&](int64_t a, int64_t b) {
          return axes[a].bounds().max < axes[b].bounds().max;
        });
      queryAxes = {*chosen};
      groupAxes.erase(chosen);
    }
    if (batchAxes.size() > 1 || (batchAxes.size() == 1 && isHead(batchAxes[0])))
      headAxes = {batchAxes.pop_back_val()};
    headAxes.append(groupAxes);
  }

  /// Whether the query's own layout has `axis` where heads go: just outside the
  /// groups, or inside the queries.
  bool isHead(int64_t axis) const {
    const Digits &query = operands[Queries].rows;
    if (!groupAxes.empty())
      return query[axis].stride ==
             query[groupAxes[0]].stride * axes[groupAxes[0]];
    return queryAxes.empty() ||
           exactQuotient(query[queryAxes[0]].stride, query[axis].stride);
  }

  /// The operand as a tensor with a dimension for each run of digits.
  static Value materialize(GraphBuilder &g, const Operand &operand,
                           ArrayRef<Digits> runs) {
    return View(operand.source, join(runs))
        .materialize(g, llvm::map_to_vector<4>(runs, countOf));
  }

  Value buildQuery(GraphBuilder &g) const {
    const Operand &query = operands[Queries];
    return materialize(g, query,
                       {permute(query.rows, batchAxes),
                        permute(query.rows, queryAxes),
                        permute(query.rows, headAxes), query.rest});
  }

  Value buildKeyOrValue(GraphBuilder &g, const Operand &operand,
                        const Expr &width) const {
    SmallVector<Digits> rest = *regroup(operand.rest, {keys, width});
    ArrayRef<int64_t> keyHeads = ArrayRef(headAxes).drop_back(groupAxes.size());
    return materialize(g, operand,
                       {permute(operand.rows, batchAxes), rest[0],
                        permute(operand.rows, keyHeads), rest[1]});
  }

  Value buildGrid(GraphBuilder &g, const Operand &operand) const {
    return materialize(g, operand,
                       {permute(operand.rows, batchAxes),
                        permute(operand.rows, headAxes),
                        permute(operand.rows, queryAxes), operand.rest});
  }

  Value buildBias(GraphBuilder &g) const {
    Value total;
    for (auto [bias, operand] :
         zip(scores.biases, llvm::drop_begin(operands, FirstBias))) {
      Value term = buildGrid(g, operand);
      if (scores.biases.size() > 1 || bias.scale != 1 ||
          !isStandardFloat(getElementTypeOrSelf(term)))
        term =
            g.scale(g.convert(term, fused::accumulatorOf(element)), bias.scale);
      total = total ? g.add(total, term) : term;
    }
    return total;
  }

  Value buildMask(GraphBuilder &g) const {
    Value all;
    for (auto [mask, operand] :
         zip(scores.masks, ArrayRef(operands).take_back(scores.masks.size()))) {
      Value term = buildGrid(g, operand);
      if (!mask.passesIf)
        term = g.elementwise<stablehlo::NotOp>(term);
      all = all ? g.elementwise<stablehlo::AndOp>(all, term) : term;
    }
    return all;
  }

  /// The result of the second matmul, as a view of the attention's.
  Value arrangeResult(GraphBuilder &g, Value result) const {
    Axes order = batchAxes;
    order.append(queryAxes);
    order.append(headAxes);
    Shape sizes = permute(axes, order);
    sizes.push_back(values.free.size);
    Digits digits = digitsOf(sizes);
    Digits feature = {digits.pop_back_val()};
    SmallVector<Digits> runs =
        *regroup(permute(digits, inverse(order)),
                 {weights.batch.size, weights.free.size});
    runs.insert(runs.begin() + (weights.isLeft ? 2 : 1), feature);
    return View(result, join(runs)).materialize(g, shapeOf(mix->getResult(0)));
  }

  Value build(GraphBuilder &g) const {
    Value query = buildQuery(g);
    Value key = buildKeyOrValue(g, operands[Keys], features);
    Value value = buildKeyOrValue(g, operands[Values], values.free.size);
    Value bias = buildBias(g);
    Value mask = causal ? nullptr : buildMask(g);
    Shape shape = shapeOf(query);
    shape.back() = values.free.size;
    Value result = fused::AttentionOp::create(
        g.getBuilder(), g.getLoc(), tensorOf(shape, element), query, key, value,
        bias, mask, APFloat(scores.scale),
        APFloat(mask ? scores.maskedScore : -HUGE_VAL), causal);
    // With no keys a sum of values is zero, where the fused op divides by zero.
    if (keys.bounds().min < 1 && (keys - shape[1]).bounds().min < 0) {
      Value hasKeys = g.convert(g.size(keys, g.getBuilder().getI64Type()),
                                g.getBuilder().getI1Type());
      result = g.select(g.broadcast(hasKeys, shape, {}), result,
                        g.splatLike(result, 0));
    }
    return arrangeResult(g, result);
  }

  fused::MatmulOp mix;
  Type element;
  Factor weights, values;
  Scores scores;
  Expr rows, keys, features;
  std::vector<Operand> operands;

  Shape axes;
  /// `headAxes` are the key heads, followed by `groupAxes`.
  Axes batchAxes, queryAxes, headAxes, groupAxes;
  bool causal = false;
};

Value recognizeAttention(GraphBuilder &g, fused::MatmulOp op) {
  Type element = op.getType().getElementType();
  if (op.hasEpilogue() || !isStandardFloat(element) || element.isF64() ||
      getElementTypeOrSelf(op.getLhs()) != element || isEmpty(op.getLhs()))
    return {};
  Value result = Attention::recognize(g, op, /*weightsOnLeft=*/true);
  return result ? result : Attention::recognize(g, op, /*weightsOnLeft=*/false);
}

} // namespace

void addAttentionRules(Rules &rules) { rules.add(recognizeAttention); }

} // namespace ferrule::graph
