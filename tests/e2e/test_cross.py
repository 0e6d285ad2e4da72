"""Compiling for another machine. The configuration `aarch64` checks the answers of every other test there."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from . import commands, emulator
from .configurations import has_avx512
from .harness import compile_to_file, sections

PRODUCT = """
func.func @main(%a: tensor<48x64xf32>, %b: tensor<64x64xf32>) -> tensor<48x64xf32> {
  %0 = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0] : (tensor<48x64xf32>, tensor<64x64xf32>) -> tensor<48x64xf32>
  return %0 : tensor<48x64xf32>
}"""  # noqa: E501
ELF_MACHINES = {62: "x86-64", 183: "aarch64"}
V2 = {"sse4.2", "popcnt"}
V3 = V2 | {"avx", "avx2", "fma", "f16c", "bmi", "bmi2"}
needs_emulator = pytest.mark.skipif(not emulator.is_available(), reason="needs `make runtime-aarch64`")


def build(folder, **options):
    return compile_to_file(PRODUCT, {name.replace("_", "-"): value for name, value in options.items()}, {}, folder)


def disassemble(executable):
    if not shutil.which("llvm-objdump-22"):
        pytest.skip("this host has no LLVM")
    code = executable.with_suffix(".so")
    code.write_bytes(sections(executable.read_bytes())["code"])
    return subprocess.run(["llvm-objdump-22", "-d", code], capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize(
    ("options", "machine", "features"),
    [
        ({"triple": "aarch64-linux-gnu"}, "aarch64", {"neon"}),
        ({"triple": "arm64"}, "aarch64", {"neon"}),
        ({"target": "cpu:neoverse-n1"}, "aarch64", {"neon", "fullfp16", "dotprod"}),
        ({"target": "cpu:neoverse-n1", "cpu_features": "-fp16"}, "aarch64", {"neon", "dotprod"}),
        ({"target": "cpu:cortex-a53", "cpu_features": "+dotprod"}, "aarch64", {"neon", "dotprod"}),
        ({"target": "cuda:sm_90", "triple": "aarch64-unknown-linux-gnu"}, "aarch64", set()),
        ({"triple": "x86_64-pc-linux-gnu"}, "x86-64", set()),
        ({"target": "cpu:x86-64", "cpu_features": "+avx"}, "x86-64", {"sse4.2", "avx"}),
        ({"target": "cpu:x86-64-v3", "cpu_features": "-fma"}, "x86-64", V3 - {"fma"}),
        ({"target": "cpu:x86-64-v4", "cpu_features": "-avx,-bmi"}, "x86-64", V2 | {"bmi2"}),
    ],
)
def test_the_triple_the_cpu_and_the_features_decide_the_code(options, machine, features, tmp_path):
    found = sections(build(tmp_path, **options).read_bytes())
    assert ELF_MACHINES[int.from_bytes(found["code"][18:20], "little")] == machine
    assert set(json.loads(found["manifest"])["cpu_features"]) == features


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--triple=riscv64-linux-gnu", "unknown triple 'riscv64-linux-gnu'"),
        ("--triple=aarch64-apple-darwin", "unknown triple"),
        ("--triple=x86_64-linux-musl", "unknown triple"),
        ("--triple=aarch64-linux-gnu --target=cpu:znver3", "'znver3' does not run aarch64"),
        ("--target=cpu:z16", "unknown CPU 'z16'"),
        ("--target=cpu:", "unknown CPU ''"),
        ("--cpu-features=avx2", "needs a + or -"),
        ("--target=cpu:x86-64 --cpu-features=+neon", "unknown x86-64 feature 'neon'"),
        ("--target=cpu:x86-64 --cpu-features=+", "unknown x86-64 feature ''"),
        ("--target=cpu:x86-64 --cpu-features=-sse", "cannot do without sse2"),
        ("--target=cpu:aarch64 --cpu-features=-neon", "cannot do without neon"),
        ("--target=cuda --cpu-features=+avx", "only a CPU target has features"),
        ("--opt-level=6", "must be 0 to 5"),
        ("--llvm-flag=-no-such-flag", "no-such-flag"),
    ],
)
def test_what_cannot_be_had_is_refused(flags, message):
    done = commands.run("ferrule-compile", "model.mlir", "-o", "-", *flags.split())
    assert done.returncode == 2
    assert message in done.stderr


def test_a_feature_that_is_off_is_not_used(tmp_path):
    assert "vfmadd" in disassemble(build(tmp_path, target="cpu:x86-64-v3"))
    assert "vfmadd" not in disassemble(build(tmp_path, target="cpu:x86-64-v3", cpu_features="-fma"))


@pytest.mark.parametrize("cpu", ["aarch64", "cortex-a72", "neoverse-v2"])
def test_a_neon_tile_keeps_24_sums_in_registers(cpu, tmp_path):
    listing = disassemble(build(tmp_path, target=f"cpu:{cpu}"))
    (tile,) = re.findall(r"<tile_6x16_\w+>:\n(.*?)\n\n", listing + "\n\n", re.DOTALL)
    loop = tile[tile.index("fmla") : tile.rindex("fmla")]
    assert len(set(re.findall(r"fmla\s+(v\d+)\.4s", loop))) >= 24
    assert "[sp" not in loop


def test_a_machine_refuses_the_code_of_another_architecture(tmp_path):
    executable = build(tmp_path, triple=emulator.TRIPLE)
    assert "aarch64" in commands.succeed("ferrule-run", executable, "--inspect")
    done = commands.run("ferrule-run", executable, "--benchmark")
    assert done.returncode == 1
    assert "the executable is for AArch64, and this machine is x86-64" in done.stderr


@pytest.mark.skipif(has_avx512(), reason="this CPU lacks nothing")
def test_a_machine_refuses_instructions_that_it_lacks(tmp_path):
    done = commands.run("ferrule-run", build(tmp_path, target="cpu:x86-64-v4"), "--benchmark")
    assert done.returncode == 1
    assert "this CPU lacks (avx512f" in done.stderr


@needs_emulator
def test_an_emulated_machine_runs_only_what_it_can(tmp_path):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-4, 5, shape).astype(np.float32) for shape in [(48, 64), (64, 64)])
    np.save(tmp_path / "a.npy", a)
    np.save(tmp_path / "b.npy", b)
    flags = [f"--input={tmp_path}/a.npy", f"--input={tmp_path}/b.npy", f"--output={tmp_path}/c.npy"]

    executable = build(tmp_path, target="cpu:neoverse-n1")
    assert "this CPU lacks (fullfp16, dotprod)" in emulator.run(executable, *flags, cpu="cortex-a53").stderr
    assert emulator.run(executable, *flags, cpu="neoverse-n1").returncode == 0
    np.testing.assert_array_equal(np.load(tmp_path / "c.npy"), a @ b, strict=True)
    assert "is for x86-64, and this machine is AArch64" in emulator.run(build(tmp_path), *flags).stderr


APPLICATION = r"""
#include "model.h"
#include <stdio.h>
int main(void) {
  static float a[48][64], b[64][64], c[48][64];
  for (int i = 0; i < 64; ++i)
    a[47][i] = i, b[i][63] = 2;
  int64_t wide[] = {48, 64}, square[] = {64, 64};
  FerruleTensor in[] = {{"f32", 2, wide, a}, {"f32", 2, square, b}}, out = {"f32", 2, wide, c};
  FerruleModel *model;
  if (model_initialize(NULL, &model) || model_main(model, in, &out, NULL))
    return puts(ferrule_last_error()), 1;
  printf("%g", c[47][63]);
}"""


@needs_emulator
@pytest.mark.parametrize(("host_target", "name"), [("object", "model.o"), ("library", "model.so")])
def test_a_model_links_into_a_program_for_another_machine(host_target, name, tmp_path):
    (tmp_path / "model.mlir").write_text(PRODUCT)
    (tmp_path / "main.c").write_text(APPLICATION)
    flags = ["--target=cpu:neoverse-n1", f"--host-target={host_target}"]
    commands.succeed("ferrule-compile", tmp_path / "model.mlir", "-o", tmp_path / name, *flags)
    headers, libraries = Path(__file__).parents[2] / "runtime/include", emulator.RUN.parents[1] / "lib"
    linking = [f"-L{libraries}", f"-Wl,-rpath,{libraries}:{tmp_path}", "-lferrule_runtime", "-lm"]
    subprocess.run([f"{emulator.TRIPLE}-gcc", "main.c", name, f"-I{headers}", *linking], cwd=tmp_path, check=True)
    assert emulator.run(program=tmp_path / "a.out").stdout == str(2 * sum(range(64)))
    assert "this CPU lacks (fullfp16, dotprod)" in emulator.run(program=tmp_path / "a.out", cpu="cortex-a53").stdout
