"""`backward` and `grad`: the checks in front of the core's engine, and the few things that it asks of Python."""

from __future__ import annotations

from _thread import get_ident
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rushlight import _core
from rushlight.declare import Device, DType, Tensor, ops, supply

_queued: dict[int, list[Any]] = {}  # by thread


def _as_tuple(values: Any) -> tuple[Any, ...]:
    return (values,) if isinstance(values, Tensor) or hasattr(values, "output_nr") else tuple(values)


def _seed(position: int, output: Any, given: Tensor | None) -> Tensor:
    """The gradient that the pass starts from at one output."""
    if isinstance(output, Tensor):
        shape, dtype, device = output.shape, output.dtype, output.device
    elif isinstance(output, tuple) and isinstance(output[0], _core.Node):
        shape, dtype, device = output[0]._results[output[1]]
    else:
        raise TypeError(f"expected tensors or gradient edges as outputs, got {type(output).__name__}")
    if given is None:
        if isinstance(output, Tensor) and not output.requires_grad:
            raise RuntimeError(f"element {position} of the outputs does not require grad and does not have a grad_fn")
        if shape.count(1) != len(shape) or not dtype.is_floating_point:
            raise RuntimeError(
                f"grad can be implicitly created only for real scalar outputs, got {dtype} of shape {list(shape)}"
            )
        return ops.ones(shape, dtype=dtype, device=device)
    if not isinstance(given, Tensor):
        raise TypeError(f"expected tensors or None as gradients, got {type(given).__name__}")
    if given.shape != shape or given.is_complex() != dtype.is_complex:
        raise RuntimeError(
            f"the gradient for output {position} must be like it ({dtype} of shape {list(shape)}), "
            f"got {given.dtype} of shape {list(given.shape)}"
        )
    return given


def _seeds(outputs: tuple[Any, ...], grads: Any) -> list[Tensor]:
    if len(outputs) == 1 and grads is None:
        return [_seed(0, outputs[0], None)]
    grads = (None,) * len(outputs) if grads is None else _as_tuple(grads)
    if len(grads) != len(outputs):
        raise RuntimeError(f"expected a gradient for each of the {len(outputs)} outputs, got {len(grads)}")
    return list(map(_seed, range(len(outputs)), outputs, grads))


def _checked_inputs(inputs: Any) -> tuple[Any, ...]:
    inputs = _as_tuple(inputs.values() if type(inputs) is not Tensor and isinstance(inputs, Mapping) else inputs)
    if not inputs:
        raise RuntimeError("`inputs` cannot be empty")
    for position, input in enumerate(inputs):
        if isinstance(input, Tensor) and not input.requires_grad:
            raise RuntimeError(f"input {position}, one of the differentiated tensors, does not require grad")
    return inputs


def queue_callback(callback: Callable[[], object], on_error: Callable[[], object] | None = None) -> None:
    """From inside a backward pass, has `callback` called when the outermost one ends, or `on_error` if that raises."""
    if _core.current_backward_pass() < 0:
        raise RuntimeError("queue_callback(): no backward pass is running")
    _queued.setdefault(get_ident(), []).append((callback, on_error))


def _take_queued() -> list[Any]:
    return _queued.pop(get_ident(), []) if _core.current_backward_pass() < 0 else []


def _run(roots: Any, seeds: Any, inputs: Any, retain: bool, create_graph: bool, accumulate: bool) -> Any:
    try:
        grads = _core.run_backward(roots, seeds, inputs, retain, create_graph, accumulate)
        if _queued and _core.current_backward_pass() < 0:
            while _queued.get(get_ident()):
                _queued[get_ident()].pop(0)[0]()
            _take_queued()
        return grads
    except BaseException:
        for _, on_error in _take_queued():
            if on_error:
                on_error()
        raise


def backward(
    tensors: Tensor | Sequence[Any],
    grad_tensors: Tensor | Sequence[Tensor | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    grad_variables: Tensor | Sequence[Tensor | None] | None = None,
    inputs: Any = None,
) -> None:
    """Adds the gradients of `tensors` to the `.grad` of the leaves that they came from, or only to that of `inputs`.

    `grad_tensors` weighs each output, and may be left out for scalars; `grad_variables` is its older name. The saved
    tensors are freed unless `retain_graph`. With `create_graph` the pass is itself recorded, for higher derivatives.
    """
    if grad_variables is not None:
        if grad_tensors is not None:
            raise RuntimeError("backward(): give either grad_tensors or grad_variables, not both")
        grad_tensors = grad_variables
    outputs = _as_tuple(tensors)
    seeds = _seeds(outputs, grad_tensors)
    inputs = () if inputs is None else _checked_inputs(inputs)
    for input in inputs:
        if isinstance(input, Tensor):
            input.retain_grad()
    _run(outputs, seeds, inputs, create_graph if retain_graph is None else retain_graph, create_graph, True)


def grad(
    outputs: Tensor | Sequence[Any],
    inputs: Any,
    grad_outputs: Tensor | Sequence[Tensor | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> Any:
    """The gradients of `outputs` with respect to `inputs`, as a tuple (or a dict, for a dict), leaving `.grad` alone.

    An input that the outputs do not depend on is an error, or gets None with `allow_unused`, or zeros with
    `materialize_grads`. With `is_grads_batched`, the pass is mapped over the first dimension of `grad_outputs`.
    """
    if not only_inputs:
        raise RuntimeError("grad(): only_inputs=False is not supported; use backward() to fill .grad")
    if materialize_grads and allow_unused is False:
        raise ValueError("grad(): materialize_grads=True needs allow_unused to be True or None")
    roots, targets = _as_tuple(outputs), _checked_inputs(inputs)
    retain = create_graph if retain_graph is None else retain_graph
    if is_grads_batched:
        grads = _batched_grads(roots, targets, grad_outputs, retain, create_graph)
    else:
        grads = _run(roots, _seeds(roots, grad_outputs), targets, retain, create_graph, False)
    for position, found in enumerate(grads):
        if found is None and materialize_grads:
            zeros = ops.zeros_like(targets[position], requires_grad=create_graph)
            grads = (*grads[:position], zeros, *grads[position + 1 :])
        elif found is None and not allow_unused:
            raise RuntimeError(
                f"grad(): input {position} appears to not have been used in the graph; allow_unused=True gives None"
            )
    return (
        dict(zip(inputs, grads, strict=True)) if type(inputs) is not Tensor and isinstance(inputs, Mapping) else grads
    )


def _batched_grads(
    roots: tuple[Any, ...], targets: tuple[Any, ...], batches: Any, retain: bool, create_graph: bool
) -> tuple[Any, ...]:
    batches = () if batches is None else _as_tuple(batches)
    if not batches or not all(isinstance(batch, Tensor) and batch.ndim for batch in batches):
        raise RuntimeError("grad(): is_grads_batched needs grad_outputs that all have a leading batch dimension")
    if len({len(batch) for batch in batches}) > 1:
        raise RuntimeError(f"grad(): is_grads_batched needs batches of one size, got {list(map(len, batches))}")
    from rushlight.transforms.mapping import map_rows

    def pull_back(row: Sequence[Tensor]) -> tuple[Any, ...]:
        return _core.run_backward(roots, _seeds(roots, row), targets, retain, create_graph, False)

    return tuple(map_rows(pull_back, batches))


@supply
def convert_gradient(grad: Tensor, dtype: DType, device: Device) -> Tensor:
    """A gradient as its input's dtype and on its device. Only the real part matters to a real input."""
    return (grad if dtype.is_complex else grad.real).to(device, dtype)
