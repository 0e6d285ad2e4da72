"""Compiles and runs in a child process, so that a crash, a hang or a CUDA fault fails only one test."""

import ctypes
import mmap
import traceback

import numpy as np

from benchmarks.workers import Worker, WorkerError

from . import emulator

TIMEOUT_SECONDS = 120
LIBC = ctypes.CDLL(None)


class SandboxError(Exception):
    pass


def before_guard_page(array):
    """A copy that ends where an unreadable page begins, so that reading past its end crashes."""
    size = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), np.uint8)
    if LIBC.mprotect(ctypes.c_void_p(pages.ctypes.data + size), ctypes.c_size_t(mmap.PAGESIZE), 0):
        raise OSError("cannot protect a page")
    copy = pages[size - array.nbytes : size].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def as_arrays(results):
    return [np.array(result) for result in (results if isinstance(results, tuple) else (results,))]


def compile_and_run(text, options, weights, inputs):
    """Two calls with these inputs must give the same bits, whatever the call between them left behind."""
    import ferrule

    model = ferrule.compile(text, weights=weights, **options)
    if options.get("triple") == emulator.TRIPLE:
        return emulator.call(model, inputs)
    before = [x.tobytes() for x in inputs]
    first = model(*inputs)
    model(*(before_guard_page(np.flip(x)) for x in inputs))
    first, again = as_arrays(first), as_arrays(model(*(x.copy() for x in inputs)))
    assert [x.tobytes() for x in inputs] == before, "the call changed its inputs"
    assert [y.tobytes() for y in first] == [y.tobytes() for y in again], "the same inputs gave different bits"
    return first


def serve(parent):
    while True:
        function, arguments = parent.recv()
        try:
            parent.send((function(*arguments), None))
        except Exception:
            parent.send((None, traceback.format_exc()))


class Sandbox:
    def __init__(self):
        self.worker = None

    def call(self, function, *arguments):
        self.worker = self.worker or Worker(serve)
        try:
            self.worker.connection.send((function, arguments))
            result, failure = self.worker.receive(TIMEOUT_SECONDS)
        except (WorkerError, ConnectionError) as error:
            result, failure = None, str(error)
        if failure:
            self.close()
            raise SandboxError(failure)
        return result

    def close(self):
        if self.worker:
            self.worker.stop()
        self.worker = None
