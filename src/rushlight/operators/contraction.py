"""Sums of products over named dimensions: `einsum` and `tensordot`, as matrix products."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any

from rushlight.declare import Tensor, composite, wrap_dim

# A label names a dimension. Letters count from 0 in alphabetical order, and the dimensions of an ellipsis up to -1.
Labels = tuple[int, ...]
Term = tuple[Tensor, Labels]

_LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"


def _arranged(term: Term, order: Sequence[int]) -> Tensor:
    """The tensor with its dimensions in that order, and one of size 1 for each label that it lacks."""
    tensor, labels = term
    tensor = tensor.permute([labels.index(label) for label in order if label in labels])
    for dim, label in enumerate(order):
        if label not in labels:
            tensor = tensor.unsqueeze(dim)
    return tensor


def _summed(term: Term, kept: Collection[int], widen: bool) -> Term:
    """Sum over the labels that are not kept. With `widen`, integers become int64 as in `sum`."""
    tensor, labels = term
    dims = [dim for dim, label in enumerate(labels) if label not in kept]
    if not dims:
        return term
    return tensor.sum(dims, dtype=None if widen else tensor.dtype), tuple(label for label in labels if label in kept)


def _contract(left: Term, right: Term, kept: Sequence[int]) -> Term:
    """The product of two terms, summed over the labels that are not kept."""
    inner = [label for label in left[1] if label in right[1] and label not in kept]
    left, right = _summed(left, {*kept, *inner}, not inner), _summed(right, {*kept, *inner}, not inner)
    if not inner:
        order = tuple(label for label in kept if label in left[1] or label in right[1])
        return _arranged(left, order) * _arranged(right, order), order
    batch = [label for label in kept if label in left[1] and label in right[1]]
    rows = [label for label in kept if label in left[1] and label not in batch]
    columns = [label for label in kept if label in right[1] and label not in batch]
    a, b = _arranged(left, batch + rows + inner), _arranged(right, batch + inner + columns)
    outer, depth = a.shape[: -len(inner)], math.prod(a.shape[-len(inner) :])
    shared, across = outer[: len(batch)], b.shape[len(batch) + len(inner) :]
    product = a.reshape(*shared, math.prod(outer[len(batch) :]), depth) @ b.reshape(*shared, depth, math.prod(across))
    return product.view((*outer, *across)), (*batch, *rows, *columns)


def _needed(terms: Sequence[Term], pair: Sequence[int], result: Labels) -> Labels:
    """The labels that outlive the product of a pair of terms."""
    others = (labels for index, (_, labels) in enumerate(terms) if index not in pair)
    return tuple(dict.fromkeys(itertools.chain(result, *others)))


def _cheapest_pair(terms: Sequence[Term], result: Labels, sizes: dict[int, int]) -> Sequence[int]:
    """A greedy choice: of the pairs with a label in common, the one whose product frees the most memory."""

    def cost(pair: Sequence[int]) -> tuple[bool, int]:
        (a, left), (b, right) = (terms[index] for index in pair)
        size = math.prod(sizes[label] for label in _needed(terms, pair, result) if label in left or label in right)
        return set(left).isdisjoint(right), size - a.numel() - b.numel()

    return (0, 1) if len(terms) == 2 else min(itertools.combinations(range(len(terms)), 2), key=cost)


def _without_repeats(tensor: Tensor, labels: Labels) -> Term:
    """Take the diagonal wherever a label appears twice."""
    while len(set(labels)) < len(labels):
        label = max(labels, key=labels.count)
        first = labels.index(label)
        second = labels.index(label, first + 1)
        if tensor.shape[first] != tensor.shape[second]:
            raise RuntimeError(f"expected one size for a repeated subscript, got shape {list(tensor.shape)}")
        tensor = tensor.diagonal(0, first, second)
        labels = (*labels[:first], *labels[first + 1 : second], *labels[second + 1 :], label)
    return tensor, labels


def _sum_of_products(terms: Sequence[Term], result: Labels) -> Tensor:
    """Multiply the terms, in which dimensions of size 1 broadcast, and sum over the labels that `result` lacks."""
    sizes: dict[int, int] = {}
    for tensor, labels in terms:
        for label, size in zip(labels, tensor.shape, strict=True):
            if sizes.get(label, 1) == 1:
                sizes[label] = size
            elif size not in (1, sizes[label]):
                shapes = ", ".join(str(list(each.shape)) for each, _ in terms)
                raise RuntimeError(f"sizes {sizes[label]} and {size} of one subscript do not broadcast, in {shapes}")
    waiting = []
    for tensor, labels in terms:
        spread = [dim for dim, size in enumerate(tensor.shape) if size != sizes[labels[dim]]]
        kept = tuple(label for dim, label in enumerate(labels) if dim not in spread)
        waiting.append((tensor.squeeze(spread) if spread else tensor, kept))
    while len(waiting) > 1:
        first, second = pair = _cheapest_pair(waiting, result, sizes)
        waiting[first] = _contract(waiting[first], waiting[second], _needed(waiting, pair, result))
        del waiting[second]
    return _arranged(_summed(waiting[0], result, True), result)


def _labels(subscripts: str, hidden: int) -> Labels:
    """The labels of one operand, whose ellipsis stands for `hidden` dimensions."""
    before, ellipsis, after = subscripts.partition("...")
    if not set(before + after) <= set(_LETTERS):
        raise RuntimeError(f"expected letters and at most one '...' as subscripts, got {subscripts!r}")
    return (*map(_LETTERS.index, before), *range(-hidden if ellipsis else 0, 0), *map(_LETTERS.index, after))


@lru_cache(maxsize=256)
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
    labels, result = _parse(equation, tuple(operand.ndim for operand in operands))
    return _sum_of_products(list(map(_without_repeats, operands, labels)), result)


def _paired_dims(dims: Any, a: Tensor, b: Tensor) -> tuple[list[int], list[int]]:
    """The dimensions of `a` and of `b` that `tensordot` sums over."""
    if isinstance(dims, Tensor):
        dims = dims.item() if dims.numel() == 1 else dims.tolist()
    if isinstance(dims, int):
        if not 0 <= dims <= min(a.ndim, b.ndim):
            raise RuntimeError(f"expected from 0 to {min(a.ndim, b.ndim)} dimensions to sum over, got {dims}")
        return list(range(a.ndim - dims, a.ndim)), list(range(dims))
    if not isinstance(dims, list | tuple):
        raise RuntimeError(f"expected a count, or two lists of dimensions, got {dims!r}")
    left, right = dims
    left, right = [wrap_dim(dim, a.ndim) for dim in left], [wrap_dim(dim, b.ndim) for dim in right]
    if not len(left) == len(right) == len(set(left)) == len(set(right)):
        raise RuntimeError(f"expected two equally long lists of different dimensions, got {dims}")
    if left and not (a.ndim and b.ndim):
        raise IndexError("a 0-dimensional tensor has no dimension to sum over")
    return left, right


@composite(forms="function out")
def tensordot(a: Tensor, b: Tensor, dims: Any = 2) -> Tensor:
    """Sum products over the last `dims` dimensions of `a` and the first of `b`, or over two lists of dimensions."""
    left, right = _paired_dims(dims, a, b)
    if a.dtype is not b.dtype:
        raise RuntimeError(f"expected tensors of one dtype, got {a.dtype} and {b.dtype}")
    first = tuple(range(a.ndim))
    second = tuple(left[right.index(dim)] if dim in right else a.ndim + dim for dim in range(b.ndim))
    result = tuple(label for label in first + second if label not in left)
    return _sum_of_products([(a, first), (b, second)], result).to(a.dtype).contiguous()
