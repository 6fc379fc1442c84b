"""The losses of a classifier that gives each class a probability."""

from __future__ import annotations

from rushlight._core import is_differentiated
from rushlight.declare import Tensor, composite, float32, int64, kernels, ops, output, primitive, uint8
from rushlight.operators.losses import chosen_reduction, reduced


def labels_of(
    scores: Tensor, target: Tensor, weight: Tensor | None, ignore_index: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Classes that are safe to gather scores with, which targets are ignored, and the weight of each target."""
    ignored = target.long() == ignore_index
    classes = target.long().masked_fill(ignored, 0)
    weights = scores.new_ones(target.shape) if weight is None else weight[classes]
    return classes.unsqueeze(1), ignored, weights.masked_fill(ignored, 0)


def _plain_class_loss(
    scores: Tensor, target: Tensor, weight: Tensor | None, ignore_index: int, logits: bool, reduction: str
) -> Tensor:
    classes, ignored, weights = labels_of(scores, target, weight, ignore_index)
    picked = (scores.log_softmax(1) if logits else scores).gather(1, classes).squeeze(1)
    losses = (-picked * weights).masked_fill(ignored, 0)
    return losses.sum() / weights.sum() if reduction == "mean" else reduced(losses, reduction)


def _plain_class_loss_backward(
    grad: Tensor, scores: Tensor, target: Tensor, weight: Tensor | None, ignore_index: int, logits: bool, reduction: str
) -> Tensor:
    classes, ignored, weights = labels_of(scores, target, weight, ignore_index)
    if reduction == "mean":
        weights = (weights / weights.sum()).masked_fill(ignored, 0)
    scale = (grad * weights).unsqueeze(1)
    spread = scores.softmax(1) * scale if logits else ops.zeros_like(scores)
    return spread.scatter_add(1, classes, -scale).masked_fill(ignored.unsqueeze(1), 0)


@primitive(forms="", decomposition=_plain_class_loss_backward)
def class_loss_backward(
    grad: Tensor, scores: Tensor, target: Tensor, weight: Tensor | None, ignore_index: int, logits: bool, reduction: str
) -> Tensor:
    """The gradient of the scores."""
    out = output(scores.shape, scores.dtype, scores)
    kernels.class_loss_backward(out, grad, scores, target, weight, ignore_index, logits, reduction == "mean")
    return out


@primitive(
    forms="",
    node="NllLossBackward0",
    grads={
        "scores": lambda grad, scores, target, weight, ignore_index, logits, reduction: ops.class_loss_backward(
            grad, scores, target, weight, ignore_index, logits, reduction
        )
    },
    decomposition=_plain_class_loss,
)
def class_loss(
    scores: Tensor, target: Tensor, weight: Tensor | None, ignore_index: int, logits: bool, reduction: str
) -> Tensor:
    """Minus the log-probability of each target. Dimension 1 holds log-probabilities, or else `logits`."""
    out = output(target.shape if reduction == "none" else (), scores.dtype, scores)
    kernels.class_loss(out, scores, target, weight, ignore_index, logits, reduction == "mean")
    return out


def _check_class_weight(weight: Tensor, classes: int) -> None:
    if weight.shape != (classes,):
        raise RuntimeError(f"expected a weight for each of the {classes} classes, got shape {list(weight.shape)}")


def check_target(input: Tensor, target: Tensor, weight: Tensor | None) -> None:
    """Check a batch of scores against a target of class numbers."""
    if input.ndim != 2 or target.ndim != 1 or target.numel() != input.size(0):
        if not input.ndim:
            raise ValueError("expected an input with a dimension of classes, got a 0-dimensional one")
        batch, _, *extra = input.shape
        if list(target.shape) != [batch, *extra]:
            kind = RuntimeError if target.shape[:1] == (batch,) else ValueError
            raise kind(
                f"expected a target of shape {[batch, *extra]} for an input of shape {list(input.shape)}, "
                f"got {list(target.shape)}"
            )
    if target.dtype is not int64 and target.dtype is not uint8:
        raise RuntimeError(f"expected a target of class numbers, of dtype int64, got {target.dtype}")
    if not input.is_floating_point():
        raise NotImplementedError(f"expected a floating-point input, got {input.dtype}")
    if weight is not None:
        _check_class_weight(weight, input.shape[1])
        if weight.dtype is not input.dtype:
            raise RuntimeError(f"expected a weight of the input's dtype {input.dtype}, got {weight.dtype}")
        if is_differentiated(weight):
            raise RuntimeError("expected class weights that do not require a gradient")


def _loss_of_classes(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None,
    ignore_index: int,
    logits: bool,
    reduction: str,
    smoothing: float,
) -> Tensor:
    if input.ndim == 1:
        if target.numel() != 1:
            raise ValueError(f"expected one target for an input without a batch, got shape {list(target.shape)}")
        batch = input.unsqueeze(0), target.reshape(1)
        return _loss_of_classes(*batch, weight, ignore_index, logits, reduction, smoothing).sum()
    check_target(input, target, weight)
    if smoothing:
        return _smoothed_cross_entropy(input, target, weight, ignore_index, reduction, smoothing)
    return ops.class_loss(input, target, weight, ignore_index, logits, reduction)


@composite(forms="functional", autocast="float32")
def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Minus the log-probability that `input` gives to each class in `target`. Classes lie along dimension 1.

    Each loss is scaled by its class's `weight`, and the mean is the weighted one over targets that are not ignored.
    """
    reduction = chosen_reduction(reduction, size_average, reduce)
    return _loss_of_classes(input, target, weight, ignore_index, False, reduction, 0.0)


def _soft_cross_entropy(input: Tensor, target: Tensor, weight: Tensor | None, smoothing: float) -> Tensor:
    """The losses against a target of probabilities."""
    if not target.is_floating_point():
        raise RuntimeError(f"expected a target of the input's shape to hold probabilities, got dtype {target.dtype}")
    dim = 1 if input.ndim > 1 else 0
    classes = input.size(dim)
    if smoothing and classes:
        target = target * (1 - smoothing) + smoothing / classes
    if weight is not None:
        _check_class_weight(weight, classes)
        target = target * weight.reshape(classes, *[1] * (input.ndim - 2))
    return -(input.log_softmax(dim) * target).sum(dim)


def _smoothed_cross_entropy(
    scores: Tensor, target: Tensor, weight: Tensor | None, ignore_index: int, reduction: str, smoothing: float
) -> Tensor:
    """The loss when the share `smoothing` of each target is spread over all classes."""
    log_probabilities = scores.log_softmax(1, dtype=float32 if scores.element_size() == 2 else None)
    if weight is not None:
        weight = weight.to(log_probabilities.dtype)
    exact = ops.class_loss(log_probabilities, target, weight, ignore_index, False, reduction)
    _, ignored, weights = labels_of(log_probabilities, target, weight, ignore_index)
    if weight is not None:
        log_probabilities = log_probabilities * weight.reshape(-1, *[1] * (scores.ndim - 2))
    uniform = -log_probabilities.mean(1).masked_fill(ignored, 0)
    uniform = uniform.sum() / weights.sum() if reduction == "mean" else reduced(uniform, reduction)
    return ((1 - smoothing) * exact + smoothing * uniform).to(scores.dtype)


@composite(forms="functional", autocast="float32")
def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """`nll_loss` of `log_softmax(input)`. The target holds class numbers or, in the input's shape, probabilities.

    `label_smoothing` is the share of each target that is spread evenly over all classes.
    """
    reduction = chosen_reduction(reduction, size_average, reduce)
    if label_smoothing and not 0 < label_smoothing <= 1:
        raise RuntimeError(f"expected a label_smoothing between 0 and 1, got {label_smoothing}")
    if target.ndim == input.ndim and target.shape == input.shape:
        if ignore_index >= 0:
            raise RuntimeError("ignore_index needs a target of class numbers, not of probabilities")
        return reduced(_soft_cross_entropy(input, target, weight, label_smoothing), reduction)
    return _loss_of_classes(input, target, weight, ignore_index, True, reduction, label_smoothing)
