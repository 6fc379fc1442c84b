"""The C declarations of the driver and of cuBLAS, as NVIDIA's own packages ship them.

Those of cuBLAS come from nvmath-python, whose wheel is a sixtieth the size of the library's.
"""

import ctypes
import functools
import importlib.metadata
import re

from cuda.bindings.runtime import cudaDataType

_FILES = {
    "driver": ("cuda-bindings", "cuda/bindings/cydriver.pxd"),
    "cublas": ("nvmath-python", "nvmath/bindings/cycublas.pxd"),
}
_INTS = (
    "int CUdevice CUdevice_attribute cublasOperation_t cublasMath_t cudaDataType cublasComputeType_t cublasGemmAlgo_t"
)
_TYPES = {
    **dict.fromkeys(_INTS.split(), ctypes.c_int),
    **dict.fromkeys(("int64_t", "long long int"), ctypes.c_int64),
    **dict.fromkeys(("size_t", "CUdeviceptr"), ctypes.c_size_t),
    **dict.fromkeys(("CUcontext", "CUmodule", "CUfunction", "CUstream", "CUevent", "cublasHandle_t"), ctypes.c_void_p),
    "unsigned int": ctypes.c_uint,
    "unsigned char": ctypes.c_ubyte,
}


@functools.cache
def _text(library):
    package, path = _FILES[library]
    return importlib.metadata.distribution(package).locate_file(path).read_text()


def parameters(library, name):
    """The ctypes of a function's parameters."""
    listed = re.search(rf"^cdef \w+ {name}\((.*?)\)", _text(library), re.MULTILINE)[1]
    return [ctypes.c_void_p if "*" in each else _TYPES[each.rpartition(" ")[0]] for each in listed.split(", ")]


def cublas_constants():
    """The values of its enumerations, by name, and those of `cudaDataType`, which the CUDA runtime declares."""
    found = re.findall(r'^ +(\w+) "\w+" = (-?)\(?(\d+)\)?$', _text("cublas"), re.MULTILINE)
    return {name: int(sign + digits) for name, sign, digits in found} | {each.name: int(each) for each in cudaDataType}
