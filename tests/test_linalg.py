"""What the samples of `linalg` do not reach: failures, degenerate matrices, large ones, and the iterative methods."""

import itertools
import math
import sys

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import rushlight
from rushlight import linalg
from tests.sampling import T
from tests.support import assert_same, matches_pytorch

MIXED = [[[2.0, 1, 0], [1, 2, 0], [0, 0, 1]], [[1, 1, 0], [1, 1, 0], [0, 0, 1]], [[1, 0, 0], [0, 1, 0], [0, 0, 0]]]


def test_every_public_name_exists():
    assert {name for name in dir(torch.linalg) if name[0] != "_"} - set(dir(linalg)) == {"common_notes"}


@pytest.mark.parametrize("name", ["cholesky", "inv", "lu_factor", "ldl_factor", "solve"])
def test_failures_are_reported_for_each_matrix(name):
    def arguments(library):
        return [library.tensor(MIXED)] * (2 if name == "solve" else 1)

    ours, theirs = (getattr(lib.linalg, f"{name}_ex")(*arguments(lib)) for lib in (rushlight, torch))
    assert ours.info.tolist() == theirs.info.tolist() == [0, 2, 3]
    assert_same(ours[0][0], theirs[0][0])
    with pytest.raises(linalg.LinAlgError, match=rf"{name}\(\): \(batch element 1\)"):
        getattr(linalg, name)(*arguments(rushlight))


@pytest.mark.parametrize("function", [linalg.cholesky, linalg.svd, linalg.eig, linalg.pinv])
def test_nan_is_refused(function):
    with pytest.raises(linalg.LinAlgError):
        function(rushlight.full((3, 3), math.nan))


@pytest.mark.parametrize("pivots", [[0, 1], [3, 2], [1, -2], [-1, 2], [-3, -3]])
def test_pivots_that_lapack_would_overrun_are_refused(pivots):
    with pytest.raises(RuntimeError, match="pivots"):
        linalg.ldl_solve(rushlight.eye(2), rushlight.tensor(pivots, dtype=rushlight.int32), rushlight.eye(2))


def test_pivots_of_another_length_never_reach_lapack():
    pivots = rushlight.tensor([3, 3, 3], dtype=rushlight.int32)
    with pytest.raises(RuntimeError, match="pivots"):
        rushlight.ops.rushlight.ldl_solution(rushlight.eye(2), pivots, rushlight.eye(2), False)


def test_a_wide_matrix_never_reaches_lapacks_symmetric_factorisation():
    with pytest.raises(RuntimeError, match="square"):
        rushlight.ops.rushlight.ldl_factors(rushlight.ones(2, 50), False)


def test_only_pivoted_factors_need_scipy(monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy.linalg", None)
    matrix = rushlight.tensor(MIXED[0], requires_grad=True)
    solved = linalg.solve(matrix, matrix.inverse()) + matrix.cholesky_solve(matrix.cholesky())
    (solved.sum() + matrix.det() + matrix.logdet()).backward()
    assert matrix.grad.isfinite().all()
    with pytest.raises(ImportError, match=r"pip install 'rushlight\[scipy\]'"):
        linalg.lu(matrix)


@pytest.mark.parametrize(
    "function",
    [
        lambda library, x: library.linalg.eigh(x).eigenvalues.square().sum(),
        lambda library, x: library.linalg.eig(x).eigenvalues.square().sum(),
        lambda library, x: library.linalg.svd(x).S.square().sum(),
        lambda library, x: library.linalg.pinv(x),
    ],
)
def test_repeated_values_do_not_spoil_gradients(function):
    matches_pytorch(function, np.diag([2.0, 2.0, 0.0]))


@pytest.mark.parametrize("factor", [1, 1 + 2j])
def test_a_singular_determinant_has_its_cofactors_as_gradient(factor):
    matrices = (rushlight.tensor([[[1.0, 2], [2, 4]], [[1, 2], [3, 4]], [[0, 0], [0, 0]]]) * factor).requires_grad_()
    matrices.det().real.sum().backward()
    cofactors = rushlight.tensor([[[4.0, -2], [-2, 1]], [[4, -3], [-2, 1]], [[0, 0], [0, 0]]]) * factor
    assert_same(matrices.grad, cofactors.conj().resolve_conj())


@pytest.mark.parametrize("rank", [0, 1, 2, 3])
@pytest.mark.parametrize("dtype", [rushlight.float64, rushlight.complex128])
def test_higher_derivatives_of_a_determinant_are_those_of_its_polynomial(rank, dtype):
    def derivatives(determinant):
        found = [determinant(matrix)]
        for direction in directions[: 3 if rank == 3 else 2]:
            found += rushlight.autograd.grad((found[-1] * direction).real.sum(), matrix, create_graph=True)
        return [each.detach().resolve_conj() for each in found]

    rushlight.manual_seed(0)
    left, right, *directions = rushlight.randn(5, 3, 3, dtype=dtype)
    matrix = (left[:, :rank] @ right[:rank]).requires_grad_()
    assert_same(derivatives(linalg.det), derivatives(lambda x: (x[0] * linalg.cross(x[1], x[2])).sum()))


@pytest.mark.parametrize(("dtype", "terms", "error"), [(rushlight.float32, 8, 2e-5), (rushlight.float64, 16, 1e-13)])
def test_least_squares_fits_when_ill_conditioned(dtype, terms, error):
    points = rushlight.linspace(0, 1, 20, dtype=dtype)
    powers = linalg.vander(points, N=terms)
    assert (powers @ linalg.lstsq(powers, points.exp()).solution - points.exp()).abs().max() < error


def test_condition_numbers_have_gradients():
    matrix = rushlight.tensor(MIXED[0], dtype=rushlight.float64, requires_grad=True)
    assert rushlight.autograd.gradcheck(lambda x: linalg.cond(x, "fro"), matrix)


def test_packed_factors_do_not_pass_for_constants():
    with pytest.raises(NotImplementedError, match="no derivative"):
        rushlight.geqrf(rushlight.eye(2, requires_grad=True)).a.sum().backward()


@pytest.mark.parametrize(("upper", "unit"), list(itertools.product((False, True), repeat=2)))
def test_large_triangles(upper, unit):
    matches_pytorch(
        lambda library, a, b: library.linalg.solve_triangular(a, b, upper=upper, unitriangular=unit),
        T(2, 71, 71, prepare=lambda x: x / 71 + np.eye(71)),
        T(71, 131),
        dtype="complex128",
    )


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 3), st.booleans(), st.booleans()), max_size=3), st.integers(0, 3))
def test_batches_broadcast(dims, size):
    random = np.random.default_rng(0)
    matrices = random.random((*(n if own else 1 for n, own, _ in dims), size, size)) + 3 * np.eye(size)
    sides = random.random((*(n if own else 1 for n, _, own in dims), size, 2))
    assert_same(linalg.solve(rushlight.tensor(matrices), rushlight.tensor(sides)), np.linalg.solve(matrices, sides))


@pytest.mark.parametrize("name", ["svd_lowrank", "pca_lowrank"])
@pytest.mark.parametrize("shape", [(2, 9, 6), (5, 8)])
def test_low_rank_approximations_follow_pytorchs_draws(name, shape):
    def approximation(library, x):
        library.manual_seed(0)
        left, values, right = getattr(library, name)(x, q=3)
        return values, (left * values.unsqueeze(-2)) @ right.mH

    matches_pytorch(approximation, T(*shape), dtype="float64")


@pytest.mark.parametrize("name", ["svd_lowrank", "pca_lowrank", "lobpcg"])
def test_iterative_methods_take_sparse_matrices(name):
    def values(matrix):
        rushlight.manual_seed(0)
        return getattr(rushlight, name)(matrix, 2)[name != "lobpcg"]

    band = rushlight.arange(1.0, 12).double().diag(1)
    assert_same(values((band + band.T).to_sparse()), values(band + band.T))


@pytest.mark.parametrize(("largest", "with_metric"), list(itertools.product((False, True), repeat=2)))
def test_lobpcg_finds_the_outermost_pairs(largest, with_metric):
    from scipy.linalg import eigh

    rushlight.manual_seed(0)
    a, b = (x @ x.mT + 30 * rushlight.eye(30) for x in rushlight.randn(2, 2, 30, 30, dtype=rushlight.float64))
    values, vectors = rushlight.lobpcg(a, 2, b if with_metric else None, n=3, largest=largest, tol=1e-10)
    for i in range(2):
        expected = eigh(a[i].numpy(), b[i].numpy() if with_metric else None)
        chosen = [-1, -2] if largest else [0, 1]
        assert_same((values[i], vectors[i].abs()), (expected[0][chosen], abs(expected[1][:, chosen])), tolerance=1e-6)


def test_lobpcg_has_gradients_and_can_be_stopped():
    def outermost(x):
        values, vectors = rushlight.lobpcg(x + x.mT, X=start, tol=1e-13)
        return values, vectors.square()

    def stop(state):
        steps.append(state.ivars["istep"])
        state.bvars["force_stop"] = len(steps) == 2

    rushlight.manual_seed(0)
    x, steps = rushlight.randn(9, 9, dtype=rushlight.float64, requires_grad=True), []
    start = rushlight.randn(9, 2, dtype=rushlight.float64)
    assert rushlight.autograd.gradcheck(outermost, x, fast_mode=True)
    rushlight.lobpcg(x @ x.mT, tracker=stop)
    assert steps == [1, 2]
