"""Spreads each case over element types, bindings and configurations, and picks a sample of them."""

import fnmatch
import itertools
import os
import random
import tomllib
from pathlib import Path

import pytest

from . import configurations
from .sandbox import Sandbox

os.environ["JAX_PLATFORMS"] = "cpu"  # JAX gives the references; the GPU is Ferrule's
pytest.register_assert_rewrite("e2e.harness")

# With the tests marked slow, a run tries this many times as many variants.
FULL_EFFORT = 4
KNOWN_FAILURES = tomllib.loads(Path(__file__).with_name("known_failures.toml").read_text())


def pytest_addoption(parser):
    group = parser.getgroup("ferrule")
    group.addoption("--configurations", default="*", help="names or patterns, separated by commas: cpu,cuda*")
    group.addoption("--effort", type=float, default=1.0, help="multiplies the number of variants tried")


def pytest_configure(config):
    config.addinivalue_line("markers", "cases(list): gives the test each `variant` of each case")


def chosen_configurations(config, with_host_targets=False):
    known = configurations.available() | configurations.host_targets()
    chosen = {}
    for pattern in config.getoption("configurations", "*").split(","):
        if not (names := fnmatch.filter(known, pattern)):
            raise pytest.UsageError(f"no configuration matches '{pattern}'; this machine has {', '.join(known)}")
        chosen |= {name: known[name] for name in names}
    return [each for each in chosen.values() if with_host_targets or not each.host_target]


def variants(case, configuration, effort):
    """A sample that depends only on the names, so a new case leaves the rest alone."""
    if case.heavy and configuration.emulated:
        return
    rng = random.Random(f"{case.name} {configuration.name}")
    wanted, rounding = configuration.variants * effort, rng.random()
    quick = 0 if case.slow or configuration.host_target else int(wanted + rounding)
    total = int(wanted * (1 if case.slow else FULL_EFFORT) + rounding)
    # f32 shows small faults best, and bf16 takes the GPU's fast paths. Inputs are the common binding.
    favoured = {"bf16" if configuration.is_cuda else "f32": 5, "inputs": 2, "weights": 1.5}
    pairs = itertools.product(case.dtypes, case.bindings)
    order = sorted(pairs, key=lambda pair: rng.expovariate(favoured.get(pair[0], 1) * favoured.get(pair[1], 0.5)))
    for rank, (dtype, binding) in enumerate(order[:total]):
        name = f"{case.name}:{dtype}:{binding}:{configuration.name}"
        yield pytest.param((case, dtype, binding, configuration), id=name, marks=[pytest.mark.slow] * (rank >= quick))


def pytest_generate_tests(metafunc):
    if marker := metafunc.definition.get_closest_marker("cases"):
        (cases,) = marker.args
        assert len({case.name for case in cases}) == len(cases), "two cases have the same name"
        effort = metafunc.config.getoption("effort", 1.0)
        pairs = itertools.product(cases, chosen_configurations(metafunc.config, with_host_targets=True))
        metafunc.parametrize("variant", [variant for pair in pairs for variant in variants(*pair, effort)])
    elif "configuration" in metafunc.fixturenames:
        metafunc.parametrize("configuration", chosen_configurations(metafunc.config), ids=lambda chosen: chosen.name)
    elif "main_configuration" in metafunc.fixturenames:  # the machine's own device, for tests too many to repeat
        main = [chosen for chosen in chosen_configurations(metafunc.config) if chosen.variants >= 1]
        metafunc.parametrize("main_configuration", main, ids=lambda chosen: chosen.name)


def pytest_collection_modifyitems(items):
    for item, failure in itertools.product(items, KNOWN_FAILURES.get("failure", ())):
        name = item.name.replace("[", ":").removesuffix("]")
        if any(fnmatch.fnmatchcase(name, pattern) for pattern in failure["tests"]):
            item.add_marker(pytest.mark.xfail(reason=failure["reason"], strict=True))


@pytest.fixture(scope="session")
def sandbox():
    sandbox = Sandbox()
    yield sandbox
    sandbox.close()
