"""Windows, masked reductions and the other seldom-used functions that are not operators, against PyTorch."""

import numpy as np
import pytest
import torch

import rushlight
from rushlight.compat import eager
from tests.harness import lookup
from tests.sampling import Call, T, mask
from tests.support import assert_same, gradients, make_arguments, raises_like_pytorch

WINDOWS = {name: {} for name in ("bartlett", "blackman", "cosine", "hamming", "hann", "nuttall")}
WINDOWS |= {"exponential": {"tau": 3}, "gaussian": {"std": 2}, "kaiser": {"beta": 5}}
WINDOWS |= {"general_cosine": {"a": [0.4, 0.3, 0.2]}, "general_hamming": {"alpha": 0.7}}


def assert_alike(name, call):
    """The results and the gradients, in float64."""

    def outcome(library):
        arguments = make_arguments(library, call, "float64", requires_grad=True)
        results = lookup(library, name)(*arguments[0], **arguments[1])
        return results, gradients(library, results, arguments)

    assert_same(outcome(rushlight), outcome(torch))


@pytest.mark.parametrize("name", WINDOWS)
def test_windows(name):
    for length in (0, 1, 2, 7):
        for sym in (False, True):
            assert_alike(f"signal.windows.{name}", Call(length, sym=sym, **WINDOWS[name]))


@pytest.mark.parametrize(
    ("name", "options"),
    [("exponential", {"center": 1}), ("gaussian", {"std": 0}), ("kaiser", {"beta": -1}), ("general_cosine", {"a": []})],
)
def test_window_mistakes(name, options):
    raises_like_pytorch(lambda library: lookup(library, f"signal.windows.{name}")(3, **options))


def test_a_steep_kaiser_window_does_not_overflow():
    assert rushlight.kaiser_window(5, False, 2000).tolist() == [0, 0, 1, 0, 0]


@pytest.mark.parametrize("name", sorted(set(rushlight.masked.__all__) - {"logaddexp"}))
def test_masked(name):
    order = (3,) if name in ("norm", "normalize") else ()
    kept = T(values=[[1, 0, 1, 1], [0, 1, 1, 0]], dtype="bool")
    for options in ({}, {"mask": kept}):
        assert_alike(f"masked.{name}", Call(T(3, 2, 4), *order, 2, **options))


def test_masked_logaddexp():
    assert_alike("masked.logaddexp", Call(T(3, 4), T(3, 4), input_mask=mask(4)))


def test_istft_inverts_stft():
    signal, window = (
        rushlight.linspace(-1, 1, 999, dtype=rushlight.float64).square(),
        rushlight.hann_window(50).double(),
    )
    spectrogram = signal.stft(64, 13, 50, window, return_complex=True)
    np.testing.assert_allclose(spectrogram.istft(64, 13, 50, window, length=999), signal, atol=1e-12)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_parts_of_floats_are_exact(dtype):
    size = np.dtype(dtype).itemsize
    powers = 2.0 ** np.arange(np.finfo(dtype).minexp - np.finfo(dtype).nmant, np.finfo(dtype).maxexp)
    values = np.random.default_rng(0).integers(0, 256, 4000 * size, dtype="uint8").view(dtype)
    values = np.concatenate([values[np.isfinite(values)], powers.astype(dtype), np.nextafter(powers.astype(dtype), 0)])
    ours = rushlight.from_numpy(values)
    np.testing.assert_array_equal(ours.frexp().mantissa, np.frexp(values)[0])
    np.testing.assert_array_equal(ours.frexp().exponent, np.frexp(values)[1])
    shifts = np.random.default_rng(1).integers(-2.1 * np.finfo(dtype).maxexp, 2.1 * np.finfo(dtype).maxexp, len(values))
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(ours.ldexp(rushlight.from_numpy(shifts)), np.ldexp(values, shifts))
        np.testing.assert_array_equal(ours.nextafter(ours.flip(0)), np.nextafter(values, values[::-1]))


def test_ldexp_has_a_gradient_for_negative_exponents():
    value = rushlight.ones(1, requires_grad=True)
    value.ldexp(rushlight.tensor([-1])).backward()
    assert value.grad == 0.5


def test_gcd_of_the_slowest_pair():
    assert rushlight.gcd(rushlight.tensor(7540113804746346429), rushlight.tensor(-4660046610375530309)) == 1


def test_unsafe_pieces_may_be_written():
    leaf = rushlight.ones(4, requires_grad=True)
    first, second = (leaf + 0).unsafe_chunk(2)
    (first.mul_(2) + second.mul_(3)).sum().backward()
    assert leaf.grad.tolist() == [2, 2, 3, 3]


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_convolution_gradients(rank):
    input, weight, grad = (1, 4, *[6] * rank), (2, 2, *[3] * rank), T(1, 2, *[3] * rank)
    assert_alike(f"nn.grad.conv{rank}d_input", Call(input, T(*weight), grad, 2, 1, groups=2))
    assert_alike(f"nn.grad.conv{rank}d_weight", Call(T(*input), weight, grad, 2, 1, groups=2))


@pytest.mark.filterwarnings("ignore:TypedStorage")
def test_old_storage_classes(tmp_path):
    path = tmp_path / "numbers"
    path.write_bytes(bytes(range(8)))

    def uses(library):
        return (
            library.ByteTensor(library.ByteStorage.from_buffer(b"abc")).tolist(),
            library.ShortStorage.from_buffer(bytes(range(8)), "big", 2, 2).tolist(),
            library.IntStorage.from_file(str(path), False, 2).tolist(),
            library.from_file(str(path), size=3, dtype=library.int16).tolist(),
            [isinstance(library.LongStorage([1, 2]), kind) for kind in (library.LongStorage, library.Storage)],
            library.ones(1).storage_type() is library.FloatStorage,
        )

    assert uses(rushlight) == uses(torch)


def test_eager_control_flow():
    assert eager.cond(rushlight.tensor(False), min, max, (1, 2)) == 2
    assert eager.while_loop(lambda x: x < 9, lambda x: (2 * x,), [1]) == (16,)
    assert repr([eager.sym_max(3, 2.0), eager.sym_min(3, 2), eager.sym_ite(eager.sym_not(1), 1, 2)]) == "[3.0, 2, 2]"


def test_deterministic_debug_mode():
    for mode, number in (("warn", 1), (2, 2), ("default", 0)):
        rushlight.set_deterministic_debug_mode(mode)
        assert rushlight.get_deterministic_debug_mode() == number


def test_grid_sampling_over_several_blocks_and_beside_infinities():
    image = T(2, 3, 5, 4, prepare=lambda x: np.where(np.arange(4) == 3, np.inf, x), grad=False)
    assert_alike("nn.functional.grid_sample", Call(image, T(2, 2, 3, 2, low=1.6, high=1e12), align_corners=False))
    points = T(2, 7, 9, 5, 3, low=-1.3, high=1.3)
    assert_alike("nn.functional.grid_sample", Call(T(2, 2, 3, 4, 5), points, align_corners=False))
