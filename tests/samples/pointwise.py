"""Samples of the operators that work element by element."""

from math import inf, nan

from tests.sampling import (
    ALL,
    BOOL,
    CHANNELS_LAST,
    COMPLEX,
    FLOATS,
    FULL_FLOATS,
    INEXACT,
    INTEGERS,
    NUMBERS,
    ORDERED,
    REALS,
    SIGNED,
    Call,
    Samples,
    T,
    mask,
)

EDGES = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, inf, -inf, nan]
DIVISORS = T(values=[2, 3, 1, 7, 5])


def edges():
    return T(values=EDGES, grad=False)


def edge_pairs(**options):
    """Every pair of awkward values."""
    return Call(T(values=[[x] for x in EDGES], grad=False), edges(), **options).only(FULL_FLOATS)


def unary(name, dtypes=ALL, low=-3, high=3, **options):
    """Enough elements for a vector and a tail, and the awkward values."""
    return Samples(name, [Call(T(19, low=low, high=high)), Call(edges()).only(FULL_FLOATS)], dtypes=dtypes, **options)


def binary(name, dtypes=ALL, *more, **options):
    return Samples(name, [Call(T(2, 1, 5), T(4, 5)), edge_pairs(), *more], dtypes=dtypes, **options)


def dividing(name, *more, **options):
    calls = [Call(T(4, 5, low=-9, high=9), DIVISORS), Call(T(5, low=-9, high=9), -2).only(SIGNED + FULL_FLOATS)]
    raises = [Call(T(2), 0).only(["int64"])]
    return Samples(name, [*calls, edge_pairs(), *more], dtypes=REALS, raises=raises, **options)


def bitwise(name):
    calls = [Call(T(2, 1, low=-99, high=99), T(5, low=-99, high=99)), Call(T(5), 6), Call(6, T(5))]
    return Samples(name, calls, dtypes=BOOL + INTEGERS, raises=[Call(2, 3), Call(T(2, dtype="float32"), 1)])


def shifting(name):
    calls = [Call(T(4, 1, low=-99, high=99), T(values=[0, 1, 5, 70])), Call(T(5), 2), Call(3, T(5, low=0))]
    return Samples(name, calls, dtypes=INTEGERS)


def activation(name, *more, dtypes=FLOATS, **options):
    calls = [Call(T(19, low=-7, high=7)), Call(T(values=[0.0, -0.0, 50.0, -50.0, nan], grad=False)).only(FULL_FLOATS)]
    return Samples(f"nn.functional.{name}", [*calls, *more], dtypes=dtypes, **options)


def kinks(*values, **options):
    return Call(T(values=[float(value) for value in values]), **options).only(FULL_FLOATS).rough()


def tied(*columns):
    return Call(*(T(values=[float(x) for x in column]) for column in columns)).only(FULL_FLOATS).rough()


ARITHMETIC = [
    binary(
        "add",
        ALL,
        Call(T(3), T(3), alpha=2),
        Call(T(), 2.5),
        Call(2, T(0, 3)),
        Call(T(2, 3, 2, 2, order=CHANNELS_LAST), T(3, 1, 1)).only(FULL_FLOATS),
        Call(T(3), T(3), alpha=1 - 2j).only(COMPLEX),
        raises=[Call(T(2), T(3)), Call(T(2), T(2), alpha=1j), Call(T(2), T(2), alpha=0.5).only(["int64"])],
    ),
    binary("sub", NUMBERS, Call(T(3), T(3), alpha=2), Call(2, T(3)), raises=[Call(mask(2), 1)]),
    Samples("rsub", [Call(T(3), T(2, 3), alpha=2), Call(T(3), 1)], dtypes=NUMBERS),
    binary("mul", ALL, Call(T(3), 2.5), Call(T(3, dtype="int32"), T())),
    Samples("addcmul", [Call(T(2, 5), T(5), T(2, 1)), Call(T(3), T(3), T(3), value=2)], dtypes=NUMBERS),
    Samples("addcdiv", [Call(T(2, 5), T(5), DIVISORS, value=-0.5)], dtypes=INEXACT),
    Samples("lerp", [Call(T(2, 5), T(5), 0.75), Call(T(2, 5), T(5), T(2, 1, low=-1, high=2))], dtypes=INEXACT),
    unary("neg", NUMBERS, raises=[Call(mask(2))]),
    unary("positive", NUMBERS, raises=[Call(mask(2))]),
    Samples("abs", [Call(T(19)), Call(edges()).only(FLOATS), kinks(0)], dtypes=REALS),
    Samples("abs", [Call(T(19))], dtypes=COMPLEX, run=lambda library, x: abs(x)),
    unary("sign", ORDERED),
    Samples("sgn", [Call(T(19)), Call(T(values=[0, 2])).rough()]),
    binary("copysign", ORDERED, Call(T(3), -0.0)),
]

DIVISION = [
    Samples(
        "div",
        [
            Call(T(4, 5), DIVISORS),
            Call(T(3), 4),
            Call(T(4, 5), DIVISORS, rounding_mode=None),
            *(Call(T(4, 5, low=-9, high=9), DIVISORS, rounding_mode=mode).only(REALS) for mode in ("floor", "trunc")),
            edge_pairs(),
            edge_pairs(rounding_mode="trunc"),
        ],
        raises=[Call(T(2), 2, rounding_mode="up"), Call(T(2), 0, rounding_mode="trunc").only(["int64"])],
    ),
    Samples("true_divide", [Call(T(4, 5), DIVISORS)]),
    dividing("floor_divide", Call(T(values=[1.0, 0.3]), 0.1).only(FULL_FLOATS), derivatives=0),
    dividing("remainder", Call(11, T(values=[2, 3, 7], grad=False))),
    dividing("fmod"),
    unary("reciprocal", low=1),
]

POWERS = [
    Samples(
        "pow",
        [
            Call(T(2, 5, low=1), T(5, low=0)),
            Call(T(values=[-1, 1, 2, -2]), T(values=[-3, -2, -1, 3])).only(SIGNED),
            Call(2, T(5, low=0)),
            *(Call(T(5), exponent) for exponent in (0, 2, 3, 4)),
            *(Call(T(5, low=1), exponent).only(["float32", "complex128"]) for exponent in (1, 0.5, -0.5, -1, -2, 1.7)),
            Call(T(5, low=1), 0.5).only(["int64"]),
            edge_pairs(),
            tied([0, 0, 0], [0, 1, 2]),
        ],
        dtypes=NUMBERS,
        raises=[Call(T(2), -1).only(["int64"]), Call(2, 3)],
    ),
    Samples("float_power", [Call(T(5, low=1), T(5)), Call(T(5), 2)], dtypes=NUMBERS, covers=["float_power_"]),
    unary("square", covers=["square_"]),
    *(unary(name, low=1) for name in ("sqrt", "rsqrt", "log", "log2", "log10", "log1p")),
    *map(unary, ("exp", "exp2", "expm1")),
    binary("logaddexp", FLOATS),
    Samples("logaddexp", [Call(T(5, low=-1, high=1), T(5, low=-1, high=1))], dtypes=COMPLEX),
    binary("logaddexp2", FLOATS),
    Samples("xlogy", [Call(T(4, 5), DIVISORS), Call(2, DIVISORS), edge_pairs()], dtypes=ORDERED),
]

TRIGONOMETRY = [
    *map(unary, ("sin", "cos", "atan", "sinh", "cosh", "asinh", "sinc")),
    unary("tan", low=-1, high=1),
    unary("tanh", low=-1, high=1, covers=["tanh_backward"]),
    *(unary(name, low=-0.9, high=0.9) for name in ("asin", "acos", "atanh")),
    unary("acosh", low=2, high=9),
    binary("atan2", ORDERED),
    binary("hypot", FLOATS),
    unary("deg2rad", ORDERED),
    unary("rad2deg", ORDERED),
]

SPECIAL_FUNCTIONS = [
    unary("erf", ORDERED),
    unary("erfc", ORDERED),
    unary("erfinv", FLOATS, low=-0.99, high=0.99),
    unary("lgamma", ORDERED),
    unary("digamma", ORDERED, tolerance=10),  # PyTorch's derivative is good to only nine digits
    Samples("logit", [Call(T(9, low=0.05, high=0.95)), Call(T(9, low=-0.2, high=1.2), 0.125)], dtypes=FLOATS),
]

ROUNDING = [
    *(unary(name, REALS) for name in ("floor", "ceil", "trunc", "round")),
    Samples("round", [Call(T(9, low=-99, high=99), decimals=places) for places in (-1, 2)], dtypes=FULL_FLOATS),
    unary("frac", FLOATS),
]

COMPARISON = [
    *(binary(name, ALL, Call(T(values=[0, 1, 2]), 1)) for name in ("eq", "ne")),
    *(binary(name, ORDERED, Call(T(values=[0, 1, 2]), 1), raises=[Call(1, T(2))]) for name in ("lt", "le", "gt", "ge")),
    Samples("equal", [Call(DIVISORS, DIVISORS), Call(T(9), T(9)), Call(T(0), T(0, 1))], data_dependent=True),
    binary(
        "isclose",
        ALL,
        Call(T(9), T(9), 0.5, 0.25),
        edge_pairs(equal_nan=True),
        raises=[Call(T(2), T(2), -1), Call(T(2), T(2, dtype="float64"))],
        covers=["within_tolerance"],
    ),
    Samples("allclose", [Call(DIVISORS, DIVISORS), Call(T(9), T(9)), Call(T(3), T(), atol=20)], data_dependent=True),
    *map(unary, ("isnan", "isinf", "isfinite", "isreal")),
    *(unary(name, ORDERED) for name in ("isposinf", "isneginf", "signbit")),
]

LOGIC = [
    *map(binary, ("logical_and", "logical_or", "logical_xor")),
    unary("logical_not", derivatives=0),
    *map(bitwise, ("bitwise_and", "bitwise_or", "bitwise_xor")),
    Samples("bitwise_not", [Call(T(19, low=-99, high=99))], dtypes=BOOL + INTEGERS),
    *map(shifting, ("bitwise_left_shift", "bitwise_right_shift")),
]

CHOICE = [
    Samples(
        "where",
        [Call(condition=mask(2, 1), input=T(5), other=other) for other in (T(2, 5), 1, 0.5)],
        raises=[Call(T(2), T(2), T(2))],
    ),
    Samples(
        "where",
        [Call(T(3, 4))],
        dtypes=BOOL,
        data_dependent=True,
        same_strides=False,
        run=lambda lib, x: lib.stack(lib.where(x)),
    ),
    Samples("Tensor.where", [Call(T(5), mask(5), T(5))]),
    Samples(
        "masked_fill",
        [Call(T(2, 5), mask(5), 2), Call(T(2, 5), mask(2, 5), T()), Call(T(2, 5, order=(1, 0)), mask(5), 1.5)],
        raises=[Call(T(2), mask(2), T(1)), Call(T(2), T(2), 0), Call(T(2), mask(2), 1j)],
    ),
    Samples(
        "nan_to_num",
        [Call(T(5, grad=False)), Call(edges()).only(INEXACT), kinks(1, inf, nan), Call(edges(), 1, 2, 3).only(FLOATS)],
        covers=["replace_nonfinite"],
    ),
    Samples("heaviside", [Call(T(values=[-1, 0, 2]), T(2, 1))], dtypes=SIGNED + FLOATS, derivatives=0),
]

CLAMPING = [
    *(binary(name, ORDERED, tied([1], [1])) for name in ("maximum", "minimum", "max", "min", "fmax", "fmin")),
    *(binary(name, REALS, Call(T(9), 1), tied([1], [1])) for name in ("clamp_min", "clamp_max")),
    Samples(
        "clamp",
        [
            Call(T(9), 0, 2),
            Call(T(9), 2, 1),
            Call(T(9), 0.5),
            Call(T(9), max=1),
            Call(T(2, 5), T(5), T(2, 1)),
            Call(T(2, 5), T(5)),
            Call(T(2, 5), max=T()),
            Call(edges(), -1, 1).only(FLOATS),
            Call(T(3), nan).only(FLOATS),
            kinks(0, 1, min=0, max=1),
        ],
        dtypes=REALS,
        raises=[Call(T(2)), Call(T(2, dtype="complex64"), 0), Call(T(2, dtype="uint8"), 300)],
    ),
]

COMPLEX_NUMBERS = [
    Samples("complex", [Call(T(2, 1), T(5))], dtypes=FULL_FLOATS, raises=[Call(T(2), T(2, dtype="float64"))]),
    Samples("polar", [Call(T(2, 1, low=1), T(5))], dtypes=FULL_FLOATS),
    unary("angle"),
    Samples("conj_physical", [Call(T(5))], dtypes=COMPLEX),
    unary("conj_physical", ORDERED, run=lambda library, x: x.conj_physical()),
]

ACTIVATIONS = [
    unary("sigmoid", covers=["sigmoid_backward"]),
    Samples("relu", [Call(T(19)), Call(edges()).only(FLOATS), kinks(0)], dtypes=REALS, raises=[Call(mask(2))]),
    activation("relu", dtypes=REALS, covers=["threshold_backward"]),
    activation("relu6", kinks(0, 6), dtypes=REALS),
    activation("leaky_relu", Call(T(9), -2.0), kinks(0), covers=["leak"]),
    activation(
        "hardtanh",
        Call(T(9), 0, 2),
        kinks(-1, 1),
        dtypes=SIGNED + FLOATS,
        raises=[Call(T(2), 1, 0)],
        covers=["hardtanh_backward"],
    ),
    # PyTorch rounds the slope to float32.
    activation("hardsigmoid", kinks(-3, 3), tolerance=100, covers=["hardsigmoid_backward"]),
    activation("hardswish", kinks(-3, 3), covers=["hardswish_backward"]),
    activation("hardshrink", Call(T(9), 1.5), kinks(0.5)),
    activation("softshrink", Call(T(9), 1.5), kinks(0.5), raises=[Call(T(2), -1)]),
    activation("gelu", Call(T(19), approximate="tanh"), raises=[Call(T(2), approximate="x")], covers=["gelu_backward"]),
    activation("silu", covers=["silu_backward"]),
    activation("mish"),
    activation("logsigmoid"),
    activation("softplus", Call(T(9), 2.0, 1.0), covers=["softplus_backward"]),
    activation("elu", Call(T(9), 0.5), covers=["elu_backward"]),
    activation("selu"),
    activation("celu", Call(T(9), 0.5), raises=[Call(T(2), 0)]),
    activation("softsign", dtypes=NUMBERS),
    activation("tanhshrink"),
    activation("rrelu", Call(T(9), 0.1, 0.5), dtypes=FULL_FLOATS, raises=[Call(T(2), 0.5, 0.1)]),
    Samples(
        "nn.functional.rrelu",
        [Call(T(19), training=True)],
        dtypes=FULL_FLOATS,
        random=True,
        derivatives=0,
        data_dependent=True,
    ),
    Samples("nn.functional.threshold", [Call(T(19), 1, 2)], dtypes=REALS),
    Samples("nn.functional.glu", [Call(T(3, 4)), Call(T(2, 3), 0)], dtypes=FLOATS, raises=[Call(T(3)), Call(T())]),
    Samples(
        "prelu",
        [Call(T(2, 3, 4), T(3)), Call(T(5), T(1)), Call(T(), T())],
        dtypes=FLOATS,
        raises=[Call(T(2, 3), T(2)), Call(T(2, 3), T(1, 3))],
    ),
]

SAMPLES = [
    *ARITHMETIC,
    *DIVISION,
    *POWERS,
    *TRIGONOMETRY,
    *SPECIAL_FUNCTIONS,
    *ROUNDING,
    *COMPARISON,
    *LOGIC,
    *CHOICE,
    *CLAMPING,
    *COMPLEX_NUMBERS,
    *ACTIVATIONS,
]
