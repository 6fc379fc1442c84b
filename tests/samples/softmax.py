from math import inf, nan

from tests.sampling import CHANNELS_LAST, FLOATS, FULL_FLOATS, Call, Named, Samples, T

CALLS = [
    Call(T(), 0),
    Call(T(5), 0),
    Call(T(4, 3), -1),
    Call(T(2, 19), 1),
    Call(T(3, 18), 0),
    Call(T(2, 3, 2, 2, order=CHANNELS_LAST), 1),
    Call(T(0, 3), 1),
    Call(T(3, 0), 1),
    Call(T(2, 3), 1, dtype=Named("float64")),
    Call(T(values=[[9000, 9000, -inf], [-inf, -inf, -inf], [1, nan, 2], [inf, 0, 1]], grad=False), 1),
]
RAISES = [Call(T(2, 3), 2), Call(T(3, dtype="int64"), 0)]
WITHOUT_DIM = [Call(T(3, 4), dim=1), Call(T(3, 4)), Call(T(2, 3, 2)), Call(T(3), 0, 5, Named("float64"))]

SAMPLES = [
    Samples("softmax", CALLS, dtypes=FLOATS, raises=RAISES, covers=["softmax_backward"]),
    Samples("log_softmax", CALLS, dtypes=FLOATS, raises=RAISES),
    *(Samples(f"nn.functional.{name}", WITHOUT_DIM, dtypes=FLOATS) for name in ("softmax", "log_softmax", "softmin")),
    Samples(
        "nn.functional.gumbel_softmax",
        [Call(T(3, 4)), Call(T(3, 4), 0.5, dim=0), Call(T(3, 4), hard=True).rough()],
        dtypes=FULL_FLOATS,
        random=True,
    ),
]
