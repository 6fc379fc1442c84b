"""Ways to fill a tensor with starting values, in place and unseen by autograd.

Each draws what PyTorch's draws, so the same seed gives the same weights. Loaders replace these functions while they
build a model, so layers look them up at each use, and they do not call one another.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import rushlight
from rushlight import Tensor, no_grad

_GAINS = {
    **dict.fromkeys(["linear", "sigmoid"], 1),
    **{f"conv{kind}{dims}d": 1 for kind in ("", "_transpose") for dims in "123"},
    "tanh": 5 / 3,
    "relu": math.sqrt(2),
    "selu": 3 / 4,
}


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor that keeps the variance steady through `nonlinearity`. `param` is a leaky ReLU's slope."""
    if nonlinearity in _GAINS:
        return _GAINS[nonlinearity]
    if nonlinearity != "leaky_relu":
        raise ValueError(f"nonlinearity must be one of {[*_GAINS, 'leaky_relu']}, got {nonlinearity!r}")
    slope = 0.01 if param is None else param
    if isinstance(slope, bool) or not isinstance(slope, int | float):
        raise ValueError(f"the slope must be a number, got {slope!r}")
    return math.sqrt(2 / (1 + slope**2))


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    if tensor.ndim < 2:
        raise ValueError(f"a weight needs at least 2 dimensions to have fans, got shape {list(tensor.shape)}")
    outputs, inputs, *window = tensor.shape
    return inputs * math.prod(window), outputs * math.prod(window)


def _calculate_correct_fan(tensor: Tensor, mode: str) -> int:
    if mode.lower() not in ("fan_in", "fan_out"):
        raise ValueError(f"mode must be 'fan_in' or 'fan_out', got {mode!r}")
    return _calculate_fan_in_and_fan_out(tensor)[mode.lower() == "fan_out"]


def _no_grad_uniform_(tensor: Tensor, a: float, b: float, generator: rushlight.Generator | None = None) -> Tensor:
    with no_grad():
        return tensor.uniform_(a, b, generator=generator)


def _no_grad_normal_(tensor: Tensor, mean: float, std: float, generator: rushlight.Generator | None = None) -> Tensor:
    with no_grad():
        return tensor.normal_(mean, std, generator=generator)


def _no_grad_fill_(tensor: Tensor, val: float) -> Tensor:
    with no_grad():
        return tensor.fill_(val)


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: rushlight.Generator | None = None) -> Tensor:
    """Draw evenly from `a` to `b`."""
    return _no_grad_uniform_(tensor, a, b, generator)


def normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: rushlight.Generator | None = None
) -> Tensor:
    """Draw from a normal distribution."""
    return _no_grad_normal_(tensor, mean, std, generator)


def constant_(tensor: Tensor, val: float) -> Tensor:
    """Set every element to `val`."""
    return _no_grad_fill_(tensor, val)


def ones_(tensor: Tensor) -> Tensor:
    """Set every element to one."""
    return _no_grad_fill_(tensor, 1)


def zeros_(tensor: Tensor) -> Tensor:
    """Set every element to zero."""
    return _no_grad_fill_(tensor, 0)


def _until_accepted(propose: Callable[[], tuple[Tensor, Tensor]]) -> Tensor:
    """Rejection sampling. `propose` gives a whole tensor of candidates, and a mask of those that are refused."""
    values, refused = propose()
    while refused.any():
        candidates, refused_again = propose()
        values = candidates.where(refused, values)
        refused &= refused_again
    return values


def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: rushlight.Generator | None = None,
) -> Tensor:
    """Draw from the part of a normal distribution that lies between `a` and `b`."""
    if not (a <= b and std > 0):
        raise ValueError(f"expected a <= b and std > 0, got a={a}, b={b}, std={std}")
    if tensor.is_meta:
        return tensor
    nearest = (min(max(mean, a), b) - mean) / std

    def from_normal() -> tuple[Tensor, Tensor]:
        values = rushlight.empty_like(tensor).normal_(mean, std, generator=generator)
        return values, (values < a) | (values > b)

    def from_uniform() -> tuple[Tensor, Tensor]:
        values = rushlight.empty_like(tensor).uniform_(a, b, generator=generator)
        log_odds = (nearest**2 - ((values - mean) / std) ** 2) / 2
        return values, rushlight.empty_like(tensor).uniform_(generator=generator).log() > log_odds

    # Normal candidates are wasted on an interval that holds little of the distribution.
    mass = (math.erf((b - mean) / std / math.sqrt(2)) - math.erf((a - mean) / std / math.sqrt(2))) / 2
    with no_grad():
        return tensor.copy_(_until_accepted(from_normal if mass > 0.3 else from_uniform))


def _require_dimensions(tensor: Tensor, *allowed: int) -> None:
    if tensor.ndim not in allowed:
        raise ValueError(f"expected {' or '.join(map(str, allowed))} dimensions, got shape {list(tensor.shape)}")


def eye_(tensor: Tensor) -> Tensor:
    """Make a matrix the identity, so that a linear layer passes on as many inputs as it can."""
    _require_dimensions(tensor, 2)
    with no_grad():
        tensor.zero_().diagonal().fill_(1)
    return tensor


def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """Make a convolution's weight pass on as many channels as it can, within each group."""
    _require_dimensions(tensor, 3, 4, 5)
    if tensor.shape[0] % groups:
        raise ValueError(f"{tensor.shape[0]} output channels cannot be split into {groups} groups")
    with no_grad():
        centre = tensor.zero_()[(..., *(size // 2 for size in tensor.shape[2:]))]
        centre.unflatten(0, (groups, -1)).diagonal(0, 1, 2).fill_(1)
    return tensor


def _xavier_std(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / (sum(_calculate_fan_in_and_fan_out(tensor)) or 1))


def xavier_uniform_(tensor: Tensor, gain: float = 1.0, generator: rushlight.Generator | None = None) -> Tensor:
    """Draw evenly, with the variance of Glorot and Bengio: `gain**2` over the mean of the two fans."""
    bound = math.sqrt(3) * _xavier_std(tensor, gain)
    return _no_grad_uniform_(tensor, -bound, bound, generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: rushlight.Generator | None = None) -> Tensor:
    """As `xavier_uniform_`, from a normal distribution."""
    return _no_grad_normal_(tensor, 0.0, _xavier_std(tensor, gain), generator)


def _kaiming_std(tensor: Tensor, slope: float, mode: str, nonlinearity: str) -> float:
    return calculate_gain(nonlinearity, slope) / math.sqrt(_calculate_correct_fan(tensor, mode) or 1)


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: rushlight.Generator | None = None,
) -> Tensor:
    """Draw evenly, with the variance of He and others: the squared gain over one fan. `a` is the leaky slope."""
    bound = math.sqrt(3) * _kaiming_std(tensor, a, mode, nonlinearity)
    return _no_grad_uniform_(tensor, -bound, bound, generator)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: rushlight.Generator | None = None,
) -> Tensor:
    """As `kaiming_uniform_`, from a normal distribution."""
    return _no_grad_normal_(tensor, 0.0, _kaiming_std(tensor, a, mode, nonlinearity), generator)


def orthogonal_(tensor: Tensor, gain: float = 1, generator: rushlight.Generator | None = None) -> Tensor:
    """Draw a matrix whose rows or columns, whichever are fewer, are orthogonal. Later dimensions count as columns."""
    from rushlight.nn.utils._orthogonal import orthonormal_columns

    _calculate_fan_in_and_fan_out(tensor)
    if tensor.is_meta or tensor.numel() == 0:
        return tensor
    draws = tensor.new_empty(tensor.shape).normal_(generator=generator).flatten(1)
    wide = draws.shape[0] < draws.shape[1]
    matrix = orthonormal_columns(draws.T).T if wide else orthonormal_columns(draws)
    with no_grad():
        return tensor.copy_(gain * matrix.reshape(tensor.shape))


def sparse_(tensor: Tensor, sparsity: float, std: float = 0.01, generator: rushlight.Generator | None = None) -> Tensor:
    """Draw a normal matrix, and then zero the fraction `sparsity` of each column."""
    _require_dimensions(tensor, 2)
    if tensor.is_meta:
        return tensor
    rows = tensor.shape[0]
    for column in _no_grad_normal_(tensor, 0.0, std, generator).detach().unbind(1):
        column[rushlight.randperm(rows, generator=generator)[: math.ceil(sparsity * rows)]] = 0
    return tensor


# The spellings from before in-place functions ended in an underscore.
uniform, normal, constant, eye, dirac = uniform_, normal_, constant_, eye_, dirac_
xavier_uniform, xavier_normal, orthogonal, sparse = xavier_uniform_, xavier_normal_, orthogonal_, sparse_
kaiming_uniform, kaiming_normal = kaiming_uniform_, kaiming_normal_
