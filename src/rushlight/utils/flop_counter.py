"""Counting floating-point operations, by operator and by module."""

from __future__ import annotations

import warnings
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any, Self

from rushlight import _core
from rushlight.declare import Tensor, journal
from rushlight.interception.dispatch_modes import TorchDispatchMode
from rushlight.interception.namespaces import OpOverloadPacket, ops
from rushlight.observing import wording
from rushlight.observing.events import Event, Note
from rushlight.observing.flops import FORMULAS
from rushlight.observing.reader import Reader
from rushlight.observing.recording import Recording
from rushlight.utils._pytree import tree_map_only

__all__ = ["FlopCounterMode", "register_flop_formula"]

Formula = Callable[..., int]
flop_registry: dict[Any, Formula] = {}


def shape_wrapper(formula: Formula) -> Formula:
    """Makes a formula over shapes and `out_shape` into one over tensors and `out_val`."""

    def over_tensors(*args: Any, out_val: Any = None, **kwargs: Any) -> int:
        args, kwargs, out_shape = tree_map_only(Tensor, lambda tensor: tensor.shape, (args, kwargs, out_val))
        return formula(*args, out_shape=out_shape, **kwargs)

    return over_tensors


def register_flop_formula(targets: Any, get_raw: bool = False) -> Callable[[Formula], Formula]:
    """Decorates the formula for a member of `ops`, or a list of them. With `get_raw` it gets tensors, not shapes."""

    def register(formula: Formula) -> Formula:
        formula = formula if get_raw else shape_wrapper(formula)
        for target in targets if isinstance(targets, list | tuple) else [targets]:
            if not isinstance(target, OpOverloadPacket):
                raise ValueError(f"register_flop_formula(): expected an operator such as ops.aten.mm, got {target!r}")
            if target in flop_registry:
                raise RuntimeError(f"register_flop_formula(): {target} has a formula already")
            flop_registry[target] = formula
        return formula

    return register


for _name, _formula in FORMULAS.items():
    _namespace, _, _operator = _name.partition("::")
    register_flop_formula(getattr(getattr(ops, _namespace), _operator))(_formula)


class _Counting(TorchDispatchMode):
    """Writes each count into the journal, which knows the module that it belongs to."""

    def __init__(self, formulas: dict[Any, Formula]) -> None:
        self.formulas = formulas

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, operator = func(*args, **(kwargs or {})), func.overloadpacket
        if formula := self.formulas.get(operator):
            flops = formula(*args, **(kwargs or {}), out_val=result)
            if operator is ops.aten.convolution and _core.current_backward_pass() >= 0 and not _core.is_grad_enabled():
                operator = ops.aten.convolution_backward  # the input's gradient is a convolution too
            journal.note("counted", flops=flops, operator=operator, counter=id(self))
        return result


class _Attribution(Reader):
    """Gives each count to the modules that are running, or that made the node that is."""

    def __init__(self, mode: _Counting) -> None:
        super().__init__()
        self.mode = mode
        self.counts: defaultdict[str, Counter[Any]] = defaultdict(Counter)

    def keeps(self, event: Event) -> bool:
        return False

    def keeps_detail(self) -> bool:
        return False

    def on_note(self, note: Note) -> None:
        if note.facts.get("counter") == id(self.mode):
            places = [event.node.place for event in self.stack if event.kind == "node" and event.node]
            modules = [name for place in (*places, self.running.place) if place for name in place.modules]
            for name in dict.fromkeys(["Global", *modules]):
                self.counts[name][note.facts["operator"]] += note.facts["flops"]


class FlopCounterMode:
    """Counts the operations of products, convolutions and attention inside a `with` block, backward too."""

    def __init__(
        self, mods: Any = None, depth: int = 2, display: bool = True, custom_mapping: dict[Any, Any] | None = None
    ) -> None:
        if mods is not None:
            warnings.warn("FlopCounterMode finds the modules itself, so `mods` is not needed", stacklevel=2)
        self.depth, self.display = depth, display
        custom = {
            key: f if getattr(f, "_get_raw", False) else shape_wrapper(f) for key, f in (custom_mapping or {}).items()
        }
        self.flop_registry = flop_registry | custom
        self._reset()

    def _reset(self) -> None:
        self._reader = _Attribution(_Counting(self.flop_registry))
        self._recording = Recording(self._reader.read, tensors=False, places=True)

    def __enter__(self) -> Self:
        self._reset()
        self._recording.start()
        self._reader.mode.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self._reader.mode.__exit__()
        self._recording.stop()
        if self.display:
            print(self.get_table())

    def get_flop_counts(self) -> dict[str, dict[Any, int]]:
        """For "Global" and for each module's path, the count for each operator."""
        self._recording.catch_up()
        return {name: dict(counts) for name, counts in self._reader.counts.items()}

    flop_counts = property(get_flop_counts)

    def get_total_flops(self) -> int:
        return sum(self.get_flop_counts().get("Global", {}).values())

    def get_table(self, depth: int | None = None) -> str:
        """The counts of the modules down to `depth`, as text."""
        depth = self.depth if depth is None else depth
        counts, total = self.get_flop_counts(), self.get_total_flops()
        counts.setdefault("Global", {})
        power = min(max((len(str(total)) - 2) // 3, 0), 4)

        def row(name: str, flops: int) -> list[str]:
            figure = f"{flops / 1000**power:.3f}{' KMBT'[power]}" if power else str(flops)
            return [wording.printable(name), figure, f"{flops / (total or 1):.2%}"]

        rows = []
        for name in ["Global", *sorted(counts.keys() - {"Global"})]:
            level = 0 if name == "Global" else name.count(".") + 1
            if depth is None or level <= depth:
                rows.append(row(" " * level + name, sum(counts[name].values())))
                rows += [row(f"{' ' * level} - {operator}", flops) for operator, flops in counts[name].items()]
        return wording.table(["Module", "FLOP", "% Total"], rows, "<>>")
