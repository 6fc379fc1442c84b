"""What a deferred call does, apart from the memory and the numbers that it does it with.

Equal operations are one object, so that a graph of them is quick to look up.
"""

from __future__ import annotations

import functools
import itertools
import math
import struct
from collections.abc import Callable
from typing import Any

from rushlight import _core
from rushlight.compiler.axes import Access, Ints, View, dense_strides, merged
from rushlight.compiler.bodies import Body, Formula, formula_of
from rushlight.declare import DType
from rushlight.operators._folding import folded_dims
from rushlight.toolchain.loops import compute_dtype

# A reduction of this many elements or fewer is written out, and then fuses as a pointwise operator does.
MOST_UNROLLED = 4
_MOST_REMEMBERED = 64


class Site:
    """A formula or a copy, with the geometry of its result and operands. The view of a number is None."""

    def __init__(self, op: _core.Operator | None, dtype: DType, out: View, views: tuple[View | None, ...]) -> None:
        self.op, self.dtype, self.out, self.views = op, dtype, out, views
        self.name = op.declaration.base_name if op else "copy" if views[0] else "fill"
        self.reduces = op is not None and op.declaration.family == "reduction"
        self.formula: Formula | None = formula_of(op.declaration, compute_dtype(dtype)) if op else None
        self.tensors = [position for position, view in enumerate(views) if view]
        self.bytes = math.prod(out[1]) * out[0].itemsize
        # The formula's arguments that are not tensors, with the dtype that each has in a kernel.
        self.numbers: dict[str, DType] = {}
        self._conversions: list[tuple[int, Callable[[Any], Any]]] = []
        if not self.reduces:
            self._find_numbers()
        self._format = struct.Struct("".join("d" if each.is_floating_point else "q" for each in self.numbers.values()))
        # Whether it has its dtype from the default one, which may change before the call is made.
        floats = any(view and view[0].is_floating_point for view in views)
        self.takes_default = op is not None and not self.reduces and dtype.is_floating_point and not floats
        self._by_options: dict[Any, Operation | None] = {}
        self._by_body: dict[Any, Operation] = {}
        self._only = None if self.reduces or self.numbers else self._choose((), {})

    def _find_numbers(self) -> None:
        compute = compute_dtype(self.dtype)
        plain: Callable[[Any], Any] = float if compute.is_floating_point else bool if compute is _core.bool else int
        if self.op is None or self.formula is None:
            if not self.tensors:
                self.numbers, self._conversions = {"source": compute}, [(0, plain)]
            return
        kinds = self.formula.function.parameters
        for position, parameter in enumerate(self.op.declaration.signature().parameters):
            if self.views[position]:
                continue
            name, convert = parameter.name, plain
            self.numbers[name] = {"number": compute, "truth": _core.bool, "choice": _core.int64}[kinds[name]]
            if kinds[name] != "number":
                convert = bool if kinds[name] == "truth" else (parameter.detail or (None,)).index
            if f"{name}_is_none" in kinds:
                self.numbers[f"{name}_is_none"] = _core.bool
                self._conversions.append((position, functools.partial(_unless_none, convert)))
                convert = _is_none
            self._conversions.append((position, convert))

    def bind(self, arguments: tuple[Any, ...]) -> tuple[Operation | None, bytes]:
        """The operation of a call, which is None if only its eager kernel can do it, and its numbers, packed."""
        if self._only is not None:
            return self._only, b""
        try:
            values = [convert(arguments[position]) for position, convert in self._conversions]
            numbers = self._format.pack(*values)
        except (ArithmeticError, TypeError, ValueError, struct.error):  # such as a NaN for integers
            return None, b""
        options = arguments[1:] if self.reduces else numbers
        if options not in self._by_options:
            if len(self._by_options) > _MOST_REMEMBERED:
                self._by_options.clear()
            self._by_options[options] = self._choose(arguments, dict(zip(self.numbers, values, strict=True)))
        return self._by_options[options], numbers

    def _choose(self, arguments: tuple[Any, ...], numbers: dict[str, Any]) -> Operation | None:
        body, folded = None, None
        if self.formula and self.reduces:
            dim = dict(zip(self.formula.parameters, arguments, strict=True)).get("dim")
            body, folded = self.formula.fold, tuple(folded_dims(dim, len(self.view(0)[1])))
        elif self.formula:
            body = self.formula.branch(numbers)
        if body and body.raises:  # the error belongs to the line that is running now
            return None
        return self._by_body.setdefault((body, folded), Operation(self, body, folded))

    def view(self, input: int) -> View:
        """The geometry of one of the tensors among its arguments."""
        view = self.views[self.tensors[input]]
        assert view is not None
        return view


def _is_none(value: Any) -> bool:
    return value is None


def _unless_none(convert: Callable[[Any], Any], value: Any) -> Any:
    return 0 if value is None else convert(value)


site_of = functools.lru_cache(maxsize=4096)(Site)


class Operation:
    """A site, with the branch of its formula or the dimensions that it folds."""

    def __init__(self, site: Site, body: Body | None, folded: Ints | None) -> None:
        self.site, self.body, self._folded = site, body, folded
        self.count = math.prod([site.view(0)[1][dim] for dim in folded]) if folded else 1
        self.folds = self.count > MOST_UNROLLED
        self.cost = body.cost if body else 0
        self.weight = 1 + 4 * self.cost + len(site.tensors) // 2  # roughly, the code that it adds to a kernel
        self.work = math.prod(site.out[1]) * self.count

    @functools.cached_property
    def loops(self) -> tuple[Ints, Access, list[Access]]:
        """The sizes of its axes, and the access of its result and of each operand.

        The axes are in the memory order of the result or, if it folds, of the input. A reduction that is unrolled has
        an operand for each element behind a result.
        """
        site = self.site
        if self._folded is None:
            _, sizes, out, _ = site.out
            reads = [_broadcast(site.view(input), sizes) for input in range(len(site.tensors))]
        else:
            _, sizes, strides, offset = site.view(0)
            kept = tuple(1 if dim in self._folded else size for dim, size in enumerate(sizes))
            out = tuple(0 if dim in self._folded else stride for dim, stride in enumerate(dense_strides(kept)))
            if self.folds:
                sizes, (strides, out) = merged(sizes, [strides, out])
                return sizes, Access(out), [Access(strides, offset)]
            steps = [[position * strides[dim] for position in range(sizes[dim])] for dim in self._folded]
            sizes, reads = kept, [Access(strides, offset + sum(step)) for step in itertools.product(*steps)]
        sizes, (out, *each) = merged(sizes, [out, *(read.strides for read in reads)])
        return sizes, Access(out), [Access(strides, read.offset) for strides, read in zip(each, reads, strict=True)]


def _broadcast(view: View, shape: Ints) -> Access:
    _, sizes, strides, offset = view
    own = tuple(stride if size > 1 else 0 for size, stride in zip(sizes, strides, strict=True))
    return Access((0,) * (len(shape) - len(sizes)) + own, offset)
