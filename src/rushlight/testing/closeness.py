"""Asserting that two results agree."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy

import rushlight
from rushlight import Tensor
from rushlight.tensors.layouts import strided_parts

# Relative and absolute. Every other dtype must match exactly.
DEFAULT_TOLERANCES = {
    rushlight.float16: (1e-3, 1e-5),
    rushlight.bfloat16: (1.6e-2, 1e-5),
    rushlight.float32: (1.3e-6, 1e-5),
    rushlight.float64: (1e-7, 1e-7),
    rushlight.complex64: (1.3e-6, 1e-5),
    rushlight.complex128: (1e-7, 1e-7),
}
NUMBER_DTYPES = {bool: rushlight.bool, int: rushlight.int64, float: rushlight.float64, complex: rushlight.complex128}


def is_sequence(value: Any) -> bool:
    """Whether `value` is a sequence of results, which text is not."""
    return isinstance(value, Sequence) and not isinstance(value, str)


def as_tensors(actual: Any, expected: Any, allow_subclasses: bool) -> tuple[Tensor, Tensor]:
    """Two numbers, arrays or tensors as tensors."""
    actual, expected = (x.item() if isinstance(x, numpy.generic) else x for x in (actual, expected))
    first, second = (
        next((d for kind, d in NUMBER_DTYPES.items() if isinstance(x, kind)), None) for x in (actual, expected)
    )
    if first and second:
        return rushlight.tensor(actual, dtype=first), rushlight.tensor(expected, dtype=second)
    related = isinstance(actual, type(expected)) or isinstance(expected, type(actual))
    if type(actual) is type(expected) or (allow_subclasses and related):
        if isinstance(actual, Tensor) and isinstance(expected, Tensor):
            return actual.detach(), expected.detach()
        if isinstance(actual, numpy.ndarray):
            return rushlight.from_numpy(actual.copy()), rushlight.from_numpy(expected.copy())
    raise TypeError(f"cannot compare {type(actual).__name__} with {type(expected).__name__}")


@dataclass
class Comparison:
    """What must agree, and how closely."""

    tolerances: tuple[float, float] | None
    equal_nan: bool
    allow_subclasses: bool
    attributes: list[str]
    check_stride: bool

    def faults(self, actual: Any, expected: Any, path: str) -> Iterator[tuple[str, str]]:
        """Each difference between two nests of results: where it is, and what."""
        if is_sequence(actual) and is_sequence(expected):
            if len(actual) != len(expected):
                yield path, f"the length is {len(actual)}, but {len(expected)} was expected"
                return
            for index, pair in enumerate(zip(actual, expected, strict=True)):
                yield from self.faults(pair[0], pair[1], f"{path}[{index}]")
        elif isinstance(actual, Mapping) and isinstance(expected, Mapping):
            if actual.keys() != expected.keys():
                missing, extra = [k for k in expected if k not in actual], [k for k in actual if k not in expected]
                yield path, f"the keys differ: {missing} are missing and {extra} were not expected"
                return
            for key in actual:
                yield from self.faults(actual[key], expected[key], f"{path}[{key!r}]")
        elif actual is None or expected is None:
            if actual is not expected:
                yield path, f"got {actual!r}, but {expected!r} was expected"
        else:
            tensors = as_tensors(actual, expected, self.allow_subclasses)
            if fault := self.attribute_fault(*tensors) or self.value_fault(*tensors):
                yield path, fault

    def attribute_fault(self, actual: Tensor, expected: Tensor) -> str | None:
        """The first difference in anything but the values."""
        facts = [(name, getattr(actual, name), getattr(expected, name)) for name in self.attributes]
        if self.check_stride:
            facts.append(("stride", actual.stride(), expected.stride()))
        return next(
            (f"the {name} is {got}, but {wanted} was expected" for name, got, wanted in facts if got != wanted), None
        )

    def value_fault(self, actual: Tensor, expected: Tensor) -> str | None:
        """How many values are too far apart, and the worst of them."""
        if actual.is_meta or expected.is_meta:
            return None
        if actual.layout is not expected.layout:
            actual, expected = actual.to_dense(), expected.to_dense()
        elif actual.layout is not rushlight.strided:
            (*places, actual), (*wanted_places, expected) = (
                strided_parts(tensor.coalesce() if tensor.is_sparse else tensor) for tensor in (actual, expected)
            )
            if not all(mine.cpu().equal(theirs.cpu()) for mine, theirs in zip(places, wanted_places, strict=True)):
                return "the indices of the stored values differ"
        defaults = [DEFAULT_TOLERANCES.get(tensor.dtype, (0.0, 0.0)) for tensor in (actual, expected)]
        rtol, atol = self.tolerances or map(max, *defaults)
        dtype = rushlight.promote_types(actual.dtype, expected.dtype)
        got, wanted = (tensor.cpu().to(dtype).reshape(-1) for tensor in (actual, expected))
        if dtype in DEFAULT_TOLERANCES:
            wide = rushlight.promote_types(dtype, rushlight.float64)
            distances = (got.to(wide) - wanted.to(wide)).abs()
            wrong = ~rushlight.isclose(got.to(wide), wanted.to(wide), rtol, atol, self.equal_nan)
        else:
            # Subtracting first keeps the difference between neighbouring integers that a double cannot tell apart.
            distances = (got.maximum(wanted).long() - got.minimum(wanted).long()).double()
            distances = rushlight.where(distances < 0, distances + 2.0**64, distances)
            wrong = distances > atol + rtol * wanted.double().abs()
        count = int(wrong.sum())
        if not count:
            return None
        worst = int(distances.masked_fill(~wrong, -1).argmax())
        index = [int(position) for position in numpy.unravel_index(worst, tuple(actual.shape))]
        return (
            f"{count} of {got.numel()} elements differ by more than {atol} + {rtol} * abs(expected); "
            f"the worst, at {index}, is {got[worst].item()} where {wanted[worst].item()} was expected"
        )


def assert_close(
    actual: Any,
    expected: Any,
    *,
    allow_subclasses: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_device: bool = True,
    check_dtype: bool = True,
    check_layout: bool = True,
    check_stride: bool = False,
    msg: str | Callable[[str], str] | None = None,
) -> None:
    """Raise `AssertionError` unless `abs(actual - expected) <= atol + rtol * abs(expected)` everywhere.

    The two may be tensors, NumPy arrays, numbers or `None`, or sequences and mappings of those. The tolerances are
    given both or neither; by default they suit the dtype. `msg` replaces the message, or is a function that edits it.
    """
    __tracebackhide__ = True
    if (rtol is None) != (atol is None):
        raise ValueError(f"give both rtol and atol or neither, got rtol={rtol} and atol={atol}")
    checks = {"shape": True, "layout": check_layout, "device": check_device, "dtype": check_dtype}
    tolerances = None if rtol is None or atol is None else (rtol, atol)
    comparison = Comparison(
        tolerances, equal_nan, allow_subclasses, [name for name in checks if checks[name]], check_stride
    )
    for path, fault in comparison.faults(actual, expected, ""):
        text = f"in item {path}, {fault}" if path else fault
        raise AssertionError(msg(text) if callable(msg) else msg or text)
