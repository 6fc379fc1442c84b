"""Turning a list of samples into a batch, field by field."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, MutableMapping, MutableSequence, Sequence
from typing import Any, TypeAlias

import numpy as np

import rushlight
from rushlight import Tensor

CollateMap: TypeAlias = dict[type | tuple[type, ...], Callable[..., Any]]

# NumPy's kinds of dtype for bytes, text and objects.
_NOT_NUMBERS = "SUO"


def _mapping_like(original: Mapping[Any, Any], fields: dict[Any, Any]) -> Any:
    """`fields` in a mapping of the original's type, with its other attributes, where that can be made."""
    if type(original) is dict:
        return fields
    try:
        if not isinstance(original, MutableMapping):
            return type(original)(fields)  # type: ignore[call-arg]
        duplicate = copy.copy(original)
        duplicate.update(fields)
    except TypeError:
        return fields
    return duplicate


def _sequence_like(original: Sequence[Any], fields: list[Any]) -> Any:
    """As `_mapping_like`, for sequences. A tuple without field names becomes a list."""
    kind: Any = type(original)
    if kind is list or isinstance(original, tuple):
        return kind(*fields) if hasattr(original, "_fields") else fields
    try:
        if not isinstance(original, MutableSequence):
            return kind(fields)
        duplicate = copy.copy(original)
        for position, field in enumerate(fields):
            duplicate[position] = field
    except TypeError:
        return fields
    return duplicate


def default_convert(data: Any) -> Any:
    """`data` with its NumPy arrays and numbers, however nested, made into tensors."""
    if isinstance(data, np.ndarray | np.generic):
        return data if data.dtype.kind in _NOT_NUMBERS else rushlight.as_tensor(data)
    if isinstance(data, Mapping):
        return _mapping_like(data, {key: default_convert(value) for key, value in data.items()})
    if isinstance(data, Sequence) and not isinstance(data, str | bytes):
        return _sequence_like(data, [default_convert(value) for value in data])
    return data


def collate(batch: Any, *, collate_fn_map: CollateMap | None = None) -> Any:
    """Collate with the function that `collate_fn_map` has for the samples' type, or else field by field."""
    first, functions = batch[0], collate_fn_map or {}
    function = functions.get(type(first)) or next(
        (functions[kind] for kind in functions if isinstance(first, kind)), None
    )
    if function is not None:
        return function(batch, collate_fn_map=collate_fn_map)
    if isinstance(first, Mapping):
        fields = {key: collate([sample[key] for sample in batch], collate_fn_map=collate_fn_map) for key in first}
        return _mapping_like(first, fields)
    if not isinstance(first, Sequence) or isinstance(first, str):
        raise TypeError(f"a batch is made of tensors, arrays, numbers, strings, dicts and lists, got {type(first)}")
    if len(lengths := set(map(len, batch))) > 1:
        raise RuntimeError(f"the lists in a batch must be of equal size, got sizes {sorted(lengths)}")
    return _sequence_like(
        first, [collate(column, collate_fn_map=collate_fn_map) for column in zip(*batch, strict=True)]
    )


def collate_tensor_fn(batch: Any, *, collate_fn_map: CollateMap | None = None) -> Tensor:
    """Stack tensors along a new first dimension."""
    return rushlight.stack(batch)


def collate_numpy_array_fn(batch: Any, *, collate_fn_map: CollateMap | None = None) -> Any:
    """Collate arrays as the tensors that share their memory."""
    if batch[0].dtype.kind in _NOT_NUMBERS:
        raise TypeError(f"an array in a batch must hold numbers, got dtype {batch[0].dtype}")
    return collate(list(map(rushlight.as_tensor, batch)), collate_fn_map=collate_fn_map)


def collate_numpy_scalar_fn(batch: Any, *, collate_fn_map: CollateMap | None = None) -> Tensor:
    """NumPy's numbers keep their dtype."""
    return rushlight.as_tensor(batch)


def collate_float_fn(batch: Any, *, collate_fn_map: CollateMap | None = None) -> Tensor:
    """Python's floats keep their precision."""
    return rushlight.tensor(batch, dtype=rushlight.float64)


def collate_int_fn(batch: Any, *, collate_fn_map: CollateMap | None = None) -> Tensor:
    """Python's integers become int64, and its booleans bool."""
    return rushlight.tensor(batch)


def collate_str_fn(batch: Any, *, collate_fn_map: CollateMap | None = None) -> Any:
    """Strings stay as they are."""
    return batch


# Programs add their own types to this.
default_collate_fn_map: CollateMap = {
    Tensor: collate_tensor_fn,
    np.ndarray: collate_numpy_array_fn,
    (np.bool_, np.number): collate_numpy_scalar_fn,
    float: collate_float_fn,
    int: collate_int_fn,
    (str, bytes): collate_str_fn,
}


def default_collate(batch: Any) -> Any:
    """One sample's structure, with each tensor, array or number stacked along a new first dimension."""
    return collate(batch, collate_fn_map=default_collate_fn_map)
