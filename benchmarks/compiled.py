"""Times `compile`: beside PyTorch's compiler, on its first call, and on whole models beside eager rushlight.

    python benchmarks/compiled.py [fused | first | models] [PATTERN ...] [--threads N]

"fused" leaves compiling out. "first" times one call in a new process with empty caches, after the import.
Use a quiet machine.
"""

import argparse
import fnmatch
import functools
import math
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from cases import CASES
from run import Worker, ending, measure, processor

MODELS = [name for name in CASES if name.startswith(("small/", "large/"))]
FUSED = []
FIRST_CALL = """
import sys, time, compiled, {library} as library
statement, names = compiled.CASES[sys.argv[1]](library)
start = time.perf_counter()
eval(statement, names)
print(time.perf_counter() - start)
"""


def fused(*shapes, backward=False, dtype="float32"):
    """Registers a function of random tensors. With `backward`, the case also takes the gradients of all of them."""

    def register(function):
        def build(torch):
            inputs = [
                (torch.rand(shape) * 4 - 2).to(getattr(torch, dtype)).requires_grad_(backward) for shape in shapes
            ]
            compiled = functools.cache(lambda: torch.compile(function))
            if not backward:
                return "compiled()(*inputs)", {"compiled": compiled, "inputs": inputs}
            names = {"compiled": compiled, "inputs": inputs, "grad": torch.autograd.grad}
            names["weights"] = torch.rand_like(function(*inputs))
            return "grad(compiled()(*inputs), inputs, weights)[0]", names

        FUSED.append(name := f"fused/{function.__name__}{'_backward' * backward}")
        CASES[name] = build
        return function

    return register


@fused((1500, 3000))
@fused((1500, 3000), backward=True)
def gelu(x):
    return 0.5 * x * (1 + (math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)).tanh())


@fused((4000, 1024), (1024,), (1024,))
@fused((4000, 1024), (1024,), (1024,), backward=True)
def layer_norm(x, weight, bias):
    centred = x - x.mean(-1, keepdim=True)
    return centred * (centred.square().mean(-1, keepdim=True) + 1e-5).rsqrt() * weight + bias


@fused((32, 64, 40, 40), (64, 1, 1))
def batch_norm(x, weight):
    mean, variance = x.mean((0, 2, 3), keepdim=True), x.var((0, 2, 3), keepdim=True, correction=0)
    return ((x - mean) / (variance + 1e-5).sqrt() * weight).relu()


@fused((8, 12, 200, 200), (200, 200))
@fused((8, 12, 200, 200), (200, 200), backward=True)
def masked_softmax(scores, mask):
    scores = scores / 8 + mask
    grown = (scores - scores.amax(-1, keepdim=True).detach()).exp()
    return grown / grown.sum(-1, keepdim=True)


@fused((2000, 2048))
def swiglu(x):
    gate, value = x.chunk(2, -1)
    return gate * gate.sigmoid() * value


@fused((16, 8, 512, 64), (512, 64))
def rotary(x, angles):
    return x * angles.cos() + (x * 3).sin() * angles


@fused((3_000_000,), (3_000_000,))
@fused((3_000_000,), (3_000_000,), backward=True)
def huber_loss(x, y):
    error = (x - y).abs()
    return (0.5 * error * error).where(error < 1, error - 0.5).mean()


@fused(*[(2_000_000,)] * 4)
def adam_update(parameter, grad, first, second):
    first.mul_(0.9).add_(grad, alpha=0.1)
    second.abs_().mul_(0.999).addcmul_(grad, grad, value=0.001)
    return parameter.addcdiv_(first, second.sqrt().add_(1e-8), value=-1e-3)


@fused((2000, 1), (1, 2000))
def gaussian_kernel(x, y):
    return (-((x - y) ** 2) / 2).exp() * 0.4


@fused((1000, 3))
def pairwise_potential(x):
    return ((x[:, None] - x).square().sum(-1) + 1).rsqrt().sum(1)


@fused((4000, 1000), (4000, 1000))
def column_sums(x, y):
    return (x * y.relu()).sum(0)


@fused((2048, 2048), (2048, 2048))
def transposed(x, y):
    return (x + y.t()) * 0.5 - x * x


# Powers of two, so that rounding after each operator and rounding once give the same answer.
@fused((3000, 2000), (3000, 2000), dtype="bfloat16")
def bfloat16_chain(x, y):
    return (x * 2).relu() * 0.25 + y * 4


@fused((3000, 2000), (3000, 2000), dtype="float16")
def float16_chain(x, y):
    return (x * 2).relu() * 0.25 + y * 4


@fused((128, 768), (768,))
def middling_rms_norm(x, weight):
    return x * (x.square().mean(-1, keepdim=True) + 1e-6).rsqrt() * weight


@fused((64, 512), (64, 512))
def middling_gate(x, y):
    return x.sigmoid() * y + (1 - x.sigmoid()) * y.tanh()


@fused((2, 48), (2, 48))
def tiny_gate(x, y):
    return x.sigmoid() * y + (1 - x.sigmoid()) * y.tanh()


def with_step_compiled(build, torch):
    statement, names = build(torch)
    return statement, {"step": torch.compile(names["step"])}


for name in MODELS:
    CASES[f"compiled {name}"] = functools.partial(with_step_compiled, CASES[name])


class CompilingWorker(Worker):
    def ask(self, request):
        return super().ask(f"compiled {request}" if isinstance(request, str) else request)


def first_call(name, library):
    with tempfile.TemporaryDirectory() as empty:
        # PyTorch keeps its parsed headers among the temporary files, whatever cache it is given.
        caches = dict.fromkeys(("RUSHLIGHT_EXTENSIONS_DIR", "TORCHINDUCTOR_CACHE_DIR", "TMPDIR"), empty)
        command = [sys.executable, "-c", FIRST_CALL.format(library=library), name]
        return float(subprocess.check_output(command, env=os.environ | caches, cwd=Path(__file__).parent))


def report(names, headings, seconds_of):
    print(f"{'':36}{headings[0]:>15}{headings[1]:>15}  speed-up")
    ratios = []
    for name in names:
        ours, theirs = seconds_of(name)
        ratios.append(theirs / ours)
        print(f"{name:36}{ours * 1e3:12.3f} ms{theirs * 1e3:12.3f} ms{theirs / ours:9.2f}x", flush=True)
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}x, worst {min(ratios):.2f}x")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", nargs="?", choices=["fused", "first", "models"], default="fused")
    parser.add_argument("patterns", nargs="*", default=["*"], help="names of cases, with wildcards")
    parser.add_argument("--threads", type=int, default=0, help="by default, each library's own choice")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    known = MODELS if options.part == "models" else FUSED
    names = [name for name in known if any(fnmatch.fnmatch(name.partition("/")[2], p) for p in options.patterns)]
    if not names:
        parser.error(f"no case matches; there are: {', '.join(known)}")
    print(processor())
    if options.part == "first":
        return report(names, ("rushlight", "PyTorch"), lambda n: (first_call(n, "rushlight"), first_call(n, "torch")))
    if options.part == "models":
        headings = "compiled", "eager"
        workers = [CompilingWorker("rushlight", options.threads), Worker("rushlight", options.threads)]
    else:
        headings = "rushlight", "PyTorch"
        workers = [Worker("rushlight", options.threads), Worker("torch", options.threads)]
    with ending(workers):
        report(names, headings, lambda name: measure(name, workers, options.rounds))


if __name__ == "__main__":
    main()
