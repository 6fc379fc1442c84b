"""The unsigned and 8-bit float dtypes hold, convert and save what PyTorch's do."""

import io

import numpy as np
import pytest
import torch

import rushlight

FLOAT8 = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu"]
UNSIGNED = ["uint16", "uint32", "uint64"]


def on_both(program, name):
    return [program(library, getattr(library, name)) for library in (rushlight, torch)]


@pytest.mark.parametrize("name", FLOAT8)
def test_every_code_decodes(name):
    ours, theirs = on_both(lambda lib, dtype: lib.arange(256).byte().view(dtype).float().numpy(), name)
    np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("name", FLOAT8)
def test_values_ties_and_overflow_encode(name):
    exact = torch.arange(256).byte().view(getattr(torch, name)).double().numpy()
    exact = np.unique(exact[np.isfinite(exact)])
    ties = ((exact[1:] + exact[:-1]) / 2).astype("float32")
    ties = ties[abs(ties) >= np.finfo("float32").tiny]  # PyTorch rounds float32's subnormals up, not to nearest
    beyond = np.minimum(exact[-1] * np.linspace(1, 3, 57), 3e38)
    special = [0.0, -0.0, 1e-45, -1e-30, np.inf, -np.inf, np.nan]
    parts = [exact, ties, np.nextafter(ties, np.float32("inf")), np.nextafter(ties, np.float32(0)), beyond, -beyond]
    values = np.concatenate([*parts, special]).astype("float32")
    ours, theirs = on_both(lambda lib, dtype: lib.from_numpy(values).to(dtype).view(lib.uint8).numpy(), name)
    np.testing.assert_array_equal(values[ours != theirs], [])


@pytest.mark.parametrize("name", FLOAT8 + UNSIGNED)
def test_limits_factories_and_moving(name):
    def program(library, dtype):
        limits = (library.finfo if dtype.is_floating_point else library.iinfo)(dtype)
        x = library.tensor([[1, 2], [4, 64]], dtype=dtype)
        moved = library.cat([x.T.contiguous(), library.full((1, 2), 8, dtype=dtype)])
        return (
            limits.min,
            limits.max,
            dtype.is_signed,
            moved.tolist(),
            moved[2, 0].item(),
            moved.to(library.uint16).tolist(),
        )

    ours, theirs = on_both(program, name)
    assert ours == theirs


@pytest.mark.parametrize("name", UNSIGNED)
def test_unsigned_arrays_are_shared_and_convert(name):
    array = np.array([0, 7, np.iinfo(name).max // 2 + 1, np.iinfo(name).max], name)
    ours, theirs = rushlight.from_numpy(array), torch.from_numpy(array)
    assert np.shares_memory(ours.numpy(), array) and np.array_equal(np.from_dlpack(ours), array)
    assert ours.long().tolist() == theirs.long().tolist() and ours.double().tolist() == theirs.double().tolist()
    assert np.array_equal(ours[:3].double().to(ours.dtype).numpy(), array[:3])


def test_a_uint64_is_read_exactly_or_not_at_all():
    assert rushlight.tensor([2**62 + 1], dtype=rushlight.uint64).tolist() == [2**62 + 1]
    with pytest.raises(OverflowError):
        rushlight.from_numpy(np.array([2**63], "uint64")).tolist()


@pytest.mark.parametrize("name", ["float8_e4m3fn", "uint16"])
def test_checkpoints_cross_over(name):
    for writer, reader in ((rushlight, torch), (torch, rushlight)):
        file = io.BytesIO()
        writer.save(writer.tensor([1, 3]).to(getattr(writer, name)), file)
        loaded = reader.load(io.BytesIO(file.getvalue()))
        assert loaded.dtype is getattr(reader, name) and loaded.tolist() == [1, 3]


@pytest.mark.parametrize("name", FLOAT8 + UNSIGNED)
def test_arithmetic_is_refused(name):
    x = rushlight.ones(2, dtype=getattr(rushlight, name))
    with pytest.raises(NotImplementedError):
        x + x
