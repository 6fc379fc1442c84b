"""`vmap`: calling a function once for a whole batch."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from rushlight import _core
from rushlight.declare import Tensor, ops
from rushlight.operators.generator import default_generators
from rushlight.transforms.batching import Batch
from rushlight.utils._pytree import TreeSpec, tree_flatten, tree_leaves, treespec_leaf


def name_of(func: Callable[..., Any]) -> str:
    return getattr(func, "__name__", None) or type(func).__name__


def dims_of_leaves(dims: Any, spec: TreeSpec) -> list[Any] | None:
    """A dimension for each leaf, from a tree in which one may stand for a whole branch. None if the trees differ."""
    if dims is None or isinstance(dims, int):
        return [dims] * spec.num_leaves
    if spec.type is None:
        return None
    try:
        branches = TreeSpec(spec.type, spec.context, [treespec_leaf()] * spec.num_children).flatten_up_to(dims)
    except ValueError:
        return None
    found = list(map(dims_of_leaves, branches, spec.children_specs))
    return None if None in found else [dim for part in found for dim in part or ()]


class _Mapping:
    """One call of a mapped function, with its arguments checked."""

    def __init__(self, func: Callable[..., Any], in_dims: Any, out_dims: Any, args: tuple[Any, ...]) -> None:
        self.func, self.out_dims = func, out_dims
        self.leaves, self.spec = tree_flatten(args)
        if not isinstance(in_dims, int | tuple):
            raise self._error(f"in_dims must be an int, or a tuple with an entry for each input, got {in_dims!r}")
        if not args:
            raise self._error("got no inputs to map over")
        dims = dims_of_leaves(in_dims, self.spec)
        if dims is None:
            raise self._error(f"in_dims {in_dims!r} is not compatible with the structure of the inputs, {self.spec}")
        self.mapped = {i: self._batch_first(self.leaves[i], dim) for i, dim in enumerate(dims) if dim is not None}
        sizes = [tensor.shape[0] for tensor in self.mapped.values()]
        if not sizes:
            raise self._error("expected at least one tensor to map over, but every in_dim is None")
        if min(sizes) != max(sizes):
            raise self._error(f"expected all tensors to have the same size in the mapped dimension, got sizes {sizes}")
        self.size = sizes[0]

    def _error(self, problem: str) -> ValueError:
        return ValueError(f"vmap({name_of(self.func)}): {problem}")

    def _batch_first(self, value: Any, dim: int) -> Tensor:
        if not isinstance(value, Tensor):
            raise self._error(f"got in_dim={dim} for a {type(value).__name__}; pass None for what is not a tensor")
        if not -value.ndim <= dim < value.ndim:
            raise self._error(f"got in_dim={dim} for a tensor of {value.ndim} dimensions")
        return value.movedim(dim, 0) if dim else value

    def run(
        self, level: Batch, batches: Sequence[Tensor], kwargs: dict[str, Any]
    ) -> tuple[list[Any], list[Any], TreeSpec]:
        """The leaves of the result for some of the samples, with their out_dims and their tree."""
        leaves = list(self.leaves)
        with level:
            for position, batch in zip(self.mapped, batches, strict=True):
                leaves[position] = level.wrap(batch)
            results, spec = tree_flatten(self.func(*self.spec.unflatten(leaves), **kwargs))
            wanted = self.out_dims
            if spec.type is None and isinstance(wanted, tuple) and len(wanted) == 1:
                wanted = wanted[0]
            dims = dims_of_leaves(wanted, spec)
            if dims is None:
                raise self._error(f"out_dims {wanted!r} is not compatible with the structure of the outputs, {spec}")
            return [self._whole(level, result, dim) for result, dim in zip(results, dims, strict=True)], dims, spec

    def _whole(self, level: Batch, result: Any, dim: int | None) -> Any:
        if dim is None:
            if level.unwrap(result) is not None:
                raise self._error("an output is batched, so its out_dim cannot be None")
            return result
        if not isinstance(result, Tensor):
            raise self._error(
                f"the function must only return tensors, unless out_dim is None; got {type(result).__name__}"
            )
        whole = level.spread(_core.live_part(result))
        return whole.movedim(0, dim) if dim else whole

    def in_chunks(self, chunk_size: int, randomness: str, kwargs: dict[str, Any]) -> Any:
        # To share their draws, all the chunks start each generator from one state.
        states = {each: each.get_state() for each in default_generators()} if randomness == "same" else {}
        parts = []
        for chunk in zip(*[batch.split(chunk_size) for batch in self.mapped.values()], strict=True):
            for generator, state in states.items():
                generator.set_state(state)
            level = Batch(chunk[0].shape[0], randomness)
            results, dims, spec = self.run(level, chunk, kwargs)
            states = level.first_states | states
            parts.append(results)
        columns = zip(zip(*parts, strict=True), dims, strict=True)
        return spec.unflatten([column[0] if dim is None else ops.cat(column, dim) for column, dim in columns])


def vmap(
    func: Callable[..., Any],
    in_dims: Any = 0,
    out_dims: Any = 0,
    randomness: str = "error",
    *,
    chunk_size: int | None = None,
) -> Callable[..., Any]:
    """A function that applies `func` to each sample of a batch, in one call.

    `in_dims` says which dimension of each positional argument holds the samples, or None for one that they share, and
    `out_dims` where that dimension goes in each result. Both may be nested as the values are. `randomness` is "error",
    "same" (the samples share each draw) or "different". With `chunk_size`, only that many samples run at a time.
    """
    if randomness not in ("error", "different", "same"):
        raise RuntimeError(f"vmap(): expected the randomness 'error', 'different' or 'same', got {randomness!r}")
    if chunk_size is not None and chunk_size <= 0:
        raise ValueError(f"vmap(): chunk_size must be None or positive, got {chunk_size}")

    @functools.wraps(func, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        if not isinstance(out_dims, int) and not all(
            dim is None or isinstance(dim, int) for dim in tree_leaves(out_dims)
        ):
            raise ValueError(
                f"vmap({name_of(func)}): out_dims must be an int, None or a nest of those, got {out_dims!r}"
            )
        mapping = _Mapping(func, in_dims, out_dims, args)
        if chunk_size is not None and chunk_size < mapping.size:
            return mapping.in_chunks(chunk_size, randomness, kwargs)
        results, _, spec = mapping.run(Batch(mapping.size, randomness), list(mapping.mapped.values()), kwargs)
        return spec.unflatten(results)

    return mapped


def map_rows(func: Callable[..., Sequence[Any]], rows: Sequence[Tensor], randomness: str = "error") -> list[Any]:
    """`vmap` over the first dimension, for a function from a sequence of tensors to one of tensors and Nones."""
    with Batch(rows[0].shape[0], randomness) as level:
        return [None if each is None else level.spread(each) for each in func(level.wrap(tuple(rows)))]
