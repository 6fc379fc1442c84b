"""Layers that learn some of their sizes from the first input."""

from __future__ import annotations

from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import UninitializedBuffer, UninitializedParameter, is_lazy

__all__ = ["LazyModuleMixin"]


class LazyModuleMixin(Module):
    """Comes first among the bases of a layer that has uninitialised parameters.

    Before the first `forward` it calls `initialize_parameters` with the same arguments, and then the layer turns into
    a `cls_to_become`. Loading a state dict gives the parameters their shapes too.
    """

    cls_to_become: type[Module] | None = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._load_hook = self.register_load_state_dict_pre_hook(type(self)._lazy_load_hook)
        self._initialize_hook = self.register_forward_pre_hook(type(self)._infer_parameters, with_kwargs=True)

    def _placeholders(self) -> dict[str, Any]:
        return {name: tensor for name, tensor in (self._parameters | self._buffers).items() if is_lazy(tensor)}

    def has_uninitialized_params(self) -> bool:
        """Whether a parameter or buffer still lacks its shape."""
        return bool(self._placeholders())

    def initialize_parameters(self, *args: Any, **kwargs: Any) -> None:
        """Give every placeholder its shape and starting values, from the arguments of `forward`."""
        if placeholders := self._placeholders():
            shapes = self._infer_shapes([*args, *kwargs.values()][0])
            for name, placeholder in placeholders.items():
                placeholder.materialize(shapes[name])
            self._read_sizes()
            self.reset_parameters()
        else:
            self._read_sizes()

    def _defer(self, device: Any, dtype: Any) -> None:
        """Swap the tensors of a layer that was built on the meta device, where nothing is drawn, for placeholders."""
        for name, _ in list(self.named_parameters(recurse=False)):
            setattr(self, name, UninitializedParameter(device=device, dtype=dtype))
        for name, buffer in list(self.named_buffers(recurse=False)):
            if buffer.ndim:
                setattr(self, name, UninitializedBuffer(device=device, dtype=dtype))
            else:
                setattr(self, name, rushlight.zeros((), dtype=buffer.dtype, device=device))

    def _infer_shapes(self, input: Tensor) -> dict[str, tuple[int, ...]]:
        """The shape of each placeholder, by name."""
        raise NotImplementedError(f"{type(self).__name__} does not define initialize_parameters()")

    def _read_sizes(self) -> None:
        """Set the attributes, such as `in_features`, that follow from the shapes."""

    def _lazy_load_hook(self, state_dict: dict[str, Any], prefix: str, *reports: Any) -> None:
        for name, placeholder in self._placeholders().items():
            saved = state_dict.get(prefix + name)
            if isinstance(saved, Tensor) and not is_lazy(saved):
                placeholder.materialize(saved.shape)

    def _infer_parameters(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.initialize_parameters(*args, **kwargs)
        if waiting := self._placeholders():
            raise RuntimeError(f"{type(self).__name__}.initialize_parameters() left {list(waiting)} without a shape")
        for handle in ("_load_hook", "_initialize_hook"):
            vars(self).pop(handle).remove()
        if self.cls_to_become is not None:
            self.__class__ = self.cls_to_become  # type: ignore[assignment]
