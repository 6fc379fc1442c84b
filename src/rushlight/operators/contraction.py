"""Sums of products over named dimensions: `einsum` and `tensordot`, as matrix products."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache
from typing import Any

from rushlight.declare import Ints, Tensor, composite, ops, wrap_dim

# A label names a dimension. Letters count from 0 in alphabetical order, and the dimensions of an ellipsis up to -1.
Labels = tuple[int, ...]

_LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
# How many pairs of operands are weighed for each product, so that planning stays quick for hundreds of them.
_MOST_PAIRS = 200


def _matmul_swapped(right: Tensor, left: Tensor) -> Tensor:
    return ops.matmul(left, right)


class _Program:
    """The operator calls that give a sum of products. They depend only on labels and shapes, so they are kept.

    Each operand has a slot. A step replaces what is in a slot, and `labels` follows the slots that are still in use.
    """

    def __init__(self, labels: Sequence[Labels], shapes: Sequence[Ints], result: Labels) -> None:
        self.steps: list[tuple[int, Callable[..., Tensor], Any, bool]] = []
        self.labels = dict(enumerate(labels))
        self.result = result
        self.sizes = _broadcast_sizes(labels, shapes)
        for slot, shape in enumerate(shapes):
            self._simplify(slot, shape)
        while len(self.labels) > 1:
            pairs = itertools.islice(itertools.combinations(self.labels, 2), _MOST_PAIRS)
            self._contract(*min(pairs, key=self._cost))
        self._sum(0, result, widen=True)
        self._arrange(0, result, always=not self.steps)

    def run(self, operands: Sequence[Tensor]) -> Tensor:
        """The result for operands of the shapes that it was made for."""
        slots = dict(enumerate(operands))
        for slot, function, argument, is_slot in self.steps:
            slots[slot] = function(slots[slot], slots.pop(argument) if is_slot else argument)
        return slots[0]

    def _apply(self, slot: int, function: Callable[..., Tensor], argument: Any, labels: Iterable[int]) -> None:
        self.steps.append((slot, function, argument, False))
        self.labels[slot] = tuple(labels)

    def _count(self, labels: Iterable[int]) -> int:
        return math.prod(self.sizes[label] for label in labels)

    def _simplify(self, slot: int, shape: Ints) -> None:
        """Drop the dimensions that only broadcast, and take the diagonal wherever a label appears twice."""
        labels = self.labels[slot]
        spread = [dim for dim, size in enumerate(shape) if size != self.sizes[labels[dim]]]
        if spread:
            self._apply(slot, ops.squeeze, spread, (label for dim, label in enumerate(labels) if dim not in spread))
        while len(set(labels := self.labels[slot])) < len(labels):
            label = max(labels, key=labels.count)
            first = labels.index(label)
            second = labels.index(label, first + 1)
            others = (each for dim, each in enumerate(labels) if dim not in (first, second))
            self._apply(slot, lambda tensor, dims: tensor.diagonal(0, *dims), (first, second), (*others, label))

    def _arrange(self, slot: int, order: Sequence[int], always: bool = False) -> None:
        """Put the dimensions in that order, with one of size 1 for each label that is missing."""
        labels = self.labels[slot]
        present = tuple(label for label in order if label in labels)
        if always or present != labels:
            self._apply(slot, ops.permute, tuple(map(labels.index, present)), present)
        for dim, label in enumerate(order):
            if label not in labels:
                self._apply(slot, ops.unsqueeze, dim, order)

    def _sum(self, slot: int, kept: Collection[int], widen: bool) -> None:
        """Sum over the labels that are not kept. With `widen`, integers become int64 as in `sum`."""
        labels = self.labels[slot]
        dims = [dim for dim, label in enumerate(labels) if label not in kept]
        if dims:
            function = ops.sum if widen else lambda tensor, dims: tensor.sum(dims, dtype=tensor.dtype)
            self._apply(slot, function, dims, (label for label in labels if label in kept))

    def _survivors(self, pair: Sequence[int]) -> list[int]:
        """The labels of a pair of slots that their product must keep."""
        own = {label for slot in pair for label in self.labels[slot]}
        others = (labels for slot, labels in self.labels.items() if slot not in pair)
        return [label for label in dict.fromkeys(itertools.chain(self.result, *others)) if label in own]

    def _cost(self, pair: Sequence[int]) -> tuple[bool, int]:
        """The choice is greedy: of the pairs with a label in common, the one whose product frees the most memory."""
        left, right = (self.labels[slot] for slot in pair)
        return set(left).isdisjoint(right), self._count(self._survivors(pair)) - self._count(left) - self._count(right)

    def _contract(self, first: int, second: int) -> None:
        """Leave in the first slot the product of the two, summed over the labels that nothing else needs."""
        kept, left, right = self._survivors((first, second)), self.labels[first], self.labels[second]
        inner = [label for label in left if label in right and label not in kept]
        batch = [label for label in kept if label in left and label in right]
        rows = [label for label in kept if label not in right]
        columns = [label for label in kept if label not in left]
        # Where the second operand's labels are wanted first, it goes on the left, so that the result is contiguous.
        swapped = bool(inner and rows and columns) and kept.index(columns[-1]) < kept.index(rows[0])
        if swapped:
            rows, columns = columns, rows
        sides = (second, first) if swapped else (first, second)
        for slot, height, width in zip(sides, (rows, inner), (inner, columns), strict=True):
            self._sum(slot, kept + inner, widen=not inner)
            self._arrange(slot, batch + height + width if inner else kept)
            if inner and not len(height) == len(width) == 1:
                shape = *map(self.sizes.get, batch), self._count(height), self._count(width)
                self._apply(slot, ops.reshape, shape, ())
        self.steps.append((first, _matmul_swapped if swapped else ops.matmul if inner else ops.mul, second, True))
        del self.labels[second]
        self.labels[first] = order = tuple(batch + rows + columns if inner else kept)
        if inner and not len(rows) == len(columns) == 1:
            self._apply(first, ops.reshape, tuple(map(self.sizes.get, order)), order)


def _broadcast_sizes(labels: Sequence[Labels], shapes: Sequence[Ints]) -> dict[int, int]:
    """The size of each label. A size of 1 broadcasts, but not within one operand."""
    sizes: dict[int, int] = {}
    for names, shape in zip(labels, shapes, strict=True):
        own: dict[int, int] = {}
        for label, size in zip(names, shape, strict=True):
            if own.setdefault(label, size) != size:
                raise RuntimeError(f"expected one size for a repeated subscript, got shape {list(shape)}")
            if sizes.get(label, 1) == 1:
                sizes[label] = size
            elif size not in (1, sizes[label]):
                given = ", ".join(str(list(each)) for each in shapes)
                raise RuntimeError(f"the sizes {sizes[label]} and {size} of one dimension do not broadcast, in {given}")
    return sizes


def _labels(subscripts: str, hidden: int) -> Labels:
    """The labels of one operand, whose ellipsis stands for `hidden` dimensions."""
    before, ellipsis, after = subscripts.partition("...")
    if not set(before + after) <= set(_LETTERS):
        raise RuntimeError(f"expected letters and at most one '...' as subscripts, got {subscripts!r}")
    return (*map(_LETTERS.index, before), *range(-hidden if ellipsis else 0, 0), *map(_LETTERS.index, after))


def _parse(equation: str, ranks: tuple[int, ...]) -> tuple[tuple[Labels, ...], Labels]:
    """The labels of each operand, and those of the result."""
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    parts = inputs.split(",")
    if len(parts) != len(ranks):
        raise RuntimeError(f"expected {len(parts)} operands for {equation!r}, got {len(ranks)}")
    operands = tuple(_labels(part, rank - len(part) + 3) for part, rank in zip(parts, ranks, strict=True))
    for part, labels, rank in zip(parts, operands, ranks, strict=True):
        if len(labels) != rank:
            raise RuntimeError(f"the subscripts {part!r} do not fit an operand of {rank} dimensions")
    used = [label for labels in operands for label in labels]
    if not arrow:
        return operands, tuple(sorted({label for label in used if label < 0 or used.count(label) == 1}))
    result = _labels(output, -min([0, *used]))
    if len(set(result)) != len(result) or not set(result) <= set(used):
        raise RuntimeError(f"expected output subscripts that appear once each, and in an operand, got {equation!r}")
    return operands, result


@lru_cache(maxsize=256)
def _einsum_program(equation: str, *shapes: Ints) -> _Program:
    labels, result = _parse(equation, tuple(map(len, shapes)))
    return _Program(labels, shapes, result)


def _spell(sublist: Sequence[Any]) -> str:
    if not all(item is ... or (isinstance(item, int) and 0 <= item < len(_LETTERS)) for item in sublist):
        raise ValueError(f"expected subscripts from 0 to {len(_LETTERS) - 1}, or an ellipsis, got {sublist}")
    return "".join("..." if item is ... else _LETTERS[item] for item in sublist)


@composite(forms="function")
def einsum(*args: Any) -> Tensor:
    """Sum products of elements as an equation in Einstein's notation says: `einsum("ij,jk->ik", a, b)`.

    Letters name dimensions and `...` any others; those that the output lacks are summed over. Without `->`, the output
    has the letters that appear once, in alphabetical order. `einsum(a, [0, 1], b, [1, 2], [0, 2])` says the same in
    numbers. Three or more operands are multiplied in an order that keeps the intermediate results small.
    """
    if len(args) < 2:
        raise ValueError("expected an equation and operands, or operands each followed by its list of subscripts")
    if isinstance(args[0], Tensor):
        equation = ",".join(map(_spell, args[1::2])) + (f"->{_spell(args[-1])}" if len(args) % 2 else "")
        operands = args[:-1:2]
    else:
        equation = args[0]
        operands = tuple(args[1]) if len(args) == 2 and isinstance(args[1], list | tuple) else args[1:]
    if not isinstance(equation, str) or not all(isinstance(operand, Tensor) for operand in operands):
        raise TypeError(f"expected an equation and tensors, got {[type(each).__name__ for each in args]}")
    return _einsum_program(equation, *[operand.shape for operand in operands]).run(operands)


def _paired_dims(dims: Any, a: Tensor, b: Tensor) -> tuple[Labels, Labels]:
    """The dimensions of `a` and of `b` that `tensordot` sums over."""
    if isinstance(dims, Tensor):
        dims = dims.item() if dims.numel() == 1 else dims.tolist()
    if isinstance(dims, int):
        if not 0 <= dims <= min(a.ndim, b.ndim):
            raise RuntimeError(f"expected from 0 to {min(a.ndim, b.ndim)} dimensions to sum over, got {dims}")
        return tuple(range(a.ndim - dims, a.ndim)), tuple(range(dims))
    if not isinstance(dims, list | tuple):
        raise RuntimeError(f"expected a count, or two lists of dimensions, got {dims!r}")
    left, right = dims
    left, right = [wrap_dim(dim, a.ndim) for dim in left], [wrap_dim(dim, b.ndim) for dim in right]
    if not len(left) == len(right) == len(set(left)) == len(set(right)):
        raise RuntimeError(f"expected two equally long lists of different dimensions, got {dims}")
    if left and not (a.ndim and b.ndim):
        raise IndexError("a 0-dimensional tensor has no dimension to sum over")
    return tuple(left), tuple(right)


@lru_cache(maxsize=256)
def _tensordot_program(left: Labels, right: Labels, a: Ints, b: Ints) -> _Program:
    first = tuple(range(len(a)))
    second = tuple(left[right.index(dim)] if dim in right else len(a) + dim for dim in range(len(b)))
    return _Program((first, second), (a, b), tuple(label for label in first + second if label not in left))


@composite(forms="function out", refuses_cast=True, autocast="lower", autocast_cuda="widest")
def tensordot(a: Tensor, b: Tensor, dims: Any = 2) -> Tensor:
    """Sum products over the last `dims` dimensions of `a` and the first of `b`, or over two lists of dimensions."""
    left, right = _paired_dims(dims, a, b)
    if a.dtype is not b.dtype:
        raise RuntimeError(f"expected tensors of one dtype, got {a.dtype} and {b.dtype}")
    return _tensordot_program(left, right, a.shape, b.shape).run((a, b)).to(a.dtype).contiguous()
