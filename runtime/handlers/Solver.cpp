#include "runtime/handlers/Solver.h"

#include "runtime/handlers/Builtins.h"

#include <climits>

namespace ferrule::runtime {
namespace {

constexpr std::string_view prefix = "solver.";

/// LAPACK may end the process over sizes that disagree, and those that vary are
/// known only now.
bool sizesAgree(const SolverCall &c) {
  std::string_view routine =
      std::string_view(c.call.spec.name).substr(prefix.size());
  int least = std::min(c.m, c.n);
  if (routine == "lu" || routine == "qr" || routine == "svd")
    return c.result(1).rows == least;
  if (routine == "pivoted_qr")
    return c.result(2).rows == least;
  if (routine == "form_q")
    return c.m >= c.n && c.n >= c.operand(1).rows;
  if (routine == "apply_q")
    return c.operand(1).rows == (c.has("left") ? c.m : c.n) &&
           c.operand(2).rows <=
               std::min(c.operand(1).rows, c.operand(1).columns);
  if (routine == "tridiagonal" || routine == "hessenberg")
    return c.result(c.call.results.size() - 2).rows == std::max(c.n - 1, 0);
  return true;
}

} // namespace

int asInt(int64_t count) {
  if (count > INT_MAX)
    throw Error(ErrorCode::InvalidArgument,
                "a matrix is too large for LAPACK and cuSOLVER, which count up "
                "to 2147483647; it needs " +
                    std::to_string(count));
  return static_cast<int>(count);
}

Batch::Batch(const FerruleTensor &tensor)
    : data(static_cast<char *>(tensor.data)),
      rows(asInt(tensor.shape[tensor.rank - 1])),
      columns(tensor.rank == 3 ? asInt(tensor.shape[1]) : 1),
      stride(std::max(rows, 1)),
      bytesEach(bytesOf(tensor) / std::max<int64_t>(tensor.shape[0], 1)) {}

SolverCall::SolverCall(const CustomCall &call)
    : call(call), a(call.results.front()),
      count(asInt(call.results.front().shape[0])), m(a.rows), n(a.columns),
      info(static_cast<int *>(call.results.back().data)),
      elementBytes(call.spec.results.front().type->bytes),
      isComplex(call.spec.results.front().type->name.starts_with("complex")),
      isDouble(elementBytes == (isComplex ? 16 : 8)),
      letter((isComplex ? "cz" : "sd")[isDouble ? 1 : 0]) {
  if (!sizesAgree(*this))
    throw Error(ErrorCode::InvalidArgument,
                "the sizes of its other tensors do not suit matrices of " +
                    std::to_string(m) + " rows and " + std::to_string(n) +
                    " columns");
}

const void *SolverCall::one() const {
  static constexpr float narrow[] = {1, 0};
  static constexpr double wide[] = {1, 0};
  return isDouble ? static_cast<const void *>(wide) : narrow;
}

std::optional<Handler> findSolver(const CustomCallSpec &spec,
                                  [[maybe_unused]] FerruleDevice device) {
  if (!spec.name.starts_with(prefix))
    return std::nullopt;
  std::string_view routine = std::string_view(spec.name).substr(prefix.size());
#ifdef FERRULE_WITH_CUDA
  if (device.kind == FERRULE_CUDA)
    if (std::optional<Handler> handler = findCusolverRoutine(routine))
      return handler;
#endif
  return findLapackRoutine(routine);
}

} // namespace ferrule::runtime
