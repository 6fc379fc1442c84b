"""Distributions give PyTorch's draws, densities and gradients."""

import numpy as np
import pytest
import torch

import rushlight
from tests.support import assert_same


def covariance(x):
    return x.mT @ x + x.new_ones(3).diag()


# Each makes a distribution from the package and a tensor of shape (2, 3).
FAMILIES = {
    "normal": lambda d, x: d.Normal(x, x[0].exp()),
    "normal of a number": lambda d, x: d.Normal(x, 2),
    "bernoulli": lambda d, x: d.Bernoulli(x.sigmoid()),
    "bernoulli of logits": lambda d, x: d.Bernoulli(logits=x),
    "categorical": lambda d, x: d.Categorical(x.exp()),
    "categorical of logits": lambda d, x: d.Categorical(logits=x[0].masked_fill(x[0] == x[0].min(), -np.inf)),
    "covariance": lambda d, x: d.MultivariateNormal(x, covariance(x)),
    "precision": lambda d, x: d.MultivariateNormal(x[0], precision_matrix=covariance(x)),
    "factor": lambda d, x: d.MultivariateNormal(x, scale_tril=covariance(x).tril()),
}
FACTS = ("probs", "logits", "covariance_matrix", "precision_matrix", "scale_tril")


def observe(library, family):
    library.manual_seed(0)
    x = library.randn(2, 3, dtype=library.float64, requires_grad=True)
    made = FAMILIES[family](library.distributions, x)
    draws = made.sample((4, 5))
    results = [draws, made.log_prob(draws), made.entropy(), made.perplexity()]
    results += [getattr(made, name) for name in FACTS if hasattr(made, name)]
    if "categorical" not in family:
        results += [made.mean, made.variance, made.stddev]
    if made.has_rsample:
        results.append(made.rsample())
    if "normal" in family:
        results += [made.cdf(draws), made.icdf(x.sigmoid())]
    assert not draws.requires_grad
    sum(result.nan_to_num(0, 0, 0).sum() for result in results).backward()
    return [result.detach().numpy() for result in (*results, x.grad)]


@pytest.mark.parametrize("family", FAMILIES)
def test_matches_pytorch(family):
    for ours, theirs in zip(observe(rushlight, family), observe(torch, family), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-7, atol=1e-9, strict=True)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda d, x: d.Normal(x, -1),
        lambda d, x: d.Normal(x, 1).log_prob(x.T),
        lambda d, x: d.Bernoulli(x, x),
        lambda d, x: d.Bernoulli(x).log_prob(x / 2),
        lambda d, x: d.Categorical(x * np.nan),
        lambda d, x: d.Categorical(x).log_prob(x.sum(1)),
        lambda d, x: d.MultivariateNormal(x, -covariance(x)),
        lambda d, x: d.MultivariateNormal(x, covariance(x)).log_prob(x[:, :1]),
    ],
)
def test_mistakes_are_refused(mistake):
    for library in (rushlight, torch):
        with pytest.raises(ValueError):
            mistake(library.distributions, library.ones(2, 3))


def test_each_matrix_of_a_batch_is_checked():
    matrices = rushlight.tensor([[[2.0, 1], [1, 2]], [[1, 2], [2, 1]], [[2, 1], [0, 2]]])
    assert rushlight.distributions.constraints.positive_definite.check(matrices).tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("name", "arguments"), [("Beta", ([0.2, 1.0, 7.0], [0.4])), ("Dirichlet", ([[0.3, 1, 2]] * 2,))]
)
def test_proportions_follow_pytorchs_stream(name, arguments):
    def facts(library):
        library.manual_seed(3)
        distribution = getattr(library.distributions, name)(*map(library.tensor, arguments))
        draws = distribution.sample((20,))
        return draws, distribution.log_prob(distribution.mean), distribution.variance, library.rand(2)

    assert_same(facts(rushlight), facts(torch))
