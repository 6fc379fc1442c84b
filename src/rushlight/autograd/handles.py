"""Taking a hook away again."""

from __future__ import annotations

import itertools
import weakref
from typing import Any

_ids = itertools.count()


class RemovableHandle:
    """Owns the key `id` in a mapping of hooks, and in any extra mappings. It keeps none of them alive."""

    def __init__(self, hooks_dict: Any, *, extra_dict: Any = None) -> None:
        extras = [] if extra_dict is None else extra_dict if isinstance(extra_dict, list) else [extra_dict]
        self._refer_to(hooks_dict, next(_ids), extras)

    def _refer_to(self, hooks: Any, key: int, extras: Any) -> None:
        self.hooks_dict_ref, self.id = weakref.ref(hooks), key
        self.extra_dict_ref = tuple(map(weakref.ref, extras))

    def remove(self) -> None:
        """Removes the hook, if it is still there."""
        for reference in (self.hooks_dict_ref, *self.extra_dict_ref):
            if (mapping := reference()) is not None:
                mapping.pop(self.id, None)

    def __enter__(self) -> RemovableHandle:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()

    def __getstate__(self) -> tuple[Any, ...]:
        return self.hooks_dict_ref(), self.id, tuple(reference() for reference in self.extra_dict_ref)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        global _ids
        from collections import OrderedDict

        hooks, key, *rest = state
        extras = [extra for extra in (rest[0] if rest else ()) if extra is not None]
        self._refer_to(OrderedDict() if hooks is None else hooks, key, extras)
        _ids = itertools.count(max(next(_ids), key + 1))  # so that no later hook takes the restored key
