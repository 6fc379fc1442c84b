from tests.sampling import FLOATS, FULL_FLOATS, INEXACT, Call, Samples, T

X = T(3, 4)

SAMPLES = [
    Samples(
        "nn.functional.normalize",
        [Call(X), Call(X, 1.0, 0), Call(X, dim=(0, 1)), Call(X, eps=20.0), Call(T(), dim=0), Call(T(0, 2))],
        dtypes=INEXACT,
        raises=[Call(T(3))],
    ),
    Samples(
        "nn.functional.cosine_similarity",
        [
            Call(X, X),
            Call(T(3, 1, 4), T(2, 4), -1),
            Call(T(3, 1), X),
            Call(X, X, 0, 20.0).rough(),
            Call(T(values=[[0, 0]]), T(1, 2)).only(FULL_FLOATS).rough(),
        ],
        dtypes=FLOATS,
        raises=[Call(X, T(3)), Call(X, X, 2), Call(X, X, eps=-1.0)],
    ),
    Samples("nn.functional.pairwise_distance", [Call(X, X), Call(X, T(4), 1.0, 0.1, True)], dtypes=INEXACT),
    Samples(
        "nn.functional.pdist",
        [Call(T(4, 3)), Call(X, 1.0), Call(X, 3.0), Call(X, float("inf")), Call(T(1, 3))],
        dtypes=FULL_FLOATS,
        derivatives=1,
        raises=[Call(T(3)), Call(X, -1.0)],
    ),
]
