"""`FloatTensor`, `LongTensor` and the like: names for a dtype and a device, from before tensors had a `dtype`."""

from __future__ import annotations

from typing import Any

from rushlight import _core
from rushlight.declare import DType, Tensor, extend
from rushlight.tensors.construction import construct_legacy
from rushlight.tensors.dtypes import BUILT_IN, set_default_dtype
from rushlight.tensors.naming import package_name

_PREFIXES = "Bool Byte Char Short Int Long Half BFloat16 Float Double ComplexFloat ComplexDouble"


class TensorType(type):
    """A class that no tensor has, but that calls the old constructor and answers `isinstance`."""

    dtype: DType
    layout, is_cuda, is_sparse = _core.strided, False, False

    def __call__(cls, *args: Any, device: Any = None) -> Tensor:
        if cls.is_cuda:
            return construct_legacy(cls.dtype, args, None).cuda(device)
        return construct_legacy(cls.dtype, args, device)

    def __instancecheck__(cls, instance: Any) -> bool:
        if not isinstance(instance, Tensor):
            return False
        is_there = instance.is_cuda if cls.is_cuda else instance.is_cpu
        return instance.dtype is cls.dtype and is_there and instance.layout is cls.layout

    def __repr__(cls) -> str:
        return f"<class '{package_name()}.{'cuda.' * cls.is_cuda}{'sparse.' * cls.is_sparse}{cls.__name__}'>"


TENSOR_TYPES = {
    f"{prefix}Tensor": TensorType(f"{prefix}Tensor", (), {"dtype": dtype, "__module__": "rushlight"})
    for prefix, dtype in zip(_PREFIXES.split(), BUILT_IN, strict=True)
}


def _dtype_named(kind: Any) -> DType:
    if kind is Tensor:
        return _core.get_default_dtype()
    if isinstance(kind, DType | TensorType):
        return kind if isinstance(kind, DType) else kind.dtype
    if not isinstance(kind, str):
        raise TypeError(f"expected a dtype, a tensor type or the name of one, got {type(kind).__name__}")
    package, _, name = kind.replace(".cuda.", ".", 1).replace(".sparse.", ".", 1).partition(".")
    if package not in ("torch", "rushlight") or name not in ("Tensor", *TENSOR_TYPES):
        raise ValueError(f"there is no tensor type named {kind!r}")
    return _dtype_named(TENSOR_TYPES.get(name, Tensor))


def set_default_tensor_type(t: Any) -> None:
    """`set_default_dtype`, with a tensor type or its name."""
    if getattr(t, "is_cuda", False) or ".cuda." in str(t):
        raise NotImplementedError("set_default_tensor_type(): for a GPU, call set_default_device and set_default_dtype")
    set_default_dtype(_dtype_named(t))


@extend(Tensor)
class _Type:
    def type(self: Any, dtype: Any = None, non_blocking: bool = False) -> Any:
        """The name of the tensor's old type; or, given a dtype, such a type or its name, the tensor converted."""
        if dtype is not None:
            wants_sparse = ".sparse." in dtype if isinstance(dtype, str) else getattr(dtype, "is_sparse", False)
            if wants_sparse and not self.is_sparse:
                raise RuntimeError(f"type(): a tensor of the layout {self.layout} needs to_sparse() first")
            wants_cuda = ".cuda." in dtype if isinstance(dtype, str) else getattr(dtype, "is_cuda", False)
            stays = isinstance(dtype, DType) or (wants_cuda and self.is_cuda)
            return self.to(None if stays else "cuda" if wants_cuda else "cpu", _dtype_named(dtype), non_blocking)
        name = next((name for name, kind in TENSOR_TYPES.items() if kind.dtype is self.dtype), "Tensor")
        return ".".join([package_name(), *[self.device.type] * (not self.is_cpu), *["sparse"] * self.is_sparse, name])
