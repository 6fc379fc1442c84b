from math import inf, nan

from tests.sampling import FLOATS, ORDERED, REALS, Call, Samples, T

SPECIAL = T(values=[[1.0, nan, 3.0, nan], [-inf, -inf, -inf, -inf], [0.0, -0.0, -1.0, inf]])
TIES = T(values=[[1, 3, 3, 1], [2, 2, 0, 0]])

ALONG = [
    Call(T(3, 41, distinct=True), 1),
    Call(T(4, 19, distinct=True), 0, True),
    Call(T(12, 3, distinct=True), dim=-1),
    Call(T(2, 5, 3, distinct=True, order=(1, 2, 0)), 1),
    Call(T(), 0, True),
    Call(T(0, 3), 1),
    Call(TIES, 1).rough(),
    Call(SPECIAL, 1).only(FLOATS),
]
WHOLE = [Call(T(3, 23, distinct=True)), Call(T()), Call(TIES).rough(), Call(SPECIAL).only(FLOATS)]
REFUSED = [Call(T(3, 0)), Call(T(3, 0), 1), Call(T(3), 1), Call(T(3, dtype="complex64"), 0)]
RUNNING = [
    Call(T(3, 7, distinct=True), 1),
    Call(T(4, 2, 3, distinct=True), 0),
    Call(T(), 0),
    Call(T(2, 0), 1),
    Call(TIES, -1).rough(),
    Call(SPECIAL, 1).only(FLOATS),
]

SAMPLES = [
    *(
        Samples(name, [*ALONG, *WHOLE, Call(T(2, 3, 4, distinct=True), (0, 2))], dtypes=ORDERED, raises=REFUSED)
        for name in ("amax", "amin")
    ),
    *(Samples(name, ALONG + WHOLE, dtypes=ORDERED, raises=REFUSED) for name in ("max", "min")),
    *(
        Samples(
            name,
            [*ALONG, *WHOLE, Call(T(2, 3), keepdim=True)],
            dtypes=REALS,
            raises=[*REFUSED, Call(T(3, dtype="bool"))],
        )
        for name in ("argmax", "argmin")
    ),
    *(Samples(name, RUNNING, dtypes=ORDERED, raises=REFUSED[2:]) for name in ("cummax", "cummin")),
    Samples(
        "aminmax",
        [*WHOLE[:3], Call(T(3, 5, distinct=True), dim=1, keepdim=True)],
        dtypes=ORDERED,
        raises=[Call(T(0)), Call(T(3, 0), dim=1)],
    ),
]
