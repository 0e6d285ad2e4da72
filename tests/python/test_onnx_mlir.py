"""ONNX-MLIR's toolkit, as its users' scripts call it."""

import ctypes
import json
import os
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx.parser
import pytest
from numpy.testing import assert_array_equal
from PyCompileAndRuntime import OMCompileExecutionSession
from PyOnnxMlirCompiler import OnnxMlirCompiler, OnnxMlirOption, OnnxMlirTarget
from PyRuntime import ExecutionSession, OMExecutionSession
from PyRuntimePlus import OMCompilerOption, OMCompilerOptions, OMSession

from tests.e2e.commands import BIN

HEADERS = Path(__file__).parents[2] / "runtime/include"
Option, Target = OnnxMlirOption, OnnxMlirTarget
X = np.arange(6, dtype=np.float32).reshape(2, 3)
AARCH64, X86_64 = 183, 62
needs_gpu = pytest.mark.skipif(not os.path.exists("/dev/nvidiactl"), reason="needs a GPU")


def model(bias="1, -2, 3", activation="Relu"):
    return onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["": 18]>
        graph (float[batch, 3] x) => (float[batch, 3] y, float total) <float[3] bias = {{{bias}}}> {{
          shifted = Add(x, bias)
          y = {activation}(shifted)
          total = ReduceSum<keepdims = 0>(x)
        }}""").SerializeToString()


def check(results):
    y, total = results
    assert_array_equal(y, np.float32([[1, 0, 5], [4, 2, 8]]), strict=True)
    assert_array_equal(total, np.float32(15), strict=True)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("ONNX_MLIR_FLAGS", raising=False)
    Path("model.onnx").write_bytes(model())


def compiler_with(**options):
    compiler = OnnxMlirCompiler("model.onnx")
    for name, value in options.items():
        assert compiler.set_option(Option[name], value) == 0, compiler.get_error_message()
    return compiler


def build(target=Target.emit_lib, base="out", **options):
    compiler = compiler_with(**options)
    assert compiler.compile(base, target) == 0, compiler.get_error_message()
    assert compiler.get_error_message() == ""
    return Path(compiler.get_output_file_name())


def machine_of(path):
    return int.from_bytes(Path(path).read_bytes()[18:20], "little")


def command(*words, status=0, **environment):
    done = subprocess.run([BIN / "onnx-mlir", *words], capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


def test_a_library_runs_and_describes_itself():
    session = OMExecutionSession(shared_lib_path=str(build(opt_level="3")))
    results = session.run(input=[X])
    assert type(results) is list
    check(results)
    check(session.run([np.asfortranarray(X)]))
    assert session.run([X[:1]])[0].shape == (1, 3)
    assert session.entry_points() == ["run_main_graph"]
    assert json.loads(session.input_signature()) == [{"type": "f32", "dims": [-1, 3], "name": "x"}]
    assert json.loads(session.output_signature()) == [
        {"type": "f32", "dims": [-1, 3], "name": "y"},
        {"type": "f32", "dims": [], "name": "total"},
    ]


@needs_gpu
def test_a_gpu_gives_host_arrays():
    check(ExecutionSession(build(target_accel="CUDA")).run([X]))


def test_any_name_is_valid_json():
    proto = onnx.load_from_string(model())
    name = 'a "quoted"\\ né\n'
    proto.graph.input[0].name = proto.graph.node[0].input[0] = proto.graph.node[2].input[0] = name
    onnx.save(proto, "model.onnx")
    assert json.loads(ExecutionSession(build(base="-an 'odd' name")).input_signature())[0]["name"] == name


def test_the_entry_point_can_be_left_unset():
    session = ExecutionSession(build(), False)
    with pytest.raises(RuntimeError, match="set_entry_point"):
        session.run([X])
    with pytest.raises(RuntimeError, match="no entry point 'run_other'"):
        session.set_entry_point("run_other")
    for name in ("run_main_graph", "run_main_graph_out"):
        session.set_entry_point(name=name)
        check(session.run([X]))
        assert "x" in session.input_signature()


def test_the_runtime_raises_runtime_errors():
    session = ExecutionSession(build())
    for inputs, message in [([X.T], r"must be f32\[\?, 3\]"), ([], "takes 1 input"), ([X.astype(int)], "must be f32")]:
        with pytest.raises(RuntimeError, match=message):
            session.run(inputs)
    for path, message in [
        ("missing.so", "No such file"),
        ("model.onnx", "cannot open the library"),
        ("libferrule_runtime.so", "not compiled by"),
        (build(base="arm", target_arch="aarch64"), "another architecture"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            ExecutionSession(path)


def test_a_library_compiled_again_is_loaded_again():
    first = ExecutionSession(build())
    Path("model.onnx").write_bytes(model(bias="10, 10, 10"))
    assert_array_equal(ExecutionSession(build()).run([X])[0], X + 10)
    results = first.run([X])
    del first
    check(results)


def test_running_does_not_load_the_compiler():
    script = f"import PyRuntime; PyRuntime.ExecutionSession('{build()}'); print(open('/proc/self/maps').read())"
    environment = os.environ | {"PYTHONPATH": str(BIN.parent / "python")}
    maps = subprocess.check_output([sys.executable, "-c", script], text=True, env=environment)
    assert "libferrule_runtime" in maps
    assert "libFerruleCompiler" not in maps


@pytest.mark.parametrize("options", [{}, {"llc_flag": "-frame-pointer=all"}], ids=["here", "in-a-child"])
def test_a_buffer_is_compiled(options):
    content = model()
    memory = ctypes.create_string_buffer(content + b"rubbish")
    for buffer in (content, memory, ctypes.addressof(memory)):
        compiler = OnnxMlirCompiler(buffer, len(content))
        for name, value in options.items():
            compiler.set_option(Option[name], value)
        assert compiler.compile("out", Target.emit_lib) == 0, compiler.get_error_message()
        check(ExecutionSession("out.so").run([X]))
    with pytest.raises(ValueError, match="size"):
        OnnxMlirCompiler(content, len(content) + 1)


def test_each_target_writes_its_own_form():
    basic, inferred, lowered, llvm = (build(Target(index)).read_text() for index in range(4))
    assert os.path.exists("out.onnx.mlir")
    add_type = [
        next(line for line in text.splitlines() if "onnx.Add" in line).split("->")[-1] for text in (basic, inferred)
    ]
    assert ["x3xf32" in text for text in add_type] == [False, True]
    assert "scf.for" in lowered
    assert "onnx.Add" not in lowered
    assert "llvm.func weak @run_main_graph" in llvm
    assert machine_of(build(Target.emit_obj)) == X86_64
    assert sorted(os.listdir()) == ["model.onnx", "out.o", "out.onnx.mlir"]


@pytest.mark.skipif(not (BIN.parent / "lib/libferrule_jni.so").exists(), reason="the compiler was built without a JDK")
def test_a_jar_holds_classes_and_native_code():
    assert {".class", ".so"} <= {Path(name).suffix for name in zipfile.ZipFile(build(Target.emit_jni)).namelist()}


@pytest.mark.parametrize("options", [{}, {"llvm_flag": "-frame-pointer=all"}], ids=["here", "in-a-child"])
@pytest.mark.parametrize(
    ("content", "base", "code", "message"),
    [
        (None, "out", 3, "model.onnx"),
        (model(), "no/such/folder/out", 4, "cannot write"),
        (model()[:-9], "out", 6, "model.onnx"),
        (model(activation="Levitate"), "out", 13, "Levitate"),
    ],
    ids=["missing", "unwritable", "truncated", "unsupported"],
)
def test_a_failure_has_a_code_and_a_message(content, base, code, message, options):
    compiler = compiler_with(**options)
    assert compiler.compile("before", Target.emit_obj) == 0
    Path("model.onnx").write_bytes(content) if content else os.remove("model.onnx")
    assert compiler.compile(base, Target.emit_lib) == code
    assert message in compiler.get_error_message()
    assert compiler.get_output_file_name() == ""
    assert not os.path.exists("out.so")


@pytest.mark.parametrize(
    ("kind", "value", "shown", "invalid"),
    [
        ("target_triple", "aarch64-linux-gnu", "--mtriple=aarch64-linux-gnu", "nonsense"),
        ("target_arch", "x86-64", "--march=x86-64", "nonsense"),
        ("target_cpu", "skylake", "--mcpu=skylake", "nonsense"),
        ("target_accel", "CUDA", "--maccel=CUDA", "NNPA"),
        ("opt_level", "5", "-O5", "6"),
        ("opt_level", "0", "-O0", "fast"),
        ("opt_flag", "-O2", "-O2", "\0"),
        ("llc_flag", "-O1", "-O1", "-O9"),
        ("llvm_flag", "-stats", "-stats", "-mcpu=nonsense"),
    ],
)
def test_an_option_is_set_read_and_cleared(kind, value, shown, invalid):
    compiler = compiler_with(**{kind: value})
    assert compiler.set_option(Option[kind], invalid) == 1
    assert compiler.get_option(Option[kind]) == shown
    compiler.clear_option(Option[kind])
    assert compiler.get_option(Option[kind]) == ("--maccel=NONE" if kind == "target_accel" else "")


def test_the_machine_options_take_effect():
    for options in (
        {"target_triple": "aarch64-unknown-linux-gnu"},
        {"target_arch": "arm64"},
        {"target_cpu": "cortex-a72"},
    ):
        assert machine_of(build(Target.emit_obj, **options)) == AARCH64
    assert "+avx512f" in build(Target.emit_llvmir, target_cpu="skylake-avx512").read_text()
    assert "+avx" not in build(Target.emit_llvmir, target_arch="x86-64").read_text()
    assert "+avx2" in build(Target.emit_llvmir, target_arch="x86-64", llc_flag="-mattr=+avx2").read_text()
    assert build(Target.emit_obj, target_cpu="native").read_bytes() == build(Target.emit_obj).read_bytes()
    assert b".target sm_90" in build(Target.emit_obj, target_accel="CUDA:sm_90").read_bytes()
    assert compiler_with(target_triple="x86_64", target_arch="aarch64").compile("out", Target.emit_obj) == 1


def test_every_level_gives_the_answer():
    libraries = [build(base=f"{os.mkdir(level) or level}/out", opt_level=level) for level in "012345"]
    for library in libraries:
        check(ExecutionSession(library).run([X]))
    assert len({libraries[level].read_bytes() for level in (0, 1, 2, 4)}) == 4


def test_llvms_flags_take_effect_and_stay_with_their_compile(capsys):
    plain = build(Target.emit_obj).read_bytes()
    for options in ({"llc_flag": "-frame-pointer=all"}, {"llvm_flag": "-align-all-functions=10"}, {"opt_flag": "-O3"}):
        assert build(Target.emit_obj, **options).read_bytes() != plain
        check(ExecutionSession(build(**options)).run([X]))
    build(opt_flag="-passes=always-inline,globaldce -print-after=globaldce")
    assert "IR Dump After GlobalDCEPass" in capsys.readouterr().err
    assert build(Target.emit_obj).read_bytes() == plain

    for flag in ("-no-such-flag", "-help", "-passes=no-such-pass"):
        compiler = compiler_with(opt_flag=flag)
        assert compiler.compile("out", Target.emit_obj) != 0
        assert flag.split("=")[-1] in compiler.get_error_message()


def test_verbose_is_on_whatever_its_value(capsys):
    build()
    assert capsys.readouterr().out == ""
    assert compiler_with(verbose="false").get_option(Option.verbose) == "-v"
    build(verbose="false")
    assert "--host-target=library" in capsys.readouterr().out


def test_options_come_from_the_environment_only_when_asked(monkeypatch):
    monkeypatch.setenv("ONNX_MLIR_FLAGS", "--march=aarch64 -O1 --shapeInformation 0:2x3")
    monkeypatch.setenv("BAD", "-O3 --maccel=NNPA")
    assert machine_of(build(Target.emit_obj)) == machine_of(build(Target.emit_obj, llc_flag="-O1")) == X86_64
    compiler = compiler_with()
    assert [compiler.set_option_from_env(name) for name in ("ONNX_MLIR_FLAGS", "BAD", "NOT_SET")] == [0, 1, 0]
    assert compiler.get_option(Option.opt_level) == "-O1"
    compiler.clear_option(Option.target_arch)
    assert compiler.compile("out", Target.emit_lib) == 0
    assert json.loads(ExecutionSession("out.so").input_signature())[0]["dims"] == [2, 3]


def test_eight_threads_keep_their_own_options():
    choices = [
        {},
        {"opt_level": "0"},
        {"opt_level": "5"},
        {"target_cpu": "x86-64"},
        {"target_triple": "aarch64-linux-gnu"},
        {"target_accel": "CUDA:sm_80"},
        {"llc_flag": "-frame-pointer=all"},
        {"llvm_flag": "-align-all-functions=10"},
    ]

    def code(index):
        os.makedirs(str(index), exist_ok=True)
        return build(Target.emit_obj, f"{index}/out", **choices[index]).read_bytes()

    alone = list(map(code, range(8)))
    assert len(set(alone)) == 8
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(code, range(8))) == alone


def test_a_session_compiles_and_runs(capsys):
    session, options = OMSession("model.onnx"), OMCompilerOptions()
    with pytest.raises(RuntimeError, match="call compile first"):
        session.run(X)
    options.opt_level, options.maccel = 3, "NNPA"
    assert (options.get_opt_level(), options.get_target_accel()) == (3, "NNPA")
    assert session.compile(options) == 1
    with pytest.raises(RuntimeError, match="NNPA"):
        session.run(X)

    options.set_maccel("NONE")
    options.set_target_arch("aarch64")
    options.set_target("./arm")
    assert session.compile(options) == 0
    assert machine_of("arm.so") == AARCH64
    assert session.compile(OMCompilerOption()) == 0
    check(session.run(X))
    check(session.run([X]))
    session.print_input_signature()
    session.print_output_signature()
    printed = capsys.readouterr().out
    assert printed.startswith("input signature in json [")
    assert '"total"' in printed.partition("output signature in json")[2]


def test_a_library_is_reused_only_while_it_is_newer():
    session = OMCompileExecutionSession("./model.onnx", "-O3 -o=named")
    assert (session.get_compiled_result(), session.get_compiled_file_name()) == (0, "named.so")
    check(session.run([X]))
    os.utime("model.onnx", (0, 0))
    first = os.stat("named.so").st_ino
    OMCompileExecutionSession("./model.onnx", "-O3 -o=named", reuse_compiled_model=1)
    assert os.stat("named.so").st_ino == first
    Path("model.onnx").write_bytes(model(bias="10, 10, 10"))
    assert_array_equal(OMCompileExecutionSession("./model.onnx", "-o named").run([X])[0], X + 10)
    with pytest.raises(RuntimeError, match="unknown flag '--frobnicate'"):
        OMCompileExecutionSession("./model.onnx", "--frobnicate")


def test_the_command_keeps_its_intermediate_files():
    command(
        "-O3",
        "--EmitLib",
        "model.onnx",
        "--preserveMLIR",
        "--preserveLLVMIR",
        "-preserveBitcode",
        ONNX_MLIR_RUNTIME_DIR="/no",
    )
    check(ExecutionSession("model.so").run([X]))
    assert "onnx.Relu" in Path("model.input.mlir").read_text()
    assert "llvm.func" in Path("model.llvm.mlir").read_text()
    assert "define " in Path("model.ll").read_text()
    assert Path("model.bc").read_bytes().startswith(b"BC")
    command("model.input.mlir", "-o", "again")
    check(ExecutionSession("again.so").run([X]))


def test_the_command_reads_flags_from_the_environment():
    arm = "--EmitObj --mtriple aarch64-linux-gnu"
    command("model.onnx", "-o", "a", ONNX_MLIR_FLAGS=arm)
    command("model.onnx", "-o=b", "--mtriple=x86_64", ONNX_MLIR_FLAGS=arm)
    command("model.onnx", "-o=c", "--menvVarName=MINE", MINE=arm, ONNX_MLIR_FLAGS="--wrong")
    command("model.onnx", "-o=d", "--customEnvFlags", "MINE", MINE=arm)
    assert [machine_of(f"{name}.o") for name in "abcd"] == [AARCH64, X86_64, AARCH64, AARCH64]
    assert "in ONNX_MLIR_FLAGS: unknown flag" in command("model.onnx", status=1, ONNX_MLIR_FLAGS="--wrong")


def test_the_command_explains_itself():
    assert "--Emit" in command("--help")
    assert "name a model" in command(status=3)
    assert "--EmitTape" in command("model.onnx", "--EmitTape", status=1)
    assert "names input 1, and the model has 1" in command("model.onnx", "--shapeInformation=0-1:2x3", status=1)
    assert "such as 0:1x3x-1" in command("model.onnx", "--shapeInformation=x", status=1)


@pytest.mark.parametrize(
    ("flags", "language", "inputs"),
    [
        ("--EmitLib", "c", ["model.so", "-Wl,-rpath,$ORIGIN"]),
        pytest.param("--maccel=CUDA", "c", ["model.so", "-Wl,-rpath,$ORIGIN"], marks=needs_gpu),
        ("--EmitObj", "c++", ["model.o", f"-L{BIN}/../lib", f"-Wl,-rpath,{BIN}/../lib", "-lferrule_runtime", "-lm"]),
    ],
)
def test_a_c_program_calls_run_main_graph(flags, language, inputs):
    command("model.onnx", flags)
    source = Path(__file__).with_name("onnx_mlir_client.c")
    subprocess.run(
        ["cc", "-Wall", "-Werror", f"-I{HEADERS}", "-x", language, source, "-x", "none", *inputs], check=True
    )
    done = subprocess.run("./a.out", capture_output=True, text=True, check=True)
    assert done.stdout.splitlines() == [
        "1 run_main_graph 1",
        "0 1",
        "f32[2, 3] [[1, 0, 5], [4, 2, 8]] of 24 bytes, stride 3; 15",
        "f32[2, 3] [[1, 0, 7], [2, 1, 8]] of 24 bytes, stride 3; 15",
        "f32[0, 3] [] of 0 bytes, stride 3; 0",
        *["refused with EINVAL"] * 5,
    ]
    assert "input 0 ('x') of 'main' must be f32[?, 3]; got f32[3, 2]" in done.stderr


def test_tags_keep_two_models_of_one_program_apart():
    command("model.onnx", "--EmitObj", "-o", "First")
    Path("model.onnx").write_bytes(model(bias="10, 10, 10"))
    command("model.onnx", "--EmitObj", "-o", "other", "--tag=second")
    runtime = BIN.parent / "lib/libferrule_runtime.so"
    subprocess.run(["cc", "-shared", "First.o", "other.o", runtime, "-o", "both.so"], check=True)
    both = ctypes.CDLL(os.path.abspath("both.so"))

    def call(name, *arguments):
        getattr(both, name).restype = ctypes.c_void_p
        return ctypes.c_void_p(getattr(both, name)(*arguments))

    x = call("omTensorCreate", X.ctypes, X.ctypes.shape, ctypes.c_int64(2), 1)
    inputs = call("omTensorListCreate", ctypes.byref(x), ctypes.c_int64(1))
    for tag, expected in [("first", 1), ("second", 10)]:
        y = call("omTensorListGetOmtByIndex", call(f"run_main_graph_{tag}", inputs), ctypes.c_int64(0))
        assert ctypes.c_float.from_address(call("omTensorGetDataPtr", y).value).value == expected
