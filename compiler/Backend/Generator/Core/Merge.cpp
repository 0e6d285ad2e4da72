#include "compiler/Backend/Generator/Core/Merge.h"

namespace ferrule::generator {

Arrays offset(Kernel &k, ArrayRef<Buffer> arrays, const Expr &position) {
  return llvm::map_to_vector(
      arrays, [&](const Buffer &array) { return k.offset(array, position); });
}

void copyRecord(Kernel &k, ArrayRef<Buffer> from, const Expr &source,
                ArrayRef<Buffer> to, const Expr &destination) {
  Vals bits = llvm::map_to_vector<4>(
      from, [&](const Buffer &array) { return k.loadBits(array, source); });
  for (auto [array, value] : llvm::zip_equal(to, bits))
    k.storeBits(array, destination, value);
}

Vals loadRecord(Kernel &k, ArrayRef<Buffer> arrays, const Expr &position) {
  return llvm::map_to_vector<4>(
      arrays, [&](const Buffer &array) { return k.load(array, position); });
}

Val applyToPair(Kernel &k, Region &comparator, ArrayRef<Val> a,
                ArrayRef<Val> b) {
  Vals arguments;
  for (auto [lhs, rhs] : llvm::zip_equal(a, b))
    arguments.append({lhs, rhs});
  arguments.resize(comparator.getNumArguments());
  return k.elements.apply(comparator, arguments).front();
}

void Merge::emitChunk(const Expr &start, const Expr &count) const {
  Val first = k.emit(start), run = k.emit(1) << k.emit(level);
  Val left = first & -(run + run);
  Val middle = lesser(left + run, k.emit(length));
  Val end = lesser(middle + run, k.emit(length));
  Val split = findSplit(first, left, middle, end);
  k.fold(count, {split, middle + first - split},
         [&](const Expr &step, ArrayRef<Val> next) {
           Val a = next[0], b = next[1];
           Val overtakes = precedes(lesser(b, end - 1), lesser(a, end - 1));
           Val takesRight = (a >= middle) | ((b < end) & overtakes);
           copyRecord(k, from, position(select(takesRight, b, a)), to,
                      start + step);
           return Vals{select(takesRight, a, a + 1),
                       select(takesRight, b + 1, b)};
         });
}

Val Merge::findSplit(Val first, Val left, Val middle, Val end) const {
  Val least = greater(first - (end - middle), left);
  Val most = lesser(first, middle);
  auto advance = [&](const Expr &step, ArrayRef<Val> split) {
    Val further = lesser(split[0] + (k.emit(1) << k.emit(level - step)), most);
    Val tooFar =
        precedes(lesser(middle + first - further, end - 1), further - 1);
    return Vals{select(tooFar, split[0], further)};
  };
  return k.choose(
      least < most, [&] { return k.fold(level + 1, least, advance); },
      [&] { return Vals{least}; })[0];
}

Expr Merge::position(Val value) const {
  return k.bind(value, {0, length.bounds().max});
}

Val Merge::precedes(Val a, Val b) const {
  Vals first = loadRecord(k, from, position(a));
  return applyToPair(k, comparator, first, loadRecord(k, from, position(b)));
}

Arrays Team::sort(Region &comparator, const Expr &count) const {
  auto side = [&](const Expr &level) {
    return offset(k, memory, level % 2 * tile);
  };
  int64_t levels = llvm::Log2_64(tile);
  k.forEach(levels, [&](const Expr &level) {
    Merge merge{k, comparator, side(level), side(level + 1), count, level};
    Expr size = k.bind(lesser(k.emit(2) << k.emit(level), chunk), {2, chunk});
    share(ceilDiv(count, size), [&](const Expr &i) {
      merge.emitChunk(i * size, k.minimum(count - i * size, size));
    });
  });
  return side(levels);
}

} // namespace ferrule::generator
