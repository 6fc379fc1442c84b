"""The level of a `jvp`: which tangent each tensor has, and what a write does to those of its other views.

Tangents may be shared, as `x + 1` shares that of `x`, so they are left as they are until a view is written to. Its base
then gets a tangent of its own, laid out as itself, and each of the base's views takes its part of that when next asked.
"""

from __future__ import annotations

import weakref
from typing import Any

from rushlight import _core
from rushlight.declare import Tensor, ops
from rushlight.operators.view_history import end_of
from rushlight.transforms.levels import FORWARD, Level, Rules, batch_levels

_FEW_DUALS = 1024  # beyond which the list of them is cleared of the dead now and then


class Dual:
    """A tensor's tangent at one level; None stands for zeros."""

    __slots__ = ("__weakref__", "base", "is_lent", "is_own", "tangent", "whole", "writes")

    def __init__(self, tangent: Any, base: Any = None, whole: Any = None) -> None:
        self.tangent = tangent
        self.base, self.whole = base, whole  # of a view: the tensor that it shows a part of, and that one's dual
        self.writes: int = whole.writes if whole else 0  # of a view: how many of the whole's it has seen
        self.is_own = False  # whether the tangent may be written to, and so must not be shared
        self.is_lent = False  # whether the user gave it, and expects to see writes in it


class _Suspension:
    def __init__(self, level: Level) -> None:
        self._level = level

    def __enter__(self) -> None:
        self._level.suspend()

    def __exit__(self, *exception: object) -> None:
        self._level.resume()


class Forward(Level):
    """Inside its block, each operator carries tangents from its arguments to its results."""

    kind, name, rules = FORWARD, "jvp", Rules()

    def __init__(self) -> None:
        self._duals: list[weakref.ref[Dual]] = []
        self._room = _FEW_DUALS

    def __enter__(self) -> Forward:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
        # A tangent's graph often saves the very tensor that holds the tangent, which would wait for the collector.
        for reference in self._duals:
            if (dual := reference()) is not None:
                dual.tangent = dual.base = dual.whole = None
        self._duals.clear()

    def suspended(self) -> _Suspension:
        """Inside the block, calls pass this level by."""
        return _Suspension(self)

    def attach(self, tensor: Tensor, dual: Dual) -> Dual:
        if len(self._duals) > self._room:
            self._duals = [reference for reference in self._duals if reference() is not None]
            self._room = 2 * len(self._duals) + _FEW_DUALS
        self._duals.append(weakref.ref(dual))
        self.set_dual(tensor, dual)
        return dual

    def paired(self, primal: Tensor, tangent: Tensor | None, lent: bool = False) -> Tensor:
        """A view of `primal` with that tangent, whatever its own."""
        with self.suspended():
            view = ops.alias(primal)
        dual = self.attach(view, Dual(tangent))
        dual.is_own = dual.is_lent = lent
        return view

    def find(self, tensor: Tensor) -> Dual | None:
        """The tensor's dual, brought up to date. Call it, and the methods below, with the level suspended."""
        dual: Dual | None = self.dual(tensor)
        if dual is None:
            base = tensor._base
            if base is None or (whole := self.dual(base)) is None:
                return None
            dual = self.attach(tensor, view_dual(None, base, whole))
            dual.writes = -1
        whole = dual.whole
        if whole is not None and dual.writes != whole.writes:
            dual.tangent = None if whole.tangent is None else _window(whole, dual.base, tensor)
            dual.writes = whole.writes
        return dual

    def tangent(self, value: Any) -> Tensor | None:
        """The tangent of an argument, which no later write will change."""
        dual = self.find(value) if isinstance(value, Tensor) else None
        if dual is None or dual.tangent is None:
            return None
        return dual.tangent.clone() if (dual.whole or dual).is_own else dual.tangent

    def lend(self, tensor: Tensor) -> Tensor | None:
        """The tangent for a user to keep: laid out as the tensor, shared only with its views, and written with it."""
        dual = self.find(tensor)
        if dual is None or dual.tangent is None:
            return None
        whole, base = (dual.whole, dual.base) if dual.whole else (dual, tensor)
        if not whole.is_own and not _core.may_overlap_itself(base.shape, base.stride()):
            _lay_out(whole, base, None)
            self.find(tensor)
        whole.is_lent = whole.is_own
        return dual.tangent

    def write(self, tensor: Tensor, tangent: Tensor | None) -> None:
        """Gives a new tangent to a tensor that has been written to."""
        dual = self.dual(tensor)
        base = tensor._base if dual is None else dual.base
        if base is None:
            whole = dual or self.attach(tensor, Dual(None))
            if whole.is_lent and _holds(whole.tangent, tangent):
                whole.tangent.copy_(0 if tangent is None else tangent)
            else:
                whole.tangent, whole.is_own, whole.is_lent = tangent, False, False
        else:
            dual = dual or view_dual(None, base, self.dual(base) or self.attach(base, Dual(None)))
            base, whole = dual.base, dual.whole
            if tangent is None and whole.tangent is None:
                return
            if not (whole.is_own and _holds(whole.tangent, tangent)):
                _lay_out(whole, base, tangent)
            _window(whole, base, tensor).copy_(0 if tangent is None else tangent)
        whole.writes += 1


def view_dual(tangent: Tensor | None, input: Tensor, dual: Dual) -> Dual:
    """The dual of a view of `input`, whose own dual is given."""
    return Dual(tangent, input, dual) if dual.whole is None else Dual(tangent, dual.base, dual.whole)


def _holds(old: Tensor | None, new: Tensor | None) -> bool:
    """Whether `new` can be written into `old`."""
    if old is None or (old.requires_grad and old.is_leaf) or _core.may_overlap_itself(old.shape, old.stride()):
        return False
    return new is None or set(batch_levels(new)) <= set(batch_levels(old))


def _lay_out(whole: Dual, base: Any, new: Tensor | None) -> None:
    """Copies a base's tangent into memory of its own, with the base's strides, and batched wherever `new` is."""
    old = whole.tangent
    model: Any = old if new is None else new
    for level in () if old is None else batch_levels(old):
        model = level.batched(model)
    if base.is_contiguous() and 1 not in base.shape:
        tangent = model.new_zeros(base.shape, dtype=base.dtype)
    else:
        span = end_of((base.shape, base.stride(), 0)) if base.numel() else 0
        tangent = model.new_zeros(span, dtype=base.dtype).as_strided(base.shape, base.stride())
    whole.tangent, whole.is_own, whole.is_lent = tangent if old is None else tangent.copy_(old), True, False
    whole.writes += 1


def _window(whole: Dual, base: Any, view: Tensor) -> Tensor:
    """The part of a base's tangent that belongs to a view."""
    if whole.tangent.stride() != base.stride() or whole.tangent.is_conj() or whole.tangent.is_neg():
        _lay_out(whole, base, None)
    cells = whole.tangent
    shape, strides, offset = view.shape, view.stride(), view.storage_offset()
    if view.is_complex() == base.is_complex():
        window = cells.as_strided(shape, strides, offset - base.storage_offset() + cells.storage_offset())
    elif base.is_complex():
        start = offset + 2 * (cells.storage_offset() - base.storage_offset())
        window = ops.view_as_real(cells).as_strided(shape, strides, start)
    else:
        start = 2 * offset + cells.storage_offset() - base.storage_offset()
        window = ops.view_as_complex(cells.as_strided((*shape, 2), (*[2 * step for step in strides], 1), start))
    window = window.conj() if view.is_conj() != base.is_conj() else window
    return ops.neg_view(window) if view.is_neg() != base.is_neg() else window
