"""The largest and smallest elements, and where they are. NaN beats every number, and the first of equals wins."""

from __future__ import annotations

from typing import Any

from rushlight.declare import Ints, Tensor, composite, formula, int64, kernels, output, primitive, reduction, wrap_dim
from rushlight.declare.maths import fold, highest, is_float, lowest
from rushlight.operators._folding import folded_shape, grad_of_chosen, grad_of_ties, require_order, unfolded

# A NaN stays by way of a sum. Were it simply chosen, the compiler would turn a fold's two tests into branches.


@formula
def running_maximum(best: Any, x: Any) -> Any:
    """`maximum`, for a fold."""
    larger = best if x < best else x
    return best + x if is_float(best) and best != best else larger


@formula
def running_minimum(best: Any, x: Any) -> Any:
    """`minimum`, for a fold."""
    smaller = best if best < x else x
    return best + x if is_float(best) and best != best else smaller


def extreme_grad(grad: Tensor, input: Tensor, result: Tensor, dim: Ints | None, keepdim: bool) -> Tensor:
    """The elements that equal their extreme share its gradient."""
    ties = input == unfolded(result, dim, keepdim, input.ndim)
    return unfolded(grad / ties.sum(dim, keepdim), dim, keepdim, input.ndim) * ties


@reduction(dtypes="bool integer float", needs_elements=True, grads={"input": extreme_grad}, refuses_cast=True)
def amax(input: Tensor, dim: Ints | None = None, keepdim: bool = False) -> Tensor:
    """The largest value over `dim`."""
    return fold(input, lowest(), lambda best, x: running_maximum(best, x))


@reduction(dtypes="bool integer float", needs_elements=True, grads={"input": extreme_grad}, refuses_cast=True)
def amin(input: Tensor, dim: Ints | None = None, keepdim: bool = False) -> Tensor:
    """The smallest value over `dim`."""
    return fold(input, highest(), lambda best, x: running_minimum(best, x))


@composite(forms="function method out", returns=("min", "max"), refuses_cast=True)
def aminmax(input: Tensor, *, dim: int | None = None, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    """The smallest and the largest value along `dim`, or of all."""
    return input.amin(dim, keepdim), input.amax(dim, keepdim)


@primitive(
    name="max.all",
    forms="function method out",
    node="MaxBackward1",
    aten_out=".unary_out",
    grads={"input": grad_of_ties},
    refuses_cast=True,
)
def max_of_all(input: Tensor) -> Tensor:
    """The largest value."""
    return input.amax()


@primitive(
    name="min.all",
    forms="function method out",
    node="MinBackward1",
    aten_out=".unary_out",
    grads={"input": grad_of_ties},
    refuses_cast=True,
)
def min_of_all(input: Tensor) -> Tensor:
    """The smallest value."""
    return input.amin()


def extreme_along(input: Tensor, dim: int, keepdim: bool, largest: bool) -> tuple[Tensor, Tensor]:
    """The rule of `max` and `min` along a dimension."""
    require_order(input)
    dim = wrap_dim(dim, input.ndim)
    shape = folded_shape(input.shape, dim, keepdim)
    values, indices = output(shape, input.dtype, input), output(shape, int64, input)
    kernels.find_extreme(input.contiguous(), values, indices, dim, largest)
    return values, indices


@primitive(
    name="max.dim",
    forms="function method out",
    returns=("values", "indices"),
    aten=".dim",
    aten_out=".dim_max",
    grads={"input": grad_of_chosen},
    refuses_cast=True,
)
def max_along(input: Tensor, dim: int, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    """The largest values along `dim`, and their positions."""
    return extreme_along(input, dim, keepdim, True)


@primitive(
    name="min.dim",
    forms="function method out",
    returns=("values", "indices"),
    aten=".dim",
    aten_out=".dim_min",
    grads={"input": grad_of_chosen},
    refuses_cast=True,
)
def min_along(input: Tensor, dim: int, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    """The smallest values along `dim`, and their positions."""
    return extreme_along(input, dim, keepdim, False)


def position_of_extreme(input: Tensor, dim: int | None, keepdim: bool, largest: bool) -> Tensor:
    """The rule of `argmax` and `argmin`."""
    require_order(input, bools=False)
    if dim is None:
        if not input.numel():
            raise IndexError(f"without `dim` the tensor must have elements, got shape {list(input.shape)}")
        shape = [1] * input.ndim if keepdim else []
        input, dim = input.reshape(-1), 0
    else:
        dim = wrap_dim(dim, input.ndim)
        shape = folded_shape(input.shape, dim, keepdim)
    indices = output(shape, int64, input)
    kernels.find_extreme(input.contiguous(), None, indices, dim, largest)
    return indices


@primitive(forms="function method out", refuses_cast=True)
def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The position of the largest value along `dim`, or in the flattened tensor."""
    return position_of_extreme(input, dim, keepdim, True)


@primitive(forms="function method out", refuses_cast=True)
def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The position of the smallest value along `dim`, or in the flattened tensor."""
    return position_of_extreme(input, dim, keepdim, False)


def running_extreme(input: Tensor, dim: int, largest: bool) -> tuple[Tensor, Tensor]:
    """The rule of `cummax` and `cummin`."""
    require_order(input)
    values, indices = output(input.shape, input.dtype, input), output(input.shape, int64, input)
    kernels.scan_extreme(input.contiguous(), values, indices, wrap_dim(dim, input.ndim), largest)
    return values, indices


@primitive(
    forms="function method out", returns=("values", "indices"), grads={"input": grad_of_chosen}, refuses_cast=True
)
def cummax(input: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    """The largest value so far along `dim`, and its latest position."""
    return running_extreme(input, dim, True)


@primitive(
    forms="function method out", returns=("values", "indices"), grads={"input": grad_of_chosen}, refuses_cast=True
)
def cummin(input: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    """The smallest value so far along `dim`, and its latest position."""
    return running_extreme(input, dim, False)
