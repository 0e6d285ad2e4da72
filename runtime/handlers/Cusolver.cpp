// Linear algebra in a GPU's memory, on cuSOLVER and the cuBLAS that it links.
// A routine has a name for each type, so calls are typed by their arguments,
// and the libraries' headers are not needed.

#ifdef FERRULE_WITH_CUDA

#include "runtime/cuda/Driver.h"
#include "runtime/handlers/Solver.h"

#include <mutex>

namespace ferrule::runtime {
namespace {

// The values of the libraries' enums.
constexpr int lowerTriangle = 0, upperTriangle = 1;
constexpr int leftSide = 0, rightSide = 1;
constexpr int plain = 0, transposed = 1, adjoint = 2;
constexpr int withoutVectors = 0, withVectors = 1;

/// Up to this size, Jacobi's method takes a whole batch in one launch.
constexpr int largestBatched = 32;

const SharedLibrary &cusolver() {
  static const SharedLibrary library = [] {
    SharedLibrary found =
        SharedLibrary::find({"libcusolver.so.12", "libcusolver.so.11"});
    if (!found)
      throw Error(
          ErrorCode::Unavailable,
          "the model needs cuSOLVER, which was not found; install the "
          "CUDA toolkit or pip's nvidia-cusolver, or name its folder in "
          "FERRULE_LIBRARY_PATH");
    return found;
  }();
  return library;
}

template <typename... Arguments>
void invoke(const std::string &name, Arguments... arguments) {
  int (*function)(Arguments...) = nullptr;
  if (!cusolver().bind(function, name.c_str()))
    throw Error(ErrorCode::Unavailable,
                cusolver().path().string() + " has no " + name);
  if (int status = function(arguments...); status != 0)
    throw Error(ErrorCode::Failed,
                name + " failed with status " + std::to_string(status));
}

/// A handle has a workspace of its own, so each stream has its own handles.
struct Handles {
  std::mutex mutex;
  void *solver = nullptr, *blas = nullptr;
  void *eigenSettings = nullptr, *svdSettings = nullptr;
};

Handles &handlesFor(Stream stream) {
  static std::mutex mutex;
  static std::map<std::pair<CUcontext, Stream>, Handles> all;
  CUcontext context = nullptr;
  cuda::check(cuda::driver().cuCtxGetCurrent(&context),
              "find the GPU's context");
  std::scoped_lock lock(mutex);
  Handles &handles = all[{context, stream}];
  for (auto [handle, create] :
       {std::pair(&handles.solver, "cusolverDnCreate"),
        {&handles.blas, "cublasCreate_v2"},
        {&handles.eigenSettings, "cusolverDnCreateSyevjInfo"},
        {&handles.svdSettings, "cusolverDnCreateGesvdjInfo"}})
    if (!*handle)
      invoke(create, handle);
  return handles;
}

class GpuCall : public SolverCall {
public:
  explicit GpuCall(const CustomCall &call)
      : SolverCall(call), handles(handlesFor(call.stream)),
        lock(handles.mutex) {
    invoke("cusolverDnSetStream", handles.solver, call.stream);
    invoke("cublasSetStream_v2", handles.blas, call.stream);
  }

  std::string typed(const char *prefix, const std::string &routine) const {
    return prefix + std::string(1, static_cast<char>(letter - 'a' + 'A')) +
           routine;
  }
  /// The elements of workspace that a routine needs.
  int workFor(const std::string &routine, auto... arguments) const {
    int size = 0;
    run(routine + "_bufferSize", arguments..., &size);
    return size;
  }
  void run(const std::string &routine, auto... arguments) const {
    invoke(typed("cusolverDn", routine), handles.solver, arguments...);
  }
  int triangle() const { return has("lower") ? lowerTriangle : upperTriangle; }

  Handles &handles;

private:
  std::scoped_lock<std::mutex> lock;
};

void lu(const GpuCall &c) {
  auto [work] = c.scratch(c.workFor("getrf", c.m, c.n, c.a[0], c.a.stride));
  for (int i = 0; i < c.count; ++i)
    c.run("getrf", c.m, c.n, c.a[i], c.a.stride, work, c.result(1)[i],
          c.info + i);
}

void cholesky(const GpuCall &c) {
  int size = c.workFor("potrf", lowerTriangle, c.n, c.a[0], c.a.stride);
  auto [work] = c.scratch(size);
  for (int i = 0; i < c.count; ++i)
    c.run("potrf", lowerTriangle, c.n, c.a[i], c.a.stride, work, size,
          c.info + i);
}

void triangularSolve(const GpuCall &c) {
  for (int i = 0; i < c.count; ++i)
    invoke(c.typed("cublas", "trsm_v2"), c.handles.blas, leftSide, c.triangle(),
           plain, c.has("unit_diagonal") ? 1 : 0, c.m, c.n, c.one(),
           c.operand(1)[i], c.a.stride, c.a[i], c.a.stride);
}

void qr(const GpuCall &c) {
  int size = c.workFor("geqrf", c.m, c.n, c.a[0], c.a.stride);
  auto [work] = c.scratch(size);
  for (int i = 0; i < c.count; ++i)
    c.run("geqrf", c.m, c.n, c.a[i], c.a.stride, c.result(1)[i], work, size,
          c.info + i);
}

void formQ(const GpuCall &c) {
  const char *name = c.isComplex ? "ungqr" : "orgqr";
  Batch tau = c.operand(1);
  int size = c.workFor(name, c.m, c.n, tau.rows, c.a[0], c.a.stride, tau[0]);
  auto [work] = c.scratch(size);
  for (int i = 0; i < c.count; ++i)
    c.run(name, c.m, c.n, tau.rows, c.a[i], c.a.stride, tau[i], work, size,
          c.info + i);
}

void applyQ(const GpuCall &c) {
  const char *name = c.isComplex ? "unmqr" : "ormqr";
  Batch reflectors = c.operand(1), tau = c.operand(2);
  int side = c.has("left") ? leftSide : rightSide;
  int form = !c.has("adjoint") ? plain : c.isComplex ? adjoint : transposed;
  int size = c.workFor(name, side, form, c.m, c.n, tau.rows, reflectors[0],
                       reflectors.stride, tau[0], c.a[0], c.a.stride);
  auto [work] = c.scratch(size);
  for (int i = 0; i < c.count; ++i)
    c.run(name, side, form, c.m, c.n, tau.rows, reflectors[i],
          reflectors.stride, tau[i], c.a[i], c.a.stride, work, size,
          c.info + i);
}

void eigh(const GpuCall &c) {
  std::string name = c.isComplex ? "heev" : "syev";
  auto on = [&](int i, const char *suffix, auto... rest) {
    c.run(name + suffix, withVectors, c.triangle(), c.n, c.a[i], c.a.stride,
          c.result(1)[i], rest...);
  };
  int size = 0;
  if (c.n <= largestBatched) {
    on(0, "jBatched_bufferSize", &size, c.handles.eigenSettings, c.count);
    auto [work] = c.scratch(size);
    return on(0, "jBatched", work, size, c.info, c.handles.eigenSettings,
              c.count);
  }
  on(0, "d_bufferSize", &size);
  auto [work] = c.scratch(size);
  for (int i = 0; i < c.count; ++i)
    on(i, "d", work, size, c.info + i);
}

void tridiagonal(const GpuCall &c) {
  std::string name = c.isComplex ? "hetrd" : "sytrd";
  auto on = [&](int i, const char *suffix, auto... rest) {
    c.run(name + suffix, c.triangle(), c.n, c.a[i], c.a.stride, c.result(1)[i],
          c.result(2)[i], c.result(3)[i], rest...);
  };
  int size = 0;
  on(0, "_bufferSize", &size);
  auto [work] = c.scratch(size);
  for (int i = 0; i < c.count; ++i)
    on(i, "", work, size, c.info + i);
}

void svd(const GpuCall &c) {
  Batch s = c.result(1), u = c.result(2), v = c.result(3);
  int job = u.columns > 0 ? withVectors : withoutVectors;
  int isThin = u.columns < c.m || v.columns < c.n ? 1 : 0;
  bool isBatched = std::max(c.m, c.n) <= largestBatched &&
                   (job == withoutVectors || isThin == 0);
  auto on = [&](int i, const char *suffix, auto... rest) {
    if (isBatched)
      c.run(std::string("gesvdjBatched") + suffix, job, c.m, c.n, c.a[i],
            c.a.stride, s[i], u[i], u.stride, v[i], v.stride, rest...,
            c.handles.svdSettings, c.count);
    else
      c.run(std::string("gesvdj") + suffix, job, isThin, c.m, c.n, c.a[i],
            c.a.stride, s[i], u[i], u.stride, v[i], v.stride, rest...,
            c.handles.svdSettings);
  };
  int size = 0;
  on(0, "_bufferSize", &size);
  // The routine works in the vectors' memory even if they are not wanted.
  size_t spare = job == withVectors ? 0
                 : isBatched        ? size_t{largestBatched} * c.count
                                    : s.rows;
  auto [work, left, right] = c.scratch(size, spare * c.m, spare * c.n);
  if (job == withoutVectors) {
    u.data = left;
    v.data = right;
  }
  for (int i = 0; i < (isBatched ? 1 : c.count); ++i)
    on(i, "", work, size, c.info + i);
}

} // namespace

std::optional<Handler> findCusolverRoutine(std::string_view routine) {
  static constexpr std::pair<std::string_view, void (*)(const GpuCall &)>
      routines[] = {
          {"apply_q", applyQ},
          {"cholesky", cholesky},
          {"eigh", eigh},
          {"form_q", formQ},
          {"lu", lu},
          {"qr", qr},
          {"svd", svd},
          {"triangular_solve", triangularSolve},
          {"tridiagonal", tridiagonal},
      };
  for (auto [name, run] : routines) {
    if (name != routine)
      continue;
    cusolver();
    auto launch = [run](const CustomCall &call) {
      GpuCall c(call);
      if (c.a.bytesEach > 0)
        run(c);
    };
    return Handler{launch, FERRULE_DEVICE_MEMORY};
  }
  return std::nullopt;
}

} // namespace ferrule::runtime

#endif
