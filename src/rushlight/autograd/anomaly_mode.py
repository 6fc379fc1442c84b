"""Anomaly detection: when a node fails or returns NaN, show the line of the forward pass that made it."""

from __future__ import annotations

import os
import traceback
import warnings
from collections.abc import Callable
from typing import Any

from rushlight import _core
from rushlight.autograd.hooks import Gradients, hooks_of
from rushlight.declare import supply

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_settings = {"enabled": False, "check_nan": True}


def is_anomaly_enabled() -> bool:
    """Whether anomaly detection is on."""
    return _settings["enabled"]


def is_anomaly_check_nan_enabled() -> bool:
    """Whether anomaly detection treats a NaN in a gradient as an error."""
    return _settings["check_nan"]


def set_anomaly_enabled(enabled: bool, check_nan: bool = True) -> None:
    """Turns anomaly detection on or off, for all threads."""
    _settings.update(enabled=enabled, check_nan=check_nan)
    _core.swap_detect_anomaly(enabled)


@supply
def note_origin(node: _core.Node) -> None:
    """The core calls this for each node that it makes while detection is on."""
    frames = [frame for frame in traceback.extract_stack() if not frame.filename.startswith(_PACKAGE)]
    node.metadata["traceback_"] = traceback.format_list(frames)
    hooks_of(node).watch = _watch


def _watch(node: _core.Node, run: Callable[[], Gradients]) -> Gradients:
    if not is_anomaly_enabled():
        return run()
    try:
        results = run()
        for position, grad in enumerate(results if is_anomaly_check_nan_enabled() else ()):
            if grad is not None and not grad.is_meta and _core.all_samples(grad).isnan().any():
                raise RuntimeError(f"Function '{node.name()}' returned nan values in its {position}th output.")
    except Exception as error:
        origin = f"Error detected in {node.name()}, which this forward call made:\n" + "".join(
            node.metadata["traceback_"]
        )
        error.add_note(origin)
        warnings.warn(origin, stacklevel=1)
        raise
    return results


class set_detect_anomaly:
    """Turns anomaly detection on or off at once. As a `with` block, only for that long."""

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        self._before = is_anomaly_enabled(), is_anomaly_check_nan_enabled()
        set_anomaly_enabled(mode, check_nan)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: Any) -> None:
        set_anomaly_enabled(*self._before)


class detect_anomaly:
    """Anomaly detection is on inside the block. It slows every recorded call, so it is for debugging."""

    def __init__(self, check_nan: bool = True) -> None:
        self.check_nan = check_nan

    def __enter__(self) -> None:
        self._active = set_detect_anomaly(True, self.check_nan)

    def __exit__(self, *exception: Any) -> None:
        self._active.__exit__()
