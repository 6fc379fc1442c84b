from tests.sampling import COMPLEX, FULL_FLOATS, Call, Samples, T

TENSORS = [Call(T(2, 3)), Call(T(2, 3, order=(1, 0))), Call(T())]
REAL = [Call(T(2, dtype="float32"))]


def read_and_write_with_bits(library, tensor):
    base = tensor.clone()
    base.conj().imag[:1].add_(1)
    return base.conj() * tensor, base.conj().real, base.conj().imag


SAMPLES = [
    Samples("conj", TENSORS, covers=["conj_view"]),
    Samples("conj", TENSORS[:2], dtypes=COMPLEX, run=read_and_write_with_bits, covers=["neg_view", "apply_bits"]),
    Samples("real", TENSORS),
    Samples("imag", TENSORS, dtypes=COMPLEX, raises=REAL),
    Samples("resolve_conj", TENSORS),
    Samples("resolve_conj", TENSORS, dtypes=COMPLEX, run=lambda library, x: x.conj().resolve_conj()),
    Samples("resolve_neg", TENSORS),
    Samples("resolve_neg", TENSORS, dtypes=COMPLEX, run=lambda library, x: x.conj().imag.resolve_neg()),
    Samples("view_as_real", TENSORS, dtypes=COMPLEX, raises=REAL, covers=["reinterpret"]),
    Samples(
        "view_as_complex",
        [Call(T(3, 2)), Call(T(2))],
        dtypes=FULL_FLOATS,
        raises=[Call(T(3)), Call(T()), Call(T(3, 2, order=(1, 0))), Call(T(2, dtype="int64"))],
        layout_dependent=True,
    ),
]
