from tests.sampling import COMPLEX, FULL_FLOATS, INEXACT, NUMBERS, Call, Samples, T

NAN = float("nan")
COLUMNS = (1, 0)


def scaled_sums(*factors, result):
    """Calls of an operator that adds `beta * input` to `alpha` times a product of that shape."""
    return [
        Call(T(*result), *factors),
        Call(T(result[-1]), *factors, beta=2, alpha=3),
        Call(T(), *factors, beta=0.5, alpha=-1.5).only(INEXACT),
        Call(T(*result), *factors, beta=1j, alpha=2 - 1j).only(COMPLEX),
        Call(T(*result), *factors, beta=0),
        Call(T(values=NAN, grad=False), *factors, beta=0, alpha=2).only(FULL_FLOATS),
    ]


SAMPLES = [
    Samples(
        "matmul",
        [
            Call(T(3, 4), T(4, 5)),
            Call(T(3, 4, order=COLUMNS), T(4, 5, order=COLUMNS)),
            Call(T(4), T(4)),
            Call(T(4), T(4, 3)),
            Call(T(3, 4), T(4)),
            Call(T(4), T(2, 4, 3)),
            Call(T(2, 3, 4), T(4)),
            Call(T(2, 3, 4), T(4, 2)),
            Call(T(3, 4), T(2, 4, 2)),
            Call(T(2, 1, 2, 3), T(3, 3, 2)),
            Call(T(2, 3, 0), T(0, 2)),
            Call(T(0, 3, 2), T(2, 4)),
            Call(T(0), T(0)),
        ],
        dtypes=NUMBERS,
        raises=[Call(T(), T(2)), Call(T(2, 3), T(4, 2)), Call(T(2, 2, 2), T(3, 2, 2)), Call(T(2), T(2, dtype="int64"))],
        same_strides=False,
    ),
    Samples(
        "nn.functional.linear",
        [
            Call(T(3, 4), T(5, 4), T(5)),
            Call(T(2, 3, 4), T(5, 4)),
            Call(T(4), T(5, 4), T(5)),
            Call(T(3, 4), T(4)),
            Call(T(0, 4), T(5, 4), T(5)),
            Call(T(2, 2, 0), T(5, 0), T(5)),
        ],
        dtypes=NUMBERS,
        raises=[Call(T(3, 4), T(5, 3)), Call(T(3, 4), T(5, 4), T(4))],
    ),
    Samples(
        "mm",
        [Call(T(3, 4), T(4, 2)), Call(T(3, 4), T(4, 2, order=COLUMNS)), Call(T(2, 0), T(0, 3))],
        dtypes=NUMBERS,
        raises=[
            Call(T(3), T(3, 2)),
            Call(T(2, 2), T(2, 2), out=T(2, 2, dtype="float64")),
            Call(T(2, 2, dtype="bool"), T(2, 2, dtype="bool")),
        ],
    ),
    Samples("bmm", [Call(T(2, 3, 4), T(2, 4, 2))], dtypes=NUMBERS, raises=[Call(T(2, 3, 4), T(1, 4, 2))]),
    Samples("mv", [Call(T(3, 4), T(4))], dtypes=NUMBERS, raises=[Call(T(3, 4), T(4, 1))]),
    Samples("dot", [Call(T(5), T(5)), Call(T(0), T(0))], dtypes=NUMBERS, raises=[Call(T(5), T(4))]),
    Samples("vdot", [Call(T(5), T(5))], dtypes=NUMBERS, raises=[Call(T(1, 5), T(5))]),
    Samples(
        "linalg.vecdot",
        [Call(T(2, 3), T(3)), Call(T(2, 3), T(2, 1), dim=0)],
        dtypes=INEXACT,
        raises=[Call(T(2, dtype="int64"), T(2, dtype="int64"))],
    ),
    Samples("inner", [Call(T(2, 3), T(2, 2, 3)), Call(T(), T(3))], dtypes=NUMBERS, raises=[Call(T(3), T(1))]),
    Samples("outer", [Call(T(3), T(4)), Call(T(0), T(2))], raises=[Call(T(3, 1), T(4))]),
    Samples(
        "addmm",
        [*scaled_sums(T(3, 4), T(4, 2), result=(3, 2)), Call(T(2), T(3, 0), T(0, 2), beta=2)],
        dtypes=NUMBERS,
        raises=[
            Call(T(3), T(3, 4), T(4, 2)),
            Call(T(2), T(3, 4), T(3, 2)),
            Call(T(2, dtype="float64"), T(3, 4), T(4, 2)),
            Call(T(2), T(3, 4), T(4, 2), beta=1j),
        ],
    ),
    Samples(
        "baddbmm",
        scaled_sums(T(2, 3, 4), T(2, 4, 2), result=(2, 3, 2)),
        dtypes=NUMBERS,
        raises=[Call(T(2), T(2, 3, 4), T(1, 4, 2))],
    ),
    Samples(
        "addbmm",
        [Call(T(3, 2), T(2, 3, 2), T(2, 2, 2), beta=beta, alpha=alpha) for beta, alpha in ((1, 1), (0, 2), (2, 3))],
        dtypes=NUMBERS,
        raises=[Call(T(2), T(2, 3, 4), T(2, 3, 2))],
        tolerance=4,  # PyTorch rounds halves after each matrix of the batch
    ),
    Samples("addmv", scaled_sums(T(3, 4), T(4), result=(3,)), dtypes=NUMBERS, raises=[Call(T(3, 1), T(3, 4), T(4))]),
    Samples(
        "addr",
        scaled_sums(T(3), T(2), result=(3, 2)),
        raises=[Call(T(2), T(3), T(2), beta=True), Call(T(2), T(3), T(2), alpha=0.5).only(("int64",))],
    ),
    Samples("kron", [Call(T(2, 3), T(2, 2)), Call(T(2), T(2, 1, 3)), Call(T(), T()), Call(T(0, 2), T(2))]),
    Samples(
        "linalg.cross",
        [Call(T(2, 3), T(1, 3)), Call(T(3, 2), T(3, 2), dim=0)],
        dtypes=NUMBERS,
        raises=[Call(T(2, 3), T(3)), Call(T(2), T(2)), Call(T(3), T(3), dim=1)],
    ),
    Samples("cross", [Call(T(3, 3), T(3, 3), 1), Call(T(2, 3), T(2, 3))], dtypes=NUMBERS, raises=[Call(T(2), T(2))]),
    Samples(
        "nn.functional.bilinear",
        [Call(T(2, 2, 3), T(2, 2, 2), T(4, 3, 2), T(4)), Call(T(3), T(2), T(4, 3, 2))],
        dtypes=FULL_FLOATS,
        raises=[Call(T(2, 3), T(1, 2), T(4, 3, 2)), Call(T(3), T(2), T(4, 3, 2), T(1))],
    ),
    Samples(
        "einsum",
        [
            Call("ij,jk", T(2, 3), T(3, 4)),
            Call("bhid, bhjd -> bijh", T(2, 2, 3, 2), T(2, 2, 2, 2)),
            Call("...ij,...jk->...ik", T(2, 1, 2, 3), T(2, 3, 2)),
            Call("ij,ij->ji", T(2, 3), T(1, 3)),
            Call("ij,jk", T(2, 1), T(3, 4)).only(INEXACT),
            Call("ij,k->k", T(2, 3), T(2)),
            Call("i,j,ijk->k", T(2), T(3), T(2, 3, 2)).only(FULL_FLOATS + COMPLEX),
            Call("iji->ij", T(2, 3, 2)),
            Call("iii", T(2, 2, 2)),
            Call("...i->i", T(2, 2, 3)),
            Call("aB", T(2, 3)),
            Call(",i", [T(), T(2)]),
            Call("ij,jk", T(2, 0), T(0, 3)),
            Call(T(2, 3), [0, 30], T(2, 3), [..., 30], [..., 0]),
        ],
        dtypes=NUMBERS,
        raises=[
            Call("ij"),
            Call("ij,jk", T(2, 3)),
            Call("ij,jk", T(2, 3), T(2, 3)),
            Call("i1", T(2, 3)),
            Call("i", T(2, 3)),
            Call("...ijk", T(2, 3)),
            Call("ii", T(3, 1)),
            Call("ij->ii", T(2, 2)),
            Call("ij->k", T(2, 2)),
            Call(T(2), [52]),
        ],
        same_strides=False,
    ),
    Samples(
        "tensordot",
        [
            Call(T(2, 3, 2), T(3, 2, 2)),
            Call(T(2, 3), T(2), 0),
            Call(T(2, 3, 2), T(2, 4, 3), ([1, -1], [2, 0])),
            Call(T(2, 3), T(1, 4), 1),
        ],
        dtypes=NUMBERS,
        raises=[
            Call(T(2, 3), T(3, 4), 3),
            Call(T(2, 3), T(2, 4), 1),
            Call(T(3, 3), T(3, 3), ([1, 1], [0, 1])),
            Call(T(3, 3), T(3, 3), ([2], [0])),
        ],
    ),
    Samples(
        "cdist",
        [
            *(Call(T(3, 2), T(4, 2), p) for p in (0, 0.5, 1, 2, 3, float("inf"))),
            Call(T(2, 1, 2, 3), T(2, 2, 3)),
            Call(T(2, 3, 2), T(4, 2, low=4, high=6), compute_mode="use_mm_for_euclid_dist"),
            Call(T(26, 1), T(1, 1, low=4, high=6)),
            Call(T(0, 2), T(3, 2)),
            Call(T(2, 0), T(3, 0), float("inf")),
            *(Call(T(values=[[1.0, 2.0], [1.0, 0.0]]), T(values=[[1.0, 2.0]]), p).rough() for p in (0.5, 1.5, 2)),
        ],
        dtypes=FULL_FLOATS,
        raises=[Call(T(3), T(3)), Call(T(2, 3), T(2, 2)), Call(T(2, 3), T(2, 3), -1), Call(T(2, 3), T(2, 3), 2, "x")],
        covers=["distances", "euclidean_distances"],
    ),
]
