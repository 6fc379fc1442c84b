"""The dispatcher's layers, in the order in which they see a call: the bits of `Layer` in core/thread_state.h."""

from __future__ import annotations

from rushlight import _core

FUNCTION_MODES, OVERRIDES, AUTOCAST, LAYOUTS, TRANSFORMS, AUTOGRAD, RESOLVE, OBSERVERS = (1 << bit for bit in range(8))
FUSION = 1 << 15
ONLY_OFF_CPU = 1 << 14  # no layer, but a mark beside an operator's AUTOCAST: `kOnlyOffCpu` in dispatch/dispatch.cpp

# What `explain` and the profiler call each layer.
NAMES = {
    FUNCTION_MODES: "function modes",
    OVERRIDES: "overrides",
    AUTOCAST: "autocast",
    LAYOUTS: "layouts",
    TRANSFORMS: "transforms",
    AUTOGRAD: "autograd",
    RESOLVE: "conjugate and negative bits",
    OBSERVERS: "dispatch modes and wrappers",
}


def switch(layer: int, on: bool) -> None:
    """Turns a layer on or off for this thread's calls, whatever their tensors."""
    _core.swap_layers_on(_core.layers_on() | layer if on else _core.layers_on() & ~layer)


class Off:
    """Inside the block, this thread's calls pass `layers` by, and reach `except_for` again."""

    def __init__(self, layers: int, except_for: int = 0) -> None:
        self._layers, self._except_for = layers, except_for

    def __enter__(self) -> None:
        self._before = _core.swap_layers_off((_core.layers_off() | self._layers) & ~self._except_for)

    def __exit__(self, *exception: object) -> None:
        _core.swap_layers_off(self._before)
