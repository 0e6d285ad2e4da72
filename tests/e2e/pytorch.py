"""What the tests of the PyTorch front end share. Eager PyTorch gives every expected value."""

import warnings

import pytest
import torch

from .configurations import has_gpu

DEVICE = "cuda" if has_gpu() and torch.cuda.is_available() else "cpu"
needs_gpu = pytest.mark.skipif(DEVICE != "cuda", reason="needs a GPU")


@pytest.fixture(autouse=True)
def fresh_start(tmp_path, monkeypatch):
    """Nothing is cached, and an op that is left to eager is an error."""
    monkeypatch.setenv("FERRULE_CACHE", str(tmp_path))
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    torch.compiler.reset()
    torch.manual_seed(0)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Ferrule leaves")
        yield


def slow_but_for(cases, *quick):
    return [case if case in quick else pytest.param(case, marks=pytest.mark.slow) for case in cases]


def randn(*shape, **options):
    return torch.randn(shape, device=DEVICE, **options)


def compiled(function, **options):
    return torch.compile(function, backend="ferrule", **{"fullgraph": True, **options})


def assert_close(found, expected, tolerance=1e-4, **options):
    torch.testing.assert_close(found, expected, rtol=tolerance, atol=tolerance, equal_nan=True, **options)


def as_tensors(result):
    return torch.utils._pytree.tree_map_only(lambda x: hasattr(x, "__dlpack__"), torch.from_dlpack, result)


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *arguments):
        return self.function(*arguments)
