"""Added layouts. Such a tensor has no bytes of its own: it holds its values, and a structure that places them.

A layout's cells are written in ordinary operators on the values, above autograd. Only the ways in (`make`) and out
(`values`) have derivatives, so every cell is differentiable, and a gradient has the structure of its tensor.
"""

from __future__ import annotations

import abc
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from rushlight import _core
from rushlight.autograd import Function
from rushlight.declare import Device, DType, MemoryFormat, Tensor, layers, ops
from rushlight.declare.declaration import Declaration
from rushlight.declare.registry import DECLARATIONS
from rushlight.tensors.layouts import definitions, parts_of, require_strided

Cell = Callable[..., Any]
Structure = dict[str, Tensor]


class LayoutDefinition(abc.ABC):
    """A way of storing elements. An instance of a subclass adds it; `layout` is what its tensors then report."""

    notes_start_a_line = False  # when a tensor is printed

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
        return self.assemble(shape, values, structure)

    def assemble(self, shape: Sequence[int], values: Tensor, structure: Structure) -> Tensor:
        """`make` without the checks, for a cell whose parts are right by construction.

        The tensor holds `structure` itself, which may be a subclass of dict that remembers more.
        """
        if _core.is_differentiated(values) and not _core.any_transformed((values,)):
            return _Assemble.apply(values, self, tuple(shape), structure)
        return _holding(self.layout, tuple(shape), values, structure)

    def values(self, tensor: Tensor) -> Tensor:
        """The values that `tensor` stores, shared with it. Their gradient flows back to it."""
        self._require_own(tensor)
        return _Values.apply(tensor) if _core.is_differentiated(tensor) else _alias(parts_of(tensor)[0])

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
        return self.assemble(tensor.shape, values, structure)

    def densify(self, tensor: Tensor, masks_gradient: bool) -> Tensor:
        """`Tensor.to_dense`."""
        return named(self.to_dense(tensor), "ToDenseBackward0") if masks_gradient else _ToDenseUnmasked.apply(tensor)

    def gradient_of_values(self, grad: Tensor, structure: Structure) -> Tensor:
        """The derivative of `make`: from the gradient of a tensor, in any layout, that of its values."""
        return self.values(grad) if _has_structure(grad, self.layout, structure) else self.pick(grad, **structure)

    def gradient_of_tensor(self, shape: Sequence[int], grad: Tensor, structure: Structure) -> Tensor:
        """The derivative of `values`: from the gradient of a tensor's values, its own."""
        return self.assemble(shape, grad, structure)

    def copy_structure(self, structure: Structure, device: Device) -> Structure:
        """The structure of a clone, or of a copy on another device."""
        return {name: part.to(device, copy=True) for name, part in structure.items()}

    def notes(self, tensor: Tensor) -> Iterable[str]:
        """What to print after the tensor's size."""
        return ()

    def reduce(self, tensor: Tensor) -> tuple[Callable[..., Tensor], tuple[Any, ...]]:
        """A function and its arguments that give back the tensor, for pickles and checkpoints."""
        from rushlight.serialization.tensors import rebuild_in_layout

        values, structure = parts_of(tensor)
        return rebuild_in_layout, (self.layout.name, tuple(tensor.shape), values, dict(structure), tensor.requires_grad)

    def cell(self, *names: str) -> Callable[[Cell], Cell]:
        """A decorator that makes a function serve the named operators, whenever an argument has this layout.

        It gets the operator's arguments, defaults included, and returns the result or `NotImplemented`. The in-place
        and `out=` forms follow from it. A name is a declaration's (`max.dim`), or stands for all its overloads.
        The cell of an in-place form (`add_`) is tried first, and does the writing itself.
        """
        unknown = [name for name in names if name not in vars(ops) and all(name != d.name for d in DECLARATIONS)]
        if unknown:
            raise ValueError(f"cell(): no operator is declared as {', '.join(unknown)}")

        def register(function: Cell) -> Cell:
            self._cells |= dict.fromkeys(names, function)
            return function

        return register

    def cell_for(self, declaration: Declaration) -> Cell | None:
        """The function that serves an operator, if one does."""
        return self._cells.get(declaration.name) or self._cells.get(declaration.base_name)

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


def _alias(values: Tensor) -> Tensor:
    """The transforms of `func` see only strided tensors, so under one it is the values that carry the history."""
    return ops.alias(values) if _core.any_transformed((values,)) else values.detach()


def _holding(layout: _core.layout, shape: tuple[int, ...], values: Tensor, structure: Structure) -> Tensor:
    tensor = _core.tensor_in_layout(layout, shape, values)
    tensor.untyped_storage()._payload = _alias(values), structure
    return tensor


class _Assemble(Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, definition: Any, shape: tuple[int, ...], structure: Structure) -> Tensor:
        ctx.set_materialize_grads(False)
        ctx.definition, ctx.structure = definition, structure
        return _holding(definition.layout, shape, values, structure)

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> Any:
        return None if grad is None else ctx.definition.gradient_of_values(grad, ctx.structure), None, None, None


class _Values(Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor) -> Tensor:
        values, ctx.structure = parts_of(tensor)
        ctx.definition, ctx.shape = _definition_of(tensor), tuple(tensor.shape)
        return values.detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        return ctx.definition.gradient_of_tensor(ctx.shape, grad, ctx.structure)


class _ToDenseUnmasked(Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor) -> Tensor:
        return _definition_of(tensor).to_dense(tensor).detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        return grad


class _Overwrite(Function):
    """The old values are let go instead of written to, since the cell that read them may have saved them."""

    @staticmethod
    def forward(ctx: Any, destination: Tensor, result: Tensor) -> Tensor:
        ctx.set_materialize_grads(False)
        ctx.mark_dirty(destination)
        _take_parts(destination, result)
        return destination

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> Any:
        return None, grad


def _take_parts(destination: Tensor, result: Tensor) -> None:
    values, structure = parts_of(result)
    values = values.to(destination.dtype, copy=True)
    if (result.layout, result.shape) == (destination.layout, destination.shape):
        destination.untyped_storage()._payload = values, structure
    else:
        destination.data = _holding(result.layout, tuple(result.shape), values, structure)


def overwrite(destination: Tensor, result: Tensor) -> Tensor:
    """Gives a tensor of an added layout the shape, the parts and the history of `result`."""
    if _core.is_differentiated(destination) or _core.is_differentiated(result):
        if destination.is_leaf and destination.requires_grad:
            raise RuntimeError("a leaf Variable that requires grad is being used in an in-place operation")
        return _Overwrite.apply(destination, result)
    _core.count_write(destination)
    (values, _), (stored, structure) = parts_of(result), parts_of(destination)
    if _has_structure(result, destination.layout, structure) and (result.shape, values.shape) == (
        destination.shape,
        stored.shape,
    ):
        stored.copy_(values)
    else:
        _take_parts(destination, result)
    return destination


def named(result: Tensor, name: str) -> Tensor:
    """Makes the `grad_fn` of a cell's own result show the operator's name, in place of that of its last step."""
    if result.grad_fn is not None:
        vars(result.grad_fn)["name"] = lambda: name
    return result


def _to_copy(
    input: Tensor, dtype: DType, device: Device, memory_format: MemoryFormat | None = None, whole: bool = False
) -> Any:
    if memory_format not in (None, _core.preserve_format):
        raise RuntimeError(f"a tensor of the layout {input.layout} has no memory format, got {memory_format}")
    definition, structure = _definition_of(input), parts_of(input)[1]
    values = definition.values(input).to(device, dtype, copy=True)
    if whole or values.device is not input.device:
        structure = definition.copy_structure(structure, values.device)
    return definition.assemble(input.shape, values, structure)


def _clone(input: Tensor, *, memory_format: MemoryFormat | None) -> Any:
    # A leaf's gradient is a clone, and goes on sharing the leaf's structure.
    return _to_copy(input, input.dtype, input.device, memory_format, whole=_core.current_backward_pass() < 0)


def _detach(input: Tensor) -> Any:
    values, structure = parts_of(input)
    if not _core.any_transformed((values,)):
        return NotImplemented
    return _holding(input.layout, tuple(input.shape), values.detach(), structure)


def _zero(input: Tensor) -> Any:
    return _definition_of(input).with_values(input, ops.zeros_like(parts_of(input)[0]))


def _copy(input: Tensor, src: Any, non_blocking: bool) -> Any:
    if not isinstance(src, Tensor) or src.layout is not input.layout:
        return NotImplemented
    return _to_copy(src, input.dtype, input.device, whole=True)


def _combine(operator: Cell, input: Tensor, other: Any, *, alpha: Any) -> Any:
    """Sums of tensors of one structure, which is enough for autograd to add up gradients."""
    if not _has_structure(other, input.layout, parts_of(input)[1]) or other.shape != input.shape:
        return NotImplemented
    definition = _definition_of(input)
    return definition.with_values(input, operator(definition.values(input), definition.values(other), alpha=alpha))


_CELLS_OF_EVERY_LAYOUT: dict[str, Cell] = {
    "to_copy": _to_copy,
    "clone": _clone,
    "detach": _detach,
    "zero": _zero,
    "copy": _copy,
    "add": functools.partial(_combine, ops.add),
    "sub": functools.partial(_combine, ops.sub),
}


@functools.lru_cache(512)
def _calling(declaration: Declaration) -> tuple[int, list[str], str]:
    """How many of a cell's arguments are positional, the names of the others, and that of its result's `grad_fn`."""
    signature = declaration.signature()
    count = signature.positional_count
    names = [parameter.name for parameter in signature.parameters[count:] if parameter.name != "requires_grad"]
    return count, names, declaration.node_name


def _layouts_among(values: Iterable[Any], found: dict[str, None]) -> dict[str, None]:
    """Adds the names of the tensors' layouts, and of any that is itself an argument."""
    for value in values:
        if isinstance(value, Tensor):
            found[value.layout.name] = None
        elif isinstance(value, tuple):
            _layouts_among(value, found)
        elif isinstance(value, _core.layout):
            found[value.name] = None
    return found


def _deliver(result: Tensor, destination: Tensor, in_place: bool, is_view: bool) -> None:
    layout_fits = result.layout is destination.layout or is_view
    shape_fits = result.shape == destination.shape or is_view or not (in_place or destination.numel())
    if not (layout_fits and shape_fits and result.device is destination.device):
        raise RuntimeError(
            f"a result ({result.layout}, shape {list(result.shape)}, on {result.device}) does not fit its "
            f"destination ({destination.layout}, shape {list(destination.shape)}, on {destination.device})"
        )
    if not _core.can_cast(result.dtype, destination.dtype):
        raise RuntimeError(f"a result of type {result.dtype} can't be cast to the destination's, {destination.dtype}")
    if not in_place and (_core.is_differentiated(result) or _core.is_differentiated(destination)):
        raise RuntimeError("a function with out= cannot be differentiated, but an argument requires grad")
    if destination.layout is not _core.strided:
        overwrite(destination, result)
    else:
        (destination if result.shape == destination.shape else destination.resize_(result.shape)).copy_(result)


def _layouts_layer(operator: _core.Operator, values: tuple[Any, ...], destination: Any, in_place: bool) -> Any:
    declaration = operator.declaration
    count, names, node_name = _calling(declaration)
    args, keywords = values[:count], dict(zip(names, values[count:], strict=False))
    involved = _layouts_among((*values, destination), {})
    owners = [definitions[name] for name in involved if name in definitions]
    for owner in owners if in_place else ():
        cell = owner._cells.get(f"{declaration.base_name}_")
        if cell and cell(*args, **keywords) is not NotImplemented:
            return destination
    cells = [owner.cell_for(declaration) for owner in owners]
    if values and isinstance(values[0], Tensor) and values[0].layout is not _core.strided:
        cells.append(_CELLS_OF_EVERY_LAYOUT.get(declaration.name))
    for cell in filter(None, (*cells, declaration.decomposition)):
        result = cell(*args, **keywords)
        if result is NotImplemented:
            continue
        if destination is None:
            is_new = getattr(result, "grad_fn", None) and all(result is not value for value in values)
            return named(result, node_name) if is_new else result
        pairs = [(result, destination)] if isinstance(destination, Tensor) else zip(result, destination, strict=True)
        for part, out in pairs:
            _deliver(part, out, in_place, in_place and declaration.family == "view")
        return destination
    if declaration.family == "composite" or declaration.name in ("alias", "detach"):
        return NotImplemented  # the dispatcher goes on
    raise NotImplementedError(
        f"`{declaration.name}` is not implemented for these arguments, of the layouts {' and '.join(involved)}; "
        "call to_dense() first"
    )


_core.set_layer_handler(layers.LAYOUTS, _layouts_layer)
