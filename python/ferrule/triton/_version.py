"""Triton's text and its backend interface change with each minor version."""

from ferrule._runtime import Error

SUPPORTED = "3.6"

try:
    import triton
except ModuleNotFoundError as error:
    raise Error(f"ferrule.triton needs Triton {SUPPORTED}: {error}") from None


def check(version: str) -> None:
    if version.split(".")[:2] != SUPPORTED.split("."):
        raise Error(f"Triton {version} is not supported; install Triton {SUPPORTED}")


check(triton.__version__)
