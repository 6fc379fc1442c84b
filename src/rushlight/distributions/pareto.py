"""Power laws."""

from __future__ import annotations

from operator import attrgetter

from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.exponential import Exponential
from rushlight.distributions.transformed_distribution import TransformedDistribution
from rushlight.distributions.transforms import AffineTransform, ExpTransform
from rushlight.distributions.utils import broadcast_all


class Pareto(TransformedDistribution):
    """Numbers from `scale` on, which exceed `x` with the probability `(scale / x) ** alpha`."""

    arg_constraints = dict.fromkeys(("alpha", "scale"), constraints.positive)
    support = constraints.dependent_property(
        lambda self: constraints.greater_than_eq(self.scale), is_discrete=False, event_dim=0
    )
    mean = property(lambda self: self.scale * self.alpha / (self.alpha - 1).clamp(min=0))
    mode = property(attrgetter("scale"))
    variance = property(lambda self: self.mean.square() / (self.alpha * (self.alpha - 2).clamp(min=0)))

    def __init__(self, scale: Tensor | float, alpha: Tensor | float, validate_args: bool | None = None) -> None:
        self.scale, self.alpha = broadcast_all(scale, alpha)
        super().__init__(
            Exponential(self.alpha, False), [ExpTransform(), AffineTransform(0, self.scale)], validate_args
        )

    def entropy(self) -> Tensor:
        return (self.scale / self.alpha).log() + 1 + 1 / self.alpha
