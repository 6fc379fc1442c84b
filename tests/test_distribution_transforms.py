"""Transforms and constraints against PyTorch, and Jacobians against autograd."""

import numpy as np
import pytest
import torch

import rushlight
from rushlight import distributions as D
from tests.sampling import T
from tests.support import assert_same, matches_pytorch

PLAIN = "Abs CorrCholesky Exp LowerCholesky PositiveDefinite Sigmoid Softmax Softplus StickBreaking Tanh"
# Each is made from the package and a positive tensor of shape (3,), and takes a positive tensor of shape (2, 3, 3).
TRANSFORMS = {
    **{name: lambda d, s, name=name: getattr(d, f"{name}Transform")() for name in PLAIN.split()},
    "Affine": lambda d, s: d.AffineTransform(1, -2.5),
    "Affine of events": lambda d, s: d.AffineTransform(s, s.expand(3, 3), event_dim=2),
    "Power": lambda d, s: d.PowerTransform(-s),
    "Reshape": lambda d, s: d.ReshapeTransform((3, 3), (9,)),
    "CumulativeDistribution": lambda d, s: d.CumulativeDistributionTransform(d.Normal(s, 2)),
    "Independent": lambda d, s: d.IndependentTransform(d.StickBreakingTransform(), 1),
    "Cat": lambda d, s: d.CatTransform([d.ExpTransform(), d.AffineTransform(0, s[0])], -2, [1, 2]),
    "Stack": lambda d, s: d.StackTransform([d.ExpTransform(), d.SigmoidTransform()], 0),
    "Compose": lambda d, s: d.ComposeTransform([d.PowerTransform(s), d.StickBreakingTransform(), d.ExpTransform().inv]),
    "inverse": lambda d, s: d.SoftplusTransform().inv,
    "identity": lambda d, s: d.identity_transform,
}
POSITIVE = {"low": 0.2, "high": 1.5}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms_like_pytorch(name):
    def observe(library, x, s):
        transform = TRANSFORMS[name](library.distributions, s)
        y = transform(x)
        assert tuple(transform.forward_shape(x.shape)) == y.shape
        assert tuple(transform.inverse_shape(y.shape)) == x.shape
        facts = [y, transform.inv(y), transform.domain.event_dim, transform.codomain.event_dim, transform.bijective]
        return facts + ([transform.log_abs_det_jacobian(x, y)] if transform.bijective else [])

    matches_pytorch(observe, T(2, 3, 3, **POSITIVE), T(3, **POSITIVE), dtype="float64", factor=100)


@pytest.mark.parametrize(
    ("transform", "free"),
    [
        (D.StickBreakingTransform(), lambda y: y[:-1]),
        (D.CorrCholeskyTransform(), lambda y: D.utils.tril_matrix_to_vec(y, -1)),
        (D.AffineTransform(0, rushlight.tensor([3.0]).double(), event_dim=1), lambda y: y),
        (D.IndependentTransform(D.TanhTransform(), 1), lambda y: y),
    ],
)
def test_jacobians(transform, free):
    x = rushlight.linspace(-1, 2, 6, dtype=rushlight.float64)
    jacobian = rushlight.autograd.functional.jacobian(lambda x: free(transform(x)), x)
    assert_same(transform.log_abs_det_jacobian(x, transform(x)), jacobian.slogdet().logabsdet)


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_cache_makes_the_way_back_exact(name):
    s, x = rushlight.ones(3), rushlight.full((2, 3, 3), 30.0)
    transform = TRANSFORMS[name](D, s)
    cached = transform.with_cache()
    assert cached.inv(cached(x)) is x
    assert cached == transform == transform.inv.inv != D.AffineTransform(0, 7)


CONSTRAINTS = {
    **{
        name: lambda c, name=name: getattr(c, name)
        for name in torch.distributions.constraints.__all__
        if type(getattr(torch.distributions.constraints, name)).__module__.endswith("constraints")
        and name != "dependent"
    },
    "interval": lambda c: c.interval(-1, 0.5),
    "half_open_interval": lambda c: c.half_open_interval(0, 1),
    "integer_interval": lambda c: c.integer_interval(0, 1),
    "less_than": lambda c: c.less_than(1),
    "multinomial": lambda c: c.multinomial(1),
    "independent": lambda c: c.independent(c.simplex, 1),
    "cat": lambda c: c.cat([c.positive, c.unit_interval], -1, [1, 1]),
    "stack": lambda c: c.stack([c.positive, c.real], -1),
}
SYMMETRIC = np.array([[[2.0, 1], [1, 2]], [[1, 2], [2, 1]], [[1, 0], [0, 1]], [[0, 0], [0, 1]]])
OTHERS = np.array([[[1, 0], [0.6, 0.8]], [[0.5, 0.5], [0, 1]], [[-1, 0], [np.nan, 3]]])


@pytest.mark.parametrize("name", CONSTRAINTS)
@pytest.mark.parametrize("values", [SYMMETRIC, OTHERS])
def test_constraints_like_pytorch(name, values):
    def observe(library, x):
        constraint = CONSTRAINTS[name](library.distributions.constraints)
        return constraint.check(x), constraint.event_dim, constraint.is_discrete, repr(constraint).split("(")[0]

    matches_pytorch(observe, values)


@pytest.mark.parametrize("registry", ["biject_to", "transform_to"])
def test_registries_like_pytorch(registry):
    def observe(library, x):
        results = {}
        for name, make in CONSTRAINTS.items():
            constraint = make(library.distributions.constraints)
            try:
                transform = getattr(library.distributions, registry)(constraint)
            except NotImplementedError:
                continue
            results[name] = transform(x[..., :1] if name == "corr_cholesky" else x)
            assert constraint.check(results[name]).all()
        return list(results), results

    matches_pytorch(observe, T(3, 2, 2), dtype="float64")


@pytest.mark.parametrize("diag", [-2, -1, 0, 1])
def test_triangles_and_vectors(diag):
    matrices = rushlight.arange(32.0).view(2, 4, 4)
    assert_same(D.utils.vec_to_tril_matrix(D.utils.tril_matrix_to_vec(matrices, diag), diag), matrices.tril(diag))


def test_dependent_constraints_know_what_they_were_told():
    assert D.constraints.is_dependent(D.Uniform.support) and D.Uniform.support.event_dim == 0
    assert not D.constraints.is_dependent(D.Uniform(0, 1).support)
    assert D.constraints.dependent(is_discrete=True).is_discrete
    with pytest.raises(NotImplementedError):
        _ = D.constraints.dependent.event_dim
