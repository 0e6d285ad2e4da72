"""Programs for several processes, under `mpirun`, on this machine's shared memory."""

import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import jax
import numpy as np
import pytest

import ferrule

from . import commands
from .sharded import mlp

LAUNCHERS = {
    "open-mpi": "mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none "
    "--mca pml ob1 --mca btl self,vader --mca oob_tcp_if_include lo --mca mpi_yield_when_idle 1",
    "mpich": "mpirun.mpich -launcher fork -hosts 127.0.0.1 -genv UCX_TLS sm,self -genv FI_TCP_IFACE lo",
}


def launch(processes, *words, launcher="open-mpi"):
    command = LAUNCHERS[launcher].split()
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    words = [*command, "-n", str(processes), *map(str, words)]
    return subprocess.run(words, capture_output=True, text=True, timeout=120, stdin=subprocess.DEVNULL)


def run(source, processes, inputs, output_count, folder, *flags, launcher="open-mpi"):
    """Each input has a first dimension for the processes, and so does each output."""
    commands.succeed("ferrule-compile", source, "-o", folder / "m.fexe", *flags)
    for index, copies in enumerate(inputs):
        for rank in range(processes):
            np.save(folder / f"x{index}-{rank}.npy", copies[rank])
    files = [f"--input={folder}/x{i}-{{rank}}.npy" for i in range(len(inputs))]
    files += [f"--output={folder}/y{i}-{{rank}}.npy" for i in range(output_count)]
    result = launch(processes, commands.BIN / "ferrule-run", folder / "m.fexe", *files, launcher=launcher)
    assert result.returncode == 0, result.stderr
    return [np.stack([np.load(folder / f"y{i}-{rank}.npy") for rank in range(processes)]) for i in range(output_count)]


@pytest.fixture(scope="module")
def sharded(tmp_path_factory):
    root = tmp_path_factory.mktemp("sharded")
    subprocess.run([sys.executable, "-P", Path(__file__).with_name("sharded.py"), root], check=True)
    return root


def arrays(path):
    return list(np.load(path).values())


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_a_tensor_parallel_mlp_matches_one_process(launcher, sharded, tmp_path):
    inputs = arrays(sharded / "mlp/inputs.npz")
    (results,) = run(sharded / "mlp/text", 2, [[x, x] for x in inputs], 1, tmp_path, launcher=launcher)
    np.testing.assert_array_equal(results[0], results[1])
    for expected in (ferrule.compile(sharded / "whole_mlp/text")(*inputs), *arrays(sharded / "mlp/outputs.npz")):
        np.testing.assert_allclose(results[0], expected, atol=2e-6)


def test_weights_are_shared_out_at_load(sharded, tmp_path, capsys):
    """A model for two processes can be compiled and saved by one."""
    x, w1, w2 = arrays(sharded / "mlp/inputs.npz")
    mesh = jax.sharding.AbstractMesh((2,), ("tp",), axis_types=(jax.sharding.AxisType.Auto,))
    model = ferrule.compile(partial(mlp, mesh=mesh), (x, w1, w2), weights={1: w1, 2: w2}, explain=True)
    at_load, in_calls = capsys.readouterr().out.split("main:")
    assert "dynamic_slice" in at_load
    assert "dynamic_slice" not in in_calls
    with pytest.raises(ferrule.Error, match="for 2 processes, so start it with 'mpirun -n 2'"):
        model(x)
    model.save(tmp_path / "m.fexe")
    script = """if True:
        import sys, ferrule, numpy as np
        model, x, y = ferrule.load(sys.argv[1]), np.load(sys.argv[2])["arr_0"], np.load(sys.argv[3])["arr_0"]
        for _ in range(2):
            np.testing.assert_allclose(*model(x), y, atol=2e-6)"""
    result = launch(2, sys.executable, "-c", script, tmp_path / "m.fexe", *sorted(sharded.glob("mlp/*puts.npz")))
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("form", ["text", "export"])
def test_collectives_give_what_xla_gives(form, sharded, tmp_path):
    folder = sharded / "collectives"
    expected = arrays(folder / "outputs.npz")
    results = run(folder / form, 4, [4 * arrays(folder / "inputs.npz")], len(expected), tmp_path)
    for index, (got, want) in enumerate(zip(results, expected)):
        np.testing.assert_array_equal(got, np.stack(4 * [want]), strict=True, err_msg=f"result {index}")


def test_collectives_compile_for_a_gpu(sharded, tmp_path):
    commands.succeed("ferrule-compile", sharded / "collectives/text", "--target=cuda:sm_90", "-o", tmp_path / "m.fexe")
    assert "launch_gpu" in commands.succeed(
        "ferrule-compile", sharded / "mlp/text", "--target=cuda:sm_90", "--stop-after=host", "-o", "-"
    )


T = "tensor<2xi64>"
CHANNEL = "channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>"
GLOBAL = f"{CHANNEL}, use_global_device_ids"


def groups(ids, name="replica_groups"):
    return f"{name} = dense<{ids}> : tensor<{len(ids)}x{len(ids[0])}xi64>"


def reducer(op):
    return f"""({{ ^bb0(%a: tensor<i64>, %b: tensor<i64>):
        %c = stablehlo.{op} %a, %b : tensor<i64>
        stablehlo.return %c : tensor<i64> }})"""


def collective(name, attributes, body="", result=T, root=False):
    operands, types = ("%x, %root", f"{T}, tensor<1xi32>") if root else ("%x", T)
    return f'"stablehlo.{name}"({operands}) {body} {{{attributes}}} : ({types}) -> {result}'


# Two replicas of two partitions, as the specification numbers them. Process p has the operand X[p].
X = np.array([[2, 3], [5, 7], [11, 13], [17, 19]])
A, B, C, D = X
ZERO = 0 * A
GRID = [
    (collective("all_reduce", groups([[0, 1]]), reducer("multiply")), [A * C, B * D, A * C, B * D]),
    (collective("all_reduce", f"{groups([[0], [1]])}, {CHANNEL}", reducer("add")), [A + B, A + B, C + D, C + D]),
    (
        collective("all_reduce", f"{groups([[0, 3, 1], [2, -1, -1]])}, {GLOBAL}", reducer("add")),
        [A + B + D, A + B + D, C, A + B + D],
    ),
    (
        collective("all_gather", f"all_gather_dim = 0, {groups([[1, 0]])}, {CHANNEL}", result="tensor<8xi64>"),
        4 * [np.concatenate([C, A, D, B])],
    ),
    (
        collective("reduce_scatter", f"scatter_dimension = 0, {groups([[1, 0]])}", reducer("xor"), "tensor<1xi64>"),
        [(A ^ C)[1:], (B ^ D)[1:], (A ^ C)[:1], (B ^ D)[:1]],
    ),
    (collective("collective_broadcast", f"{groups([[1, 0]])}, {CHANNEL}"), [B, B, D, D]),
    (collective("collective_broadcast", groups([[1]])), [ZERO, ZERO, C, D]),
    (collective("collective_broadcast", f"{groups([[0, 1]])}, has_dynamic_root", root=True), [C, D, C, D]),
    (collective("collective_reduce", groups([[1, 0]]), reducer("add")), [ZERO, ZERO, A + C, B + D]),
    (collective("collective_permute", groups([[1, 0]], "source_target_pairs")), [C, D, ZERO, ZERO]),
    ("stablehlo.replica_id : tensor<ui32>", [0, 0, 1, 1]),
    ("stablehlo.partition_id : tensor<ui32>", [0, 1, 0, 1]),
]


def test_the_process_grid(tmp_path):
    types = ", ".join(op.rsplit(" ", 1)[1] for op, _ in GRID)
    lines = "\n".join(f"%r{i} = {op}" for i, (op, _) in enumerate(GRID))
    (tmp_path / "m.mlir").write_text(f"""
        module attributes {{mhlo.num_replicas = 2 : i32, mhlo.num_partitions = 2 : i32}} {{
          func.func @main(%x: {T}) -> ({types}) {{
            %root = stablehlo.constant dense<1> : tensor<1xi32>
            {lines}
            return {", ".join(f"%r{i}" for i in range(len(GRID)))} : {types}
          }}
        }}""")
    for got, (op, want) in zip(run(tmp_path / "m.mlir", 4, [X], len(GRID), tmp_path), GRID):
        np.testing.assert_array_equal(got, want, err_msg=op)


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_all_send_before_any_receives(launcher, tmp_path):
    """The message is too large for MPI to buffer by itself."""
    large, token = "tensor<300000xi64>", "!stablehlo.token"
    ring = f"{CHANNEL}, {groups([[0, 1], [1, 0]], 'source_target_pairs')}"
    (tmp_path / "m.mlir").write_text(f"""
        func.func @main(%x: {large}) -> ({large}, {large}) {{
          %start = stablehlo.create_token : {token}
          %sent = "stablehlo.send"(%x, %start) {{{ring}}} : ({large}, {token}) -> {token}
          %y:2 = "stablehlo.recv"(%sent) {{{ring}}} : ({token}) -> ({large}, {token})
          %z = "stablehlo.all_reduce"(%x) {reducer("add")} {{{groups([[0, 1]])}, {GLOBAL}}} : ({large}) -> {large}
          return %y#0, %z : {large}, {large}
        }}""")
    x = np.arange(600000).reshape(2, -1) * -(2**31)
    received, total = run(tmp_path / "m.mlir", 2, [x], 2, tmp_path, launcher=launcher)
    np.testing.assert_array_equal(received, x[::-1])
    np.testing.assert_array_equal(total, 2 * [x.sum(0)])


def test_a_failure_ends_every_process(sharded, tmp_path):
    commands.succeed("ferrule-compile", sharded / "collectives/text", "-o", tmp_path / "m.fexe")
    command = (commands.BIN / "ferrule-run", tmp_path / "m.fexe", f"--input={tmp_path}/x{{rank}}.npy")
    assert "'mpirun -n 4'; got 2" in launch(2, *command).stderr
    for rank in (0, 1, 3):
        np.save(tmp_path / f"x{rank}.npy", *arrays(sharded / "collectives/inputs.npz"))
    result = launch(4, *command)
    assert result.returncode != 0
    assert "x2.npy" in result.stderr


def one_op(op, attributes=""):
    return f"module attributes {{{attributes}}} {{ func.func @main(%x: {T}) -> {T} {{ %y = {op}\nreturn %y : {T} }} }}"


@pytest.mark.parametrize(
    ("ids", "message"), [([[0, 2]], "names process 2 of 2"), ([[1]], "needs its groups to hold all 2 processes")]
)
def test_groups_must_fit_the_grid(ids, message):
    with pytest.raises(ferrule.Error, match=message):
        ferrule.compile(one_op(collective("all_reduce", groups(ids), reducer("add")), "mhlo.num_replicas = 2"))


def test_one_process_needs_no_launcher():
    model = ferrule.compile(one_op(collective("all_reduce", groups([[0]]), reducer("add"))))
    np.testing.assert_array_equal(model(A), A)


def test_nccl_at_one_rank(main_configuration, monkeypatch):
    """The compiler drops an exchange within a group of one, so this spells out the runtime's calls."""
    if not main_configuration.is_cuda:
        pytest.skip("NCCL needs a GPU")
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "lo")
    names = ["all_reduce", "all_gather", "all_to_all", "reduce_scatter", "broadcast", "permute"]
    tensor, lines = "tensor<1x1000xf32>", ""
    for i, name in enumerate(names):
        table = "targets = [0], channel = 0" if name == "permute" else "leaders = [0], places = [0]"
        lines += f"""
            %y{i} = stablehlo.custom_call @collective.{name}(%x{i})
                {{ferrule.builtin, backend_config = {{{table}}}}} : ({tensor}) -> {tensor}
            %x{i + 1} = stablehlo.add %y{i}, %x0 : {tensor}"""
    text = f"func.func @main(%x0: {tensor}) -> {tensor} {{ {lines}\nreturn %x{len(names)} : {tensor} }}"
    model = ferrule.compile(text, **main_configuration.options)
    for start in range(3):
        x = np.arange(start, start + 1000, dtype=np.float32)[None]
        np.testing.assert_array_equal(model(x), x * (len(names) + 1))
