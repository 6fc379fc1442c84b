from tests.sampling import CHANNELS_LAST, DEVICE, DTYPE, FLOATS, FULL_FLOATS, INEXACT, REALS, Call, Named, Samples, T

MADE = {"dtype": DTYPE, "device": DEVICE}
LIKE = [T(), T(5, 7), T(2, 3, 2, 2, order=CHANNELS_LAST)]


def draw(name, calls, **options):
    return Samples(name, calls, random=True, derivatives=1, **options)


def weights(*shape):
    return T(*shape, low=0, high=2)


SAMPLES = [
    *(
        draw(name, [Call(2, 3, **MADE), Call((5, 7), **MADE), Call((), **MADE)], dtypes=INEXACT, raises=[Call(-1)])
        for name in ("rand", "randn")
    ),
    *(
        draw(name, [*map(Call, LIKE), Call(T(3), dtype=Named("float64"))], dtypes=INEXACT, layout_dependent=True)
        for name in ("rand_like", "randn_like")
    ),
    draw(
        "randint",
        [Call(9, (2, 3), **MADE), Call(2, 9, (4,), **MADE), Call(2**40, size=(3,), device=DEVICE)],
        dtypes=REALS,
        raises=[Call(3, 3, (2,)), Call(1, 10)],
    ),
    draw("randint_like", [Call(x, 9) for x in LIKE] + [Call(T(4), 2, 9)], dtypes=REALS, layout_dependent=True),
    draw(
        "randperm",
        [*(Call(n, **MADE) for n in (0, 1, 100)), Call(700, device=DEVICE)],
        dtypes=REALS,
        raises=[Call(-1), Call(257, dtype=Named("uint8")), Call(2050, dtype=Named("float16"))],
    ),
    draw(
        "normal",
        [
            # The gradients are zero by definition, whatever differences under one seed say.
            Call(T(5, 7)).rough(),
            Call(T(3), 0.5).rough(),
            Call(1.5, weights(3)).rough(),
            Call(T(4, 1), weights(5)).rough(),
            Call(1, 2, (3, 6), **MADE),
        ],
        dtypes=FLOATS,
        raises=[Call(T(3), -1.0), Call(0.0, T(3, low=-2, high=-1)), Call(T(3), weights(2))],
    ),
    draw(
        "bernoulli",
        [Call(T(5, 7, low=0.01, high=0.99)), Call(T(low=0.01, high=0.99)), Call(T(0)), Call(T(9, grad=False), 0.3)],
        dtypes=FLOATS,
        raises=[Call(T(3, low=1.5, high=2)), Call(T(3, dtype="int64"))],
    ),
    draw(
        "multinomial",
        [
            Call(weights(9), 1),
            Call(weights(3, 9), 1, True),
            Call(weights(0, 3), 2),
            Call(weights(3, 9), 4).only(FULL_FLOATS),
            Call(weights(3, 9), 20, replacement=True).only(FULL_FLOATS),
            Call(T(values=[0, 1, 0, 3, 0]), 20, True),
        ],
        dtypes=FLOATS,
        layout_dependent=True,
        raises=[
            Call(weights(3), 4),
            Call(weights(3), 0),
            Call(weights(1, 1, 3), 1),
            Call(T(3, dtype="int64"), 1),
            *(Call(T(values=[[1, 1], [0, bad]]), 1) for bad in (0, -1, float("inf"), float("nan"))),
        ],
    ),
]
