import math

from tests.sampling import DEVICE, DTYPE, FLOATS, NUMBERS, Call, Samples, T

TRIANGLES = [
    Call(T(3, 4)),
    Call(T(2, 4, 3), 1),
    Call(T(4, 4, order=(1, 0)), diagonal=-2),
    Call(T(2, 2), 2**62),
    Call(T(2, 2), -(2**62)),
    Call(T(0, 2)),
    Call(T(values=[[math.nan, math.inf], [math.inf, math.nan]])).only(FLOATS),
]
TRIANGLE_SIZES = [
    Call(rows, columns, offset, dtype=DTYPE, device=DEVICE)
    for rows, columns in ((3, 5), (5, 3), (0, 2), (2, 0))
    for offset in (-9, -2, 0, 1, 9)
]

SAMPLES = [
    Samples(
        "diagonal",
        [Call(T(3, 4)), Call(T(3, 4), 2), Call(T(3, 2, 4), -1, -1, 0), Call(T(2, 2), 5), Call(T(0, 2))],
        raises=[Call(T(3)), Call(T()), Call(T(2, 2), 0, 1, -1)],
    ),
    Samples(
        "diag_embed",
        [Call(T(3)), Call(T(2, 3), 1), Call(T(2, 3), -2, 2, 0), Call(T(0), 1)],
        raises=[Call(T()), Call(T(2), 0, 1, 1), Call(T(2), 0, 2)],
    ),
    Samples("diag", [Call(T(3)), Call(T(2), -1), Call(T(3, 4), 2)], raises=[Call(T()), Call(T(1, 1, 1))]),
    Samples("diagflat", [Call(T(2, 2), 1), Call(T())]),
    Samples("trace", [Call(T(3, 4)), Call(T(0, 2))], dtypes=NUMBERS, raises=[Call(T(2, 2, 2))]),
    Samples(
        "eye",
        [Call(*sizes, dtype=DTYPE, device=DEVICE) for sizes in ((3,), (2, 4), (4, 2), (0,))] + [Call(2)],
        raises=[Call(-1), Call(2, -1)],
    ),
    Samples(
        "block_diag",
        [Call(T(2, 3), T(), T(2, dtype="int64")), Call(T(0, 2), T(2, 0), T(1, 1)), Call()],
        raises=[Call(T(1, 1, 1))],
    ),
    Samples("tril", TRIANGLES, raises=[Call(T(3))]),
    Samples("triu", TRIANGLES, raises=[Call(T(3))]),
    Samples("tril_indices", [*TRIANGLE_SIZES, Call(3, 3)], dtypes=("int32", "int64"), raises=[Call(-1, 2)]),
    Samples("triu_indices", [*TRIANGLE_SIZES, Call(3, 3)], dtypes=("int32", "int64"), raises=[Call(2, -1)]),
    Samples(
        "Tensor.fill_diagonal_",
        [Call(T(3, 4), 1), Call(T(7, 2), 1, wrap=True), Call(T(2, 2, 2), 0)],
        raises=[Call(T(3), 1), Call(T(2, 2, 3), 1)],
    ),
]
