"""The record of one operator's samples, from which every generic check runs.

Each file in `tests/samples/` has a list called `SAMPLES`, and is found automatically:

    from tests.sampling import FLOATS, INEXACT, Call, Named, Samples, T, index

    SAMPLES = [
        Samples(
            "cumsum",
            [
                Call(T(3, 4), 1),
                Call(T(), dim=0),
                Call(T(0, 2), 0, dtype=Named("float64")).only(FLOATS),
                Call(T(values=[1.0, float("nan"), 2.0]), 0).only(INEXACT),
            ],
            raises=[Call(T(3), 1)],
        ),
        Samples("gather", [Call(T(3, 4), 0, index(2, 4, below=3))]),
        Samples("nn.functional.gelu", [Call(T(5, 7))], dtypes=FLOATS, covers=["gelu_backward"]),
        Samples("Tensor.view", [Call(T(2, 3), 6)], layout_dependent=True),
    ]

`test_operators.py` compares each record with PyTorch, and `test_operator_laws.py` checks what needs no reference.
A test's id is the record's name in brackets, so `pytest tests/test_operator*.py -k '[cumsum]'` runs one operator, and
`-k from_reductions` runs one file of samples. Keep tensors small: every call runs in every dtype.
"""

import importlib
import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass

BOOL = ("bool",)
SIGNED = ("int8", "int16", "int32", "int64")
INTEGERS = ("uint8", *SIGNED)
HALVES = ("float16", "bfloat16")
FULL_FLOATS = ("float32", "float64")
FLOATS = HALVES + FULL_FLOATS
COMPLEX = ("complex64", "complex128")
INEXACT = FLOATS + COMPLEX
REALS = INTEGERS + FLOATS
NUMBERS = REALS + COMPLEX
ORDERED = BOOL + REALS
ALL = BOOL + NUMBERS

CHANNELS_LAST = (0, 2, 3, 1)


class T:
    """A tensor argument, which may also stand inside a list, tuple or dict.

    `T(2, 3)` has that shape, the dtype under test and seeded random values; `T()` has no dimensions.

    low, high   the range of the values, without `high`; clipped to what the dtype holds
    dtype       the name of a fixed dtype
    values      explicit values (a number, nested lists or an array), instead of a shape
    distinct    no two elements are equal, as far as the dtype allows; integers then count up from `low`
    prepare     a function from the drawn NumPy array to the one to use, such as `numpy.sort`
    order       the dimensions from outermost to innermost in memory, such as `CHANNELS_LAST`
    grad        False for a floating tensor that must not require a gradient
    """

    def __init__(
        self, *shape, low=-3, high=3, dtype=None, values=None, distinct=False, prepare=None, order=None, grad=True
    ):
        self.shape = shape
        self.low = low
        self.high = high
        self.dtype = dtype
        self.values = values
        self.distinct = distinct
        self.prepare = prepare
        self.order = order
        self.grad = grad

    def __repr__(self):
        parts = [str(size) for size in self.shape] if self.values is None else [f"values={self.values}"]
        parts += [f"{key}={getattr(self, key)}" for key in ("dtype", "order") if getattr(self, key)]
        return f"T({', '.join(parts)})"


def index(*shape, below, low=0, **options):
    """An int64 tensor of positions in `range(low, below)`."""
    return T(*shape, low=low, high=below, dtype="int64", **options)


def mask(*shape):
    """A bool tensor."""
    return T(*shape, dtype="bool")


@dataclass(frozen=True)
class Named:
    """An argument that is an attribute of the library, such as `Named("float64")` or `Named("channels_last")`."""

    name: str


# Arguments that stand for the dtype under test and for the device ("cpu" or "meta"); factories need both.
DTYPE = Named("<dtype>")
DEVICE = Named("<device>")


class Call:
    """The arguments of one call. For a method, the first is the tensor itself."""

    def __init__(self, *args, **kwargs):
        self.args = args
        self.kwargs = kwargs
        self.dtypes = None
        self.smooth = True

    def only(self, dtypes):
        """Restrict this call to those of the record's dtypes that are in `dtypes`."""
        self.dtypes = dtypes
        return self

    def rough(self):
        """Mark a call at a kink, tie or pole: gradients are compared with PyTorch's, but not with differences."""
        self.smooth = False
        return self

    def __repr__(self):
        parts = [*map(repr, self.args), *(f"{key}={value!r}" for key, value in self.kwargs.items())]
        return f"Call({', '.join(parts)})"


@dataclass
class Samples:
    """Everything that the generic checks need to know about one operator. Several records may share a name."""

    # The public name: "sum", "Tensor.view", "Tensor.mT", "Tensor.copy_", "nn.functional.gelu". The method, in-place
    # and `out=` forms of a function are checked wherever PyTorch has them.
    name: str
    # Calls that succeed in both libraries, in each of `dtypes`.
    calls: Sequence[Call]
    _: KW_ONLY
    dtypes: Sequence[str] = ALL
    # Calls for which we raise the type that PyTorch raises; in float32 if that is among their dtypes, else the first.
    raises: Sequence[Call] = ()
    # The other declared operators that these calls exercise, forward or backward. Internal ones are enrolled this way.
    covers: Sequence[str] = ()
    # `run(library, *args, **kwargs)` replaces the plain call, for syntax such as `x[i] = y` or to put results in order.
    run: Callable | None = None
    # It draws random numbers: both libraries are seeded before each call, and must give the same stream.
    random: bool = False
    # The result's shape, or a Python result, depends on values, so it cannot run on the meta device.
    data_dependent: bool = False
    # The values are not compared (uninitialised memory): True, or the positions of those results.
    unspecified: bool | Sequence[int] = False
    # What it does depends on the strides of its input (`view`, `as_strided`), so they are never changed.
    layout_dependent: bool = False
    # False where the strides of PyTorch's result are an accident that we do not copy.
    same_strides: bool = True
    # The highest order of derivative that is checked.
    derivatives: int = 2
    # A factor on the usual tolerances, for an ill-conditioned operator. Say why beside it.
    tolerance: float = 1
    # The file that holds the record; set by `load`.
    source: str = ""

    def cases(self, dtypes=ALL):
        """Every pair of a call and a dtype, among `dtypes`, that should succeed."""
        for call in self.calls:
            for dtype in self.dtypes:
                if dtype in dtypes and (call.dtypes is None or dtype in call.dtypes):
                    yield call, dtype

    def usual_dtype(self, call):
        """The dtype for a check that runs `call` only once."""
        dtypes = call.dtypes or self.dtypes
        return "float32" if "float32" in dtypes else dtypes[0]

    def declared_names(self):
        """The base names of the declarations that this record may stand for."""
        package, _, last = self.name.rpartition(".")
        own = {f"{package}_{last}", last, last.removesuffix("_")}
        return own | {name.partition(".")[0] for name in self.covers}


def load():
    """Every record in `tests/samples/`."""
    package = importlib.import_module("tests.samples")
    records = []
    for module in pkgutil.iter_modules(package.__path__):
        for record in importlib.import_module(f"tests.samples.{module.name}").SAMPLES:
            record.source = module.name
            records.append(record)
    return records
