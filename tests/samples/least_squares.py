from tests.sampling import COMPLEX, FULL_FLOATS, Call, Samples, T

DTYPES = FULL_FLOATS + COMPLEX
TALL, DEFICIENT = T(5, 3), T(values=[[1, 2], [2, 4], [3, 6]], grad=False)
# Errors grow with the condition number. LAPACK's results are in column order.
OPTIONS = {"dtypes": DTYPES, "tolerance": 10, "same_strides": False, "derivatives": 1}

SAMPLES = [
    Samples(
        "linalg.pinv",
        [Call(TALL), Call(T(2, 2, 4)), Call(T(0, 3)), Call(DEFICIENT), Call(T(3, 2, grad=False), rtol=0.9)],
        raises=[Call(T(3)), Call(T(2, 2, dtype="int64"))],
        **OPTIONS,
    ),
    Samples(
        "linalg.lstsq",
        [
            Call(TALL, T(5, 2)),
            Call(T(2, 2, 4), T(2, 2)),
            Call(T(5, 3, grad=False), T(5, grad=False), driver="gels"),
            Call(DEFICIENT, T(3, 1, grad=False), driver="gelsd"),
        ],
        raises=[Call(TALL, T(4, 2)), Call(TALL, T(5), driver="qr")],
        data_dependent=True,
        **OPTIONS,
    ),
]
