"""The lowerings, a family to a module. Importing one registers its ops."""

from ferrule.torch._aten.ops import (  # noqa: F401
    control,
    creation,
    elementwise,
    fourier,
    histograms,
    indexing,
    products,
    random,
    reductions,
    resampling,
    segments,
    solvers,
    sorting,
    special,
    views,
)
