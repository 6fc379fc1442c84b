"""Times every everyday operator beside PyTorch, small and large, forward and backward, and prints the slow ones.

    python benchmarks/operators.py [PATTERN ...] [--under RATIO] [--growth]

Both libraries use one thread and are charged for processor time, so a busy machine matters little. They get the same
operands, and the script fails if a result or a gradient differs. With `--growth` rushlight is compared with itself
instead, on ten times as many rows or images; that takes a minute or two.
"""

import argparse
import ctypes
import functools
import re
import statistics
import sys
import time
import timeit
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from operator_cases import CONSTANT, GROUPS, LARGE, OPERANDS, SMALL

import rushlight

ROUND_SECONDS = 0.001
ROUNDS = 3
UNSEEN_MB = 10  # a few small blocks may come from the heap without raising the resident memory
SIZES = {"small": SMALL, "large": LARGE, "tenfold": {**LARGE, "n": 10 * LARGE["n"], "b": 10 * LARGE["b"]}}


@functools.cache
def operand(library, name, size):
    if library is not rushlight:
        return library.from_dlpack(operand(rushlight, name, size)).clone()
    rushlight.manual_seed(list(OPERANDS).index(name))
    return eval(OPERANDS[name], {"torch": library, **SIZES[size]})


def prepare(library, statement, size):
    """The names that the statement sees, and a function that takes its gradients if it has any."""
    # Copies, because some statements write to their operands.
    used = {name: operand(library, name, size).clone() for name in re.findall(r"\w+", statement) if name in OPERANDS}
    names = {"torch": library, "F": library.nn.functional, **SIZES[size], **used}
    leaves = {
        name: tensor.detach().requires_grad_()
        for name, tensor in used.items()
        if name not in CONSTANT and (tensor.is_floating_point() or tensor.is_complex())
    }
    result = eval(statement, names | leaves)
    result = result[0] if isinstance(result, tuple | list) else result
    if not getattr(result, "requires_grad", False):
        return names, None
    # A gradient of ones would give a softmax or a norm nothing but rounding errors to compare.
    grad = library.ones_like(result).copy_(library.arange(result.numel()).remainder(7).view(result.shape))
    arguments = result, list(leaves.values()), grad
    return names, functools.partial(library.autograd.grad, *arguments, retain_graph=True, allow_unused=True)


def timers(statement, names, backward):
    found = {"forward": timeit.Timer(statement, timer=time.thread_time, globals=names)}
    return found | ({"backward": timeit.Timer(backward, timer=time.thread_time)} if backward else {})


def agree(ours, theirs, by_value):
    """Whether two results have the same shapes and dtypes and, if asked, the same values up to rounding."""
    import torch

    if isinstance(theirs, tuple | list):
        return len(ours) == len(theirs) and all(agree(a, b, by_value) for a, b in zip(ours, theirs, strict=True))
    if not isinstance(theirs, torch.Tensor):
        return ours == theirs
    ours, theirs = torch.from_dlpack(ours.detach().resolve_conj().contiguous()), theirs.detach()
    if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
        return False
    if not by_value or ours.equal(theirs):
        return True
    if not (theirs.is_floating_point() or theirs.is_complex()):
        return False
    tolerance = torch.finfo(theirs.dtype).eps ** (1 if theirs.element_size() == 2 else 0.6)
    wide = torch.promote_types(theirs.dtype, torch.float64)
    finite = theirs.isfinite()
    error = (ours.to(wide) - theirs)[finite].norm()
    return ours.isfinite().equal(finite) and bool(error <= tolerance * theirs.to(wide)[finite].norm())


def same_results(statement, ours, theirs):
    before = rushlight.get_rng_state()
    results = [(eval(statement, names), backward and backward()) for names, backward in (ours, theirs)]
    return agree(*results, by_value="empty" not in statement and before.equal(rushlight.get_rng_state()))


def measure(*rivals):
    """Seconds for one call of each timer: the best of a few rounds, taken in turns."""
    calls = [max(1, int(ROUND_SECONDS / timer.timeit(1))) for timer in rivals]
    rounds = [[timer.timeit(count) / count for timer, count in zip(rivals, calls, strict=True)] for _ in range(ROUNDS)]
    return [min(times) for times in zip(*rounds, strict=True)]


def compare(cases, under):
    import torch

    torch.set_num_threads(1)
    ratios, differing = {}, 0
    print(f"{'':80}{'rushlight':>13}{'PyTorch':>13}  speed-up")
    for statement in cases:
        for size in ("small", "large"):
            prepared = [prepare(library, statement, size) for library in (rushlight, torch)]
            if not same_results(statement, *prepared):
                differing += 1
                print(f"{statement[:62]:64}{size} results DIFFER", flush=True)
                continue
            rivals = [timers(statement, *each) for each in prepared]
            for direction in rivals[0]:
                ours, theirs = measure(*(rival[direction] for rival in rivals))
                ratios.setdefault(f"{size} {direction}", []).append(theirs / ours)
                if theirs / ours < under:
                    times = f"{ours * 1e6:10.1f} us{theirs * 1e6:10.1f} us{theirs / ours:9.2f}x"
                    print(f"{statement[:62]:64}{size} {direction:10}{times}", flush=True)
    for kind, values in ratios.items():
        slow = sum(value < under for value in values)
        print(f"{kind}: geometric mean {statistics.geometric_mean(values):.2f}x, {slow} of {len(values)} under {under}")
    return differing


def peak_memory(timer):
    """How far one call raises the resident memory, in MB. It needs Linux and glibc."""

    def status(field):
        return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024

    rushlight._core.empty_cache()
    ctypes.CDLL(None).malloc_trim(0)  # or small blocks would come from pages that are resident already
    Path("/proc/self/clear_refs").write_text("5")
    before = status("VmRSS")
    with ThreadPoolExecutor(1) as fresh:  # each thread keeps its kernels' working memory
        fresh.submit(timer.timeit, 1).result()
    return status("VmHWM") - before


def check_growth(cases):
    """Prints what grows much more than tenfold. Leaving the caches alone can triple the time of an element."""
    excessive = 0
    for statement in cases:
        usual, tenfold = (timers(statement, *prepare(rushlight, statement, size)) for size in ("large", "tenfold"))
        for direction in usual:
            pair = usual[direction], tenfold[direction]
            before, after = map(peak_memory, pair)
            short, long = measure(*pair)
            if long > 40 * short or after > 12 * max(before, UNSEEN_MB):
                excessive += 1
                print(f"{statement[:62]:64}{direction:10}time {long / short:5.1f}x, {before:.0f} to {after:.0f} MB")
    print(f"{excessive} passes of {len(cases)} statements grow too fast")
    return excessive


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=[""], help="regular expressions, sought in GROUP/STATEMENT")
    parser.add_argument("--under", type=float, default=1.0, help="print the speed-ups below this")
    parser.add_argument("--growth", action="store_true")
    options = parser.parse_args()
    cases = [
        statement
        for group, statements in GROUPS.items()
        for statement in statements
        if any(re.search(pattern, f"{group}/{statement}") for pattern in options.patterns)
    ]
    rushlight.set_num_threads(1)
    faults = check_growth(cases) if options.growth else compare(cases, options.under)
    sys.exit(faults > 0)


if __name__ == "__main__":
    main()
