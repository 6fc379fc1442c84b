"""Checking derivatives against finite differences."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from rushlight import _core
from rushlight.autograd.engine import grad
from rushlight.declare import Tensor, ops


class GradcheckError(RuntimeError):
    """A derivative disagrees with finite differences, or misbehaves."""


def _as_tuple(values: Any) -> tuple[Any, ...]:
    return tuple(values) if isinstance(values, tuple | list) else (values,)


def _is_inexact(value: Any) -> bool:
    return isinstance(value, Tensor) and (value.is_floating_point() or value.is_complex())


def _is_differentiable(value: Any) -> bool:
    return isinstance(value, Tensor) and value.requires_grad


def _dot(a: Tensor, b: Tensor) -> float:
    """The inner product of two tensors, taken as vectors of real numbers."""
    return (a.detach().conj() * b.detach()).sum().item().real


def _reals(tensor: Tensor) -> Tensor:
    flat = tensor.detach().resolve_conj().reshape(-1)
    return (ops.view_as_real(flat).reshape(-1) if flat.is_complex() else flat).double()


def _basis(like: Tensor) -> Iterator[Tensor]:
    """A tensor like `like` for each of its real degrees of freedom."""
    for position in range(like.numel()):
        for unit in (1, 1j) if like.is_complex() else (1,):
            direction = like.new_zeros(like.numel())
            direction[position] = unit
            yield direction.view(like.shape)


class _Noise:
    """Directions that are the same in every run, and leave the user's random stream alone."""

    def __init__(self) -> None:
        import random

        self._source = random.Random(0)

    def like(self, model: Tensor, unit: bool = True) -> Tensor:
        draw = self._source.uniform
        values = [
            complex(draw(-1, 1), draw(-1, 1)) if model.is_complex() else draw(-1, 1) for _ in range(model.numel())
        ]
        length = sum(abs(value) ** 2 for value in values) ** 0.5 if unit else 1
        return ops.tensor([value / length for value in values], dtype=model.dtype).view(model.shape).to(model.device)


class _Check:
    """One function at one point."""

    def __init__(self, func: Callable[..., Any], inputs: tuple[Any, ...], eps: float, atol: float, rtol: float) -> None:
        self.func, self.inputs, self.eps, self.atol, self.rtol = func, inputs, eps, atol, rtol
        self.varied = {i: value for i, value in enumerate(inputs) if _is_differentiable(value)}
        if not self.varied:
            raise ValueError("gradcheck(): at least one input must be a tensor that requires grad")
        for i, tensor in self.varied.items():
            if tensor.dtype not in (_core.float64, _core.complex128):
                warnings.warn(f"input {i} is not in double precision, so the check will probably fail", stacklevel=4)
            if any(size > 1 and not stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True)):
                raise RuntimeError(f"gradcheck(): input {i} is expanded, so its elements cannot be varied one by one")
        results = _as_tuple(func(*inputs))
        self.outputs = {i: value for i, value in enumerate(results) if _is_differentiable(value)}
        # Where nothing claims to be differentiable, nothing may change.
        self.outputs = self.outputs or {i: value for i, value in enumerate(results) if _is_inexact(value)}

    def slopes(self, input: Tensor, direction: Tensor) -> dict[int, Tensor]:
        """How each output changes along a direction. The input itself is moved, since `func` may close over it."""
        original, ends = input.detach().clone(), []
        try:
            for sign in (1, -1):
                input.data.copy_(original + sign * self.eps * direction)
                results = _as_tuple(self.func(*self.inputs))
                ends.append({i: results[i].detach().clone() for i in self.outputs})
        finally:
            input.data.copy_(original)
        return {i: (ends[0][i] - ends[1][i]) / (2 * self.eps) for i in self.outputs}

    def pull_back(self, output: Tensor, weights: Tensor, nondet_tol: float) -> dict[int, Tensor]:
        """The gradient of each varied input, computed twice to see that it is repeatable."""
        inputs = list(self.varied.values())
        if not output.requires_grad:
            return {i: ops.zeros_like(input) for i, input in self.varied.items()}
        first, second = (grad(output, inputs, weights, retain_graph=True, materialize_grads=True) for _ in range(2))
        for once, again in zip(first, second, strict=True):
            if bool(((once - again).abs() > nondet_tol).any()):
                raise GradcheckError(f"backward is not reentrant: two passes differ by more than {nondet_tol=}")
        return dict(zip(self.varied, first, strict=True))

    def compare(self, output: int, input: int, numerical: Tensor, analytical: Tensor, how: str = "") -> None:
        if not bool(((analytical - numerical).abs() <= self.atol + self.rtol * numerical.abs()).all()):
            raise GradcheckError(
                f"Jacobian {how}mismatch for output {output} with respect to input {input},\n"
                f"numerical: {numerical}\nanalytical: {analytical}"
            )

    def whole_jacobians(self, nondet_tol: float) -> None:
        columns = {i: [self.slopes(input, unit) for unit in _basis(input)] for i, input in self.varied.items()}
        for o, output in self.outputs.items():
            rows = [self.pull_back(output, unit, nondet_tol) for unit in _basis(output)]
            for i in self.varied:
                if rows and columns[i]:
                    numerical = ops.stack([_reals(column[o]) for column in columns[i]], 1)
                    self.compare(o, i, numerical, ops.stack([_reals(row[i]) for row in rows]))

    def random_projections(self, nondet_tol: float) -> None:
        noise = _Noise()
        directions = {i: noise.like(input) for i, input in self.varied.items()}
        slopes = {i: self.slopes(input, directions[i]) for i, input in self.varied.items()}
        for o, output in self.outputs.items():
            weights = noise.like(output)
            for i, gradient in self.pull_back(output, weights, nondet_tol).items():
                pair = ops.tensor([_dot(weights, slopes[i][o]), _dot(gradient, directions[i])], dtype=_core.float64)
                self.compare(o, i, pair[0], pair[1])

    def push_forward(self, position: int, direction: Tensor) -> list[Tensor]:
        """The tangent of each output, when one input has this one."""
        from rushlight.autograd import forward_ad

        with forward_ad.dual_level():
            inputs = list(self.inputs)
            inputs[position] = forward_ad.make_dual(inputs[position], direction.clone())
            results = _as_tuple(self.func(*inputs))
            tangents = [forward_ad.unpack_dual(results[o]).tangent for o in self.outputs]
        pairs = zip(tangents, self.outputs.values(), strict=True)
        return [ops.zeros_like(output) if tangent is None else tangent for tangent, output in pairs]

    def forward_mode(self, fast: bool) -> None:
        noise = _Noise()
        for i, input in self.varied.items():
            for direction in [noise.like(input)] if fast else _basis(input):
                slopes = self.slopes(input, direction)
                for o, tangent in zip(self.outputs, self.push_forward(i, direction), strict=True):
                    self.compare(o, i, _reals(slopes[o]), _reals(tangent), "computed with forward mode ")

    def batched(self, what: str, product: Callable[[Tensor], Sequence[Tensor]], like: Tensor) -> None:
        """A product with the Jacobian must give under `vmap` what it gives in a loop."""
        from rushlight.transforms.mapping import map_rows

        noise = _Noise()
        vectors = [noise.like(like) for _ in range(2)]
        expected = zip(*map(product, vectors), strict=True)
        try:
            found = map_rows(lambda row: product(row[0]), [ops.stack(vectors)])
        except RuntimeError as error:
            raise GradcheckError(f"while computing batched {what}, got: {error}") from error
        for whole, parts in zip(found, expected, strict=True):
            if not ops.allclose(whole, ops.stack(parts), equal_nan=True):
                raise GradcheckError(f"batched {what} differ from those of a loop,\nbatched: {whole}\nlooped: {parts}")

    def batched_gradients(self) -> None:
        inputs = list(self.varied.values())
        for output in filter(_is_differentiable, self.outputs.values()):
            pull_back = functools.partial(grad, output, inputs, retain_graph=True, materialize_grads=True)
            self.batched("gradients", pull_back, output)

    def batched_tangents(self) -> None:
        for i, input in self.varied.items():
            self.batched("tangents", functools.partial(self.push_forward, i), input)

    def zero_weights(self) -> None:
        """Gradients are linear in the weights, so zero weights must give none."""
        outputs = [output for output in self.outputs.values() if output.requires_grad]
        if outputs:
            zeros = [ops.zeros_like(output) for output in outputs]
            gradients = grad(outputs, list(self.varied.values()), zeros, retain_graph=True, allow_unused=True)
            if any(gradient is not None and bool((gradient.abs() > 0).any()) for gradient in gradients):
                raise GradcheckError("backward is not multiplied by grad_output: zero weights gave a gradient")


def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    check_undefined_grad: bool = True,
    check_grad_dtypes: bool = False,
    check_batched_grad: bool = False,
    check_batched_forward_grad: bool = False,
    check_forward_ad: bool = False,
    check_backward_ad: bool = True,
    fast_mode: bool = False,
    masked: bool | None = None,
) -> bool:
    """Whether the gradients of `func` at `inputs`, which should be in double precision, match finite differences.

    The whole Jacobian is compared, or with `fast_mode` one random projection of each block. `check_undefined_grad`
    also checks that outputs whose gradient is zero contribute nothing. The engine itself sees to `check_grad_dtypes`,
    and a sparse input varies only in its stored values, so `masked=False` is refused for one. `check_forward_ad`
    compares tangents too, and the two batched checks compare each mode under `vmap` with a loop.
    """
    if not (check_forward_ad or check_backward_ad):
        raise AssertionError("gradcheck(): expected at least one of check_forward_ad and check_backward_ad to be True")
    if (check_batched_grad and not check_backward_ad) or (check_batched_forward_grad and not check_forward_ad):
        raise AssertionError("gradcheck(): a batched check needs the plain check of the same mode")
    if any(isinstance(each, Tensor) and each.layout is not _core.strided for each in _as_tuple(inputs)):
        from rushlight.sparse.checking import through_values

        func, inputs = through_values(func, inputs, masked)
    check = _Check(func, _as_tuple(inputs), eps, atol, rtol)
    try:
        if check_backward_ad:
            (check.random_projections if fast_mode else check.whole_jacobians)(nondet_tol)
        if check_backward_ad and check_undefined_grad:
            check.zero_weights()
        if check_batched_grad:
            check.batched_gradients()
        if check_forward_ad:
            check.forward_mode(fast_mode)
        if check_batched_forward_grad:
            check.batched_tangents()
    except GradcheckError:
        if raise_exception:
            raise
        return False
    return True


def gradgradcheck(
    func: Callable[..., Any],
    inputs: Any,
    grad_outputs: Tensor | Sequence[Tensor] | None = None,
    *,
    gen_non_contig_grad_outputs: bool = False,
    check_fwd_over_rev: bool = False,
    check_rev_over_rev: bool = True,
    **options: Any,
) -> bool:
    """`gradcheck` of the gradients of `func`, as a function of the inputs and of `grad_outputs` (random by default)."""
    inputs = _as_tuple(inputs)
    if grad_outputs is None:
        noise = _Noise()
        weights = [noise.like(output, unit=False) for output in _as_tuple(func(*inputs)) if _is_differentiable(output)]
        if gen_non_contig_grad_outputs:
            weights = [ops.stack([weight, weight], -1)[..., 0].detach() for weight in weights]
        grad_outputs = [weight.requires_grad_() for weight in weights]

    def gradients(*args: Any) -> tuple[Tensor, ...]:
        given, weights = args[: len(inputs)], args[len(inputs) :]
        outputs = list(filter(_is_differentiable, _as_tuple(func(*given))))
        varied = list(filter(_is_differentiable, given))
        return grad(outputs, varied, weights, create_graph=True, allow_unused=True) if outputs else ()

    options |= {"check_forward_ad": check_fwd_over_rev, "check_backward_ad": check_rev_over_rev}
    return gradcheck(gradients, (*inputs, *_as_tuple(grad_outputs)), **options)
