"""The loop-split plugin. Loops are compiled by upstream's tools, before and after it, and compared with Python's."""

import ctypes
import itertools
import operator
import random

import pytest

from tests.e2e import commands
from tests.python.built_plugins import run

TOOLS = "/usr/lib/llvm-22/bin"
PREDICATES = {
    **{name: (getattr(operator, name), True) for name in ("eq", "ne")},
    **{sign + name: (getattr(operator, name), sign == "s") for sign in "su" for name in ("lt", "le", "gt", "ge")},
}
BITS = {"i8": 8, "i32": 32, "index": 64}


def read(number, bits, is_signed):
    number %= 2**bits
    return number - 2**bits if is_signed and number >> (bits - 1) else number


class Loop:
    """Hashes, in order, each iteration and the branch that each of its tests takes."""

    def __init__(self, rng, predicate, swapped, is_signed):
        self.rng, self.is_signed = rng, is_signed
        self.type = rng.choice(list(BITS))
        self.bits = BITS[self.type]
        self.tests = [
            (predicate, swapped),
            *[(rng.choice(list(PREDICATES)), rng.random() < 0.5)] * (rng.random() < 0.3),
        ]
        self.fixed = {}
        self.fixed = {i: number for i, number in enumerate(self.draw()) if rng.random() < 0.25}

    def draw(self):
        """The bounds, the step and what is compared, near where a comparison wraps. The loop itself never does."""
        rng, top = self.rng, 2 ** (self.bits - self.is_signed) - 1
        for _ in range(1000):
            centre = rng.choice([0, 2 ** (self.bits - 1), self.fixed.get(0, self.fixed.get(1, 0))])
            lower, upper, *bounds = (centre + rng.randint(-40, 40) for _ in range(4))
            bounds = [bound + rng.choice([0, 0, 0, 2 ** (self.bits - 1)]) for bound in bounds]
            drawn = [lower, upper, rng.choice([1, 1, 2, 3, 7, 50]), *bounds]
            numbers = [read(self.fixed.get(i, number), self.bits, self.is_signed) for i, number in enumerate(drawn)]
            count = max(0, -((numbers[0] - numbers[1]) // numbers[2]))
            if count < 300 and numbers[0] + count * numbers[2] <= top:
                return numbers
        return None

    def expected(self, lower, upper, step, *bounds):
        state = 1
        for i in range(lower, upper, step):
            for (predicate, swapped), bound in zip(self.tests, bounds):
                compare, is_signed = PREDICATES[predicate]
                pair = [read(x, self.bits, is_signed) for x in (i, bound)]
                holds = compare(*(pair[::-1] if swapped else pair))
                state = (
                    state * 31 + read(i, self.bits, True) if holds else state * 37 ^ read(i, self.bits, True)
                ) % 2**64
        return state + 2 * len(range(lower, upper, step)) & 2**64 - 1

    def text(self, name):
        t = self.type
        narrow, widen = ("index_cast", "index_cast") if t == "index" else ("trunci", "extsi")
        values = [
            f"%v{i} = arith.constant {read(self.fixed[i], self.bits, True)} : {t}"
            if i in self.fixed
            else f"%v{i} = arith.{narrow} %a{i} : i64 to {t}"
            for i in range(5)
        ]
        # The second test's bound is computed inside the loop.
        body = [values.pop(), f"%w = arith.{widen} %i : {t} to i64"]
        for n, (predicate, swapped) in enumerate(self.tests):
            body += f"""%c{n} = arith.cmpi {predicate}, {f"%v{3 + n}, %i" if swapped else f"%i, %v{3 + n}"} : {t}
            %s{n + 1} = scf.if %c{n} -> i64 {{
              %p = arith.muli %s{n}, %k31 : i64
              %q = arith.addi %p, %w : i64
              scf.yield %q : i64
            }} else {{
              %p = arith.muli %s{n}, %k37 : i64
              %q = arith.xori %p, %w : i64
              scf.yield %q : i64
            }}""".splitlines()
        return f"""func.func @{name}({", ".join(f"%a{i}: i64" for i in range(5))}) -> i64 {{
          {" ".join(f"%k{k} = arith.constant {k} : i64" for k in (0, 1, 2, 31, 37))}
          {" ".join(values)}
          %r:2 = scf.for {"" if self.is_signed else "unsigned"} %i = %v0 to %v1 step %v2
              iter_args(%s0 = %k1, %n = %k0) -> (i64, i64) : {t} {{
            {" ".join(body)}
            %m = arith.addi %n, %k2 : i64
            scf.yield %s{len(self.tests)}, %m : i64, i64
          }}
          %sum = arith.addi %r#0, %r#1 : i64
          return %sum : i64
        }}\n"""


def load(path):
    lowered = run(f"{TOOLS}/mlir-opt", path, "--convert-scf-to-cf", "--convert-to-llvm")
    code = run(f"{TOOLS}/mlir-translate", "--mlir-to-llvmir", input=lowered)
    run(f"{TOOLS}/clang", "-w", "-shared", "-xir", "-", "-o", path.with_suffix(".so"), input=code)
    return ctypes.CDLL(path.with_suffix(".so"))


def split(plugins, text, flag="--loop-split"):
    return run(commands.BIN / "ferrule-opt", f"--plugin={plugins.library('loop-split')}", flag, input=text)


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 6))])
def test_loops_give_the_same_before_and_after(plugins, tmp_path, seed):
    rng = random.Random(seed)
    loops = [Loop(rng, *kind) for kind in itertools.product(PREDICATES, [False, True], [False, True]) for _ in range(4)]
    text = "".join(loop.text(f"loop{n}") for n, loop in enumerate(loops))
    (tmp_path / "before.mlir").write_text(text)
    (tmp_path / "after.mlir").write_text(split(plugins, text))
    assert "scf.if" not in (tmp_path / "after.mlir").read_text()
    libraries = load(tmp_path / "before.mlir"), load(tmp_path / "after.mlir")
    for n, loop in enumerate(loops):
        functions = [getattr(library, f"loop{n}") for library in libraries]
        for function in functions:
            function.restype = ctypes.c_uint64
        for numbers in filter(None, (loop.draw() for _ in range(40))):
            found = [function(*map(ctypes.c_int64, numbers)) for function in functions]
            assert found == [loop.expected(*numbers)] * 2, f"{numbers} in\n{loop.text('f')}"


def loop_of(body):
    return f"""func.func @f(%n: i32, %k: i32, %x: f32) -> f32 {{
      %zero = arith.constant 0 : i32
      %one = arith.constant 1 : i32
      %r = scf.for %i = %zero to %n step %one iter_args(%s = %x) -> f32 : i32 {{
        {body}
        scf.yield %y : f32
      }}
      return %r : f32 }}"""


COSTLY = "%e = math.exp %s : f32  %y = arith.select %c, %e, %s : f32"
LOOP_COUNTS = [
    (2, f"%c = arith.cmpi slt, %i, %k : i32 {COSTLY}"),
    (2, f"%c = arith.cmpi ult, %i, %k : i32 {COSTLY}"),
    (3, f"%c = arith.cmpi eq, %k, %i : i32 {COSTLY}"),
    # Only the test and a choice between what is there anyway would go.
    (1, "%c = arith.cmpi slt, %i, %k : i32  %z = arith.select %c, %x, %s : f32  %y = math.exp %z : f32"),
    # The bound changes.
    (1, f"%b = arith.fptosi %s : f32 to i32  %c = arith.cmpi slt, %i, %b : i32 {COSTLY}"),
    # Before the loop, this could divide by zero where the loop would not.
    (1, f"%b = arith.divsi %k, %n : i32  %c = arith.cmpi slt, %i, %b : i32 {COSTLY}"),
]


@pytest.mark.parametrize(("count", "body"), LOOP_COUNTS, ids=range(len(LOOP_COUNTS)))
def test_a_loop_is_split_only_where_that_removes_work(plugins, count, body):
    assert split(plugins, loop_of(body), "--triton-loop-split").count("scf.for") == count


def test_growth_is_limited_by_an_option(plugins):
    assert split(plugins, loop_of(LOOP_COUNTS[0][1]), "--loop-split=max-ops=5").count("scf.for") == 1
