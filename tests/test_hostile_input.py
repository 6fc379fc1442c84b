"""Small inputs that ask for much, and a quick round of the fuzzers."""

import io
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import rushlight
from tests import fuzzing
from tests.fuzzing import BOMBS, DOUBLING_TUPLE, FLOATS, LONGS, archive_of, call, literal, tensor_of

ROOT = Path(__file__).parent.parent
LONG_LIST = b"(" + b"N" * 2000 + b"lq\x00"
COLLIDING = b"".join(literal(turn * (2**61 - 1)) + b"N" for turn in range(1, 2000))
SPARSE_COO = call("torch.serialization", "_get_layout", b"Vtorch.sparse_coo\n")
MANY_INDICES = tensor_of((1, 2**20), (0, 0), LONGS) + tensor_of((2**20,), (0,), FLOATS) + literal((1,))


@pytest.mark.parametrize(
    "program",
    [
        b"}" + DOUBLING_TUPLE + b"Ns",
        b"(" + DOUBLING_TUPLE + b"\x91",
        call("builtins", "set", b"(" + DOUBLING_TUPLE + b"l"),
        LONG_LIST + call("builtins", "set", b"h\x00") * 1000,
        literal("x" * 200_000) + b"q\x00" + call("_codecs", "encode", b"h\x00", b"Vlatin1\n") * 1000,
        b"}(" + COLLIDING + b"u",
        b"(" + MANY_INDICES + b"tq\xf0" + call("torch._utils", "_rebuild_sparse_tensor", SPARSE_COO, b"h\xf0") * 1000,
    ],
    ids=["key", "frozenset", "set", "copied list", "copied text", "collisions", "sparse checks"],
)
def test_a_small_pickle_that_asks_for_much_work_is_refused(program):
    with pytest.raises(pickle.UnpicklingError, match="far more work"):
        rushlight.load(io.BytesIO(archive_of(program + b".")))


def test_no_argument_of_the_formats_functions_is_printed_or_gone_through():
    tensor, size, rebuild = tensor_of((2,), (1,), FLOATS), literal((2,)), b"ctorch._utils\n_rebuild_parameter\n"
    float32, kind, device = b"ctorch\nfloat32\n", b"ctorch\nTensor\n", call("torch", "device", b"Vcpu\n")
    indices = tensor_of((1, 2), (0, 0), LONGS)
    calls = {
        "torch._utils _rebuild_tensor_v2": [FLOATS, b"K\0", size, literal((1,)), b"\x89", b"N", b"}"],
        "torch._utils _rebuild_tensor_v3": [FLOATS, b"K\0", size, literal((1,)), b"\x89", b"N", float32],
        "torch._utils _rebuild_meta_tensor_no_storage": [float32, size, size, b"\x89"],
        "torch._utils _rebuild_wrapper_subclass": [kind, float32, size, size, b"K\0", b"N", device, b"\x89"],
        "torch._utils _rebuild_parameter_with_state": [tensor, b"\x89", b"N", b"}"],
        "torch._utils _rebuild_sparse_tensor": [SPARSE_COO, b"(", indices, tensor, size, b"\x89", b"t"],
        "torch._utils _rebuild_in_layout": [b"Vsparse_coo\n", size, tensor, b"}Vindices\n", indices, b"s", b"\x89"],
        "torch._tensor _rebuild_from_type_v2": [rebuild.replace(b"parameter", b"tensor"), kind, b")", b"}"],
        "torch.serialization _get_layout": [b"N"],
        "torch device": [b"Vcpu\n", b"K\0"],
        "torch Size": [size],
        "torch.torch_version TorchVersion": [b"N"],
        "torch.nn.parameter Parameter": [tensor, b"\x89"],
        "collections OrderedDict": [b"(", b"N", b"l"],
    }
    programs = [
        call(*name.split(), *arguments[:place], wrapping % bomb, *arguments[place + 1 :]) + b"."
        for name, arguments in calls.items()
        for place in range(len(arguments))
        for wrapping, bomb in [*((b"%s", bomb) for bomb in BOMBS[1:]), (b"(%sl", BOMBS[2]), (b"(%sl", BOMBS[3])]
    ]
    code = f"""if True:
        import faulthandler, pickle, sys
        from tests.fuzzing import archive_of, load, set_limits
        set_limits()
        for program in pickle.load(sys.stdin.buffer):
            faulthandler.dump_traceback_later({fuzzing.SECONDS}, exit=True)
            print(program, flush=True)
            load(archive_of(program))
    """
    run = subprocess.run([sys.executable, "-c", code], input=pickle.dumps(programs), cwd=ROOT, capture_output=True)
    assert run.returncode == 0, (run.stdout.splitlines()[-1][:200], run.stderr[-1500:])


@pytest.mark.parametrize(
    "method, name, length, complaint",
    [
        (zipfile.ZIP_DEFLATED, "a/data/0", 80 << 20, "10 times its length"),
        (zipfile.ZIP_DEFLATED, "a/data.pkl", 1 << 20, "10 times its length"),
        (zipfile.ZIP_BZIP2, "a/data.pkl", 10, "another method"),
    ],
)
def test_an_archive_may_not_unpack_to_any_size(method, name, length, complaint):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", method) as archive:
        for entry, content in {"a/data.pkl": b"N.", name: bytes(length)}.items():
            archive.writestr(entry, content)
    with pytest.raises(RuntimeError, match=complaint):
        rushlight.load(io.BytesIO(stream.getvalue()))


def test_ordinary_data_that_repeats_itself_is_within_the_budget():
    key = ("layer", 3, (1.5, 2**70))
    value = {
        "rows": [{key: turn, "name": "x" * 1000} for turn in range(5000)],
        "set": {(n, n) for n in range(5000)},
    }
    assert rushlight.load(io.BytesIO(fuzzing.saved(value))) == value


def test_a_quick_round_of_the_fuzzers():
    run = subprocess.run([sys.executable, "-m", "tests.fuzzing", "60"], cwd=ROOT, capture_output=True, text=True)
    assert run.stdout.count("passed") == len(fuzzing.TARGETS), run.stderr
