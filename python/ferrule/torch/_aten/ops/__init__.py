"""The lowerings, a family to a module. Importing one registers its ops."""

from ferrule.torch._aten.ops import (  # noqa: F401
    control,
    creation,
    elementwise,
    fourier,
    histograms,
    indefinite,
    indexing,
    products,
    random,
    reductions,
    resampling,
    sampling,
    segments,
    solvers,
    sorting,
    special,
    views,
)
