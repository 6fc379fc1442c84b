"""The tensor itself, beside PyTorch's: construction, promotion, geometry, storage and Python's protocols."""

import array
import itertools
import operator

import numpy as np
import pytest
import torch

import rushlight
from tests.scenarios import Scenarios, each, same_error, same_outcome

DTYPES = [
    "bool",
    "uint8",
    "int8",
    "int16",
    "int32",
    "int64",
    "float16",
    "bfloat16",
    "float32",
    "float64",
    "complex64",
    "complex128",
]


def ramp(lib, *shape):
    return lib.arange(float(np.prod(shape))).view(shape)


def channels_last(lib):
    return ramp(lib, 2, 3, 4, 5).contiguous(memory_format=lib.channels_last)


works = Scenarios(
    nested=lambda lib: [lib.tensor(data) for data in (1, 2.5, True, 1j, [], [[]], [1, 2.5], [(True, 2)], range(3))],
    arrays=lambda lib: [
        lib.tensor(x) for x in (np.arange(3), np.float32(2), [np.ones(2), np.zeros(2)], [np.int8(1), 2])
    ],
    tensors_in_lists=lambda lib: lib.tensor([lib.tensor(1.5, dtype=lib.float64), lib.tensor([2])]),
    converted=lambda lib: lib.tensor([1.9, -1.9], dtype=lib.int32),
    python_types=lambda lib: [lib.zeros(1, dtype=kind) for kind in (bool, int, float)],
    old_constructors=lambda lib: [lib.Tensor([1, 2]), lib.LongTensor([[1]]), lib.Tensor(2, 3).shape, lib.Tensor()],
    old_types=lambda lib: [lib.ones(1).type(), lib.ones(1).type(lib.IntTensor), lib.ones(1).type("torch.DoubleTensor")],
    old_isinstance=lambda lib: [isinstance(lib.ones(1), kind) for kind in (lib.FloatTensor, lib.LongTensor)],
    new=lambda lib: [lib.ones(1).long().new([3, 4]), lib.ones(1).double().new(2).shape],
    asarray=lambda lib: [lib.asarray([1, 2]), lib.asarray(np.ones(2), dtype=lib.float32)],
    frombuffer=lambda lib: lib.frombuffer(array.array("i", range(5)), dtype=lib.int32, offset=4, count=2),
    subscripts=lambda lib: [
        ramp(lib, 3, 4, 5)[key] for key in (1, (..., -1), (None, slice(1, None, 2)), (0, None, 1), ())
    ],
    index_objects=lambda lib: [
        ramp(lib, 3, 4)[key] for key in (np.int64(1), lib.tensor(2), slice(lib.tensor(1), None))
    ],
    result_strides=lambda lib: [
        channels_last(lib) + 1,
        ramp(lib, 3, 4).t() * ramp(lib, 4, 3),
        -ramp(lib, 4, 6).t()[::2],
    ],
    broadcast_strides=lambda lib: [ramp(lib, 3, 1, 1) + channels_last(lib), lib.cat([channels_last(lib)] * 2, 1)],
    view_of_strided=lambda lib: [ramp(lib, 4, 6)[:, :4].view(2, 2, 2, 2), ramp(lib, 4, 6).t().reshape(-1)],
    view_dtype=lambda lib: [ramp(lib, 2, 4).view(lib.int16), ramp(lib, 2, 4).view(lib.float64).view(lib.int64)],
    numbers=lambda lib: [float(lib.tensor([2])), int(lib.tensor(2.7)), complex(lib.tensor(1j)), [5, 6][lib.tensor(1)]],
    formatting=lambda lib: [f"{lib.tensor(2.5):.3f}", f"{lib.tensor([1, 2])}", repr(ramp(lib, 2, 3).shape[1:])],
    iteration=lambda lib: [list(ramp(lib, 2, 2)), reversed(ramp(lib, 3)), 2 in ramp(lib, 3), len(ramp(lib, 4, 1))],
    sizes=lambda lib: [repr(lib.Size([2]) + (3,)), repr(lib.Size([2]) * 2), lib.Size([2, 3]).numel()],  # noqa: RUF005
    comparing_with_others=lambda lib: [lib.ones(1) == "text", lib.ones(1) != None],  # noqa: E711
    numpy_operands=lambda lib: [lib.ones(2) * np.float64(2), np.float32(2) * lib.ones(2), lib.ones(2) + np.ones(2)],
    numpy_keywords=lambda lib: ramp(lib, 2, 3).sum(axis=1, keepdims=True),
    tensors_as_sizes=lambda lib: lib.zeros(lib.tensor(2), np.int32(3)),
    devices=lambda lib: [
        repr(lib.device("cuda:1")),
        str(lib.device("cpu", 0)),
        lib.device("meta") == lib.device("meta"),
    ],
    limits=lambda lib: [repr(lib.finfo(getattr(lib, name))) for name in DTYPES[6:]],
    integer_limits=lambda lib: [repr(lib.iinfo(getattr(lib, name))) for name in DTYPES[1:6]],
    conjugates=lambda lib: [
        (z := lib.tensor([1 + 2j]).conj()).is_conj(),
        z * 1,
        z.imag.is_neg(),
        z.imag + 0,
        z.tolist(),
    ],
    named_results=lambda lib: [repr(ramp(lib, 2).max(0)), isinstance(ramp(lib, 2).max(0), lib.return_types.max)],
    halves_compare_rounded=lambda lib: lib.tensor([0.1], dtype=lib.float16) == 0.1,
)


@works
def assignment(lib):
    x = ramp(lib, 3, 4)
    x[0], x[1, ::2], x[..., 3], x[2, :2] = 7, lib.tensor([1, 2]), np.float64(0.5), lib.ones(1, 1, 2)
    return x


@works
def versions(lib):
    x = ramp(lib, 4)
    x[1:].add_(1), x.detach().mul_(2), x.data.zero_(), lib.neg(x.clone(), out=x)
    return x._version, x[0]._version, x.data._version, x[1:][1:]._base is x


@works
def storage(lib):
    x = ramp(lib, 2, 3)
    row = x[1]
    shared = row.untyped_storage().data_ptr() == x.data_ptr()
    return (
        shared,
        row.data_ptr() - x.data_ptr(),
        row.untyped_storage().nbytes(),
        lib.empty(0).set_(x.untyped_storage(), 1, (2,), (3,)),
    )


@works
def resizing(lib):
    x = ramp(lib, 6)
    return x.resize_(2, 2).clone(), x.resize_(2, 5).view(-1)[:6], lib.add(x[0], 0, out=lib.empty(0))


@works
def writing_through_a_conjugate(lib):
    z = lib.tensor([1 + 2j, 3 - 1j])
    z.conj().mul_(1j)
    z.conj().imag.add_(1)
    return z


@works
def default_dtype(lib):
    lib.set_default_dtype(lib.float64)
    try:
        return lib.tensor(1.5), lib.tensor(1j), lib.ones(1), lib.tensor([1]) / 2
    finally:
        lib.set_default_dtype(lib.float32)


@works
def inference_tensors(lib):
    with lib.inference_mode():
        made = lib.ones(2, requires_grad=True) * 2
        made.add_(1)
    return made.is_inference(), made[0].is_inference(), (made + 1).is_inference(), made


refused = Scenarios(
    ragged=lambda lib: lib.tensor([[1, 2], [3]]),
    uneven=lambda lib: lib.tensor([[1, 2], 3]),
    not_numbers=lambda lib: lib.tensor([None]),
    overflowing=lambda lib: lib.tensor([300], dtype=lib.uint8),
    overflowing_fill=lambda lib: lib.full((1,), 1e10, dtype=lib.int32),
    negative_size=lambda lib: lib.zeros(2, -1),
    view_needs_copy=lambda lib: ramp(lib, 2, 3).t().view(-1),
    wrong_count=lambda lib: ramp(lib, 2, 3).view(4, -1),
    no_broadcast=lambda lib: lib.ones(2) + lib.ones(3),
    in_place_broadcast=lambda lib: lib.ones(1).add_(lib.ones(3)),
    in_place_cast=lambda lib: lib.ones(1, dtype=lib.int64).mul_(0.5),
    expanded_write=lambda lib: lib.ones(1).expand(3).add_(1),
    index_out_of_range=lambda lib: lib.ones(2)[2],
    too_many_indices=lambda lib: lib.ones(2)[0, 0],
    negative_step=lambda lib: lib.ones(2)[::-1],
    float_index=lambda lib: lib.ones(2)[1.0],
    dim_out_of_range=lambda lib: lib.ones(2).size(1),
    unknown_keyword=lambda lib: lib.ones(2).sum(bogus=1),
    wrong_type=lambda lib: lib.relu("text"),
    ambiguous_truth=lambda lib: bool(lib.ones(2)),
    item_of_many=lambda lib: lib.ones(2).item(),
    length_of_scalar=lambda lib: len(lib.tensor(1)),
    float_as_index=lambda lib: operator.index(lib.tensor(1.0)),
    unknown_device=lambda lib: lib.device("abacus"),
    two_devices=lambda lib: lib.ones(2) + lib.ones(2, device="meta"),
    reading_meta=lambda lib: lib.ones(2, device="meta").cpu(),
    integer_gradients=lambda lib: lib.ones(1, dtype=lib.int64, requires_grad=True),
    finfo_of_integer=lambda lib: lib.finfo(lib.int8),
    numpy_of_bfloat16=lambda lib: lib.ones(1).bfloat16().numpy(),
    numpy_with_gradient=lambda lib: lib.ones(1, requires_grad=True).numpy(),
    assigning_text=lambda lib: lib.ones(1).__setitem__(0, "text"),
)


@each(works)
def test_works_as_in_pytorch(scenario):
    same_outcome(scenario)


@each(refused)
def test_refused_as_in_pytorch(scenario):
    same_error(scenario)


@pytest.mark.parametrize("first", DTYPES)
def test_promotion(first):
    def operands(lib, name):
        return [lib.ones(shape, dtype=getattr(lib, name)) for shape in ((2,), ())]

    for second in DTYPES:
        ours, theirs = (
            itertools.product(operands(lib, first), [*operands(lib, second), True, 2, 2.5, 1j])
            for lib in (rushlight, torch)
        )
        for (a, b), (c, d) in zip(ours, theirs, strict=True):
            expected = str(torch.result_type(c, d)).removeprefix("torch.").replace("complex32", "complex64")
            assert rushlight.result_type(a, b).name == (a * b).dtype.name == expected


@pytest.mark.parametrize("source", DTYPES)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_every_conversion(source):
    for target in DTYPES:
        same_outcome(
            lambda lib, target=target: (
                (ramp(lib, 5, 14) * 1.3).to(getattr(lib, source)).t()[::2].to(getattr(lib, target))
            )
        )


@pytest.mark.parametrize("half", ["float16", "bfloat16"])
def test_halves_round_as_in_pytorch(half):
    bits = np.random.default_rng(0).integers(0, 2**32, 200_003, dtype=np.uint32)
    bits[::2] &= 0xFFFFF000  # many exact ties
    every_half = np.arange(2**16, dtype=np.uint16).view(np.int16)
    for convert in (
        lambda lib: lib.from_numpy(bits.view(np.float32)).to(getattr(lib, half)).float(),
        lambda lib: lib.from_numpy(every_half).view(getattr(lib, half)).double(),
    ):
        np.testing.assert_array_equal(convert(rushlight).numpy(), convert(torch).numpy())


def test_dlpack_with_pytorch_shares_memory():
    for name in DTYPES:
        ours = rushlight.zeros(3, 4, dtype=getattr(rushlight, name)).t()[1:]
        theirs = torch.from_dlpack(ours)
        theirs[0, 1] = 1
        back = rushlight.from_dlpack(theirs)
        assert (back.dtype, back.stride(), back.data_ptr()) == (ours.dtype, (1, 4), ours.data_ptr())
        assert ours[0, 1] == 1


def test_linspace_rounds_its_step_to_float32():
    # Augmentations truncate pixels that they scale by these, so the last bit shows.
    assert rushlight.linspace(0.0, 0.9, 10)[8].item() == 0.7999999523162842


def test_shapes_stay_their_own_among_many():
    sizes = [(), *((a, b) for a in range(20) for b in range(20)), *((0,) * rank for rank in range(1, 12))]
    assert [rushlight.empty(size).shape for size in sizes * 2] == sizes * 2
