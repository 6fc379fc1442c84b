"""Feeds our parsers made-up input, under caps on memory and time. An exception is a good answer.

    python -m tests.fuzzing EXAMPLES [SEED [TARGET ...]]

Hypothesis draws the input. A crash, a hang or an internal error ends the run with a non-zero status and the input.
"""

import contextlib
import ctypes
import faulthandler
import io
import pickle
import sys
import warnings
import zipfile

import numpy as np
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

import rushlight as rl
from rushlight.cuda.availability import Unavailable
from rushlight.serialization import names
from tests.limits import cap_memory

MEMORY, SECONDS = 3 << 30, 15
OUR_FAULTS = (SystemError, UnboundLocalError, NameError, RecursionError, MemoryError, AssertionError)
EXTREMES = st.sampled_from([-(2**63), -(2**31), 2**31, 2**40, 2**62, 2**63 - 1])
SMALL = st.integers(-4, 4)


def attempt(function, *args, **kwargs):
    """The result, or None for a proper refusal."""
    try:
        return function(*args, **kwargs)
    except Unavailable:  # which is an AssertionError too, as PyTorch's is
        return None
    except OUR_FAULTS:
        raise
    except Exception as error:
        assert "internal error" not in str(error)


def saved(value, zipped=True):
    rl.save(value, stream := io.BytesIO(), _use_new_zipfile_serialization=zipped)
    return stream.getvalue()


def archive_of(program):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr("a/data.pkl", program)
        archive.writestr("a/data/0", bytes(64))
    return stream.getvalue()


def load(data, **options):
    loaded = attempt(rl.load, io.BytesIO(data), **options)
    if isinstance(loaded, rl.Tensor) and loaded.numel() < 1 << 16:
        attempt(lambda: loaded.to_dense().clone())


def literal(value):
    return pickle.dumps(value, 2)[2:-1]


def call(module, name, *arguments):
    return f"c{module}\n{name}\n(".encode() + b"".join(arguments) + b"tR"


def tensor_of(size, stride, storage):
    return call("torch._utils", "_rebuild_tensor_v2", storage, b"K\x00", literal(size), literal(stride), b"\x89", b"N")


FLOATS, LONGS = (b"(Vstorage\nctorch\n%s\nV0\nVcpu\nK\x08tQ" % kind for kind in (b"FloatStorage", b"LongStorage"))
DOUBLING_TUPLE = b")" + b"2\x86" * 64
DOUBLING_LIST = b"]" + b"q\xff0(h\xffh\xffl" * 64
# Each is a few bytes, and would take for ever to hash, print or go through.
BOMBS = [DOUBLING_TUPLE, DOUBLING_LIST, tensor_of((2**50, 2), (0, 0), FLOATS), tensor_of((2,) * 50, (0,) * 50, LONGS)]
NAMES = [*names.FORMAT, ("torch.nn.parameter", "Parameter"), ("collections", "OrderedDict"), ("collections", "Counter")]
NAMES += [("builtins", name) for name in ("set", "bytes", "bytearray", "complex")] + [("_codecs", "encode")]
SPARSE = [rl.eye(3).to_sparse(), rl.eye(3).to_sparse_csr(), rl.eye(3).to_sparse_csc()]
DESCRIBED = rl.ones(2)
DESCRIBED.note = "text"
SAMPLES = [rl.ones(2, 3).t()[1:], rl.nn.Linear(2, 2).state_dict(), rl.nn.Parameter(rl.ones(2)), DESCRIBED, *SPARSE]
SAMPLES += [rl.ones(2, device="meta"), {(1, 2): {3.0, b"x"}, "a": [rl.Size([1]), rl.device("cpu"), 1j, bytearray(2)]}]

plain = st.one_of(SMALL, EXTREMES, st.none(), st.booleans(), st.sampled_from(["cpu", "latin1", "torch.sparse_coo"]))
atoms = st.one_of(
    st.one_of(plain, st.lists(SMALL | EXTREMES, max_size=3).map(tuple)).map(literal),
    st.sampled_from([*BOMBS, FLOATS, LONGS, b"ctorch\nfloat32\n", tensor_of((2, 2), (2, 1), LONGS)]),
    st.sampled_from(NAMES).map(lambda name: "c{}\n{}\n".format(*name).encode()),
)
programs = st.recursive(
    atoms,
    lambda inner: st.one_of(
        st.builds(lambda name, items: call(*name, *items), st.sampled_from(NAMES), st.lists(inner, max_size=8)),
        st.builds(
            lambda ends, items: ends[0] + b"".join(items) + ends[1],
            st.sampled_from(
                [(b"(", end) for end in (b"t", b"l", b"d", b"\x91")] + [(b"}(", b"u"), (b"\x8f(", b"\x90")]
            ),
            st.lists(inner, max_size=4),
        ),
        st.builds(lambda *parts: b"".join(parts), inner, inner, st.sampled_from([b"b", b"a", b"R", b"\x81", b"Q"])),
    ),
    max_leaves=12,
)


@st.composite
def mutations(draw, data):
    data = bytearray(data)
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(data)))
        data[start : start + draw(st.integers(0, 4))] = draw(st.binary(max_size=4) | st.sampled_from(BOMBS))
    return bytes(data)


def damaged_files(data):
    load(data.draw(mutations(saved(data.draw(st.sampled_from(SAMPLES)), data.draw(st.booleans())))))


def damaged_pickles(data):
    """These get past the checksum, since they are zipped after the damage."""
    source = zipfile.ZipFile(io.BytesIO(saved(data.draw(st.sampled_from(SAMPLES)))))
    victim = data.draw(st.sampled_from([name for name in source.namelist() if "/data" in name]))
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for name in source.namelist():
            archive.writestr(name, data.draw(mutations(source.read(name))) if name == victim else source.read(name))
    load(stream.getvalue())


def made_up_pickles(data):
    load(archive_of(data.draw(programs) + b"."), map_location=data.draw(st.sampled_from([None, "meta"])))


def einsum(data):
    terms = st.lists(st.sampled_from([*"iijjkkAZ", "...", " ", ".", "-", ">", "é", "\0", "1"]), max_size=4).map("".join)
    inputs = data.draw(st.lists(terms, min_size=1, max_size=3))
    equation = ",".join(inputs) + data.draw(st.just("") | terms.map("->".__add__))
    lengths = [len(term.replace("...", "x").replace(" ", "")) for term in inputs]
    shapes = [data.draw(st.lists(st.sampled_from([2, 2, 2, 1, 0, 3]), min_size=n, max_size=n + 1)) for n in lengths]
    arrays = [np.arange(np.prod(shape)).reshape(shape) + 1.0 for shape in shapes]
    found = attempt(rl.einsum, equation, *map(rl.tensor, arrays))
    with contextlib.suppress(ValueError):  # NumPy refuses a few more
        assert found is None or np.array_equal(found.numpy(), np.einsum(equation, *arrays))


bounds = st.one_of(st.none(), SMALL, EXTREMES, st.just(2**70))
positions = st.lists(SMALL | EXTREMES, max_size=3)
subscripts = st.one_of(
    bounds,
    st.builds(slice, bounds, bounds, bounds),
    st.sampled_from([..., True, False, 1.5, "a", [[0], [0, 1]], [None], {}, range(2), np.int8(1), np.ones(2)]),
    positions,
    positions.map(rl.tensor),
    positions.map(lambda values: rl.tensor(values, dtype=rl.int64)[:, None].expand(-1, 2)),
    st.lists(st.booleans(), max_size=4).map(lambda values: rl.tensor(values, dtype=rl.bool)),
    st.lists(st.integers(0, 3), max_size=3).map(lambda shape: rl.ones(shape, dtype=rl.bool)),
)


def indexing(data):
    shape, key = data.draw(st.lists(st.integers(0, 3), max_size=4)), tuple(data.draw(st.lists(subscripts, max_size=5)))
    # It lies between two margins, so that a stray read or write shows.
    memory = rl.full((3, *shape), -1.0)
    x = memory[1].fill_(1)
    found = attempt(x.__getitem__, key)
    assert found is None or found.eq(1).all()
    attempt(x.__setitem__, key, data.draw(st.sampled_from([2, rl.ones(2), rl.ones(1, 1, 3), rl.ones(0), x, None])))
    assert memory[::2].eq(-1).all()


class Managed(ctypes.Structure):
    """DLPack's `DLManagedTensorVersioned`."""

    _fields_ = (
        *[(name, ctypes.c_uint32) for name in ("major", "minor")],
        *[(name, ctypes.c_void_p) for name in ("context", "deleter")],
        ("flags", ctypes.c_uint64),
        ("data", ctypes.c_void_p),
        *[(name, ctypes.c_int32) for name in ("device_type", "device_id", "ndim")],
        *[(name, ctypes.c_uint8) for name in ("code", "bits")],
        ("lanes", ctypes.c_uint16),
        *[(name, ctypes.POINTER(ctypes.c_int64)) for name in ("shape", "strides")],
        ("byte_offset", ctypes.c_uint64),
    )


new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
CAPSULE_NAME = b"dltensor_versioned"


def dlpack(data):
    """An exporter vouches for its address, so elements are read only where the description fits the memory."""

    def usually(good, *bad):
        return data.draw(st.sampled_from([good] * 4 * len(bad) + list(bad)))

    lengths = st.lists(st.integers(0, 3) | st.integers(0, 3) | SMALL | EXTREMES, min_size=3, max_size=3)
    shape, strides, memory = data.draw(lengths), data.draw(lengths), ctypes.create_string_buffer(1024)
    managed = Managed(major=usually(1, 0, 2), flags=usually(0, 1, 2**63), device_type=usually(1, 0, 2, 13, -1))
    managed.data, managed.byte_offset = usually(ctypes.addressof(memory), None), usually(0, 1, 7)
    managed.ndim, managed.lanes = usually(3, 0, 1, -1, 65, 2**31 - 1), usually(1, 0, 4)
    managed.code, managed.bits = usually((2, 32), (6, 8), (5, 128), (0, 0), (255, 255), (1, 4))
    managed.shape, managed.strides = (usually((ctypes.c_int64 * 3)(*each), None) for each in (shape, strides))
    found = attempt(rl.from_dlpack, new_capsule(ctypes.addressof(managed), CAPSULE_NAME, None))
    if found is not None:
        assert list(found.shape) == shape[: managed.ndim]
        if found.untyped_storage().nbytes() < 1000 and found.numel() < 1 << 16:
            assert not found.clone().any()
    del found  # before the description that it points to


TARGETS = [damaged_files, damaged_pickles, made_up_pickles, einsum, indexing, dlpack]


def set_limits():
    warnings.simplefilter("ignore")
    faulthandler.enable()
    cap_memory(MEMORY)


def main(examples, start=0, *chosen):
    set_limits()
    for target in TARGETS:

        @seed(int(start))
        @settings(max_examples=int(examples), database=None, deadline=None, suppress_health_check=list(HealthCheck))
        @given(st.just(target), st.data())
        def run(target, data):
            faulthandler.dump_traceback_later(SECONDS, exit=True)
            target(data)

        if not chosen or target.__name__ in chosen:
            run()
            print(target.__name__, "passed", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
