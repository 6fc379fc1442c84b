"""Samples of the Fourier transforms and the windows."""

from tests.sampling import COMPLEX, DEVICE, DTYPE, FULL_FLOATS, Call, Samples, T

REAL = ("int64", *FULL_FLOATS)
ALONG = {
    "": [Call(T(3, 6)), Call(T(5, 2), 7, 0, "ortho"), Call(T(2, 6), n=3, norm="forward")],
    "2": [Call(T(2, 3, 4)), Call(T(3, 2, 4), (2, 5), (2, 0), "ortho")],
    "n": [Call(T(2, 3, 4)), Call(T(2, 3, 4), s=(4, 3), norm="forward"), Call(T(3, 4), (-1,), (0,))],
}
MISTAKES = {
    "": [Call(T(4), 0), Call(T(4), norm="unit"), Call(T(4), dim=1)],
    "2": [Call(T(4))],
    "n": [Call(T(3, 4), dim=(1, -1)), Call(T(3, 4), (2,), (0, 1)), Call(T(4), (2, 2))],
}
TRANSFORMS = [
    Samples(
        f"fft.{name}{suffix}",
        calls,
        dtypes=REAL if name in ("rfft", "ihfft") else REAL + COMPLEX,
        raises=MISTAKES[suffix],
        covers=["dft", "real_dft", "real_inverse_dft"],
        same_strides=False,
    )
    for name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")
    for suffix, calls in ALONG.items()
]
FACTORY = {"dtype": DTYPE, "device": DEVICE}

SAMPLES = [
    *TRANSFORMS,
    *(Samples(f"fft.{name}", [Call(T(3, 4)), Call(T(5, 2), 0)]) for name in ("fftshift", "ifftshift")),
    *(
        Samples(f"fft.{name}", [Call(6, **FACTORY), Call(5, 0.25, **FACTORY)], dtypes=FULL_FLOATS)
        for name in ("fftfreq", "rfftfreq")
    ),
    *(
        Samples(
            f"{name}_window",
            [Call(length, periodic, **FACTORY) for length in (0, 1, 6, 7) for periodic in (False, True)],
            dtypes=FULL_FLOATS,
            raises=[Call(-1)],
        )
        for name in ("hann", "hamming", "blackman", "bartlett", "kaiser")
    ),
    Samples(
        "stft",
        [
            Call(T(2, 12), 4, 3, window=T(4), return_complex=True),
            Call(T(11), 6, 2, 3, T(3), center=False, normalized=True, onesided=False, return_complex=True),
            Call(T(9), 4, window=T(4), pad_mode="constant", return_complex=False),
        ],
        dtypes=FULL_FLOATS + COMPLEX,
        raises=[Call(T(9), 4, window=T(4)), Call(T(9), 4, window=T(3), return_complex=True)],
        same_strides=False,
    ),
    Samples(
        "istft",
        [
            Call(T(2, 3, 4), 4, 2, length=9),
            Call(T(5, 3), 5, 2, 3, T(3, low=1), normalized=True, return_complex=True),
            Call(T(3, 2), 4, 3, center=False),
        ],
        dtypes=COMPLEX,
        raises=[
            Call(T(2, 4), 4),
            Call(T(3, 4), 4, 4, 3),
            Call(T(3, 4), 4, return_complex=True),
            Call(T(3, 4), 4, 2, 2, center=False),
        ],
        same_strides=False,
    ),
]
