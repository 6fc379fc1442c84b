"""Samples of the special functions. `test_special.py` measures their accuracy."""

from math import inf, nan

from tests.sampling import FLOATS, FULL_FLOATS, Call, Samples, T

USUAL = ("int64", *FULL_FLOATS)
EDGES = Call(T(values=[0.0, 1.0, -1.0, 0.5, -2.5, inf, -inf, nan], grad=False)).only(["float32"])
FINITE_EDGES = Call(T(values=[0.0, 1.0, -1.0, nan], grad=False)).only(["float32"])
POSITIVE = T(2, 3, low=1, high=9)
COMPLEX_INPUT = [Call(T(2, dtype="complex64"))]

CHEBYSHEV = [f"{shifted}chebyshev_polynomial_{kind}" for shifted in ("", "shifted_") for kind in "tuvw"]
POLYNOMIALS = [*CHEBYSHEV, "hermite_polynomial_h", "hermite_polynomial_he"]
POLYNOMIALS += ["laguerre_polynomial_l", "legendre_polynomial_p"]
MODIFIED = ["modified_bessel_k0", "modified_bessel_k1", "scaled_modified_bessel_k0", "scaled_modified_bessel_k1"]

SAMPLES = [
    Samples("i0", [Call(T(19)), FINITE_EDGES], dtypes=("int64", *FLOATS), raises=COMPLEX_INPUT),
    Samples("special.i1", [Call(T(19)), FINITE_EDGES, Call(T(values=[0]))], dtypes=USUAL),
    *(
        Samples(f"special.{name}", [Call(T(19)), EDGES], dtypes=USUAL)
        for name in ("i0e", "i1e", "erfcx", "ndtr", "log_ndtr")
    ),
    *(
        Samples(f"special.{name}", [Call(T(19, low=0.01, high=0.99)), EDGES], dtypes=FULL_FLOATS)
        for name in ("ndtri", "entr")
    ),
    Samples("special.xlog1py", [Call(T(3), POSITIVE), Call(0, POSITIVE), Call(T(3), 0.5)], dtypes=USUAL),
    *(
        Samples(f"special.{name}", [Call(T(2, 3, low=-9, high=9)), FINITE_EDGES], dtypes=USUAL, derivatives=0)
        for name in (*MODIFIED, "modified_bessel_i0", "modified_bessel_i1", "spherical_bessel_j0")
    ),
    # In float64 PyTorch's are good to only six digits.
    *(
        Samples(f"special.{name}", [Call(POSITIVE), EDGES], dtypes=["float32"], raises=COMPLEX_INPUT, derivatives=0)
        for name in ("bessel_j0", "bessel_j1", "bessel_y0", "bessel_y1", "airy_ai")
    ),
    *(
        Samples(f"special.{name}", [Call(T(2, 1), T(values=[-1, 0, 1, 4])), Call(T(3), 2)], dtypes=USUAL, derivatives=0)
        for name in POLYNOMIALS
    ),
    Samples("special.zeta", [Call(T(3, low=2, high=5, grad=False), POSITIVE), Call(2, POSITIVE)], dtypes=USUAL),
    Samples(
        "polygamma",
        [Call(order, POSITIVE) for order in range(3)],
        dtypes=USUAL,
        raises=[Call(-1, POSITIVE)],
        covers=["trigamma", "higher_polygamma"],
        tolerance=10,  # PyTorch's first derivative is good to only nine digits
    ),
    Samples("Tensor.polygamma", [Call(T(values=[-1.25, 0.5]), 3)], dtypes=FLOATS),
    Samples("mvlgamma", [Call(T(2, 3, low=2, high=9), 3)], dtypes=USUAL, raises=[Call(POSITIVE, 0)]),
    *(
        Samples(
            name,
            [Call(T(3, low=0.1, high=15, grad=False), T(2, 1, low=0.1, high=15))],
            dtypes=FLOATS,
            raises=[Call(POSITIVE, POSITIVE).only(["int64"])],
        )
        for name in ("igamma", "igammac")
    ),
]
