"""The checks that a back end's author runs: the same calls on the device and on the CPU, which must agree."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import rushlight
from rushlight import _core
from rushlight.declare import Device, DType, Tensor
from rushlight.declare.declaration import Declaration
from rushlight.declare.published import functional
from rushlight.declare.registry import DECLARATIONS
from rushlight.tensors.devices import backends
from rushlight.testing import assert_close

_USUAL_DTYPES = (_core.bool, _core.int64, _core.float32)


class _Case(NamedTuple):
    """A function of tensors of those shapes, which all have the dtype under test."""

    name: str
    function: Callable[..., Any]
    shapes: Sequence[tuple[int, ...]]


def _positions(like: Tensor, *values: int) -> Tensor:
    return rushlight.tensor(values, device=like.device)


def _overlapping_copy(x: Tensor) -> Tensor:
    x = x.clone()
    x[1:] = x[:-1]
    return x


def _reuse_freed_blocks(x: Tensor) -> list[Tensor]:
    """Each temporary is freed while the kernel that reads it may still be queued."""
    return [x.roll(shift, 0).clone().flip(1) for shift in range(20)]


def _change_after_upload(x: Tensor) -> Tensor:
    host = x.cpu().clone()
    moved = host.to(x.device, copy=True)
    host.zero_()
    return moved


def _draw(x: Tensor) -> Tensor:
    """Only the range is compared, since a back end may have a random stream of its own."""
    draws = rushlight.empty_like(x).uniform_(2, 3)
    return rushlight.stack([draws.min() >= 2, draws.max() <= 3, draws.min() < draws.max()])


def _scatter_case(mode: str) -> _Case:
    def scatter(x: Tensor, items: Tensor) -> Tensor:
        return x.scatter_reduce(1, _positions(x, 2, 0, 2).expand(4, 3), items, mode)

    return _Case(f"scatter, {mode}", scatter, [(4, 6), (4, 3)])


_MATRIX, _IMAGES = [(4, 6)], [(2, 3, 6, 6)]
_CASES = [
    _Case("copy, strided", lambda x: (x.t().contiguous(), x[1:, ::2], x[0].expand(3, 6).clone()), _MATRIX),
    _Case("copy, converting", lambda x: (x.to(_core.bool), (x > 0).to(x.dtype)), _MATRIX),
    _Case("copy, overlapping", _overlapping_copy, _MATRIX),
    _Case("copy, of nothing", lambda x: x[:0].clone(), _MATRIX),
    _Case("fill", lambda x: x.clone()[:, ::2].fill_(1), _MATRIX),
    _Case("resize", lambda x: x.detach().contiguous().clone().resize_(100)[:24], _MATRIX),
    _Case("release, in stream order", _reuse_freed_blocks, _MATRIX),
    _Case("upload, of memory that then changes", _change_after_upload, _MATRIX),
    _Case("random", _draw, _MATRIX),
    _Case("pointwise, with numbers", lambda x: (x * 2, x + rushlight.tensor(1, device="cpu")), _MATRIX),
    _Case("matmul", lambda a, b: (a @ b, a[0] @ b, b.mT @ a.mT, a[..., :0] @ b[:, :0]), [(2, 1, 3, 5), (4, 5, 2)]),
    _Case("matmul, with an addend", functional.linear, [(2, 3, 5), (4, 5), (4,)]),
    _Case("gather, of slices", lambda x: x[:, _positions(x, 5, -1, 0, 2).view(2, 2)], _MATRIX),
    _Case("gather, of elements", lambda x: x.gather(1, _positions(x, 5, 0, 0, 2).view(2, 2)), _MATRIX),
    _Case("scatter, of slices", lambda x, y: x.index_put((_positions(x, -1, 1),), y), [(4, 6), (2, 6)]),
    *map(_scatter_case, ("sum", "prod", "amax", "amin")),
    _Case("sort_leading", lambda x: (*x.sort(dim=0, stable=True), x.topk(2).values, x.argsort(stable=True)), _MATRIX),
    # The rest have stand-ins, but a back end may have replaced them.
    _Case("find_extreme", lambda x: (*x.max(0), *x.min(1), *x.cummax(1)), _MATRIX),
    _Case("scans", lambda x: (x.cumsum(0), x.cumprod(1)), _MATRIX),
    _Case("nonzero", lambda x: (x > 0).nonzero(), _MATRIX),
    _Case("fill_range", lambda x: rushlight.arange(1, 9, 2, dtype=x.dtype, device=x.device), _MATRIX),
    _Case("softmax", lambda x: (x.softmax(0), x.log_softmax(1)), _MATRIX),
    _Case("class_loss", lambda x: functional.cross_entropy(x, _positions(x, 5, 0, -100, 2)), _MATRIX),
    _Case("row_variance", lambda x: x.var(1), _MATRIX),
    _Case("row_norm", lambda x, weight, bias: functional.layer_norm(x, (6,), weight, bias), [(4, 6), (6,), (6,)]),
    _Case("channel_norm", lambda x: functional.batch_norm(x, None, None, training=True), _IMAGES),
    _Case("convolve", lambda x, weight: functional.conv2d(x, weight, stride=2, padding=1), [*_IMAGES, (4, 3, 3, 3)]),
    _Case("pools", lambda x: (functional.max_pool2d(x, 3, 2, 1), functional.avg_pool2d(x, 2)), _IMAGES),
    _Case("attention", lambda *x: functional.scaled_dot_product_attention(*x), _IMAGES * 3),
]


def _formula_case(declaration: Declaration) -> _Case:
    """One call of a formula, with its defaults, on operands that broadcast."""
    parameters = declaration.signature().parameters
    stand_ins = {"bool": True, "int": 2, "float": 0.5, "Scalar": 2}

    def call(*tensors: Tensor) -> Any:
        given = iter(tensors)
        values: list[Any] = []
        for parameter in parameters:
            if parameter.holds_tensors:
                values.append(next(given) != 0 if parameter.kind_name == "Mask" else next(given))
            elif parameter.required or (parameter.default is None and parameter.kind_name == "Scalar"):
                values.append(parameter.detail[0] if parameter.detail else stand_ins[parameter.kind_name])
            else:
                values.append((0,) if parameter.name == "dim" else parameter.default)
        return declaration.operator.run(tuple(values), None, False)

    shapes = itertools.islice(itertools.cycle([(4, 6), (6,)]), sum(p.holds_tensors for p in parameters))
    return _Case(f"{declaration.family}, {declaration.name}", call, list(shapes))


def _operands(case: _Case, dtype: DType) -> Iterator[Tensor]:
    """Tensors that are not contiguous, and hold no zero that an integer could be divided by."""
    generator = rushlight.Generator().manual_seed(0)
    for shape in case.shapes:
        draws = rushlight.randn(shape[::-1], generator=generator, dtype=_core.complex64, device=_core.cpu)
        draws = draws.permute(*reversed(range(len(shape))))
        if not dtype.is_complex:
            draws = draws.real if dtype.is_floating_point else (draws.real * 3).floor() + 0.5
        yield draws > 0 if dtype is _core.bool else (draws + draws.sgn() * (not dtype.is_floating_point)).to(dtype)


def _direction(result: Tensor) -> Tensor:
    """A gradient for a result, which is the same on every device."""
    angles = rushlight.arange(result.numel(), device=_core.cpu).view(result.shape)
    return ((1j * angles).exp() if result.is_complex() else angles.cos()).to(result)


def _outcome(case: _Case, dtype: DType, device: Device, backward: bool) -> list[Tensor]:
    """The results, and then the gradients of the operands, all on the CPU."""
    leaves = [operand.to(device).requires_grad_(backward) for operand in _operands(case, dtype)]
    returned = case.function(*leaves)
    results = [returned] if isinstance(returned, Tensor) else list(returned)
    if outputs := [result for result in results if result.requires_grad]:
        directions = [_direction(result) for result in outputs]
        found = rushlight.autograd.grad(outputs, leaves, directions, allow_unused=True)
        results += [grad for grad in found if grad is not None]
    for result in results:
        if result.device is not device:
            raise AssertionError(f"expected a result on {device}, got one on {result.device}")
    return [result.detach().cpu() for result in results]


def _fault(case: _Case, dtype: DType, device: Device) -> str | None:
    backward = dtype.is_floating_point or dtype.is_complex
    try:
        expected = _outcome(case, dtype, _core.cpu, backward)
    except RuntimeError:
        return None  # the operator does not take this dtype
    tolerance = 100 * rushlight.finfo(dtype if backward else _core.float32).eps
    try:
        actual = _outcome(case, dtype, device, backward)
        assert_close(actual, expected, rtol=min(tolerance, 0.05), atol=min(tolerance, 0.05), equal_nan=True)
    except Exception as error:
        return f"{case.name} ({dtype.name}): {type(error).__name__}: {' '.join(str(error).split())}"
    return None


def _index_fault(device: Device) -> str | None:
    table = rushlight.zeros(3, device=device)
    try:
        table[_positions(table, 3)].cpu()
    except (IndexError, RuntimeError):
        return None
    return "gather: an index out of range was not reported"


def check_device(device: Device | str, dtypes: Sequence[DType] = _USUAL_DTYPES) -> None:
    """Compares a device with the CPU, forward and backward: memory, copies, every formula, and the other kernels.

    Raises an `AssertionError` that lists each case that fails.
    """
    device = rushlight.empty(0, device=device).device
    if device.name not in backends:
        raise ValueError(f"check_device(): expected a device that `register_device` added, got {device}")
    formulas = [d for d in DECLARATIONS if d.family in ("pointwise", "reduction")]
    cases = [*_CASES, *map(_formula_case, formulas)]
    with rushlight.random.fork_rng(), rushlight.enable_grad():
        faults = [_fault(case, dtype, device) for case in cases for dtype in dtypes]
    if found := list(filter(None, [*faults, _index_fault(device)])):
        raise AssertionError(f"{len(found)} checks of {device} failed:\n" + "\n".join(found))
