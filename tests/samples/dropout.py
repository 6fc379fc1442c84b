from tests.sampling import CHANNELS_LAST, FLOATS, Call, Samples, T

IMAGES = T(2, 5, 2, 3, order=CHANNELS_LAST)


def dropout(name, inputs, raises=()):
    first = inputs[0]
    calls = [*(Call(x, 0.3, True) for x in inputs), Call(first, 0.3, False), Call(first, 0, True), Call(first, 1, True)]
    raises = [Call(first, 1.5, True), Call(first, -0.5, False), *(Call(x, 0.3, True) for x in raises)]
    return Samples(name, calls, dtypes=FLOATS, raises=raises, covers=["scale_kept"], random=True, layout_dependent=True)


SAMPLES = [
    *(
        dropout(package + name, [T(5, 7), T(), T(0, 3), IMAGES], raises=[T(3, dtype="int64")])
        for package in ("", "nn.functional.")
        for name in ("dropout", "alpha_dropout")
    ),
    *(
        dropout(name, [T(3, 4, 2), T(3, 4), IMAGES], raises=[T(3)])
        for name in ("feature_dropout", "feature_alpha_dropout", "nn.functional.feature_alpha_dropout")
    ),
    dropout("nn.functional.dropout1d", [T(3, 4, 2), T(6, 2)], raises=[T(3), IMAGES]),
    dropout("nn.functional.dropout2d", [T(3, 4, 2, 2), IMAGES]),
    dropout("nn.functional.dropout3d", [T(3, 4, 2, 1, 2), IMAGES]),
]
