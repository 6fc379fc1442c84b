"""Views of complex tensors: their parts, and conjugates that are only a bit on the tensor until they are needed."""

from __future__ import annotations

from typing import Any

from rushlight import _core
from rushlight.declare import Operand, Tensor, composite, layers, maths, ops, pointwise, view

_PARTS = {_core.complex64: _core.float32, _core.complex128: _core.float64}
_WHOLES = {part: whole for whole, part in _PARTS.items()}


def _flipped(input: Tensor, conj: bool, neg: bool) -> Tensor:
    geometry = input.shape, input.stride(), input.storage_offset()
    return ops.reinterpret(input, input.dtype, *geometry, input.is_conj() != conj, input.is_neg() != neg)


@view(forms="", node="ConjBackward0", grads={"input": lambda grad: grad.conj()})
def conj_view(input: Tensor) -> Tensor:
    """The view with the conjugate bit flipped."""
    return _flipped(input, True, False)


@view(forms="", grads={"input": lambda grad: -grad})
def neg_view(input: Tensor) -> Tensor:
    """The view with the negative bit flipped."""
    return _flipped(input, False, True)


@composite(native=True)
def conj(input: Operand) -> Tensor:
    """The complex conjugate, as a view. A real tensor is returned as it is."""


def _view_as_real_grad(grad: Tensor) -> Tensor:
    return ops.view_as_complex(grad.clone(memory_format=_core.contiguous_format))


@view(forms="function", grads={"input": _view_as_real_grad})
def view_as_real(input: Tensor) -> Tensor:
    """A complex tensor's real and imaginary parts, along a new last dimension."""
    if input.dtype not in _PARTS:
        raise RuntimeError(f"expected a complex tensor, got {input.dtype}")
    if input.is_conj():
        raise RuntimeError("a conjugated view's parts are not in memory; call resolve_conj first")
    strides = (*(2 * stride for stride in input.stride()), 1)
    offset = 2 * input.storage_offset()
    return ops.reinterpret(input, _PARTS[input.dtype], (*input.shape, 2), strides, offset, False, input.is_neg())


@view(forms="function", autocast="float32", grads={"input": lambda grad: ops.view_as_real(grad.resolve_conj())})
def view_as_complex(input: Tensor) -> Tensor:
    """The complex tensor whose parts are the last dimension, of size 2."""
    if input.dtype not in _WHOLES or input.shape[-1:] != (2,):
        raise RuntimeError(f"expected float32 or float64 with a last size of 2, got {input.dtype} {list(input.shape)}")
    *outer, last = input.stride()
    offset = input.storage_offset()
    if last != 1 or offset % 2 or any(step % 2 and size > 1 for step, size in zip(outer, input.shape, strict=False)):
        raise RuntimeError(f"expected a last stride of 1, and the others and the offset even, got {input.stride()}")
    strides = [stride // 2 for stride in outer]
    return ops.reinterpret(input, _WHOLES[input.dtype], input.shape[:-1], strides, offset // 2, False, input.is_neg())


@composite(forms="function property")
def real(input: Tensor) -> Tensor:
    """The real part, as a view. A real tensor is returned as it is."""
    if not input.is_complex():
        return input
    return ops.view_as_real(input.conj() if input.is_conj() else input).select(-1, 0)


@composite(forms="function property")
def imag(input: Tensor) -> Tensor:
    """The imaginary part of a complex tensor, as a view."""
    if input.is_conj():
        return ops.neg_view(ops.view_as_real(input.conj()).select(-1, 1))
    return ops.view_as_real(input).select(-1, 1)


@composite
def resolve_conj(input: Tensor) -> Tensor:
    """`input` with its elements in memory as they are seen: a copy if it is a conjugated view."""
    return input.clone() if input.is_conj() else input


@composite
def resolve_neg(input: Tensor) -> Tensor:
    """`input` with its elements in memory as they are seen: a copy if it is a negated view."""
    return input.clone() if input.is_neg() else input


@pointwise(forms="", dtypes="float complex")
def apply_bits(input: Tensor, conj: bool, neg: bool) -> Tensor:
    """The elements, conjugated and negated as a view's bits say."""
    value = maths.conj(input) if conj else input
    return -value if neg else value


def _stored(tensor: Tensor) -> Tensor:
    return _flipped(tensor, tensor.is_conj(), tensor.is_neg())


def _has_bits(value: Any) -> bool:
    return isinstance(value, Tensor) and (value.is_conj() or value.is_neg())


def _resolved(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_resolved, value))
    return apply_bits(_stored(value), value.is_conj(), value.is_neg()) if _has_bits(value) else value


def _write_back(original: Any, copy: Any) -> None:
    if isinstance(original, tuple):
        for pair in zip(original, copy, strict=True):
            _write_back(*pair)
    elif _has_bits(original):
        _stored(original).copy_(apply_bits(copy, original.is_conj(), original.is_neg()))


def _resolve_layer(operator: _core.Operator, args: tuple[Any, ...], destination: Any, in_place: bool) -> Any:
    """Runs a call on copies that have no bits, so that no rule or kernel has to know about them."""
    plain = _resolved(args)
    plain_destination = plain[0] if in_place else _resolved(destination)
    result = operator.run(plain, plain_destination, in_place)
    for name in operator.declaration.mutates:
        position = operator.declaration.signature().position(name)
        _write_back(args[position], plain[position])
    _write_back(destination, plain_destination)
    return result if destination is None else destination


_core.set_layer_handler(layers.RESOLVE, _resolve_layer)
