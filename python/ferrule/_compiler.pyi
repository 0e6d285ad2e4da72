def compile(
    source: bytes, source_name: str, flags: list[bytes], weights: list[tuple[str, str, list[int], memoryview | None]], /
) -> tuple[bool, bytes, bytes, bytes]:
    """Gives success, the output, the explanation and the diagnostics.

    A weight is its key, type and shape, and its contiguous bytes if the output is to store them.
    """
