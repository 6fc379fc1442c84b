"""A softmax over very many classes that spends little on the rare ones."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import rushlight
from rushlight import Tensor
from rushlight.nn.modules.container import ModuleList, Sequential
from rushlight.nn.modules.linear import Linear
from rushlight.nn.modules.module import Module

__all__ = ["AdaptiveLogSoftmaxWithLoss"]


class _ASMoutput(NamedTuple):
    output: Tensor
    loss: Tensor


class AdaptiveLogSoftmaxWithLoss(Module):
    """The adaptive softmax of Grave and others, for classes numbered from the commonest on.

    The head scores the classes below the first of `cutoffs`, and one cluster for each later range. A cluster is scored
    through a bottleneck `div_value` times narrower than the one before, and only for the samples that belong to it.
    """

    def __init__(
        self,
        in_features: int,
        n_classes: int,
        cutoffs: Sequence[int],
        div_value: float = 4.0,
        head_bias: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.cutoffs = [*cutoffs, n_classes]
        if len(cutoffs) == 0 or any(low >= high or high % 1 for low, high in pairwise([0, *self.cutoffs])):
            raise ValueError(f"cutoffs must be rising integers between 0 and {n_classes}, got {list(cutoffs)}")
        self.in_features, self.n_classes, self.div_value, self.head_bias = in_features, n_classes, div_value, head_bias
        self.shortlist_size, self.n_clusters, self.head_size = cutoffs[0], len(cutoffs), cutoffs[0] + len(cutoffs)
        self.head = Linear(in_features, self.head_size, head_bias, device, dtype)
        self.tail = ModuleList()
        for depth, (low, high) in enumerate(pairwise(self.cutoffs), start=1):
            sizes = in_features, int(in_features // div_value**depth), high - low
            self.tail.append(Sequential(*(Linear(m, n, False, device, dtype) for m, n in pairwise(sizes))))

    def reset_parameters(self) -> None:
        """Draw new starting values."""
        for layer in self.modules():
            if isinstance(layer, Linear):
                layer.reset_parameters()

    def forward(self, input_: Tensor, target_: Tensor) -> _ASMoutput:
        """The log-probability of each target, and minus their mean."""
        if target_.ndim > 1 or input_.shape[:-1] != target_.shape:
            raise RuntimeError(f"expected a class for each vector, got {list(target_.shape)} for {list(input_.shape)}")
        vectors, classes = input_.reshape(-1, input_.shape[-1]), target_.reshape(-1, 1)
        if ((classes < 0) | (classes >= self.n_classes)).any():
            raise RuntimeError(
                f"classes must be below {self.n_classes}, got {int(classes.min())} to {int(classes.max())}"
            )
        in_head, within = classes.clone(), vectors.new_zeros(classes.shape)
        for number, (low, high) in enumerate(pairwise(self.cutoffs)):
            rows = ((classes >= low) & (classes < high)).nonzero()[:, 0]
            if len(rows):
                in_head[rows] = self.shortlist_size + number
                within[rows] = self.tail[number](vectors[rows]).log_softmax(1).gather(1, classes[rows] - low)
        chosen = (self.head(vectors).log_softmax(1).gather(1, in_head) + within).reshape(target_.shape)
        return _ASMoutput(chosen, -chosen.mean())

    def log_prob(self, input: Tensor) -> Tensor:
        """The log-probability of every class."""
        common, *clusters = self.head(input).log_softmax(-1).split([self.shortlist_size] + [1] * self.n_clusters, -1)
        rare = [cluster + layer(input).log_softmax(-1) for cluster, layer in zip(clusters, self.tail, strict=True)]
        return rushlight.cat([common, *rare], -1)

    def predict(self, input: Tensor) -> Tensor:
        """The likeliest class of each row. Clusters are scored only where the head favours one."""
        best = self.head(input).argmax(-1)
        unsure = best >= self.shortlist_size
        if unsure.any():
            best[unsure] = self.log_prob(input[unsure]).argmax(-1)
        return best
