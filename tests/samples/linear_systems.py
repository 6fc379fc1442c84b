"""Samples of the solvers and factorisations."""

import numpy as np

from tests.sampling import COMPLEX, FULL_FLOATS, Call, Samples, T


def regular(*shape):
    return T(*shape, low=-1, high=1, prepare=lambda x: x + 4 * np.eye(shape[-1]))


def lapack(name, calls, **options):
    return Samples(name, calls, dtypes=FULL_FLOATS + COMPLEX, same_strides=False, **options)


def cholesky_of_square(library, x, **options):
    return library.linalg.cholesky(x @ x.mH, **options)


def svd_without_signs(library, x, **options):
    left, values, right = library.linalg.svd(x, **options)
    rank = values.shape[-1]
    return left @ left.mH, values, right.mH @ right, left[..., :rank] @ right[..., :rank, :]


SAMPLES = [
    lapack(
        "linalg.solve_triangular",
        [
            Call(regular(2, 3, 3), T(3, 3), upper=upper, left=left, unitriangular=unit)
            for upper in (False, True)
            for left, unit in ((True, False), (False, False), (True, True))
        ]
        + [Call(T(0, 0), T(0, 2), upper=True), Call(T(1, 1), T(2, 1, 2), upper=False, unitriangular=True)],
        raises=[Call(T(2, 3), T(2, 2), upper=True), Call(T(2, 2), T(2), upper=True)],
    ),
    lapack(
        "linalg.solve",
        [
            Call(regular(3, 3), T(2, 3, 2)),
            Call(regular(2, 3, 3), T(3)),
            Call(regular(2, 3, 3), T(2, 3)),
            Call(regular(3, 3), T(2, 3), left=False),
        ],
        raises=[Call(T(2, 2), T(3, 1)), Call(T(2, 2), T(2), left=False)],
        covers=["solve_by_lu"],
    ),
    *(
        lapack(name, [Call(regular(2, 3, 3)), Call(T(0, 0))], raises=[Call(T(2, 3)), Call(T(2))])
        for name in ("linalg.inv", "inverse")
    ),
    lapack(
        "linalg.cholesky",
        [Call(regular(2, 3, 3)), Call(regular(2, 2), upper=True)],
        run=cholesky_of_square,
        covers=["cholesky_factor"],
    ),
    lapack("linalg.svdvals", [Call(T(2, 3, 2)), Call(T(2, 4))], raises=[Call(T(3))]),
    lapack(
        "linalg.svd", [Call(T(*shape), full_matrices=False) for shape in ((2, 3, 2), (2, 3))], run=svd_without_signs
    ),
    # The vectors that complete a basis have no gradient.
    lapack(
        "linalg.svd",
        [Call(T(3, 2, grad=False)), Call(T(2, 2, 4, grad=False))],
        run=svd_without_signs,
        covers=["missing_directions"],
    ),
]
