"""One table of every family, from which the comparisons with PyTorch and with SciPy both run."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats


class Family(NamedTuple):
    """`make(d, a, b)` gets the package and two positive tensors of shape (2, 3); `scipy(a, b)` gets their arrays."""

    make: Any
    scipy: Any = None
    # Facts that are not compared with PyTorch's. Say why beside it.
    unlike: tuple = ()


def covariance(x):
    return x.mT @ x + x.new_ones(3).diag()


def chance(x):
    return x / (1 + x)


DRAWS = ("sample", "rsample", "expanded sample")
A = np.array([[0.6, 1.7, 5.2], [2.4, 0.8, 12.0]])
B = np.array([[1.3, 0.7, 4.6], [3.1, 0.5, 2.2]])

# The families of single numbers.
SCALAR = {
    "Bernoulli": Family(lambda d, a, b: d.Bernoulli(chance(a)), lambda a, b: stats.bernoulli(chance(a))),
    "Bernoulli of logits": Family(lambda d, a, b: d.Bernoulli(logits=a - b)),
    "Beta": Family(lambda d, a, b: d.Beta(a, b), stats.beta),
    "Binomial": Family(lambda d, a, b: d.Binomial(40, chance(a)), lambda a, b: stats.binom(40, chance(a))),
    "Binomial of logits": Family(lambda d, a, b: d.Binomial(a.new_tensor([1, 4, 9]), logits=a - b)),
    "Cauchy": Family(lambda d, a, b: d.Cauchy(a, b), stats.cauchy),
    "Chi2": Family(lambda d, a, b: d.Chi2(a), lambda a, b: stats.chi2(a)),
    "ContinuousBernoulli": Family(
        lambda d, a, b: d.ContinuousBernoulli(chance(a) / 2),
        lambda a, b: stats.truncexpon(rate := -special.logit(chance(a) / 2), scale=1 / rate),
    ),
    "ContinuousBernoulli of logits": Family(lambda d, a, b: d.ContinuousBernoulli(logits=a - b)),
    "Exponential": Family(lambda d, a, b: d.Exponential(a), lambda a, b: stats.expon(scale=1 / a)),
    "FisherSnedecor": Family(lambda d, a, b: d.FisherSnedecor(a, 2 * b), lambda a, b: stats.f(a, 2 * b)),
    "Gamma": Family(lambda d, a, b: d.Gamma(a, b), lambda a, b: stats.gamma(a, scale=1 / b)),
    "GeneralizedPareto": Family(
        lambda d, a, b: d.GeneralizedPareto(a, b, b / 3 - 0.4), lambda a, b: stats.genpareto(b / 3 - 0.4, a, b)
    ),
    "Geometric": Family(lambda d, a, b: d.Geometric(chance(b)), lambda a, b: stats.geom(chance(b), -1)),
    "Gumbel": Family(lambda d, a, b: d.Gumbel(a, b), stats.gumbel_r),
    "HalfCauchy": Family(lambda d, a, b: d.HalfCauchy(a), lambda a, b: stats.halfcauchy(0, a)),
    "HalfNormal": Family(lambda d, a, b: d.HalfNormal(a), lambda a, b: stats.halfnorm(0, a)),
    "InverseGamma": Family(lambda d, a, b: d.InverseGamma(a, b), lambda a, b: stats.invgamma(a, scale=b)),
    "Kumaraswamy": Family(lambda d, a, b: d.Kumaraswamy(a, b), unlike=("mode",)),  # which is NaN there
    "Laplace": Family(lambda d, a, b: d.Laplace(a, b), stats.laplace),
    "LogNormal": Family(lambda d, a, b: d.LogNormal(a, b), lambda a, b: stats.lognorm(b, scale=np.exp(a))),
    "NegativeBinomial": Family(
        lambda d, a, b: d.NegativeBinomial(a, chance(b)), lambda a, b: stats.nbinom(a, 1 - chance(b))
    ),
    "Normal": Family(lambda d, a, b: d.Normal(a, b), stats.norm),
    "Normal of a number": Family(lambda d, a, b: d.Normal(a, 2)),
    "Pareto": Family(lambda d, a, b: d.Pareto(a, b), lambda a, b: stats.pareto(b, scale=a)),
    "Poisson": Family(lambda d, a, b: d.Poisson(a * b), lambda a, b: stats.poisson(a * b)),
    "RelaxedBernoulli": Family(lambda d, a, b: d.RelaxedBernoulli(b[0, 0], chance(a))),
    "StudentT": Family(lambda d, a, b: d.StudentT(a, b, 2), lambda a, b: stats.t(a, b, 2)),
    "Uniform": Family(
        lambda d, a, b: d.Uniform(chance(a) / 2, chance(a) / 2 + b / 7),
        lambda a, b: stats.uniform(chance(a) / 2, b / 7),
    ),
    "VonMises": Family(lambda d, a, b: d.VonMises(0, b), lambda a, b: stats.vonmises(b)),
    # Below a concentration of 1, PyTorch's mode is not 0.
    "Weibull": Family(lambda d, a, b: d.Weibull(a, b), lambda a, b: stats.weibull_min(b, scale=a), ("mode",)),
}

FAMILIES = (
    SCALAR
    | {
        "Categorical": Family(lambda d, a, b: d.Categorical(a)),
        "Categorical of logits": Family(lambda d, a, b: d.Categorical(logits=a.masked_fill(a < 1, -np.inf))),
        "Dirichlet": Family(lambda d, a, b: d.Dirichlet(a)),
        "Independent": Family(lambda d, a, b: d.Independent(d.Normal(a, b), 1)),
        "LKJCholesky": Family(lambda d, a, b: d.LKJCholesky(4, a[0]), unlike=DRAWS),  # PyTorch's miss their own density
        "LogisticNormal": Family(lambda d, a, b: d.LogisticNormal(a / 9, b / 3)),
        "LowRankMultivariateNormal": Family(lambda d, a, b: d.LowRankMultivariateNormal(a, b.mT, a[0])),
        "MixtureSameFamily": Family(lambda d, a, b: d.MixtureSameFamily(d.Categorical(b), d.Normal(a, b))),
        "MixtureSameFamily of vectors": Family(
            lambda d, a, b: d.MixtureSameFamily(d.Categorical(b[0, :2]), d.MultivariateNormal(a, covariance(b)))
        ),
        "Multinomial": Family(lambda d, a, b: d.Multinomial(7, a)),
        "MultivariateNormal": Family(lambda d, a, b: d.MultivariateNormal(a, covariance(b))),
        "MultivariateNormal of a factor": Family(
            lambda d, a, b: d.MultivariateNormal(a, scale_tril=covariance(b).tril())
        ),
        "MultivariateNormal of a precision": Family(lambda d, a, b: d.MultivariateNormal(a[0], None, covariance(b))),
        "OneHotCategorical": Family(lambda d, a, b: d.OneHotCategorical(logits=a)),
        "OneHotCategoricalStraightThrough": Family(lambda d, a, b: d.OneHotCategoricalStraightThrough(a)),
        "RelaxedOneHotCategorical": Family(lambda d, a, b: d.RelaxedOneHotCategorical(b[0, 0], a)),
        "TransformedDistribution": Family(
            lambda d, a, b: d.TransformedDistribution(
                d.Normal(a[0] / 9, 1), [d.TanhTransform(), d.AffineTransform(a, -b)]
            )
        ),
        "TransformedDistribution of events": Family(
            lambda d, a, b: d.TransformedDistribution(
                d.Gamma(a, b), [d.ReshapeTransform((3,), (3, 1)), d.ExpTransform()]
            )
        ),
        "Wishart": Family(
            lambda d, a, b: d.Wishart(a[0] + 3, covariance(b)), unlike=DRAWS
        ),  # PyTorch draws sound ones again
    }
)
