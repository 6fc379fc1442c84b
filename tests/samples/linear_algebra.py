"""Samples of the solvers, the factorisations and the functions of matrices."""

import numpy as np

from tests.sampling import COMPLEX, FULL_FLOATS, Call, Samples, T, index

BOTH, DOUBLE = (False, True), ("float64",)
NOT_SQUARE = [Call(T(2, 3)), Call(T(2)), Call(T(2, 2, dtype="int64"))]
SINGULAR = T(values=[[1, 2], [2, 4]], grad=False)
TALL, DEFICIENT = T(5, 3), T(values=[[1, 2], [2, 4], [3, 6]], grad=False)
SHAPES = [
    Call(T(2, 3, 3)),
    Call(T(4, 2)),
    Call(T(2, 4)),
    *(Call(T(*shape)).only(DOUBLE) for shape in ((0, 2, 2), (2, 0))),
]


def regular(*shape, **options):
    return T(*shape, low=-1, high=1, prepare=lambda x: x + 4 * np.eye(*shape[-2:]), **options)


def definite(*shape):
    """Gradients would be checked in directions that are not Hermitian, so it has none."""
    return T(*shape, prepare=lambda x: x @ x.conj().swapaxes(-2, -1) + np.eye(shape[-1]), grad=False)


def pivots(*values):
    return T(values=values, dtype="int32")


def lapack(name, calls, dtypes=FULL_FLOATS + COMPLEX, **options):
    """Errors grow with the condition number, and PyTorch's results are in column order."""
    return Samples(name, calls, dtypes=dtypes, same_strides=False, tolerance=10, **options)


def of_square(name):
    return lambda library, x, **options: getattr(library.linalg, name)(x @ x.mH, **options)


def of_triangle(name):
    """PyTorch's gradient for a Cholesky factor has entries outside the triangle that is read."""
    return lambda library, *args, upper=False: getattr(library, name)(
        *args[:-1], args[-1].triu() if upper else args[-1].tril(), upper
    )


def without_signs(left, values, right):
    rank = values.shape[-1]
    return left @ left.mH, values, right.mH @ right, left[..., :rank] @ right[..., :rank, :]


def older_svd(library, x, **options):
    left, values, right = library.svd(x, **options)
    return without_signs(left, values, right.mH)


def eigh_without_signs(library, x, **options):
    values, vectors = library.linalg.eigh(x + x.mH, **options)
    return values, vectors.abs()


def eig_in_any_order(library, x):
    values, vectors = library.linalg.eig(x)
    return (values / 4).exp().sum(-1), (vectors * values.unsqueeze(-2)) @ vectors.mH


def by_ldl(library, matrix, sides, hermitian):
    return library.linalg.ldl_solve(*library.linalg.ldl_factor(matrix, hermitian=hermitian), sides, hermitian=hermitian)


SOLVERS = [
    lapack(
        "linalg.solve_triangular",
        [
            Call(regular(2, 3, 3), T(3, 3), upper=upper, left=left, unitriangular=unit)
            for upper in BOTH
            for left, unit in ((True, False), (False, False), (True, True))
        ]
        + [Call(T(0, 0), T(0, 2), upper=True), Call(T(1, 1), T(2, 1, 2), upper=False, unitriangular=True)],
        raises=[Call(T(2, 3), T(2, 2), upper=True), Call(T(2, 2), T(2), upper=True)],
        covers=["substitution"],
    ),
    lapack(
        "triangular_solve",
        [Call(T(2, 3, 2), regular(3, 3)), Call(T(3, 1), regular(3, 3), False, True, True)],
        derivatives=0,  # PyTorch drops the gradient of the copy
    ),
    lapack(
        "linalg.solve",
        [
            Call(regular(3, 3), T(2, 3, 2)),
            Call(regular(2, 1, 3, 3), T(4, 3, 2)),
            Call(regular(2, 3, 3), T(3)),
            Call(regular(2, 3, 3), T(2, 3)),
            Call(regular(3, 3), T(2, 3), left=False),
        ],
        raises=[Call(T(2, 2), T(3, 1)), Call(T(2, 2), T(2), left=False), Call(SINGULAR, T(2))],
        covers=["elimination"],
    ),
    lapack("linalg.solve_ex", [Call(regular(3, 3), T(2, 3, 2)), Call(regular(2, 2, 2), T(2, 2, 0))]),
    *(
        lapack(name, [Call(regular(2, 3, 3)), Call(T(0, 0))], raises=NOT_SQUARE, covers=["inversion"])
        for name in ("linalg.inv", "linalg.inv_ex", "inverse")
    ),
    lapack(
        "linalg.tensorinv",
        [Call(T(4, 2, 2, prepare=lambda x: x + 9 * np.eye(4).reshape(4, 2, 2)), 1)],
        raises=[Call(T(2, 3, 4)), Call(T(2, 2), 0)],
    ),
    lapack(
        "linalg.tensorsolve",
        [Call(regular(2, 1, 2), T(2, 1)), Call(regular(3, 3), T(3), dims=(0,))],
        raises=[Call(T(2, 3), T(2))],
    ),
    lapack(
        "linalg.pinv",
        [
            *SHAPES,
            Call(DEFICIENT),
            Call(T(values=np.eye(2))),
            Call(T(3, 2, grad=False), rtol=0.9),
            Call(definite(3, 3), hermitian=True),
        ],
        raises=[Call(T(3)), Call(T(2, 2, dtype="int64"))],
        dtypes=("float64", *COMPLEX),  # under autocast, PyTorch's last product rounds float32 to a half
        covers=["pseudo_inverse"],
    ),
    lapack("pinverse", [Call(TALL)]),
    lapack(
        "linalg.matrix_rank",
        [*SHAPES, Call(DEFICIENT), Call(TALL, 3.0), Call(TALL, rtol=0.7), Call(definite(2, 2), hermitian=True)],
    ),
    lapack(
        "linalg.lstsq",
        [
            Call(TALL, T(5, 2)),
            Call(T(2, 2, 4), T(2, 2)),
            Call(TALL, T(5, 1), driver="gels"),
            Call(DEFICIENT, T(3, 1, grad=False), driver="gelsd"),
            Call(T(1, 4, 2), T(2, 4, 3)).only(DOUBLE),
        ],
        covers=["nearest_solution"],
        raises=[Call(TALL, T(4, 2)), Call(TALL, T(5), driver="qr")],
        data_dependent=True,
    ),
]

FACTORISATIONS = [
    *(
        lapack(
            f"linalg.{name}",
            [Call(regular(2, 3, 3)), Call(regular(2, 2), upper=True)],
            run=of_square(name),
            covers=["cholesky_factor"],
        )
        for name in ("cholesky", "cholesky_ex")
    ),
    lapack("cholesky", [Call(definite(3, 3), True), Call(T(0, 0))], raises=[Call(SINGULAR), *NOT_SQUARE]),
    lapack(
        "cholesky_solve",
        [Call(T(2, 3, 2), regular(3, 3)), Call(T(3, 1), regular(2, 3, 3), upper=True)],
        run=of_triangle("cholesky_solve"),
        covers=["cholesky_solution"],
    ),
    lapack(
        "cholesky_inverse",
        [Call(regular(2, 3, 3)).only(FULL_FLOATS), Call(definite(2, 2), upper=True)],  # the diagonal must be real
        raises=[Call(T(values=[[1, 0], [1, 0]]))],
        run=of_triangle("cholesky_inverse"),
    ),
    lapack("linalg.lu", SHAPES, raises=[Call(T(2, 2), pivot=False)], covers=["lu_factors", "row_order"]),
    lapack("linalg.lu_factor", [Call(T(3, 3))], raises=[Call(SINGULAR)]),
    lapack("linalg.lu_factor_ex", [Call(T(2, 3)), Call(SINGULAR)]),
    lapack("lu", [Call(T(3, 3)), Call(T(2, 2, 2), True, True)]),
    lapack(
        "lu_unpack",
        [Call(T(3, 2), pivots(3, 3)), Call(T(2, 3), pivots(2, 2), unpack_pivots=False)],
        raises=[Call(T(2, 2), pivots(3, 1)), Call(T(2, 2), pivots(0, 1))],
    ),
    lapack(
        "linalg.lu_solve",
        [Call(regular(3, 3), pivots(3, 3, 3), T(2, 3, 3), left=left, adjoint=adj) for left in BOTH for adj in BOTH],
        raises=[Call(T(2, 2), index(2, low=1, below=3), T(2, 1)), Call(T(2, 2), pivots(1), T(2, 1))],
    ),
    lapack("lu_solve", [Call(T(2, 1), regular(2, 2), pivots(2, 2))]),
    *(
        lapack(name, [Call(T(2, 4, 4)), Call(definite(3, 3), hermitian=True)], derivatives=0, covers=["ldl_factors"])
        for name in ("linalg.ldl_factor", "linalg.ldl_factor_ex")
    ),
    lapack(
        "linalg.ldl_solve",
        [Call(T(4, 4), T(2, 4, 2), False), Call(definite(2, 3, 3), T(2, 3, 1), True)],
        run=by_ldl,
        derivatives=0,
        covers=["ldl_solution"],
    ),
    lapack("linalg.qr", [*SHAPES, Call(T(3, 2, grad=False), "complete"), Call(T(3, 2, grad=False), "r")]),
    lapack("qr", [Call(T(3, 2)), Call(T(2, 3), False)], raises=[Call(T(3))], covers=["qr_factors"]),
    lapack("geqrf", SHAPES, derivatives=0, covers=["qr_reflections"]),
    *(
        lapack(
            name,
            [Call(T(2, 4, 3, low=-1, high=1), T(2, count, low=0.1, high=0.5)) for count in (3, 2)],
            raises=[Call(T(2, 3), T(2)), Call(T(3, 2), T(3))],
        )
        for name in ("linalg.householder_product", "orgqr")
    ),
    lapack(
        "ormqr",
        [Call(T(3, 2, low=-1, high=1), T(2, low=0.1, high=0.5), T(3, 3), left, adj) for left in BOTH for adj in BOTH],
        raises=[Call(T(3, 2), T(2), T(2, 2))],
    ),
    lapack("linalg.svdvals", SHAPES, raises=[Call(T(3))]),
    lapack(
        "linalg.svd",
        [Call(T(*shape), full_matrices=False) for shape in ((2, 3, 2), (2, 3))]
        + [Call(T(3, 2, grad=False)), Call(T(2, 2, 4, grad=False))],  # what completes a basis has no gradient
        run=lambda library, x, **options: without_signs(*library.linalg.svd(x, **options)),
    ),
    lapack("svd", [Call(T(3, 2)), Call(T(2, 3, grad=False), compute_uv=False)], run=older_svd),
    lapack(
        "linalg.eigh",
        [Call(T(2, 3, 3)), Call(T(2, 2), UPLO="U"), Call(T(0, 0))],
        run=eigh_without_signs,
        covers=["hermitian_eigenpairs"],
    ),
    lapack("linalg.eigvalsh", [Call(T(2, 3, 3))], run=of_square("eigvalsh"), covers=["hermitian_eigenvalues"]),
    lapack(
        "linalg.eigvalsh",
        [Call(T(3, 3, grad=False), triangle) for triangle in "LU"],
        raises=[Call(T(2, 2), "X"), *NOT_SQUARE],
    ),
    lapack("linalg.eig", [Call(T(2, 3, 3))], run=eig_in_any_order, raises=NOT_SQUARE, covers=["eigenpairs"]),
    lapack("linalg.eigvals", [Call(T(3, 3))], run=lambda library, x: library.linalg.eigvals(x).square().sum()),
]

FUNCTIONS = [
    *(
        lapack(
            name,
            [Call(regular(2, 3, 3)), Call(T(0, 0)).only(DOUBLE)],
            raises=NOT_SQUARE,
            covers=["determinant", "adjugate", "adjugate_change", "log_determinant"],
        )
        for name in ("linalg.det", "det", "logdet")
    ),
    *(lapack(name, [Call(T(4, 2, 2)), Call(SINGULAR)]) for name in ("linalg.slogdet", "slogdet")),
    lapack(
        "linalg.cond",
        [Call(T(2, 3)), Call(SINGULAR, 1), Call(T(0, 0, grad=False))]
        + [Call(regular(2, 3, 3, grad=p == -2), p) for p in (-2, "fro", -np.inf)],
        raises=[Call(T(2, 3), 1), Call(T(2, 2), 3)],
    ),
    lapack(
        "matrix_exp",
        [Call(T(3, 3, low=-1, high=1)), Call(T(4, 2, 2, low=-2, high=2)), Call(T(1, 1)), Call(T(0, 0))],
        raises=NOT_SQUARE,
        covers=["matrix_exponential"],
    ),
    lapack("matrix_power", [Call(regular(2, 2, 2), n) for n in (0, 1, 5, -2)], raises=[Call(T(2, 3), 2)]),
    lapack(
        "linalg.multi_dot",
        [Call([T(2, 5), T(5, 1), T(1, 4), T(4, 3)]), Call([T(2), T(2, 3), T(3)])],
        raises=[Call([T(2, 2)]), Call([T(2, 3), T(2, 3)]), Call([T(2, 2), T(2), T(2, 2)])],
    ),
    lapack("chain_matmul", [Call(T(2, 3)), Call(T(2, 3), T(3, 1), T(1, 2))], raises=[Call(T(2), T(2))]),
    Samples("linalg.vander", [Call(T(3)), Call(T(2, 2), N=3)], dtypes=("int32", "float64"), raises=[Call(T(2), N=1)]),
    Samples(
        "vander",
        [Call(T(3)), Call(T(2), 4, True), Call(T(2), 0)],
        dtypes=("int32", "float64"),
        raises=[Call(T(2, 2))],
        derivatives=0,  # PyTorch's overwrites what it has saved
    ),
    Samples("linalg.diagonal", [Call(T(2, 3, 3), offset=1)], dtypes=("int64", "float32")),
    lapack("frobenius_norm", [Call(T(2, 3, 2), (0, 1))]),
    lapack("nuclear_norm", [Call(T(2, 3)), Call(T(2, 3, 2), (0, 2), True)]),
]

SAMPLES = SOLVERS + FACTORISATIONS + FUNCTIONS
