"""Runs PyTorch's OpInfo database, and prints the share of samples that match eager mode.

    python -m tests.e2e.opinfo [PATTERN...] [--samples=N] [--dtype=float32] [--target=cpu] [--dynamic] [--gradients]

docs/pytorch-operators.md says what counts.
"""

import argparse
import collections
import copy
import fnmatch
import functools
import multiprocessing
import operator
import os
import random
import signal
import warnings
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from types import SimpleNamespace

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map, tree_unflatten

import ferrule
from ferrule.torch import _aten, _layers  # noqa: F401 (registers the layers)
from ferrule.torch._aten.recording import record

MATCHES, UNTRACEABLE, REFUSED, WRONG = "matches", "untraceable", "refused", "wrong"
# Relative and absolute. Those of f32 are what Inductor's own run of the database allows.
TOLERANCES = {
    torch.float32: (1.3e-5, 1.5e-5),
    torch.float64: (1e-7, 1e-7),
    torch.float16: (2e-3, 2e-3),
    torch.bfloat16: (1.6e-2, 1.6e-2),
}
UNINITIALISED = {"empty", "empty_like", "empty_permuted", "empty_strided", "new_empty", "new_empty_strided"}
SAMPLES_PER_MODEL = 24
SECONDS_PER_OP = 300


@dataclass(frozen=True)
class Settings:
    dtype: str = "float32"
    target: str = "cpu"
    samples: int | None = None
    dynamic: bool = False
    gradients: bool = False


@functools.cache
def database():
    # The import forbids setting flags in `torch.backends`, which other tests do; this context undoes that.
    with warnings.catch_warnings(action="ignore"), torch.backends.__allow_nonbracketed_mutation():
        from torch.testing._internal.common_methods_invocations import op_db
    return {op.full_name: op for op in op_db}


def names(dtype="float32"):
    return [name for name, op in database().items() if getattr(torch, dtype) in op.supported_dtypes("cpu")]


class Sample:
    """One call of an op. Every tensor among its arguments is an input of the model."""

    def __init__(self, op, number, arguments):
        """`arguments` are the first, the others and the keywords."""
        self.op, self.number = op, number
        self.leaves, self.structure = tree_flatten(arguments)
        self.inputs = [x.detach() for x in self.leaves if isinstance(x, torch.Tensor)]
        self.wanted = [x.requires_grad for x in self.leaves if isinstance(x, torch.Tensor)]

    def __call__(self, *tensors):
        rest = iter(tensors)
        leaves = [next(rest) if isinstance(x, torch.Tensor) else x for x in self.leaves]
        first, args, kwargs = tree_unflatten(leaves, self.structure)
        return self.op.op(first, *args, **kwargs)

    def trace(self, mode, dynamic):
        """Lists the functional ATen ops that it dispatches to, as AOTAutograd does before it decomposes them."""
        self.fakes = [mode.from_tensor(x.detach(), static_shapes=not dynamic) for x in self.inputs]
        self.steps, self.result = record(self, self.fakes, {}, mode)
        self.is_random = any(torch.Tag.nondeterministic_seeded in step.op.tags for step in self.steps)

    def add_to(self, graph, root):
        """Gives the nodes of its results."""
        nodes = {}

        def note(node, fake):
            node.meta["val"], nodes[id(fake)] = fake, node
            return node

        def node_of(x):
            if isinstance(x, torch.Tensor) and id(x) not in nodes:
                setattr(root, f"constant{id(x)}", x)
                return note(graph.create_node("get_attr", f"constant{id(x)}"), x)
            if isinstance(x, torch.SymInt | torch.SymFloat | torch.SymBool):
                return note(graph.call_function(operator.pos, (0,)), x)  # The translator reads only its formula.
            return nodes[id(x)] if isinstance(x, torch.Tensor) else x

        for fake in self.fakes:
            note(graph.placeholder("x"), fake)
        for op, args, kwargs, result in self.steps:
            if op is torch.ops.aten.copy_.default:  # It updates an input, which a front end does afterwards.
                nodes[id(result)] = node_of(args[1])
                continue
            node = note(graph.call_function(op, *tree_map(node_of, (args, kwargs))), result)
            for i, part in enumerate(result if isinstance(result, list | tuple) else ()):
                note(graph.call_function(operator.getitem, (node, i)), part)
        return [node_of(x) for x in tree_leaves(self.result)]

    def __str__(self):
        def brief(x):
            return f"{str(x.dtype).removeprefix('torch.')}{list(x.shape)}" if isinstance(x, torch.Tensor) else x

        return f"sample {self.number} {tree_unflatten(map(brief, self.leaves), self.structure)}".replace("'", "")


class Gradient(Sample):
    """The gradients of a call, for each of its inputs that has one."""

    def __call__(self, *tensors):
        with torch.enable_grad():
            inputs = [x.detach().requires_grad_(wanted) for x, wanted in zip(tensors, self.wanted)]
            results = [x for x in tree_leaves(super().__call__(*inputs)) if getattr(x, "requires_grad", False)]
            weights = [torch.arange(x.numel()).reshape(x.shape).remainder(5).sub(1).to(x.dtype) for x in results]
            found = torch.autograd.grad(results, [x for x in inputs if x.requires_grad], weights, allow_unused=True)
        return [x for x in found if x is not None]


def copies(tensors):
    """With the same strides, over memory of their own, since some ops write in place."""
    return [copy.deepcopy(x) for x in tensors]


def run_together(samples, target):
    """The flat results of each sample, from one model, and whether that draws random numbers."""
    root = SimpleNamespace(graph=torch.fx.Graph())
    outputs = [sample.add_to(root.graph, root) for sample in samples]
    results = [x for each in outputs for x in each]
    root.graph.output(results)
    translation = _aten.translate(root)
    inputs = [*(x for sample in samples for x in sample.inputs), *translation.constants.values()]
    if translation.outputs:
        model = ferrule.compile(translation.text, target=target)
        arrays = model(*(x.resolve_conj().resolve_neg().contiguous() for x in inputs))
        for position, array in zip(translation.outputs, arrays if isinstance(arrays, tuple) else [arrays]):
            results[position] = torch.from_dlpack(array).cpu()
    rest = iter(results)
    return [[next(rest) for _ in each] for each in outputs], translation.is_random


def difference(found, expected, precise):
    """What is wrong with one result, or None. `precise()` gives eager mode's result in f64."""
    if not isinstance(expected, torch.Tensor):
        found = found.item() if isinstance(found, torch.Tensor) else found
        return None if found == expected else f"{found} for {expected}"
    if (found.dtype, found.shape) != (expected.dtype, expected.shape):
        return f"{found.dtype}{list(found.shape)} for {expected.dtype}{list(expected.shape)}"
    expected = expected.cpu().resolve_conj().resolve_neg()  # Some samples name a GPU, where there is one.
    if expected.dtype.to_real() not in TOLERANCES:
        close = found == expected
    else:
        relative, absolute = TOLERANCES[expected.dtype.to_real()]
        close = torch.isclose(found, expected, relative, absolute, equal_nan=True)
        if not close.all() and (truth := precise()) is not None and truth.shape == found.shape:
            # Where eager mode itself rounds by more than the tolerance, so may we.
            own_error = (expected.to(truth.dtype) - truth).abs().nan_to_num(0, 0, 0).max().item()
            close |= torch.isclose(found.to(truth.dtype), truth, relative, absolute + 4 * own_error)
    if close.all():
        return None
    return (
        f"{int((~close).sum())} of {close.numel()} differ: {found[~close][0].item()} for {expected[~close][0].item()}"
    )


def mismatch(sample, found, has_values):
    def differences(view):
        @functools.cache
        def precise():
            wide = [x.to(torch.cdouble if x.is_complex() else torch.double) if x.dtype.to_real() in TOLERANCES else x
                    for x in sample.inputs]  # fmt: skip
            try:
                return view(tree_leaves(sample(*wide)))
            except (RuntimeError, TypeError):
                return collections.defaultdict(lambda: None)

        for i, (x, y) in enumerate(zip(view(found), view(sample.expected), strict=True)):
            if problem := difference(x, y, lambda i=i: precise()[i]):
                yield f"result {i}: {problem}"

    if not has_values:
        return next(differences(lambda results: [torch.zeros_like(x) for x in results]), None)
    problem = next(differences(list), None)
    if problem and type(sample) is Sample and sample.op.name in ("svd", "linalg.svd", "linalg.eig", "linalg.eigh"):
        return next(differences(lambda results: without_phases(sample, results)), None)
    return problem


def without_phases(sample, results):
    """What a factorisation defines, since the sign and the order of its vectors are free."""
    if "svd" in sample.op.name:
        u, values, v = results
        v, rank = v if sample.op.name == "linalg.svd" else v.mH, values.shape[-1]
        return [values, u[..., :rank] * values[..., None, :] @ v[..., :rank, :], u.mH @ u, v @ v.mH]
    values, vectors = results
    product = vectors * values[..., None, :] @ torch.linalg.inv(vectors)
    return [values.real.sort().values, product, torch.linalg.vector_norm(vectors, dim=-2)]


def judge(samples, target):
    """Gives each sample, its outcome and the reason. Samples that fail together are tried apart."""
    try:
        results, draws = run_together(samples, target)
    except Exception as error:
        if len(samples) == 1:
            yield samples[0], REFUSED if isinstance(error, ferrule.Error) else WRONG, f"{type(error).__name__}: {error}"
        else:
            for half in samples[: len(samples) // 2], samples[len(samples) // 2 :]:
                yield from judge(half, target)
        return
    for sample, found in zip(samples, results):
        is_free = sample.op.name in UNINITIALISED or (draws and sample.is_random)
        problem = mismatch(sample, found, has_values=not is_free)
        yield sample, WRONG if problem else MATCHES, problem


def run_op(name, settings):
    """The outcome of each of an op's samples, with a description if it is not a match."""
    op = database()[name]
    if settings.gradients and not op.supports_autograd:
        return []
    torch.manual_seed(0)
    with warnings.catch_warnings(action="ignore"):
        sources = list(enumerate(op.sample_inputs_func(op, "cpu", getattr(torch, settings.dtype), settings.gradients)))
    chosen = random.Random(name).sample(sources, min(settings.samples or len(sources), len(sources)))
    kind = Gradient if settings.gradients else Sample
    return run_samples([kind(op, number, (x.input, x.args, x.kwargs)) for number, x in chosen], settings)


def run_samples(samples, settings):
    outcomes, traced = [], []
    mode = FakeTensorMode(shape_env=ShapeEnv(duck_shape=False), allow_non_fake_inputs=True)
    with warnings.catch_warnings(action="ignore"):
        for sample in samples:
            try:
                sample.expected = tree_leaves(sample(*copies(sample.inputs)))
            except (AssertionError, RuntimeError, TypeError):
                continue  # Eager mode has no answer to match.
            try:
                sample.trace(mode, settings.dynamic)
                traced.append(sample)
            except Exception as error:
                outcomes.append((sample, UNTRACEABLE, f"{type(error).__name__}: {error}"))
        for start in range(0, len(traced), SAMPLES_PER_MODEL):
            outcomes += judge(traced[start : start + SAMPLES_PER_MODEL], settings.target)
    return [(kind, reason and f"{sample}: {reason.partition('\n')[0]}") for sample, kind, reason in outcomes]


def _run_op_in_worker(name, settings):
    signal.alarm(SECONDS_PER_OP)
    outcomes = run_op(name, settings)
    signal.alarm(0)
    return outcomes


def run_ops(chosen, settings, jobs):
    """Gives each op with its outcomes. One that ends its process is a single wrong sample."""
    pending = list(chosen)
    # Loading the database starts CUDA's driver, which a forked process cannot use.
    context = multiprocessing.get_context("spawn" if settings.target.startswith("cuda") else "fork")
    while pending:
        with ProcessPoolExecutor(jobs, context, torch.set_num_threads, (1,)) as pool:
            futures = [pool.submit(_run_op_in_worker, name, settings) for name in pending]
            lost = []
            for name, future in zip(pending, futures):
                if isinstance(future.exception(), BrokenProcessPool):
                    lost.append(name)
                else:
                    yield name, future.result()
        if lost and len(pending) == 1:
            yield lost.pop(), [(WRONG, "the process ended")]
        for suspect in lost[:jobs]:
            yield from run_ops([suspect], settings, 1)
        pending = lost[jobs:]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=["*"], help="names of ops, with the shell's wildcards")
    parser.add_argument("--samples", type=int, help="a seeded choice of this many for each op")
    parser.add_argument("--dtype", default="float32", help="one or more, with commas between them")
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--dynamic", action="store_true", help="makes every size above 1 symbolic")
    parser.add_argument("--gradients", action="store_true", help="runs the backward ops too")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--failures", type=int, default=2, help="how many to describe for each op")
    options = parser.parse_args()
    for dtype in options.dtype.split(","):
        report(options, Settings(dtype, options.target, options.samples, options.dynamic, options.gradients))


def report(options, settings):
    chosen = [name for name in names(settings.dtype) if any(fnmatch.fnmatchcase(name, p) for p in options.patterns)]
    totals = collections.Counter()
    for name, outcomes in run_ops(chosen, settings, options.jobs):
        totals.update(kind for kind, _ in outcomes)
        if failures := sorted((each for each in outcomes if each[0] != MATCHES), reverse=True):
            print(f"{name}: {len(failures)} of {len(outcomes)}", flush=True)
            for kind, description in failures[: options.failures]:
                print(f"    {kind}: {description[:400]}", flush=True)
    share = totals[MATCHES] / max(totals.total(), 1)
    print(f"{settings.dtype}: {len(chosen)} ops, {totals.total()} samples, of which {share:.2%} match")
    print(", ".join(f"{totals[kind]} {kind}" for kind in (UNTRACEABLE, REFUSED, WRONG)), flush=True)


if __name__ == "__main__":
    main()
