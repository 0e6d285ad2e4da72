// Lists of numbers, such as axes and static sizes.

#pragma once

#include "compiler/Support/Expr.h"

namespace ferrule {

template <typename... Lists>
SmallVector<int64_t, 4> join(const Lists &...lists) {
  SmallVector<int64_t, 4> all;
  (llvm::append_range(all, lists), ...);
  return all;
}

template <typename List> Shape exprsOf(const List &numbers) {
  return {numbers.begin(), numbers.end()};
}

} // namespace ferrule
