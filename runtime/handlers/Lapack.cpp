// Linear algebra in host memory, on LAPACK.

#include "runtime/core/Loader.h"
#include "runtime/handlers/Solver.h"

#include <cmath>
#include <cstring>

namespace ferrule::runtime {
namespace {

/// The wheels come first, since a system's may be the slow reference code.
const SharedLibrary &lapack() {
  static const SharedLibrary library = [] {
    SharedLibrary found =
        SharedLibrary::find({"scipy_openblas32/lib/libscipy_openblas.so",
                             "scipy.libs/libscipy_openblas-*.so"});
    if (!found)
      found = SharedLibrary::find({"libopenblas.so.0", "liblapack.so.3"});
    if (!found)
      throw Error(ErrorCode::Unavailable,
                  "the model needs LAPACK, which was not found; install the "
                  "system's (libopenblas0) or pip's scipy-openblas32, or name "
                  "its folder in FERRULE_LIBRARY_PATH");
    return found;
  }();
  return library;
}

/// A Fortran routine in the call's type, which may have another name if
/// complex.
class Routine {
public:
  Routine(const SolverCall &c, const char *real,
          const char *complex = nullptr) {
    std::string name =
        c.letter + std::string(c.isComplex && complex ? complex : real) + "_";
    if (!lapack().bind(function, ("scipy_" + name).c_str()) &&
        !lapack().bind(function, name.c_str()))
      throw Error(ErrorCode::Unavailable,
                  lapack().path().string() + " has no " + name);
  }

  /// Everything goes by address. The lengths of up to four letters follow.
  template <typename... Arguments>
  void operator()(Arguments... arguments) const {
    using Length = size_t;
    reinterpret_cast<void (*)(decltype(addressOf(arguments))..., Length, Length,
                              Length, Length)>(function)(
        addressOf(arguments)..., 1, 1, 1, 1);
  }

private:
  static const void *addressOf(const void *pointer) { return pointer; }
  static const void *addressOf(const int &number) { return &number; }

  void (*function)() = nullptr;
};

/// `extra` elements, and enough for any routine's blocked algorithm.
int workFor(const SolverCall &c, int64_t extra = 0) {
  return asInt(extra + 160 * (int64_t{c.m} + c.n) + 8192);
}

const char *triangleOf(const SolverCall &c) {
  return c.has("lower") ? "L" : "U";
}
const char *jobFor(const Batch &vectors) {
  return vectors.columns > 0 ? "V" : "N";
}

template <typename Real>
bool isFinite(const SolverCall &c, const char *matrix, char triangle) {
  int64_t parts = c.isComplex ? 2 : 1;
  const auto *x = reinterpret_cast<const Real *>(matrix);
  for (int64_t j = 0; j < c.n; ++j, x += c.m * parts)
    for (int64_t i = (triangle == 'L' ? j : 0) * parts;
         i < (triangle == 'U' ? j + 1 : c.m) * parts; ++i)
      if (!std::isfinite(x[i]))
        return false;
  return true;
}

/// An iteration on a NaN or an infinity may hang, or end the process. Such a
/// matrix gets a bad status, and NaNs.
void forEachFinite(const SolverCall &c, const std::function<void(int)> &body,
                   char triangle = 0) {
  for (int i = 0; i < c.count; ++i) {
    if ((c.isDouble ? isFinite<double> : isFinite<float>)(c, c.a[i],
                                                          triangle)) {
      body(i);
      continue;
    }
    for (size_t r = 0; r + 1 < c.call.results.size(); ++r)
      std::fill_n(c.result(r)[i], c.result(r).bytesEach, -1);
    c.info[i] = -1;
  }
}

void lu(const SolverCall &c) {
  Routine getrf(c, "getrf");
  for (int i = 0; i < c.count; ++i)
    getrf(c.m, c.n, c.a[i], c.a.stride, c.result(1)[i], c.info + i);
}

void cholesky(const SolverCall &c) {
  Routine potrf(c, "potrf");
  for (int i = 0; i < c.count; ++i)
    potrf("L", c.n, c.a[i], c.a.stride, c.info + i);
}

/// Rotates `w` into the rows of the upper triangle `r`, one at a time.
template <typename Real> void rotateIn(int64_t n, char *matrix, char *vector) {
  auto *r = reinterpret_cast<Real *>(matrix),
       *w = reinterpret_cast<Real *>(vector);
  for (int64_t k = 0; k < n; ++k) {
    if (w[k] == 0)
      continue;
    Real length = std::hypot(r[k * n + k], w[k]);
    Real cosine = r[k * n + k] / length, sine = w[k] / length;
    for (int64_t j = k; j < n; ++j) {
      Real old = r[j * n + k];
      r[j * n + k] = cosine * old + sine * w[j];
      w[j] = cosine * w[j] - sine * old;
    }
  }
}

void choleskyUpdate(const SolverCall &c) {
  for (int i = 0; i < c.count; ++i)
    (c.isDouble ? rotateIn<double> : rotateIn<float>)(c.n, c.a[i],
                                                      c.result(1)[i]);
}

void triangularSolve(const SolverCall &c) {
  Routine trsm(c, "trsm");
  for (int i = 0; i < c.count; ++i)
    trsm("L", triangleOf(c), "N", c.has("unit_diagonal") ? "U" : "N", c.m, c.n,
         c.one(), c.operand(1)[i], c.a.stride, c.a[i], c.a.stride);
}

void qr(const SolverCall &c) {
  Routine geqrf(c, "geqrf");
  auto [work] = c.scratch(workFor(c));
  for (int i = 0; i < c.count; ++i)
    geqrf(c.m, c.n, c.a[i], c.a.stride, c.result(1)[i], work, workFor(c),
          c.info + i);
}

void pivotedQr(const SolverCall &c) {
  Routine geqp3(c, "geqp3");
  auto [work, reals] = c.scratch(workFor(c), c.n);
  for (int i = 0; i < c.count; ++i) {
    auto run = [&](auto... rest) {
      geqp3(c.m, c.n, c.a[i], c.a.stride, c.result(1)[i], c.result(2)[i], work,
            workFor(c), rest..., c.info + i);
    };
    c.isComplex ? run(reals) : run();
  }
}

void formQ(const SolverCall &c) {
  Routine orgqr(c, "orgqr", "ungqr");
  Batch tau = c.operand(1);
  auto [work] = c.scratch(workFor(c));
  for (int i = 0; i < c.count; ++i)
    orgqr(c.m, c.n, tau.rows, c.a[i], c.a.stride, tau[i], work, workFor(c),
          c.info + i);
}

void applyQ(const SolverCall &c) {
  Routine ormqr(c, "ormqr", "unmqr");
  Batch reflectors = c.operand(1), tau = c.operand(2);
  const char *adjoint = c.isComplex ? "C" : "T";
  // The routine writes to the reflectors for a while, so it gets a copy.
  auto [work, copy] =
      c.scratch(workFor(c), reflectors.bytesEach / c.elementBytes);
  for (int i = 0; i < c.count; ++i) {
    std::copy_n(reflectors[i], reflectors.bytesEach, copy);
    ormqr(c.has("left") ? "L" : "R", c.has("adjoint") ? adjoint : "N", c.m, c.n,
          tau.rows, copy, reflectors.stride, tau[i], c.a[i], c.a.stride, work,
          workFor(c), c.info + i);
  }
}

void eigh(const SolverCall &c) {
  Routine syevd(c, "syevd", "heevd");
  int size = workFor(c, int64_t{2} * c.n * c.n), integerCount = workFor(c);
  auto [work, reals, integers] =
      c.scratch(size, c.isComplex ? size : 0, integerCount);
  forEachFinite(
      c,
      [&](int i) {
        auto run = [&](auto... rest) {
          syevd("V", triangleOf(c), c.n, c.a[i], c.a.stride, c.result(1)[i],
                work, size, rest..., integers, integerCount, c.info + i);
        };
        c.isComplex ? run(reals, size) : run();
      },
      *triangleOf(c));
}

void tridiagonal(const SolverCall &c) {
  Routine sytrd(c, "sytrd", "hetrd");
  auto [work] = c.scratch(workFor(c));
  for (int i = 0; i < c.count; ++i)
    sytrd(triangleOf(c), c.n, c.a[i], c.a.stride, c.result(1)[i],
          c.result(2)[i], c.result(3)[i], work, workFor(c), c.info + i);
}

void hessenberg(const SolverCall &c) {
  Routine gehrd(c, "gehrd");
  auto [work] = c.scratch(workFor(c));
  for (int i = 0; i < c.count; ++i)
    gehrd(c.n, 1, c.n, c.a[i], c.a.stride, c.result(1)[i], work, workFor(c),
          c.info + i);
}

/// The sign of an imaginary part is the top bit of its number's last byte.
void storeAdjoint(const SolverCall &c, const char *from, const Batch &to,
                  int i) {
  char *next = to[i];
  for (size_t column = 0; column < static_cast<size_t>(to.columns); ++column) {
    for (size_t row = 0; row < static_cast<size_t>(to.rows); ++row) {
      next = std::copy_n(from + (row * to.columns + column) * c.elementBytes,
                         c.elementBytes, next);
      if (c.isComplex)
        next[-1] ^= static_cast<char>(0x80);
    }
  }
}

void svd(const SolverCall &c) {
  Routine gesdd(c, "gesdd");
  Batch u = c.result(2), v = c.result(3);
  const char *job = u.columns == 0                         ? "N"
                    : u.columns == c.m && v.columns == c.n ? "A"
                                                           : "S";
  int64_t k = u.columns == 0 ? 0 : std::min(c.m, c.n);
  int size = workFor(c, 4 * k * k);
  auto [work, reals, integers, vt] =
      c.scratch(size, c.isComplex ? workFor(c, 3 * k * std::max(c.m, c.n)) : 0,
                workFor(c), v.bytesEach / c.elementBytes);
  forEachFinite(c, [&](int i) {
    auto run = [&](auto... rest) {
      gesdd(job, c.m, c.n, c.a[i], c.a.stride, c.result(1)[i], u[i], u.stride,
            vt, std::max(v.columns, 1), work, size, rest..., integers,
            c.info + i);
    };
    c.isComplex ? run(reals) : run();
    storeAdjoint(c, vt, v, i);
  });
}

void eig(const SolverCall &c) {
  Routine geev(c, "geev");
  Batch left = c.result(c.isComplex ? 2 : 3),
        right = c.result(c.isComplex ? 3 : 4);
  auto [work, reals] = c.scratch(workFor(c), c.n);
  forEachFinite(c, [&](int i) {
    if (c.isComplex)
      geev(jobFor(left), jobFor(right), c.n, c.a[i], c.a.stride, c.result(1)[i],
           left[i], left.stride, right[i], right.stride, work, workFor(c),
           reals, c.info + i);
    else
      geev(jobFor(left), jobFor(right), c.n, c.a[i], c.a.stride, c.result(1)[i],
           c.result(2)[i], left[i], left.stride, right[i], right.stride, work,
           workFor(c), c.info + i);
  });
}

void schur(const SolverCall &c) {
  Routine gees(c, "gees");
  Batch z = c.result(1);
  auto [work, reals] = c.scratch(workFor(c), c.n);
  int selected = 0;
  forEachFinite(c, [&](int i) {
    if (c.isComplex)
      gees(jobFor(z), "N", nullptr, c.n, c.a[i], c.a.stride, &selected,
           c.result(2)[i], z[i], z.stride, work, workFor(c), reals, nullptr,
           c.info + i);
    else
      gees(jobFor(z), "N", nullptr, c.n, c.a[i], c.a.stride, &selected,
           c.result(2)[i], c.result(3)[i], z[i], z.stride, work, workFor(c),
           nullptr, c.info + i);
  });
}

} // namespace

std::optional<Handler> findLapackRoutine(std::string_view routine) {
  static constexpr std::pair<std::string_view, void (*)(const SolverCall &)>
      routines[] = {
          {"apply_q", applyQ},
          {"cholesky", cholesky},
          {"cholesky_update", choleskyUpdate},
          {"eig", eig},
          {"eigh", eigh},
          {"form_q", formQ},
          {"hessenberg", hessenberg},
          {"lu", lu},
          {"pivoted_qr", pivotedQr},
          {"qr", qr},
          {"schur", schur},
          {"svd", svd},
          {"triangular_solve", triangularSolve},
          {"tridiagonal", tridiagonal},
      };
  for (auto [name, run] : routines) {
    if (name != routine)
      continue;
    if (run != choleskyUpdate)
      lapack();
    return Handler{[run](const CustomCall &call) { run(SolverCall(call)); }};
  }
  return std::nullopt;
}

} // namespace ferrule::runtime
