"""Tensors as text, character for character as PyTorch prints them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import rushlight
from rushlight import Tensor
from rushlight.tensors.layouts import definitions, parts_of
from rushlight.tensors.subclasses import is_wrapper


class _Options(NamedTuple):
    precision: int = 4
    threshold: float = 1000
    edgeitems: int = 3
    linewidth: int = 80
    sci_mode: bool | None = None


_PROFILES = {"default": _Options(), "short": _Options(precision=2, edgeitems=2), "full": _Options(threshold=math.inf)}
_options = _Options()


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    """Choose how tensors print.

    A tensor of more than `threshold` elements shows only `edgeitems` at each end of each dimension. `profile`
    ("default", "short" or "full") resets the options before the others apply. `sci_mode` forces or forbids scientific
    notation, and goes back to automatic in any call that leaves it out.
    """
    global _options
    if profile is not None and profile not in _PROFILES:
        raise ValueError(f"profile must be one of {list(_PROFILES)}, got {profile!r}")
    given: dict[str, Any] = {
        "precision": precision,
        "threshold": threshold,
        "edgeitems": edgeitems,
        "linewidth": linewidth,
    }
    changes = {name: value for name, value in given.items() if value is not None}
    for name, value in changes.items():
        if value < 0:
            raise ValueError(f"{name} must not be negative, got {value}")
    _options = (_options if profile is None else _PROFILES[profile])._replace(sci_mode=sci_mode, **changes)


def format_tensor(tensor: Tensor, contents: str | None = None) -> str:
    """The text of `repr(tensor)`, with `contents` in place of the elements if it is given."""
    is_plain = type(tensor) is Tensor or _is_parameter_class(type(tensor))
    opening = "tensor(" if is_plain else f"{type(tensor).__name__}("
    if contents is not None:
        body = contents
    elif tensor.layout is not rushlight.strided:
        body = _format_parts(tensor, len(opening))
    elif tensor.is_meta or is_wrapper(tensor):
        body = "..."
    elif tensor.numel() == 0:
        body = "[]"
    else:
        body = _format_elements(tensor.detach(), len(opening))
    new_line = tensor.layout is not rushlight.strided and definitions[tensor.layout.name].notes_start_a_line
    return _append_notes(opening + body, _notes(tensor), len(opening), new_line) + ")"


def _format_parts(tensor: Tensor, indent: int) -> str:
    """What a tensor of another layout stores, one part to a line."""
    values, structure = parts_of(tensor)
    lines = []
    for name, part in {**structure, "values": values}.items():
        opening = f"{name}=tensor("
        if part.is_meta or not part.numel():
            shown = f"{'...' if part.is_meta else '[]'}, size={tuple(part.shape)}"
        else:
            shown = _format_elements(part, indent + len(opening))
        lines.append(f"{opening}{shown})")
    return (",\n" + " " * indent).join(lines)


def _is_parameter_class(kind: type) -> bool:
    return kind.__name__ == "Parameter" and kind.__base__ is Tensor


def _notes(tensor: Tensor) -> Iterator[str]:
    """What a reader cannot tell from the elements."""
    if tensor.device.type != "cpu" or tensor.device.type != rushlight.get_default_device().type:
        yield f"device='{tensor.device}'"
    is_strided = tensor.layout is rushlight.strided
    shows_elements = not is_strided or (not tensor.is_meta and tensor.numel() > 0)
    if tensor.is_meta or not is_strided or (not shows_elements and tensor.ndim != 1):
        yield f"size={tuple(tensor.shape)}"
    if not is_strided:
        yield from definitions[tensor.layout.name].notes(tensor)
    default = rushlight.get_default_dtype()
    default_complex = rushlight.complex128 if default == rushlight.float64 else rushlight.complex64
    implied = (default, default_complex, rushlight.int64, rushlight.bool) if shows_elements else (default,)
    if tensor.dtype not in implied:
        yield f"dtype={tensor.dtype}"
    if not is_strided:
        yield f"layout={tensor.layout}"
    try:
        node = tensor.grad_fn
    except RuntimeError:  # a view whose history can no longer be rebuilt must still print
        yield "grad_fn=<Invalid>"
        return
    if node is not None:
        yield f"grad_fn=<{node.name().rpartition('::')[2]}>"
    elif tensor.requires_grad:
        yield "requires_grad=True"


def _append_notes(text: str, notes: Iterator[str], indent: int, new_line: bool) -> str:
    column = _options.linewidth if new_line else len(text) - text.rfind("\n") + 1
    for note in notes:
        column += len(note) + 2
        if column > _options.linewidth:
            text += ",\n" + " " * indent + note
            column = indent + len(note)
        else:
            text += ", " + note
    return text


def _format_elements(tensor: Tensor, indent: int) -> str:
    shown = _ends(tensor, _options.edgeitems) if tensor.numel() > _options.threshold else tensor.tolist()
    numbers = list(_numbers_in(shown))
    if tensor.dtype.is_complex:
        style: _Style = _ComplexStyle(numbers)
    else:
        style = _FloatStyle(numbers) if tensor.dtype.is_floating_point else _Style(numbers)
    return _arrange(shown, tensor.ndim, style, indent)


def _ends(tensor: Tensor, count: int) -> Any:
    """Nested lists of `count` items from each end of each dimension, with `...` between. The rest is never read."""
    if tensor.ndim == 0:
        return tensor.item()
    length = len(tensor)
    parts = [tensor[:count], tensor[length - count :]] if length > 2 * count else [tensor]
    first, *last = (part.tolist() if part.ndim == 1 else [_ends(row, count) for row in part] for part in parts)
    return [*first, ..., *last[0]] if last else first


def _numbers_in(shown: Any) -> Iterator[Any]:
    if isinstance(shown, list):
        for item in shown:
            yield from _numbers_in(item)
    elif shown is not ...:
        yield shown


def _arrange(shown: Any, ndim: int, style: _Style, indent: int) -> str:
    """Brackets and line breaks, for a block whose opening bracket is in column `indent`."""
    if shown is ...:
        return "..."
    if ndim == 0:
        return style.format(shown)
    if ndim > 1:
        lines = [_arrange(block, ndim - 1, style, indent + 1) for block in shown]
    else:
        gap = " ..." if len(shown) > 1 else "..."
        items = [gap if number is ... else style.format(number) for number in shown]
        across = max(1, int(_options.linewidth - indent) // (style.width + 2))
        lines = [", ".join(items[start : start + across]) for start in range(0, len(items), across)]
    return "[" + ("," + "\n" * max(1, ndim - 1) + " " * (indent + 1)).join(lines) + "]"


class _Style:
    """One width and notation for all the numbers shown. This one is for integers and bools."""

    def __init__(self, numbers: list[Any]) -> None:
        self.width = max((len(self.spell(number)) for number in numbers), default=1)

    def spell(self, number: Any) -> str:
        return str(number)

    def format(self, number: Any) -> str:
        return self.spell(number).rjust(self.width)


class _FloatStyle(_Style):
    """Zeros, infinities and NaN have no say in the notation or the width."""

    def __init__(self, numbers: list[float]) -> None:
        ordinary = [number for number in numbers if number and math.isfinite(number)]
        self.whole = all(number.is_integer() for number in ordinary)
        self.scientific = False
        if ordinary and _options.sci_mode is not None:
            self.scientific = _options.sci_mode
        elif ordinary:
            least, most = min(map(abs, ordinary)), max(map(abs, ordinary))
            self.scientific = most / least > 1000 or most > 1e8 or least < 1e-4
        super().__init__(ordinary)

    def spell(self, number: float) -> str:
        if self.scientific:
            return f"{number:.{_options.precision}e}"
        return f"{number:#.0f}" if self.whole else f"{number:.{_options.precision}f}"


class _ComplexStyle(_Style):
    """The real and imaginary parts each have a style of their own."""

    def __init__(self, numbers: list[complex]) -> None:
        self.real = _FloatStyle([number.real for number in numbers])
        self.imaginary = _FloatStyle([number.imag for number in numbers])
        self.width = self.real.width + self.imaginary.width + 1

    def format(self, number: complex) -> str:
        imaginary = self.imaginary.spell(number.imag)
        return f"{self.real.format(number.real)}{'' if imaginary[0] == '-' else '+'}{imaginary}j"
