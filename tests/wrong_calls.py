"""Calls every declared operator with seeded arguments drawn from its signature, most of which are wrong.

    python -m tests.wrong_calls SEED CALLS [NAME ...]

An exception is a good answer. A crash, a hang or an internal error is printed with the call that caused it, and
makes the exit status 1. The calls run in child processes with capped memory, and another takes over from one that dies.
"""

import math
import mmap
import os
import random
import resource
import signal
import sys
import warnings

import rushlight as rl
from rushlight.declare.forms import WITH_OUT, placements
from rushlight.declare.registry import DECLARATIONS
from tests.limits import IS_SANITIZED, cap_memory

MEMORY, SECONDS = 2 << 30, 40 if IS_SANITIZED else 4
INTERNAL_ERRORS = (SystemError, UnboundLocalError, NameError, RecursionError)
EXTREMES = (-(2**63), -(2**40), 2**40, 2**62, 2**63 - 1, 2**64)
DTYPES = [
    getattr(rl, name) for name in ["bool", "uint8", "int32", "int64", "float16", "float32", "float64", "complex64"]
]
PLACES = {"ops": rl.declare.ops, "top": rl, "method": rl.Tensor, "functional": rl.nn.functional}
PLACES |= {name: getattr(rl, name) for name in ("linalg", "special", "fft")}


class Draw:
    """The arguments of one call. They mostly agree on a shape and a dtype, so as to get past the first checks."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.size = self.pick((1, 2, 2, 3, 4))
        self.shape = self.any_shape()
        self.dtype = self.pick(DTYPES) if self.chance(0.25) else rl.float32
        self.tensors = []

    def chance(self, probability):
        return self.random.random() < probability

    def any_shape(self):
        rank = self.pick((0, 1, 1, 2, 2, 3, 3, 4, 4, 5))
        return [self.size if self.chance(0.75) else self.pick((0, 0, 1, 2, 5)) for _ in range(rank)]

    def integer(self):
        return self.pick(EXTREMES) if self.chance(0.12) else self.pick((-7, -2, -1, 0, 0, 1, 1, 1, 2, self.size, 70))

    def integers(self):
        return [self.integer() for _ in range(self.pick((0, 1, 1, 2, 2, 3, len(self.shape))))]

    def real(self):
        return self.pick((0.0, 0.5, 0.5, 1.0, 2.0, -1.0, 1e-300, 1e300, math.inf, math.nan))

    def number(self):
        return self.pick((self.integer(), self.real(), self.real(), True, 1j))

    def tensor(self, name=""):
        if self.tensors and self.chance(0.08):
            return self.pick(self.tensors)
        shape = self.pick((self.shape, self.shape, self.shape[1:], self.shape[:1], self.any_shape()))
        holds_positions = any(word in name for word in ("ind", "target", "offsets", "lengths", "repeats", "sorter"))
        dtype = self.pick(DTYPES) if self.chance(0.1) else rl.int64 if holds_positions else self.dtype
        tensor = rl.randint(0, self.size, shape).to(dtype)
        if tensor.numel() and self.chance(0.3):
            odd = self.pick(
                (-1, -9, 1000, 2**40, 2**63 - 1, -(2**63)) if dtype == rl.int64 else (-1, math.nan, math.inf)
            )
            tensor.view(-1)[-1:].copy_(rl.tensor(odd))
        if shape and self.chance(0.25):
            tensor = self.pick((tensor.transpose(0, -1), tensor[..., ::2], tensor[:1].expand(shape), tensor[1:]))
        if dtype.is_floating_point and self.chance(0.4):
            tensor = tensor.requires_grad_().clone()
        self.tensors.append(tensor.to("meta") if self.chance(0.02) else tensor)
        return self.tensors[-1]

    def anything(self):
        return self.pick((self.tensor, self.integer, self.integers, self.real, str, type(None)))()

    def value(self, parameter):
        if parameter.optional and self.chance(0.3):
            return None
        if self.chance(0.02):
            return self.anything()
        match parameter.kind_name:
            case "Tensor":
                return self.tensor(parameter.name)
            case "Operand":
                return self.tensor() if self.chance(0.7) else self.number()
            case "Mask":
                return self.tensor().bool()
            case "Tensors":
                return [self.tensor(parameter.name) for _ in range(self.pick((0, 1, 2, 2, 3)))]
            case "Ints" | "Shape":
                return self.pick((self.integers, self.integers, self.integer, self.any_shape))()
            case "Literal":
                return self.pick(parameter.detail)
        draws = {
            "Scalar": self.number,
            "int": self.integer,
            "float": self.real,
            "bool": lambda: self.chance(0.5),
            "str": lambda: self.pick(("", "mean", "sum", "none", "same", "reflect", "linear", "ij,jk")),
            "DType": lambda: self.pick(DTYPES),
            "Device": lambda: self.pick(("cpu", "meta")),
            "MemoryFormat": lambda: self.pick((rl.contiguous_format, rl.channels_last, rl.preserve_format)),
            "Any": self.anything,
        }
        return draws.get(parameter.kind_name, type(None))()


def forms_of(declaration):
    """Pairs of a function and whether it takes `out=`. Even an internal operator can be reached, through `ops`."""
    places = sorted(placements(declaration.base_name, declaration.forms, ()))
    return [(getattr(PLACES[place], name), form == WITH_OUT) for place, name, form in places]


def describe(value):
    if isinstance(value, rl.Tensor):
        last = "" if value.is_meta or not value.numel() else f" last={value.detach().flatten()[-1].item()}"
        return f"<{value.dtype} {list(value.shape)} by {list(value.stride())}{last}>"
    return f"[{', '.join(map(describe, value))}]" if isinstance(value, list) else repr(value)


def draw_call(declaration, seed):
    rl.manual_seed(0)
    draw, signature = Draw(seed), declaration.signature()
    function, takes_out = draw.pick(forms_of(declaration))
    args = [draw.anything() for _ in range(draw.pick((1, 2, 3)))] if signature.takes_varargs else []
    kwargs = {"out": draw.tensor()} if takes_out and draw.chance(0.5) else {}
    for position, parameter in enumerate(signature.parameters):
        if parameter.required and position < signature.positional_count:
            args.append(draw.value(parameter))
        elif parameter.required or draw.chance(0.3):
            kwargs[parameter.name] = draw.value(parameter)
    return function, args, kwargs


def report(declaration, seed, what):
    function, args, kwargs = draw_call(declaration, seed)
    parts = [*map(describe, args), *(f"{key}={describe(value)}" for key, value in kwargs.items())]
    print(f"{what}: {function.__name__}({', '.join(parts)})", flush=True)


def attempt(declaration, seed):
    """Whether the call was answered properly."""
    function, args, kwargs = draw_call(declaration, seed)
    try:
        result = function(*args, **kwargs)
        for tensor in result[:3] if isinstance(result, tuple) else (result,):
            if isinstance(tensor, rl.Tensor) and tensor.numel() < 1 << 20:
                tensor.clone()
                if tensor.requires_grad:
                    tensor.backward(rl.ones_like(tensor), retain_graph=True)
    except Exception as error:
        if isinstance(error, INTERNAL_ERRORS) or "internal error" in str(error):
            report(declaration, seed, repr(error))
            return False
    return True


def main(seed, calls, names):
    warnings.simplefilter("ignore")
    rl.set_num_threads(1)
    chosen = [each for each in DECLARATIONS if not names or each.base_name in names]
    work = [(each, f"{seed} {each.name} {number}") for each in chosen for number in range(calls)]
    progress, proper = (memoryview(mmap.mmap(-1, 8)).cast("q") for _ in range(2))
    while progress[0] < len(work):
        if not os.fork():
            cap_memory(MEMORY)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            while progress[0] < len(work):
                signal.setitimer(signal.ITIMER_PROF, SECONDS)
                proper[0] += attempt(*work[progress[0]])
                progress[0] += 1
            os._exit(0)
        if status := os.waitstatus_to_exitcode(os.wait()[1]):
            report(*work[progress[0]], "hang" if status == -signal.SIGPROF else f"exit status {status}")
            progress[0] += 1
    print(f"{len(work)} calls")
    return proper[0] < len(work)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], int(sys.argv[2]), sys.argv[3:]))
