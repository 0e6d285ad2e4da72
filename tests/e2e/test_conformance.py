"""StableHLO's self-checking programs, where they lie beside the checkout.

Folding is off, so the op runs on the device. conformance.py runs all of them, both ways.
"""

import random

import pytest

from . import conformance

PROGRAMS = [p for p in conformance.programs() if p.folder != "dynamic" and not p.is_disabled()]
QUICK = set(random.Random(0).sample(PROGRAMS, min(len(PROGRAMS), 100)))


@pytest.mark.parametrize(
    "program", [pytest.param(p, id=p.name, marks=[pytest.mark.slow] * (p not in QUICK)) for p in PROGRAMS]
)
def test_program(program, main_configuration, sandbox):
    assert sandbox.call(conformance.complaint, program, {**main_configuration.options, "no_fold": True}) is None
