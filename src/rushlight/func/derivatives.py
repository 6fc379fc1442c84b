"""Derivatives of functions whose arguments and results are tensors, or nests of them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from rushlight import _core
from rushlight.declare import Tensor, ops
from rushlight.transforms import Reverse, jacobians
from rushlight.transforms.batching import innermost_vmap
from rushlight.transforms.levels import is_inexact
from rushlight.utils._pytree import TreeSpec, tree_flatten, tree_map_only

Argnums: TypeAlias = int | tuple[int, ...]


def _tensors(tree: Any, caller: str, what: str, error: type[Exception] = RuntimeError) -> tuple[list[Tensor], TreeSpec]:
    leaves, spec = tree_flatten(tree)
    for leaf in leaves:
        if not isinstance(leaf, Tensor):
            raise error(f"{caller}(): {what} must be tensors, or nests of them, got {type(leaf).__name__}")
    return leaves, spec


def _filled(found: Sequence[Tensor | None], models: Sequence[Tensor]) -> list[Tensor]:
    return [ops.zeros_like(model) if each is None else each for each, model in zip(found, models, strict=True)]


def _require_real(tensors: Sequence[Tensor], caller: str, what: str) -> None:
    if any(tensor.is_complex() for tensor in tensors):
        raise RuntimeError(f"{caller}(): expected all {what} to be real, got a complex tensor")


class _Flattened:
    """A function, as one from the leaves of the arguments that `argnums` names to the leaves of its result."""

    def __init__(
        self, caller: str, func: Callable[..., Any], args: tuple[Any, ...], argnums: Argnums, has_aux: bool
    ) -> None:
        self.caller, self.func, self.args, self.has_aux = caller, func, args, has_aux
        self.several = isinstance(argnums, tuple)
        numbers = argnums if isinstance(argnums, tuple) else (argnums,)
        for number in numbers:
            if not isinstance(number, int):
                raise RuntimeError(f"{caller}(): argnums must be an int or a tuple of ints, got {argnums!r}")
            if not -len(args) <= number < len(args):
                raise RuntimeError(f"{caller}(): got argnum={number}, but only {len(args)} positional inputs")
        self.positions = [number % len(args) for number in numbers]
        if (args and not numbers) or len(set(self.positions)) < len(numbers):
            raise RuntimeError(f"{caller}(): argnums must be non-empty and unique, got {argnums}")
        chosen = tuple(args[at] for at in self.positions) if self.several else args[self.positions[0]]
        error = ValueError if caller in ("grad", "vjp", "jacrev") else RuntimeError
        self.inputs, self.input_spec = _tensors(chosen, caller, "the inputs to differentiate", error)
        for input in self.inputs:
            if not is_inexact(input):
                raise RuntimeError(
                    f"{caller}(): only floating point and complex inputs have derivatives, got {input.dtype}"
                )

    def __call__(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        args, chosen = list(self.args), self.input_spec.unflatten(inputs)
        for at, value in zip(self.positions, chosen if self.several else (chosen,), strict=True):
            args[at] = value
        result = self.func(*args)
        if self.has_aux:
            if not isinstance(result, tuple) or len(result) != 2:
                raise RuntimeError(
                    f"{self.caller}(): with has_aux=True, the function must return a tuple (output, aux)"
                )
            result, self.aux = result
        outputs, self.output_spec = _tensors(result, self.caller, "the function's outputs")
        if not outputs:
            raise RuntimeError(f"{self.caller}(): the function must return at least one tensor, got {result!r}")
        return outputs

    def traced(self) -> Any:
        """Runs the function, and returns the way back."""
        with Reverse(self.inputs) as level:
            pull_back = level.trace(self(level.leaves))
            if self.has_aux:
                self.aux = tree_map_only(Tensor, level.value, self.aux)
        return pull_back

    def nested(self, blocks: list[list[Tensor]]) -> Any:
        jacobian = self.output_spec.unflatten([self.input_spec.unflatten(row) for row in blocks])
        return (jacobian, self.aux) if self.has_aux else jacobian


def grad_and_value(func: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False) -> Callable[..., Any]:
    """As `grad`, but the function gives `(gradient, value)`, or `(gradient, (value, aux))`."""

    @functools.wraps(func, updated=())
    def with_value(*args: Any, **kwargs: Any) -> Any:
        flat = _Flattened("grad", functools.partial(func, **kwargs) if kwargs else func, args, argnums, has_aux)
        pull_back = flat.traced()
        value = pull_back.values[0]
        if not flat.output_spec.is_leaf():
            raise RuntimeError(
                f"grad(): expected the function to return a Tensor, got a {flat.output_spec.type.__name__}"
            )
        if value.ndim or value.is_complex():
            raise RuntimeError(
                f"grad(): expected the function to return a real scalar Tensor, got {value.dtype} of shape "
                f"{list(value.shape)}; vjp and jacrev take any other"
            )
        found = pull_back((ops.ones_like(value),), False, _core.is_grad_enabled())
        return flat.input_spec.unflatten(_filled(found, flat.inputs)), (value, flat.aux) if has_aux else value

    return with_value


def grad(func: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False) -> Callable[..., Any]:
    """A function that gives the gradient of a scalar `func` in the arguments that `argnums` names, nested as they are.

    With `has_aux`, `func` returns `(scalar, aux)`, and the new function `(gradient, aux)`.
    """
    with_value = grad_and_value(func, argnums, has_aux)

    @functools.wraps(func, updated=())
    def gradient(*args: Any, **kwargs: Any) -> Any:
        found, value = with_value(*args, **kwargs)
        return (found, value[1]) if has_aux else found

    return gradient


def _require_inexact(outputs: Sequence[Tensor], caller: str) -> None:
    for output in outputs:
        if not is_inexact(output):
            raise RuntimeError(f"{caller}(): all outputs must be floating point or complex, got {output.dtype}")


def _matching(tree: Any, spec: TreeSpec, models: Sequence[Tensor], caller: str, what: str) -> list[Tensor]:
    """The leaves of tangents or cotangents, which must be nested and shaped as the tensors that they belong to."""
    leaves, found = _tensors(tree, caller, what)
    if found != spec:
        raise RuntimeError(f"{caller}(): expected {what} with the pytree structure {spec}, got {found}")
    for leaf, model in zip(leaves, models, strict=True):
        if leaf.shape != model.shape or leaf.is_complex() != model.is_complex():
            raise RuntimeError(
                f"{caller}(): expected {what} like {model.dtype} of shape {list(model.shape)}, "
                f"got {leaf.dtype} of shape {list(leaf.shape)}"
            )
    return [leaf.to(model.dtype) for leaf, model in zip(leaves, models, strict=True)]


def vjp(func: Callable[..., Any], *primals: Any, has_aux: bool = False) -> Any:
    """`(func(*primals), pull_back)`, and any `aux`. `pull_back(v)` is `v` times the Jacobian, as a tuple."""
    flat = _Flattened("vjp", func, primals, tuple(range(len(primals))), has_aux)
    traced = flat.traced()
    _require_inexact(traced.values, "vjp")

    def pull_back(cotangents: Any, retain_graph: bool = True, create_graph: bool | None = None) -> Any:
        seeds = _matching(cotangents, flat.output_spec, traced.values, "vjp", "cotangents")
        found = traced(seeds, retain_graph, _core.is_grad_enabled() if create_graph is None else create_graph)
        return flat.input_spec.unflatten(_filled(found, flat.inputs))

    return flat.output_spec.unflatten(traced.values), pull_back, *([flat.aux] if has_aux else [])


def jvp(func: Callable[..., Any], primals: Any, tangents: Any, *, strict: bool = False, has_aux: bool = False) -> Any:
    """`func(*primals)`, its Jacobian times `tangents`, and `aux` if there is one.

    With `strict`, an output that does not depend on the primals is an error instead of zeros.
    """
    if not isinstance(primals, tuple) or not primals:
        raise RuntimeError(f"jvp(): expected primals to be a tuple with an item for each argument, got {primals!r}")
    flat = _Flattened("jvp", func, primals, tuple(range(len(primals))), has_aux)
    directions = _matching(tangents, flat.input_spec, flat.inputs, "jvp", "tangents")
    outputs, found = jacobians.push_forward(flat, flat.inputs, directions)
    if strict and any(each is None for each in found):
        raise RuntimeError("jvp(): an output is independent of the inputs, which strict=True does not allow")
    # Inside the level a tangent may be another's, or a broadcast one, but the caller may write to these.
    found = [each if each is None else each.clone(memory_format=_core.contiguous_format) for each in found]
    pair = flat.output_spec.unflatten(outputs), flat.output_spec.unflatten(_filled(found, outputs))
    return (*pair, flat.aux) if has_aux else pair


def linearize(func: Callable[..., Any], *primals: Any) -> tuple[Any, Callable[..., Any]]:
    """`func(*primals)`, and a function from tangents to the Jacobian times them, which does not run `func` again."""
    flat = _Flattened("linearize", func, primals, tuple(range(len(primals))), False)
    traced = flat.traced()
    _require_inexact(traced.values, "linearize")
    # Pulling back is linear in the cotangents, and its own way back is its transpose.
    with Reverse([ops.zeros_like(value) for value in traced.values]) as level:
        transposed = level.trace(_filled(traced(level.leaves, True, True), flat.inputs))

    def push_forward(*tangents: Any) -> Any:
        directions = _matching(tangents, flat.input_spec, flat.inputs, "linearize", "tangents")
        found = transposed(directions, True, _core.is_grad_enabled())
        return flat.output_spec.unflatten(_filled(found, traced.values))

    return flat.output_spec.unflatten(traced.values), push_forward


def jacrev(
    func: Callable[..., Any], argnums: Argnums = 0, *, has_aux: bool = False, chunk_size: int | None = None
) -> Callable[..., Any]:
    """A function that gives the Jacobian of `func` in reverse mode, which suits few outputs.

    For each output and input there is a block with the output's shape followed by the input's. With `chunk_size`, only
    that many rows are computed at a time.
    """
    if chunk_size is not None and chunk_size <= 0:
        raise ValueError(f"jacrev(): chunk_size must be None or positive, got {chunk_size}")

    @functools.wraps(func, updated=())
    def jacobian(*args: Any) -> Any:
        flat = _Flattened("jacrev", func, args, argnums, has_aux)
        _require_real(flat.inputs, "jacrev", "inputs")
        traced = flat.traced()
        _require_inexact(traced.values, "jacrev")
        _require_real(traced.values, "jacrev", "outputs")
        recording = _core.is_grad_enabled()
        blocks = jacobians.by_rows(lambda rows: traced(rows, True, recording), traced.values, flat.inputs, chunk_size)
        return flat.nested(blocks)

    return jacobian


def jacfwd(
    func: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False, *, randomness: str = "error"
) -> Callable[..., Any]:
    """As `jacrev`, in forward mode, which suits few inputs. `randomness` is that of `vmap`, over the columns."""

    @functools.wraps(func, updated=())
    def jacobian(*args: Any) -> Any:
        flat = _Flattened("jacfwd", func, args, argnums, has_aux)
        _require_real(flat.inputs, "jacfwd", "inputs")

        def outputs(inputs: list[Tensor]) -> list[Tensor]:
            found = flat(inputs)
            _require_real(found, "jacfwd", "outputs")
            if has_aux:
                flat.aux = tree_map_only(Tensor, _of_first_column, flat.aux)
            return found

        return flat.nested(jacobians.by_columns(outputs, flat.inputs, randomness))

    return jacobian


def _of_first_column(tensor: Tensor) -> Tensor:
    """Only with different random draws does a value that is no tangent differ between the columns."""
    level = innermost_vmap()
    return level.spread(tensor)[0] if level and level.unwrap(tensor) is not None else tensor


def hessian(func: Callable[..., Any], argnums: Argnums = 0) -> Callable[..., Any]:
    """A function that gives the second derivatives of `func`: `jacfwd(jacrev(func))`."""
    return jacfwd(jacrev(func, argnums), argnums)
