"""Names for annotations."""

from rushlight import Size, Tensor, device

__all__ = ["Device", "Number", "Size", "Tensor"]

Number = int | float | bool
Device = device | str | int | None
