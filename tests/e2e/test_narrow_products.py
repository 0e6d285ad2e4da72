"""Products of bytes with a weight, on each kind of x86 instruction that multiplies several at once."""

from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest

import ferrule

from .harness import lower

# The flag in /proc/cpuinfo that shows that the code can run, and the instruction that it should use.
CHIPS = {
    "haswell": ("avx2", "pmadd.wd"),
    "skylake-avx512": ("avx512bw", "pmaddw.d"),
    "cascadelake": ("avx512_vnni", "vpdpbusd"),
    "sapphirerapids": ("amx_int8", "tdpbssd"),
}


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize(("m", "k", "n"), [(5, 3, 3), (11, 70, 65), (100, 257, 200)])
def test_bytes_over_their_whole_range(chip, m, k, n):
    rng = np.random.default_rng(0)
    x, w = (rng.integers(-128, 128, shape, np.int8) for shape in [(m, k), (k, n)])
    x[0], x[1], w[:, 0], w[:, 1] = -128, 127, -128, 127
    text = lower(lambda a, b: jnp.matmul(a, b, preferred_element_type=np.int32), x, w).as_text()
    flag, instruction = CHIPS[chip]
    options = {"target": f"cpu:{chip}", "weights": {1: w}}
    assert instruction in ferrule.compile(text, stop_after="kernel", **options)
    model = ferrule.compile(text, **options)
    if flag in Path("/proc/cpuinfo").read_text().split():
        np.testing.assert_array_equal(model(x), x.astype(np.int32) @ w)
