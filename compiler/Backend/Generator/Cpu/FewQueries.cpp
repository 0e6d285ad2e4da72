#include "compiler/Backend/Generator/Cpu/FewQueries.h"

#include "compiler/Backend/Generator/Core/AttentionScores.h"
#include "compiler/Backend/Generator/Core/Lanes.h"

namespace ferrule::generator {
namespace {

constexpr int64_t blockKeys = 64;
/// The registers that hold sums of values.
constexpr int64_t sumVectors = 8;

} // namespace

FewQueries::FewQueries(CpuKernel &k, fused::AttentionOp op, int64_t mostQueries)
    : k(k), op(op), f32(k.builder.getF32Type()), keys(shapeOf(op.getKey())[1]),
      headSize(shapeOf(op.getKey())[3].constantTerm()),
      valueSize(shapeOf(op.getValue())[3].constantTerm()),
      width(registerLanes(k.target, f32)),
      queries(k.scratch(f32, mostQueries * headSize)),
      scores(k.scratch(f32, blockKeys + width)),
      sums(k.scratch(f32, mostQueries * valueSize)),
      maxima(k.scratch(f32, mostQueries)), totals(k.scratch(f32, mostQueries)) {
}

void FewQueries::attend(const Expr &batch, const Expr &count, Locate locate) {
  Expr headsPerKey = shapeOf(op.getQuery())[2] / shapeOf(op.getKey())[2];
  auto forEachQuery = [&](function_ref<void(const Query &)> body) {
    k.forEach(count, [&](const Expr &number) {
      auto [position, head] = locate(number);
      body({number, batch, position, head, head / headsPerKey});
    });
  };
  forEachQuery([&](const Query &query) {
    k.store(maxima, query.number, k.splat(f32, unseen));
    k.store(totals, query.number, k.splat(f32, 0));
    k.forEachVector(valueSize, width, [&](const Expr &d) {
      k.store(sums, query.number * valueSize + d, k.splat(f32, 0));
    });
    k.forEachVector(headSize, width, [&](const Expr &d) {
      k.store(queries, query.number * headSize + d,
              k.elements.at(op.getQuery(),
                            {batch, query.position, query.head, d}, f32));
    });
  });
  k.forEach(ceilDiv(keys, blockKeys), [&](const Expr &block) {
    forEachQuery([&](const Query &query) {
      Expr seen = op.getCausal() ? k.minimum(keys, query.position + 1) : keys;
      Expr first = block * blockKeys,
           length = k.minimum(k.maximum(seen - first, 0), blockKeys);
      score(query, first, length);
      mix(query, first, length, weigh(query, length));
    });
  });
  forEachQuery([&](const Query &query) {
    // With no keys, the result is an empty sum.
    Val total = select(k.less(0, keys), k.load(totals, query.number), 1);
    k.forEachVector(valueSize, width, [&](const Expr &d) {
      k.finish(op.getResult(), {batch, query.position, query.head, d},
               k.load(sums, query.number * valueSize + d) / total, f32);
    });
  });
}

void FewQueries::score(const Query &query, const Expr &firstKey,
                       const Expr &count) {
  k.forEach(count, [&](const Expr &i) {
    Expr key = k.within(firstKey + i, keys);
    auto addProduct = [&](const Expr &d, Val sum) {
      return multiplyAdd(
          k.load(queries, query.number * headSize + d),
          k.elements.at(op.getKey(), {query.batch, key, query.keyHead, d}, f32),
          sum);
    };
    Val partial = k.splat(f32, 0, width);
    for (int64_t v : llvm::seq(headSize / width))
      partial = addProduct(v * width + lanes(width), partial);
    k.store(scores, i,
            k.fold(headSize % width, sumOfLanes(partial),
                   [&](const Expr &d, ArrayRef<Val> sum) {
                     return Vals{
                         addProduct(headSize / width * width + d, sum[0])};
                   })[0]);
  });
  k.forEachVector(count, width, [&](const Expr &i) {
    k.store(scores, i,
            scoreOf(k, op, k.load(scores, i),
                    {query.batch, query.head, query.position,
                     k.within(firstKey + i, keys)}));
  });
  k.store(scores, count + lanes(width), k.splat(f32, unseen));
}

Val FewQueries::weigh(const Query &query, const Expr &count) {
  Expr vectors = ceilDiv(count, width);
  auto at = [&](const Expr &v) { return v * width + lanes(width); };
  Val before = k.load(maxima, query.number);
  Val maximum =
      reduceLanes(k.fold(vectors, before.broadcast(width),
                         [&](const Expr &v, ArrayRef<Val> most) {
                           return Vals{greater(k.load(scores, at(v)), most[0])};
                         })[0],
                  [](Val a, Val b) { return greater(a, b); });
  k.store(maxima, query.number, maximum);

  Val shift = baseline(maximum);
  Val correction = k.arithmetic.exp(before - shift);
  Val total = sumOfLanes(k.fold(
      vectors, k.splat(f32, 0, width), [&](const Expr &v, ArrayRef<Val> sum) {
        Val weight = k.arithmetic.exp(k.load(scores, at(v)) - shift);
        k.store(scores, at(v), weight);
        return Vals{sum[0] + weight};
      })[0]);
  k.store(totals, query.number,
          multiplyAdd(k.load(totals, query.number), correction, total));
  return correction;
}

void FewQueries::mix(const Query &query, const Expr &firstKey,
                     const Expr &count, Val correction) {
  k.forEachVector(valueSize, sumVectors * width, [&](const Expr &d) {
    Val sum =
        k.fold(count, k.splat(f32, 0, widthOf(d)),
               [&](const Expr &i, ArrayRef<Val> partial) {
                 Index index = {query.batch, k.within(firstKey + i, keys),
                                query.keyHead, d};
                 return Vals{multiplyAdd(
                     k.load(scores, i),
                     k.elements.at(op.getValue(), index, f32), partial[0])};
               })[0];
    Expr place = query.number * valueSize + d;
    k.store(sums, place, multiplyAdd(k.load(sums, place), correction, sum));
  });
}

} // namespace ferrule::generator
