"""Every family against PyTorch and SciPy, from `distribution_cases.py`, and its draws against their law."""

import copy
import itertools
import math
import pickle
import subprocess
import sys
import warnings

import numpy as np
import pytest
import torch
from scipy import special, stats

import rushlight
from examples import gaussian_process
from rushlight import distributions as D
from tests.distribution_cases import FAMILIES, SCALAR, A, B, covariance
from tests.harness import about
from tests.support import assert_same, builtin_type, is_tensor

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ATTRIBUTES = "mean mode variance stddev probs logits covariance_matrix precision_matrix scale_tril param_shape"
ATTRIBUTES += " batch_shape event_shape has_rsample has_enumerate_support"
FACTS = {name: lambda made, x, name=name: getattr(made, name) for name in ATTRIBUTES.split()} | {
    "sample": lambda made, x: made.sample((4, 5)),
    "rsample": lambda made, x: made.rsample((2,)),
    "log_prob": lambda made, x: made.log_prob(x),
    "cdf": lambda made, x: made.cdf(x),
    "icdf": lambda made, x: made.icdf(x.double().sin().square() * 0.9 + 0.05),
    "entropy": lambda made, x: made.entropy(),
    "enumerate_support": lambda made, x: (made.enumerate_support(), made.enumerate_support(False)),
    "expanded sample": lambda made, x: made.expand((2, *made.batch_shape)).sample(),
    "expanded log_prob": lambda made, x: made.expand((2, 1, *made.batch_shape)).log_prob(x),
    "support": lambda made, x: (made.support.check(x), made.support.event_dim, made.support.is_discrete),
}
# The significance of each test of fit. The seeds are fixed, and a wrong law misses it by many orders of magnitude.
LEVEL = 1e-4


@pytest.fixture(autouse=True)
def pytorch_in_float64():
    """Some of its families mix their parameters with constants of the default dtype."""
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


def parameters(library, a=A, b=B):
    return library.tensor(a, requires_grad=True), library.tensor(b, requires_grad=True)


def with_gradients(library, result, leaves):
    """The result, and the gradients of its finite elements."""
    if not is_tensor(result) or not result.requires_grad:
        return result, [library.zeros_like(leaf) for leaf in leaves]
    weights = library.arange(result.numel(), dtype=result.dtype).cos().view(result.shape) * result.isfinite()
    found = library.autograd.grad(result, leaves, weights, allow_unused=True, materialize_grads=True)
    return result, list(found)


def assert_like_pytorch(observe, tolerance=1e-7):
    """`observe(library, a, b)` has PyTorch's result and, wherever those are finite, its gradients."""
    outcomes = []
    for library in (torch, rushlight):
        library.manual_seed(0)
        leaves = parameters(library)
        outcomes.append(with_gradients(library, observe(library, *leaves), leaves))
    (theirs, their_gradients), (ours, our_gradients) = outcomes
    assert_same(ours, theirs, tolerance=min(tolerance, 1e-6))
    for mine, reference in zip(our_gradients, their_gradients, strict=True):
        sound = reference.isfinite().numpy() & (not is_tensor(theirs) or bool(theirs.isfinite().all()))
        assert_same(mine.numpy()[sound], reference.numpy()[sound], tolerance=tolerance)


def test_every_family_is_here_and_in_the_table():
    assert set(torch.distributions.__all__) <= set(dir(D))
    for name in torch.distributions.__all__:
        theirs = getattr(torch.distributions, name)
        if isinstance(theirs, type) and issubclass(theirs, torch.distributions.Distribution):
            assert name in FAMILIES or name in ("Distribution", "ExponentialFamily")
            assert getattr(D, name).__module__ == theirs.__module__.replace("torch", "rushlight")
            assert issubclass(getattr(D, name), getattr(D, theirs.__base__.__name__, object))


@pytest.mark.parametrize("name", FAMILIES)
def test_like_pytorch(name):
    family = FAMILIES[name]
    rushlight.manual_seed(1)
    events = family.make(D, *parameters(rushlight)).sample((3,)).numpy()
    for fact in FACTS.keys() - family.unlike:

        def observe(library, a, b, fact=fact):
            return FACTS[fact](family.make(library.distributions, a, b), library.tensor(events))

        with about(fact):
            try:
                with_gradients(torch, observe(torch, *(leaves := parameters(torch))), leaves)
            except (NotImplementedError, AttributeError):
                continue
            # PyTorch's derivatives of gamma and beta draws are rational approximations.
            assert_like_pytorch(observe, 5e-3 if fact == "rsample" else 1e-6)


@pytest.mark.parametrize("name", FAMILIES)
def test_copies_and_single_precision(name):
    made = FAMILIES[name].make(D, rushlight.tensor(A).float(), rushlight.tensor(B).float())
    rushlight.manual_seed(0)
    events = made.sample((2,))
    assert events.shape == (2, *made.batch_shape, *made.event_shape)
    assert made.log_prob(events).dtype is rushlight.float32
    assert repr(made).startswith(name.split()[0])
    for twin in (copy.deepcopy(made), pickle.loads(pickle.dumps(made))):
        assert_same(twin.log_prob(events), made.log_prob(events), tolerance=0)


@pytest.mark.parametrize("name", [name for name, family in SCALAR.items() if family.scipy])
def test_densities_and_draws_follow_scipy(name):
    made, reference = SCALAR[name].make(D, rushlight.tensor(A), rushlight.tensor(B)), SCALAR[name].scipy(A, B)
    rushlight.manual_seed(0)
    draws = made.sample((300 if name == "VonMises" else 4000,))
    x, discrete = draws.numpy(), made.support.is_discrete
    assert_same(made.log_prob(draws[:50]), (reference.logpmf if discrete else reference.logpdf)(x[:50]), tolerance=1e-7)
    quantiles = reference.cdf(x)
    if discrete:  # spread evenly over each step
        quantiles = quantiles - np.random.default_rng(0).random(x.shape) * reference.pmf(x)
    assert stats.kstest(quantiles, "uniform").pvalue.min() > LEVEL


SIGMA = B.T @ B + np.eye(3)
LOW_RANK = B.T @ B + np.diag(A[0])


@pytest.mark.parametrize(
    ("make", "reference", "statistic", "law"),
    [
        (lambda a, b: D.Dirichlet(a[0]), stats.dirichlet(A[0]), lambda x: x[:, 0], stats.beta(0.6, 6.9)),
        (
            lambda a, b: D.MultivariateNormal(a[0], covariance(b)),
            stats.multivariate_normal(A[0], SIGMA),
            lambda x: x.sum(1),
            stats.norm(A[0].sum(), SIGMA.sum() ** 0.5),
        ),
        (
            lambda a, b: D.LowRankMultivariateNormal(a[0], b.mT, a[0]),
            stats.multivariate_normal(A[0], LOW_RANK),
            lambda x: x.sum(1),
            stats.norm(A[0].sum(), LOW_RANK.sum() ** 0.5),
        ),
        (
            lambda a, b: D.Wishart(4.5, covariance(b)),
            stats.wishart(4.5, SIGMA),
            lambda x: x.sum((1, 2)),
            stats.chi2(4.5, scale=SIGMA.sum()),
        ),
        (lambda a, b: D.LKJCholesky(5, a[0, 1]), None, lambda x: (x @ x.mT)[:, 4, 2], stats.beta(3.2, 3.2, -1, 2)),
        (lambda a, b: D.Kumaraswamy(a[0, 1], b[0, 2]), None, lambda x: x**1.7, stats.beta(1, 4.6)),
    ],
)
def test_draws_have_the_right_marginals(make, reference, statistic, law):
    made = make(rushlight.tensor(A), rushlight.tensor(B))
    rushlight.manual_seed(0)
    draws = made.sample((4000,))
    assert stats.kstest(statistic(draws).numpy(), law.cdf).pvalue > LEVEL
    if reference:
        assert_same(made.log_prob(draws[0]), reference.logpdf(draws[0].numpy()))


@pytest.mark.parametrize("made", [D.Kumaraswamy(1.7, 4.6), D.Weibull(1, 0.5), D.Weibull(0.5, 3)], ids=repr)
def test_the_mode_is_the_peak(made):
    grid = rushlight.linspace(0.001, 0.999, 999)
    assert made.mode.item() == pytest.approx(grid[made.log_prob(grid).argmax()].item(), abs=2e-3)


def test_counts_of_classes():
    rushlight.manual_seed(0)
    made, shares = D.Multinomial(5000, rushlight.tensor(A[0])), A[0] / A[0].sum()
    counts = made.sample()
    assert stats.chisquare(counts.numpy(), 5000 * shares).pvalue > LEVEL
    assert_same(made.log_prob(counts), stats.multinomial(5000, shares).logpmf(counts.numpy()), tolerance=1e-8)


def test_draws_move_with_their_quantiles():
    def slopes(made, leaves):
        draws = made.rsample()
        return draws.detach().numpy(), *(g.numpy() for g in rushlight.autograd.grad(draws.sum(), leaves))

    def differences(quantile, at):
        return (quantile(at * (1 + 1e-5)) - quantile(at * (1 - 1e-5))) / (2e-5 * at)

    rushlight.manual_seed(0)
    a, b = np.array(list(itertools.product([0.4, 1, 3, 40, 2e3, 3e6], repeat=2)) * 5).T
    leaves = parameters(rushlight, a, b)
    x, by_a = slopes(D.Gamma(leaves[0], 1), leaves[:1])
    np.testing.assert_allclose(by_a, differences(lambda s: special.gammaincinv(s, special.gammainc(a, x)), a), 1e-5)
    x, by_a, by_b = slopes(D.Beta(*leaves), leaves)
    level, clear = special.betainc(a, b, x), x < 1 - 1e-4  # differences of numbers nearer to 1 are all rounding
    for ours, quantile, at in (
        (by_a, lambda s: special.betaincinv(s, b, level), a),
        (by_b, lambda s: special.betaincinv(a, s, level), b),
    ):
        np.testing.assert_allclose(ours[clear], differences(quantile, at)[clear], 1e-5)


def test_extreme_parameters():
    rushlight.manual_seed(0)
    assert D.Dirichlet(rushlight.full((3,), 1e-5)).sample((100,)).amax(-1).min() > 0.9
    odd = rushlight.tensor([math.nan, math.inf, 0, 1e30, -1], requires_grad=True)
    D.Gamma(odd, 1, False).rsample().sum().backward()
    assert odd.grad.isnan().tolist()[::4] == [True, True]
    assert D.VonMises(0, odd, False).sample()[0].isnan()
    assert rushlight.binomial(odd, rushlight.tensor(0.5))[1:].tolist() == [math.inf, 0, pytest.approx(5e29), 0]
    assert rushlight.poisson(odd[1:4]).tolist() == [math.inf, 0, pytest.approx(1e30)]


@pytest.mark.parametrize("logits", [0.0, 0.003, 0.005, -50.0, 900.0])
def test_continuous_bernoulli_is_sound_at_both_ends(logits):
    odds = rushlight.tensor(logits, dtype=rushlight.float64, requires_grad=True)
    made, levels = D.ContinuousBernoulli(logits=odds), (rushlight.arange(2000.0).double() + 0.5) / 2000
    quantiles = made.icdf(levels)
    assert_same(made.cdf(quantiles), levels, tolerance=1e-5)
    assert_same((quantiles.mean(), quantiles.var()), (made.mean, made.variance), tolerance=1e-4)
    assert_same(rushlight.autograd.grad(quantiles.mean(), odds)[0], made.variance, tolerance=1e-4)


PAIRS = sorted((p.__name__, q.__name__) for p, q in torch.distributions.kl._KL_REGISTRY)
PAIRS += [(name, name) for name in ("Chi2", "LogNormal", "HalfCauchy", "Wishart")]


@pytest.mark.parametrize(("p", "q"), [pair for pair in PAIRS if "ExponentialFamily" not in pair])
def test_divergences(p, q):
    def observe(library, a, b):
        d = library.distributions
        if p == "TransformedDistribution":
            return d.kl_divergence(*(d.TransformedDistribution(d.Normal(x, b), d.TanhTransform()) for x in (a, b)))
        if p == "Wishart":  # PyTorch's sums over the batch, and loses the gradient
            a, b = a.detach(), b.detach()
            return d.kl_divergence(d.Wishart(a[0, 0] + 3, covariance(b)), d.Wishart(b[0, 0] + 3, covariance(a)))
        wide = d.Uniform(1 - b, a / 2 + 0.8) if q == "Uniform" else d.Pareto(b / 9, a) if q == "Pareto" else None
        return d.kl_divergence(FAMILIES[p].make(d, a, b), wide or FAMILIES[q].make(d, b * 1.1, a))

    assert_like_pytorch(observe)


def test_the_divergence_within_an_exponential_family():
    leaves = parameters(rushlight)
    generic, own = (
        with_gradients(rushlight, divergence(D.Gamma(*leaves), D.Gamma(*leaves[::-1])), leaves)
        for divergence in (D.kl._within_a_family, D.kl_divergence)
    )
    assert_same(generic, own)


def test_impossible_classes_in_divergences():
    p, q = (D.Categorical(logits=rushlight.tensor(x).log()) for x in ([0.0, 0, 1], [0.0, 0.5, 0.5]))
    assert D.kl_divergence(p, q).item() == pytest.approx(math.log(2))
    assert D.kl_divergence(q, p).item() == math.inf


@pytest.mark.parametrize("name", ["Bernoulli", "ContinuousBernoulli", "Exponential", "Gamma", "Normal", "Wishart"])
def test_entropy_follows_from_the_log_normaliser(name):
    leaves = parameters(rushlight)
    generic, own = (
        with_gradients(rushlight, entropy(FAMILIES[name].make(D, *leaves)), leaves)
        for entropy in (D.ExponentialFamily.entropy, lambda made: made.entropy())
    )
    assert_same(generic, own, tolerance=1e-7)


def test_registered_divergences_go_by_the_nearest_class():
    class Special(D.Normal):
        pass

    special_one, plain = Special(0, 1), D.Normal(1, 1)
    assert D.kl_divergence(special_one, plain) == 0.5
    D.register_kl(Special, D.Normal)(lambda p, q: "first")
    D.register_kl(D.Normal, Special)(lambda p, q: "second")
    assert (D.kl_divergence(special_one, plain), D.kl_divergence(plain, special_one)) == ("first", "second")
    with pytest.warns(RuntimeWarning, match=r"register_kl\(Special, Special\)"):
        D.kl_divergence(special_one, special_one)


def test_a_subclass_written_for_pytorch():
    def observe(library, a, b):
        d = library.distributions

        class Shifted(d.Exponential):
            support = d.constraints.real

            def __init__(self, rate, shift):
                self.shift = shift
                super().__init__(rate)

            def expand(self, batch_shape, _instance=None):
                new = self._get_checked_instance(Shifted, _instance)
                new.shift = self.shift.expand(batch_shape)
                return super().expand(batch_shape, _instance=new)

            @d.utils.lazy_property
            def mean(self):
                return 1 / self.rate + self.shift

        class Opaque(d.Normal):
            def __init__(self):
                super().__init__(0, 1)

        with pytest.raises(NotImplementedError):
            Opaque().expand((2,))
        made = Shifted(a, b)
        return made.mean + made.expand((4, 2, 3)).mean

    assert_like_pytorch(observe)


def test_expansion_while_standing_in_for_pytorch():
    program = (
        "from torch.distributions import *; print(*Independent(LogNormal(0, 1).expand([3]), 1).expand([2]).mean.shape)"
    )
    assert subprocess.check_output([sys.executable, "-m", "rushlight", "-c", program], text=True) == "2 3\n"


@pytest.mark.parametrize(
    "mistake",
    [
        lambda d, x: d.Normal(x, -1),
        lambda d, x: d.Normal(x, "1"),
        lambda d, x: d.Normal(x, 1).log_prob(x.T),
        lambda d, x: d.Normal(x, 1).log_prob(1.0),
        lambda d, x: d.Normal(x, 1).expand((3, 2)),
        lambda d, x: d.Bernoulli(x, x),
        lambda d, x: d.Bernoulli(x).log_prob(x / 2),
        lambda d, x: d.Bernoulli(x).rsample(),
        lambda d, x: d.Binomial(x.cumsum(1), 0.5).enumerate_support(),
        lambda d, x: d.Categorical(x * np.nan),
        lambda d, x: d.Categorical(x).log_prob(x.sum(1)),
        lambda d, x: d.Geometric(0 * x),
        lambda d, x: d.Uniform(x, x),
        lambda d, x: d.LogNormal(x, -x),
        lambda d, x: d.Beta(x, 0),
        lambda d, x: d.RelaxedBernoulli(1, 2 * x),
        lambda d, x: d.Independent(d.Normal(x, 1), 3),
        lambda d, x: d.Multinomial(x, x),
        lambda d, x: d.MultivariateNormal(x, -covariance(x)),
        lambda d, x: d.MultivariateNormal(x, covariance(x)).log_prob(x[:, :1]),
        lambda d, x: d.LowRankMultivariateNormal(x, x, x),
        lambda d, x: d.Wishart(1.5, covariance(x)),
        lambda d, x: d.LKJCholesky(1),
        lambda d, x: d.MixtureSameFamily(d.Categorical(x), d.Normal(x.T, 1)),
        lambda d, x: d.TransformedDistribution(d.Normal(0, 1), d.StickBreakingTransform()),
        lambda d, x: d.kl_divergence(d.Normal(x, 1), d.Poisson(x)),
        lambda d, x: d.biject_to(d.constraints.boolean),
    ],
)
def test_mistakes_are_refused(mistake):
    with pytest.raises(Exception) as theirs, warnings.catch_warnings(action="ignore"):
        mistake(torch.distributions, torch.ones(2, 3))
    with pytest.raises(builtin_type(theirs.value)):
        mistake(D, rushlight.ones(2, 3))


def test_validation_can_be_turned_off(monkeypatch):
    assert D.Normal(0, -1, validate_args=False).expand((2,)).log_prob(1.0).isnan().all()
    monkeypatch.setattr(D.Distribution, "_validate_args", True)
    D.Distribution.set_default_validate_args(False)
    assert D.Poisson(1).log_prob(rushlight.tensor(0.5)).isfinite()


def test_the_gaussian_process_finds_the_noise_and_the_curve(capsys):
    process = gaussian_process.main()
    assert "prediction" in capsys.readouterr().out
    assert process.log_noise.exp().item() == pytest.approx(gaussian_process.NOISE, rel=0.2)
    points = rushlight.tensor([-3.0, 0, 3, 9], dtype=rushlight.float64)
    belief = process(points)
    assert ((belief.mean - gaussian_process.curve(points)).abs() < 3 * belief.stddev).all()
    assert belief.stddev[:3].max() < 0.1 < 0.5 < belief.stddev[3]
