// Attention with a few rows for each key head, as in decoding. Reading the keys
// and values is all of its cost, so they are spread over the whole GPU and go
// straight to registers. A few neighbouring threads, a team, share each key.
// Every team takes a softmax of its own keys; these are merged within the
// block, and then across blocks by a second kernel. More rows than a thread can
// hold are shared among neighbouring blocks, which find the keys in the cache.

#include "compiler/Backend/Generator/Gpu/AttentionTiles.h"
#include "compiler/Backend/Generator/Gpu/CacheReader.h"
#include "compiler/Backend/Generator/Gpu/KeySplits.h"
#include "compiler/Backend/Generator/Templates.h"

#include <numeric>

namespace ferrule::generator {
namespace {

constexpr Parameter parameters[] = {
    {"team_keys", "The keys that a team of threads takes in a step"},
    {"splits", "The blocks that share a key head"},
};

constexpr int64_t blockThreads = 128;
constexpr int64_t maxRows = 8;

int64_t rowsOfBlock(int64_t all) {
  int64_t rows = std::min(all, maxRows);
  while (all % rows != 0)
    --rows;
  return rows;
}

struct Schedule {
  explicit Schedule(const Attention &a, const Target &target)
      : rows(rowsOfBlock(a.rows().constantTerm())),
        rowGroups(a.rows().constantTerm() / rows) {
    int64_t widest = std::max(a.depth, a.valueDepth),
            common = std::gcd(a.depth, a.valueDepth);
    width = gpuVectorWidth(common, widest > 128 ? 2 : bytesOf(a.element));
    teamSize = powerOfTwoAbove(std::max<int64_t>(widest / width, 2));
    teams = std::max<int64_t>(blockThreads / teamSize, 1);

    int64_t heads = a.mostKeyHeads() * rowGroups;
    int64_t wanted = std::clamp<int64_t>(12 * multiprocessors(target) / heads,
                                         1, KeySplits::most(a));
    // A single step has no next one to load, so it has room for twice the keys.
    int64_t keys = a.keys.bounds().max;
    bool isOneStep = keys > 4 * teams && keys <= 8 * teams * wanted;
    keysPerTeam =
        isOneStep && width * bytesOf(a.element) <= 16 && rows <= 4 ? 8 : 4;
    Choices choices(a.op, gpuDecodingAttention);
    keysPerTeam = choices.pick("team_keys", keysPerTeam, powersOfTwo(1, 8));
    tile = teams * keysPerTeam;
    int64_t tiles = llvm::divideCeilSigned(std::max<int64_t>(keys, 1), tile);
    // A second launch costs about as much as eight keys for each team.
    splits = keys <= 8 * teams ? 1 : KeySplits::evenOut(tiles, wanted);
    splits = choices.pick("splits", splits,
                          between(1, std::min(tiles, KeySplits::most(a))));
  }

  /// The rows of a block, and how many such groups a key head has.
  int64_t rows, rowGroups;
  /// The columns that one thread holds of a key or a value.
  int64_t width;
  int64_t teamSize, teams;
  /// The keys of one step, for a team and for the block.
  int64_t keysPerTeam, tile;
  /// The blocks that share a key head.
  int64_t splits;
};

class DecodingAttention {
public:
  DecodingAttention(Job &job, const Attention &a)
      : job(job), a(a), s(a, job.target), splits(job, a, s.splits),
        f32(Float32Type::get(a.element.getContext())) {}

  void emit() {
    emitSplits();
    splits.emitMerge();
  }

private:
  /// What a block works on.
  struct Share {
    Expr sequence, split, keyHead, firstRow;
  };

  Index rowOf(const Share &share, const Expr &row) const {
    return a.rowAt(share.sequence, share.keyHead, share.firstRow + row);
  }

  /// This thread's columns of each row's query. The block computes them
  /// together, since they may come from a chain of ops.
  Vals loadQueries(GpuKernel &k, const Share &share, const Expr &column) const {
    int64_t padded = s.teamSize * s.width, count = s.rows * padded;
    int64_t width = std::gcd(
        s.width, powerOfTwoAbove(llvm::divideCeilSigned(count, k.threads)));
    Buffer staged = k.shared(f32, count);
    for (int64_t first = 0; first < count; first += k.threads * width) {
      Expr item = first + k.thread * width;
      k.when(k.less(item, count), [&] {
        Expr position = k.within(item, count) + lanes(width);
        Index index =
            elementIn(rowOf(share, position / padded), position % padded);
        k.store(staged, position,
                k.elements.paddedAt(a.op.getQuery(), index, k.splat(f32, 0)));
      });
    }
    k.barrier();
    Vals queries;
    for (int64_t row : llvm::seq(s.rows))
      queries.push_back(k.load(staged, row * padded + column));
    return queries;
  }

  Val dotAcrossTeam(GpuKernel &k, Val query, Val key) const {
    Val sum = query.lane(0) * key.lane(0);
    for (int64_t lane : llvm::seq<int64_t>(1, s.width))
      sum = multiplyAdd(query.lane(lane), key.lane(lane), sum);
    for (int64_t mask = s.teamSize / 2; mask > 0; mask /= 2)
      sum = sum + k.shuffleXor(sum, mask);
    return sum;
  }

  static Partial absorb(Kernel &k, const Partial &old, ArrayRef<Val> scores,
                        ArrayRef<Val> values) {
    Val peak = old.peak;
    for (Val score : scores)
      peak = higher(peak, score);
    Val base = baseline(peak), decay = weigh(k, old.peak, base);
    Val total = old.total * decay, mixed = old.mixed * decay;
    for (auto [score, value] : llvm::zip_equal(scores, values)) {
      Val weight = weigh(k, score, base);
      total = total + weight;
      mixed = multiplyAdd(weight, value, mixed);
    }
    return {peak, total, mixed};
  }

  /// Each row's partial over the keys of this thread's team.
  SmallVector<Partial> streamKeys(GpuKernel &k, const Share &share,
                                  const Expr &column) const {
    Expr steps = ceilDiv(a.keys, s.tile * s.splits);
    auto keyAt = [&](const Expr &step, int64_t i) {
      return (share.split * steps + step) * s.tile + i * s.teams +
             k.thread / s.teamSize;
    };
    auto indexAt = [&](const Expr &step, int64_t i) {
      return Index{share.sequence, keyAt(step, i), share.keyHead, column};
    };
    CacheReader keys(k, a, a.op.getKey()), values(k, a, a.op.getValue());
    auto request = [&](const Expr &step) {
      Vals bits;
      for (CacheReader *reader : {&keys, &values})
        for (int64_t i : llvm::seq(s.keysPerTeam))
          bits.push_back(reader->request(indexAt(step, i)));
      return bits;
    };

    auto receive = [&](const Expr &step, Vals bits) {
      for (int64_t i : llvm::seq(2 * s.keysPerTeam))
        bits[i] = (i < s.keysPerTeam ? keys : values)
                      .receive(indexAt(step, i % s.keysPerTeam), bits[i]);
      return bits;
    };

    for (CacheReader *reader : {&keys, &values})
      for (int64_t i : llvm::seq(s.keysPerTeam))
        reader->prefetch(indexAt(0, i));
    k.waitForInputs();
    Vals state = receive(0, request(0));
    Vals queries = loadQueries(k, share, column);

    auto partialOf = [&](ArrayRef<Val> carried, int64_t row) {
      ArrayRef<Val> own = carried.drop_front(2 * s.keysPerTeam + 3 * row);
      return Partial{own[0], own[1], own[2]};
    };
    for (int64_t row = 0; row < s.rows; ++row)
      state.append(
          {k.splat(f32, unseen), k.splat(f32, 0), k.splat(f32, 0, s.width)});
    state = k.fold(steps, state, [&](const Expr &step, ArrayRef<Val> carried) {
      Vals current(carried.take_front(2 * s.keysPerTeam));
      Val continues = k.less(step + 1, steps);
      Vals requested = k.choose(
          continues, [&] { return request(step + 1); },
          [&] { return current; });
      for (Val &bits : current)
        bits = k.arithmetic.fromMemory(bits, a.element);
      ArrayRef<Val> key = ArrayRef(current).take_front(s.keysPerTeam),
                    value = ArrayRef(current).drop_front(s.keysPerTeam);

      Vals partials;
      for (int64_t number : llvm::seq(s.rows)) {
        Index row = rowOf(share, number);
        Expr seen = keysSeenBy(k, a, row[1]);
        Vals scores;
        for (int64_t i : llvm::seq(s.keysPerTeam)) {
          Val product = dotAcrossTeam(k, queries[number], key[i]);
          Val score =
              a.score(k, product, row, k.minimum(keyAt(step, i), a.keys - 1));
          scores.push_back(select(k.less(keyAt(step, i), seen), score, unseen));
        }
        Partial partial = absorb(k, partialOf(carried, number), scores, value);
        partials.append({partial.peak, partial.total, partial.mixed});
      }
      Vals next = k.choose(
          continues, [&] { return receive(step + 1, requested); },
          [&] { return requested; });
      next.append(partials);
      return next;
    });
    return llvm::map_to_vector(
        llvm::seq(s.rows), [&](int64_t row) { return partialOf(state, row); });
  }

  void emitSplits() {
    GpuKernel k(job, "decoding_attention", blockThreads);
    Shape grid = {a.batch, s.splits, a.keyHeads, s.rowGroups};
    Index block = delinearize(k.launch(product(grid)), grid);
    Share share{block[0], block[1], block[2], block[3] * s.rows};
    Expr column = k.thread % s.teamSize * s.width + lanes(s.width);
    SmallVector<Partial> own = streamKeys(k, share, column);

    int64_t slots = s.rows * s.teams, padded = s.teamSize * s.width;
    PartialArray ofTeams{k.shared(f32, slots * 2),
                         k.shared(f32, slots * padded), padded};
    for (int64_t row : llvm::seq(s.rows))
      ofTeams.store(k, row * s.teams + k.thread / s.teamSize, column, own[row]);
    k.barrier();

    int64_t items = s.rows * a.valueDepth / mergedWidth(a);
    int64_t sharers = std::clamp<int64_t>(k.threads / powerOfTwoAbove(items), 1,
                                          std::min(s.teams, warpSize));
    k.forEach(ceilDiv(items * sharers, k.threads), [&](const Expr &round) {
      mergeRows(
          k, a, s.rows, round * k.threads + k.thread, s.teams, sharers, ofTeams,
          [&](const Expr &row, const Expr &columns, const Partial &partial) {
            splits.store(k, rowOf(share, row), share.split, columns, partial);
          });
    });
  }

  Job &job;
  const Attention &a;
  const Schedule s;
  const KeySplits splits;
  const Type f32;
};

/// Plain arithmetic on the whole GPU beats tensor cores that take all of a
/// head's keys in one block, while the rows are few.
bool hasFewRows(const Attention &a, const Target &target) {
  constexpr int64_t manyKeys = 512;
  int64_t rows = a.rows().constantTerm();
  return rows <= maxRows ||
         (!a.op.getCausal() && a.keys.bounds().max >= manyKeys &&
          rows <= 2 * multiprocessors(target) / a.mostKeyHeads());
}

bool accepts(Operation *op, const Target &target) {
  std::optional<Attention> a = Attention::match(op, target);
  return a && !a->element.isF64() && a->rows().isConstant() &&
         hasFewRows(*a, target) && Schedule(*a, target).teamSize <= warpSize;
}

void emit(Job &job, Operation *anchor) {
  if (std::optional<Attention> a = Attention::match(anchor, job.target))
    DecodingAttention(job, *a).emit();
}

/// cuDNN streams a large cache faster, unless it has to be concatenated first,
/// or has too few heads to fill the GPU.
int benefit(Operation *op, const Target &target) {
  constexpr int64_t smallCache = 2 << 20;
  Value key = cast<fused::AttentionOp>(op).getKey();
  Shape shape = shapeOf(key);
  bool isFaster =
      isConcatenation(key) || product(shape).bounds().max <= smallCache ||
      (shape[0] * shape[2]).bounds().max <= multiprocessors(target) * 3 / 4;
  return isFaster ? Benefit::tuned : Benefit::plain;
}

} // namespace

// Only the few queries are read more than once, so any producer may be fused.
const Template gpuDecodingAttention = {
    .accepts = accepts,
    .rule = {FusionRule::Role::Anchor, FusionRule::Reads::Once},
    .emit = emit,
    .benefit = benefit,
    .name = "decoding_attention",
    .parameters = parameters,
};

} // namespace ferrule::generator
