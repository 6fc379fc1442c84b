"""Losses that ask one score or distance to beat another by a margin."""

from __future__ import annotations

from rushlight.declare import Any, Tensor, composite, int64, ops
from rushlight.operators.losses import chosen_reduction, reduced


def _check_same_rank(*tensors: Tensor) -> None:
    if any(tensor.ndim != tensors[0].ndim for tensor in tensors):
        shapes = ", ".join(str(list(tensor.shape)) for tensor in tensors)
        raise RuntimeError(f"expected tensors with the same number of dimensions, got shapes {shapes}")


@composite(forms="functional", autocast="float32")
def margin_ranking_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """How far `input1` is from leading `input2` by `margin` where `target` is 1, or trailing it where that is -1."""
    _check_same_rank(input1, input2, target)
    return reduced((-target * (input1 - input2) + float(margin)).clamp(min=0), reduction, size_average, reduce)


@composite(forms="functional", autocast="float32")
def hinge_embedding_loss(
    input: Tensor,
    target: Tensor,
    margin: float = 1.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The distance `input` where `target` is 1, and its shortfall from `margin` where that is -1."""
    losses = ops.where(target != -1, input, 0) + ops.where(target != 1, (margin - input).clamp(min=0), 0)
    return reduced(losses, reduction, size_average, reduce)


@composite(forms="functional", autocast="float32")
def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """One minus the cosine between two vectors where `target` is 1, and its excess over `margin` where that is -1."""
    if target.ndim > 1 or input1.ndim != target.ndim + 1 or input2.ndim != target.ndim + 1:
        raise RuntimeError(
            "expected two vectors and one target, or a batch of those, "
            f"got shapes {list(input1.shape)}, {list(input2.shape)} and {list(target.shape)}"
        )
    squares1, squares2 = ((vectors * vectors).sum(-1) + 1e-12 for vectors in (input1, input2))
    cosine = (input1 * input2).sum(-1) / (squares1.sqrt() * squares2.sqrt())
    losses = ops.where(target == 1, 1 - cosine, 0) + ops.where(target == -1, (cosine - margin).clamp(min=0), 0)
    return reduced(losses, reduction, size_average, reduce)


@composite(forms="functional", autocast="float32")
def soft_margin_loss(
    input: Tensor, target: Tensor, size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean"
) -> Tensor:
    """The logistic loss of scores against targets of 1 and -1."""
    losses = -ops.logsigmoid(input * target.expand(input.shape))
    return reduced(losses.to(input.dtype), reduction, size_average, reduce)


@composite(forms="functional", autocast_cuda="float32")
def multilabel_soft_margin_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The binary cross-entropy of logits against targets of 1 and 0, averaged over the last dimension."""
    losses = ops.logit_entropy(input, target, 1)
    if weight is not None:
        losses = losses * weight
    return reduced(losses.mean(-1), reduction, size_average, reduce)


def _score_rows(input: Tensor) -> Tensor:
    """The scores of one sample or of a batch, as a matrix."""
    if input.ndim > 2 or input.shape[-1:] == (0,):
        raise RuntimeError(f"expected a vector or matrix of scores for at least one class, got {list(input.shape)}")
    return input if input.ndim == 2 else input.reshape(1, -1)


def _check_class_numbers(target: Tensor) -> None:
    if target.dtype is not int64:
        raise RuntimeError(f"expected a target of class numbers, of dtype int64, got {target.dtype}")


@composite(forms="functional", autocast="float32")
def multi_margin_loss(
    input: Tensor,
    target: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """How far the target class is from leading each other one by `margin`, to the power `p`, over the class count."""
    reduction = chosen_reduction(reduction, size_average, reduce)
    if p not in (1, 2):
        raise ValueError(f"expected p to be 1 or 2, got {p}")
    if weight is not None and weight.ndim != 1:
        raise ValueError(f"expected a vector of weights, got shape {list(weight.shape)}")
    scores = _score_rows(input)
    batch, classes = scores.shape
    if target.ndim > 1 or target.numel() != batch:
        raise RuntimeError(f"expected a target for each of {batch} samples, got shape {list(target.shape)}")
    if weight is not None and weight.numel() != classes:
        raise RuntimeError(f"expected a weight for each of the {classes} classes, got {weight.numel()}")
    _check_class_numbers(target)
    column = target.reshape(batch, 1)
    shortfalls = (margin - scores.gather(1, column) + scores).relu().scatter(1, column, 0)
    losses = (shortfalls if p == 1 else shortfalls.square()).mean(1).reshape(target.shape)
    return reduced(losses if weight is None else losses * weight[target], reduction)


@composite(forms="functional", autocast="float32")
def multilabel_margin_loss(
    input: Tensor, target: Tensor, size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean"
) -> Tensor:
    """How far each target class is from leading each other class by 1, over the class count.

    A sample's target lists its classes, and ends at the first -1.
    """
    reduction = chosen_reduction(reduction, size_average, reduce)
    scores = _score_rows(input)
    batch, classes = scores.shape
    if (target.shape or (1,)) != (input.shape or (1,)):
        raise RuntimeError(f"expected a target of the input's shape {list(input.shape)}, got {list(target.shape)}")
    _check_class_numbers(target)
    labels = target.reshape(batch, classes)
    listed = (labels < 0).cumsum(1) == 0
    longest = classes
    if batch and not labels.is_meta:
        if labels.min() < -1 or labels.max() >= classes:
            raise RuntimeError(f"expected targets from -1 to {classes - 1}")
        longest = int(listed.sum(1).max())
    labels, listed = labels[:, :longest].clamp(min=0), listed[:, :longest]
    others = labels.new_zeros(batch, classes).scatter_add_(1, labels, listed.long()) == 0
    shortfalls = (1 - scores.gather(1, labels).unsqueeze(2) + scores.unsqueeze(1)).relu()
    losses = ops.where(listed.unsqueeze(2) & others.unsqueeze(1), shortfalls, 0).sum((1, 2)) / classes
    return reduced(losses.reshape(input.shape[:-1]), reduction)


@composite(forms="functional")
def triplet_margin_with_distance_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    *,
    distance_function: Any = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
) -> Tensor:
    """How far `positive` is from being nearer to `anchor`, by `margin`, than `negative` is.

    With `swap`, the negative's distance is to whichever of the other two is nearer.
    """
    if not margin > 0:
        raise ValueError(f"expected a positive margin, got {margin}")
    _check_same_rank(anchor, positive, negative)
    distance = ops.pairwise_distance if distance_function is None else distance_function
    near, far = distance(anchor, positive), distance(anchor, negative)
    if swap:
        far = ops.minimum(far, distance(positive, negative))
    return reduced((margin + near - far).clamp(min=0), reduction)


@composite(forms="functional", autocast="float32")
def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`triplet_margin_with_distance_loss` for the `p`-norm distance."""
    return ops.triplet_margin_with_distance_loss(
        anchor,
        positive,
        negative,
        distance_function=lambda x1, x2: ops.pairwise_distance(x1, x2, p, eps),
        margin=margin,
        swap=swap,
        reduction=chosen_reduction(reduction, size_average, reduce),
    )
