"""Whole Jacobians of functions from tensors to tensors: a batch of products with the rows of an identity matrix."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rushlight import _core
from rushlight.declare import Tensor, ops
from rushlight.transforms.forward import Forward
from rushlight.transforms.mapping import map_rows


def _basis(tensors: Sequence[Tensor], start: int, stop: int) -> list[Tensor]:
    """Some rows of the identity over all the tensors' elements, cut into a batch like each tensor."""
    parts = []
    for tensor in tensors:
        part = ops.zeros(stop - start, tensor.numel(), dtype=tensor.dtype, device=tensor.device)
        part.diagonal(start).fill_(1)
        parts.append(part.view(stop - start, *tensor.shape))
        start, stop = start - tensor.numel(), stop - tensor.numel()
    return parts


def _by_tensor(rows: Tensor, dim: int, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    return rows.split_with_sizes([each.numel() for each in tensors], dim) if len(tensors) > 1 else (rows,)


def by_rows(
    pull_back: Callable[[Sequence[Tensor]], Sequence[Any]],
    outputs: Sequence[Tensor],
    inputs: Sequence[Tensor],
    chunk_size: int | None = None,
) -> list[list[Tensor]]:
    """The block for each output and input, from a function that takes cotangents to gradients (None for zeros)."""
    count = sum(output.numel() for output in outputs)
    chunks: list[list[Any]] = []
    for start in range(0, count, chunk_size or count or 1):
        basis = _basis(outputs, start, min(start + (chunk_size or count), count))
        if chunk_size == 1 or count == 1:  # one row needs no batching
            chunks.append([None if row is None else row.unsqueeze(0) for row in pull_back([part[0] for part in basis])])
        else:
            chunks.append(map_rows(pull_back, basis))
    columns = []
    for position, input in enumerate(inputs):
        parts = [chunk[position] for chunk in chunks]
        if not parts or parts[0] is None:
            parts = [input.new_zeros(count, *input.shape)]
        columns.append(_by_tensor(ops.cat(parts) if len(parts) > 1 else parts[0], 0, outputs))
    return [
        [column[position].reshape(output.shape + input.shape) for column, input in zip(columns, inputs, strict=True)]
        for position, output in enumerate(outputs)
    ]


def push_forward(
    func: Callable[[list[Tensor]], Sequence[Tensor]], inputs: Sequence[Tensor], tangents: Sequence[Tensor]
) -> tuple[list[Tensor], list[Any]]:
    """The outputs of `func`, and their tangents (None for zeros)."""
    inference = _core.swap_inference_mode(False)
    recording = _core.swap_grad_enabled(_core.is_grad_enabled() and not inference)
    try:
        with Forward() as level:
            outputs = list(func(list(map(level.paired, inputs, tangents))))
            with level.suspended():
                return outputs, [level.tangent(output) for output in outputs]
    finally:
        _core.swap_inference_mode(inference)
        _core.swap_grad_enabled(recording)


def by_columns(
    func: Callable[[list[Tensor]], Sequence[Tensor]], inputs: Sequence[Tensor], randomness: str = "error"
) -> list[list[Tensor]]:
    """The block for each output and input, in forward mode."""

    def columns(tangents: Sequence[Tensor]) -> list[Tensor]:
        outputs, found = push_forward(func, inputs, tangents)
        return [ops.zeros_like(output) if each is None else each for output, each in zip(outputs, found, strict=True)]

    blocks = []
    for stacked in map_rows(columns, _basis(inputs, 0, sum(input.numel() for input in inputs)), randomness):
        parts = _by_tensor(stacked.movedim(0, -1), -1, inputs)
        blocks.append([part.reshape(part.shape[:-1] + input.shape) for part, input in zip(parts, inputs, strict=True)])
    return blocks
