from tests.sampling import FULL_FLOATS, Call, Samples, T

SAMPLES = [
    Samples("add", [Call(T(2, 3), 0.5, T(3))], dtypes=FULL_FLOATS),
    Samples("sub", [Call(T(2, 3), 0.5, T(3))], dtypes=FULL_FLOATS),
    Samples("addcmul", [Call(T(2, 3), 0.5, T(3), T(2, 1))], dtypes=FULL_FLOATS),
    Samples("addcdiv", [Call(T(2, 3), 0.5, T(3), T(2, 1, low=1))], dtypes=FULL_FLOATS),
    Samples("Tensor.addmm", [Call(T(2, 3), 0.5, -2, T(2, 4), T(4, 3))], dtypes=FULL_FLOATS),
]
