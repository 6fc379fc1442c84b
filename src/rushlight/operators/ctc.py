"""Connectionist temporal classification: the loss of a sequence of labels whose timing is unknown.

An alignment walks through states, which are the labels with a blank before, between and after them. At each step it
stays, moves on by one, or skips the blank between two different labels.
"""

from __future__ import annotations

import math

from rushlight._core import is_differentiated
from rushlight.declare import Any, Tensor, composite, float32, float64, int64, ops
from rushlight.operators.losses import chosen_reduction, reduced

# The logarithm of a probability of zero. It is finite, so that derivatives through impossible states are not NaN.
_NEVER = -1e30


def _lengths(name: str, lengths: Any, batch: int, most: int) -> list[int]:
    values = (lengths if isinstance(lengths, Tensor) else ops.tensor(lengths, device="cpu")).flatten().tolist()
    if len(values) != batch or not all(isinstance(value, int) and 0 <= value <= most for value in values):
        raise RuntimeError(f"expected {name} to be {batch} integers from 0 to {most}, got {values}")
    return values


def _states(targets: Tensor, lengths: list[int], blank: int) -> Tensor:
    """The class of each state of each sample, padded with blanks. `targets` is padded rows, or those joined."""
    longest = max(lengths, default=0)
    states = targets.new_full((len(lengths), 2 * longest + 1), blank)
    if targets.ndim == 1 and targets.numel() == sum(lengths):
        rows = targets.split(lengths)
    elif targets.ndim == 2 and targets.shape[0] == len(lengths):
        rows = targets.unbind(0)
    else:
        raise RuntimeError(
            f"expected targets in {len(lengths)} rows or a vector of {sum(lengths)}, got shape {list(targets.shape)}"
        )
    for sample, length in enumerate(lengths):
        states[sample, 1 : 2 * length : 2] = rows[sample][:length]
    return states


def _arrivals(emissions: Tensor, states: Tensor) -> Tensor:
    """For each number of steps, from none to all, the log-probability of being about to enter each state."""
    batch, count = states.shape
    skips = emissions.new_full((batch, count), _NEVER)
    skips[:, 2:].masked_fill_(states[:, 2:] != states[:, :-2], 0)
    start, wall = emissions.new_full((batch, count), _NEVER), emissions.new_full((batch, 2), _NEVER)
    start[:, :2] = 0
    arrivals = [start]
    for emission in emissions.unbind(0):
        here = ops.cat([wall, arrivals[-1] + emission], 1)
        arrivals.append(ops.logaddexp(ops.logaddexp(here[:, 2:], here[:, 1:-1]), here[:, :-2] + skips))
    return ops.stack(arrivals)


@composite(forms="functional", autocast="float32")
def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Any,
    target_lengths: Any,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """Minus the log-probability of `targets` over all their alignments with `log_probs`, `[steps, batch, classes]`.

    The mean first divides each loss by its target's length. `zero_infinity` drops targets that cannot be aligned.
    As in PyTorch, the gradient is the one that is right for the logits under a `log_softmax`.
    """
    reduction = chosen_reduction(reduction)
    if log_probs.ndim == 2:
        loss = ops.ctc_loss(
            log_probs.unsqueeze(1), targets, input_lengths, target_lengths, blank, reduction, zero_infinity
        )
        return loss.reshape(())
    if log_probs.ndim != 3 or not log_probs.numel():
        raise RuntimeError(f"expected non-empty log_probs of 2 or 3 dimensions, got shape {list(log_probs.shape)}")
    if log_probs.dtype is not float32 and log_probs.dtype is not float64:
        raise NotImplementedError(f"expected log_probs of dtype float32 or float64, got {log_probs.dtype}")
    steps, batch, classes = log_probs.shape
    if not 0 <= blank < classes:
        raise RuntimeError(f"expected a blank among the {classes} classes, got {blank}")
    device = log_probs.device
    label_counts = _lengths("target_lengths", target_lengths, batch, targets.size(-1))
    durations = ops.tensor(_lengths("input_lengths", input_lengths, batch, steps), device=device)
    states = _states(targets.to(device, int64), label_counts, blank)
    lengths = ops.tensor(label_counts, device=device)

    padding = ops.arange(steps, device=device).unsqueeze(1) >= durations
    log_probs = log_probs.masked_fill(padding.unsqueeze(2), _NEVER)
    emissions = log_probs.gather(2, states.expand(steps, -1, -1)).clamp(min=_NEVER)
    losses = -_arrivals(emissions, states)[durations, ops.arange(batch, device=device), 2 * lengths]
    if is_differentiated(losses):
        # This adds nothing to the loss, and to the gradient the part that `log_softmax` would add.
        mass = log_probs.exp().sum((0, 2))
        losses = losses + (mass - mass.detach())
    impossible = losses > -_NEVER / 2
    if zero_infinity:
        losses = losses.masked_fill(impossible, 0)
    else:
        losses = losses * ops.ones_like(losses).masked_fill(impossible, math.inf)
    return reduced(losses / lengths.clamp(min=1) if reduction == "mean" else losses, reduction)
