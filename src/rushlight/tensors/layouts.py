"""What every tensor can be asked about its layout. `rushlight.extending` adds the layouts that are not strided."""

from __future__ import annotations

from typing import Any

from rushlight import _core
from rushlight.declare import Tensor, extend

definitions: dict[str, Any] = {}  # each added layout's `LayoutDefinition`, by name


def require_strided(tensor: Tensor, error: type[Exception] = NotImplementedError) -> None:
    """Refuses a tensor whose elements do not lie at strides."""
    if tensor.layout is not _core.strided:
        raise error(f"expected a strided tensor, got the layout {tensor.layout}; call to_dense() first")


def parts_of(tensor: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
    """The values that a tensor of an added layout stores, without history, and the tensors that place them."""
    return tensor.untyped_storage()._payload


@extend(Tensor)
class _Layouts:
    def to_dense(self: Any) -> Tensor:
        """The same elements in the strided layout: the tensor itself, if that is what it has."""
        return self if self.layout is _core.strided else definitions[self.layout.name].to_dense(self)
