"""What every tensor can be asked about its layout. `rushlight.extending` adds the layouts that are not strided."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight import _core
from rushlight.declare import DType, Tensor, extend

definitions: dict[str, Any] = {}  # each added layout's `LayoutDefinition`, by name


def require_strided(tensor: Tensor, error: type[Exception] = NotImplementedError) -> None:
    """Refuses a tensor whose elements do not lie at strides."""
    if tensor.layout is not _core.strided:
        raise error(f"expected a strided tensor, got the layout {tensor.layout}; call to_dense() first")


def parts_of(tensor: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
    """The values that a tensor of an added layout stores, without history, and the tensors that place them."""
    return tensor.untyped_storage()._payload


def strided_parts(tensor: Tensor) -> list[Tensor]:
    """The tensors that hold its bytes, with the values last: itself, if it is strided."""
    if tensor.layout is _core.strided:
        return [tensor]
    values, structure = parts_of(tensor)
    return [*structure.values(), values]


@extend(Tensor)
class _Layouts:
    def to_dense(self: Any, dtype: DType | None = None, *, masked_grad: bool | None = True) -> Tensor:
        """The same elements in the strided layout: the tensor itself, if that is what it has.

        The gradient is cut down to the places that the tensor stores, unless `masked_grad` is False.
        """
        if self.layout is _core.strided:
            return self.to(dtype or self.dtype)
        return definitions[self.layout.name].densify(self, masked_grad is not False).to(dtype or self.dtype)


def _sparse_method(name: str) -> Callable[..., Any]:
    def method(self: Tensor, *args: Any, **kwargs: Any) -> Any:
        import rushlight.sparse  # noqa: F401

        return getattr(Tensor, name)(self, *args, **kwargs)

    method.__name__, method.__qualname__ = name, f"Tensor.{name}"
    method.__doc__ = f"Loads the sparse layouts, whose `{name}` takes the place of this one."
    return method


SPARSE_METHODS = """to_sparse to_sparse_coo to_sparse_csr to_sparse_csc coalesce is_coalesced _coalesced_ indices
    _indices values _values _nnz crow_indices col_indices ccol_indices row_indices sparse_dim dense_dim sparse_mask
    sparse_resize_ sparse_resize_and_clear_ resize_as_sparse_ smm sspaddmm"""

for _name in SPARSE_METHODS.split():
    setattr(Tensor, _name, _sparse_method(_name))
