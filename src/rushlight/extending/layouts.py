"""Added layouts. Such a tensor has no bytes of its own: it holds its values, and a structure that places them.

A layout's cells are written in ordinary operators on the values, above autograd. Only the ways in (`make`) and out
(`values`) have derivatives, so every cell is differentiable, and a gradient has the structure of its tensor.
"""

from __future__ import annotations

import abc
import functools
from collections.abc import Callable, Sequence
from typing import Any

from rushlight import _core
from rushlight.autograd import Function
from rushlight.declare import Device, DType, MemoryFormat, Tensor, layers, ops
from rushlight.declare.declaration import Declaration
from rushlight.declare.registry import DECLARATIONS
from rushlight.tensors.layouts import definitions, parts_of, require_strided

Cell = Callable[..., Any]


class LayoutDefinition(abc.ABC):
    """A way of storing elements. An instance of a subclass adds it; `layout` is what its tensors then report."""

    def __init__(self, name: str) -> None:
        if not name.isidentifier() or name == "strided" or name in definitions:
            raise ValueError(f"expected an identifier that is not yet the name of a layout, got {name!r}")
        self.layout = _core.new_layout(name)
        self._cells: dict[str, Cell] = {}
        definitions[name] = self

    @abc.abstractmethod
    def check(self, shape: tuple[int, ...], values: Tensor, **structure: Tensor) -> None:
        """Raises unless the parts make a tensor of that shape. They may have come from a file."""

    @abc.abstractmethod
    def to_dense(self, tensor: Tensor) -> Tensor:
        """A strided tensor with the same elements."""

    @abc.abstractmethod
    def pick(self, tensor: Tensor, **structure: Tensor) -> Tensor:
        """The elements of `tensor`, which may be strided, at the places that `structure` stores."""

    def make(self, shape: Sequence[int], values: Tensor, **structure: Tensor) -> Tensor:
        """A tensor that shares `values`, has their dtype and device, and passes its gradient on to them."""
        for part in (values, *structure.values()):
            require_strided(part)
            if part.device is not values.device:
                raise RuntimeError(
                    f"expected all tensors to be on the same device, got {values.device} and {part.device}"
                )
        self.check(tuple(shape), values, **structure)
        return _Assemble.apply(values, self.layout, tuple(shape), structure)

    def values(self, tensor: Tensor) -> Tensor:
        """The values that `tensor` stores, shared with it. Their gradient flows back to it."""
        self._require_own(tensor)
        return _Values.apply(tensor)

    def structure(self, tensor: Tensor) -> dict[str, Tensor]:
        """The tensors that place the values, by name."""
        self._require_own(tensor)
        return dict(parts_of(tensor)[1])

    def with_values(self, tensor: Tensor, values: Tensor) -> Tensor:
        """A tensor of the same shape and structure, with other values."""
        self._require_own(tensor)
        stored, structure = parts_of(tensor)
        if values.shape != stored.shape or values.device is not stored.device:
            raise RuntimeError(
                f"expected values of shape {list(stored.shape)} on {stored.device}, "
                f"got {list(values.shape)} on {values.device}"
            )
        require_strided(values)
        return _Assemble.apply(values, self.layout, tuple(tensor.shape), structure)

    def cell(self, *names: str) -> Callable[[Cell], Cell]:
        """A decorator that makes a function serve the named operators, whenever an argument has this layout.

        It gets the operator's arguments, defaults included, and returns the result or `NotImplemented`. The in-place
        and `out=` forms follow from it. A name is a declaration's (`max.dim`), or stands for all its overloads.
        """
        known = {name for declaration in DECLARATIONS for name in (declaration.name, declaration.base_name)}
        if unknown := [name for name in names if name not in known]:
            raise ValueError(f"cell(): no operator is declared as {', '.join(unknown)}")

        def register(function: Cell) -> Cell:
            self._cells |= dict.fromkeys(names, function)
            return function

        return register

    def _require_own(self, tensor: Tensor) -> None:
        if tensor.layout is not self.layout:
            raise RuntimeError(f"expected a tensor of the layout {self.layout}, got {tensor.layout}")


def _definition_of(tensor: Tensor) -> LayoutDefinition:
    return definitions[tensor.layout.name]


def _has_structure(tensor: Any, layout: _core.layout, structure: dict[str, Tensor]) -> bool:
    """Whether that is known without comparing elements."""
    if not isinstance(tensor, Tensor) or tensor.layout is not layout:
        return False
    own = parts_of(tensor)[1]
    return own.keys() == structure.keys() and all(own[name] is part for name, part in structure.items())


class _Assemble(Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, layout: _core.layout, shape: tuple[int, ...], structure: Any) -> Tensor:
        ctx.layout, ctx.structure = layout, structure
        tensor = _core.tensor_in_layout(layout, shape, values)
        tensor.untyped_storage()._payload = values.detach(), structure
        return tensor

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        if _has_structure(grad, ctx.layout, ctx.structure):
            return _Values.apply(grad), None, None, None
        return definitions[ctx.layout.name].pick(grad, **ctx.structure), None, None, None


class _Values(Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor) -> Tensor:
        values, structure = parts_of(tensor)
        ctx.model = tensor.layout, tuple(tensor.shape), structure
        return values.detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        return _Assemble.apply(grad, *ctx.model)


def _to_copy(input: Tensor, dtype: DType, device: Device, memory_format: MemoryFormat | None = None) -> Any:
    if memory_format not in (None, _core.preserve_format):
        raise RuntimeError(f"a tensor of the layout {input.layout} has no memory format, got {memory_format}")
    structure = {name: part.to(device) for name, part in parts_of(input)[1].items()}
    values = _Values.apply(input).to(device, dtype, copy=True)
    return _Assemble.apply(values, input.layout, tuple(input.shape), structure)


def _clone(input: Tensor, *, memory_format: MemoryFormat | None) -> Any:
    return _to_copy(input, input.dtype, input.device, memory_format)


def _zero(input: Tensor) -> Any:
    return _definition_of(input).with_values(input, ops.zeros_like(parts_of(input)[0]))


def _copy(input: Tensor, src: Any, non_blocking: bool) -> Any:
    if not isinstance(src, Tensor) or src.layout is not input.layout:
        return NotImplemented
    return _to_copy(src, input.dtype, input.device)


def _combine(operator: Cell, input: Tensor, other: Any, *, alpha: Any) -> Any:
    """Sums of tensors of one structure, which is enough for autograd to add up gradients."""
    if not _has_structure(other, input.layout, parts_of(input)[1]) or other.shape != input.shape:
        return NotImplemented
    return _definition_of(input).with_values(input, operator(_Values.apply(input), _Values.apply(other), alpha=alpha))


_CELLS_OF_EVERY_LAYOUT: dict[str, Cell] = {
    "to_copy": _to_copy,
    "clone": _clone,
    "zero": _zero,
    "copy": _copy,
    "add": functools.partial(_combine, ops.add),
    "sub": functools.partial(_combine, ops.sub),
}


def _call(function: Cell, declaration: Declaration, values: tuple[Any, ...]) -> Any:
    signature = declaration.signature()
    count = signature.positional_count
    named = zip(signature.parameters[count:], values[count:], strict=True)
    return function(*values[:count], **{p.name: value for p, value in named if p.name != "requires_grad"})


def _deliver(result: Tensor, destination: Tensor) -> None:
    if (result.layout, result.shape, result.device) != (destination.layout, destination.shape, destination.device):
        raise RuntimeError(
            f"a result ({result.layout}, shape {list(result.shape)}, on {result.device}) does not fit its "
            f"destination ({destination.layout}, shape {list(destination.shape)}, on {destination.device})"
        )
    if not _core.can_cast(result.dtype, destination.dtype):
        raise RuntimeError(f"a result of type {result.dtype} can't be cast to the destination's, {destination.dtype}")
    if destination.layout is _core.strided:
        destination.copy_(result)
        return
    if _core.is_grad_enabled() and (result.requires_grad or destination.requires_grad):
        raise RuntimeError(f"autograd cannot follow a write to a tensor of the layout {destination.layout}")
    _core.count_write(destination)
    values, structure = parts_of(result)
    stored, own_structure = parts_of(destination)
    if _has_structure(result, destination.layout, own_structure) and values.shape == stored.shape:
        stored.copy_(values)
    else:
        destination.untyped_storage()._payload = values.to(destination.dtype, copy=True), structure


def _layouts_layer(operator: _core.Operator, values: tuple[Any, ...], destination: Any, in_place: bool) -> Any:
    declaration = operator.declaration
    items = [item for value in (*values, destination) for item in (value if isinstance(value, tuple) else (value,))]
    involved = dict.fromkeys(item.layout.name for item in items if isinstance(item, Tensor))
    tables = [definitions[name]._cells for name in involved if name != "strided"]
    cells = [table.get(declaration.name) or table.get(declaration.base_name) for table in tables]
    if values and isinstance(values[0], Tensor) and values[0].layout is not _core.strided:
        cells.append(_CELLS_OF_EVERY_LAYOUT.get(declaration.name))
    for cell in filter(None, (*cells, declaration.decomposition)):
        result = _call(cell, declaration, values)
        if result is NotImplemented:
            continue
        if destination is None:
            return result
        if isinstance(destination, Tensor):
            _deliver(result, destination)
        else:
            for part, out in zip(result, destination, strict=True):
                _deliver(part, out)
        return destination
    if declaration.family == "composite" or declaration.name in ("alias", "detach"):
        return NotImplemented  # the dispatcher goes on
    raise NotImplementedError(
        f"`{declaration.name}` is not implemented for these arguments, of the layouts {' and '.join(involved)}; "
        "call to_dense() first"
    )


_core.set_layer_handler(layers.LAYOUTS, _layouts_layer)
