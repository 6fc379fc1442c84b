"""Probability distributions, whose samples and densities are tensors."""

from rushlight.distributions import constraints
from rushlight.distributions.bernoulli import Bernoulli
from rushlight.distributions.categorical import Categorical
from rushlight.distributions.dirichlet import Beta, Dirichlet
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.multivariate_normal import MultivariateNormal
from rushlight.distributions.normal import Normal
