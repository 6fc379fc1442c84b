"""Times every everyday operator beside PyTorch, small and large, forward and backward, and prints the slow ones.

    python benchmarks/operators.py [PATTERN ...] [--under RATIO] [--growth]

Both libraries use one thread and are charged for processor time, so a busy machine matters little. With `--growth`
rushlight is compared with itself instead, on ten times as many rows or images; that takes a minute or two.
"""

import argparse
import functools
import re
import statistics
import time
import timeit
from pathlib import Path

from operator_cases import CONSTANT, GROUPS, LARGE, OPERANDS, SMALL

import rushlight

ROUND_SECONDS = 0.001
ROUNDS = 3
UNSEEN_MB = 10  # a few small blocks may come from the heap without raising the resident memory
SIZES = {"small": SMALL, "large": LARGE, "tenfold": {**LARGE, "n": 10 * LARGE["n"], "b": 10 * LARGE["b"]}}


@functools.cache
def operand(library, name, size):
    return eval(OPERANDS[name], {"torch": library, **SIZES[size]})


def timers(library, statement, size):
    """A timer for the statement, and one for its derivative if it has one."""
    used = {name: operand(library, name, size) for name in re.findall(r"\w+", statement) if name in OPERANDS}
    names = {"torch": library, "F": library.nn.functional, **SIZES[size], **used}
    found = {"forward": timeit.Timer(statement, timer=time.thread_time, globals=names)}
    leaves = {
        name: tensor.detach().requires_grad_()
        for name, tensor in used.items()
        if name not in CONSTANT and (tensor.is_floating_point() or tensor.is_complex())
    }
    result = eval(statement, names | leaves)
    result = result[0] if isinstance(result, tuple | list) else result
    if getattr(result, "requires_grad", False):
        arguments = result, list(leaves.values()), library.ones_like(result)
        backward = functools.partial(library.autograd.grad, *arguments, retain_graph=True, allow_unused=True)
        found["backward"] = timeit.Timer(backward, timer=time.thread_time)
    return found


def measure(*rivals):
    """Seconds for one call of each timer: the best of a few rounds, taken in turns."""
    calls = [max(1, int(ROUND_SECONDS / timer.timeit(1))) for timer in rivals]
    rounds = [[timer.timeit(count) / count for timer, count in zip(rivals, calls, strict=True)] for _ in range(ROUNDS)]
    return [min(times) for times in zip(*rounds, strict=True)]


def compare(cases, under):
    import torch

    torch.set_num_threads(1)
    ratios = {}
    print(f"{'':80}{'rushlight':>13}{'PyTorch':>13}  speed-up")
    for statement in cases:
        for size in ("small", "large"):
            rivals = [timers(library, statement, size) for library in (rushlight, torch)]
            for direction in rivals[0]:
                ours, theirs = measure(*(rival[direction] for rival in rivals))
                ratios.setdefault(f"{size} {direction}", []).append(theirs / ours)
                if theirs / ours < under:
                    times = f"{ours * 1e6:10.1f} us{theirs * 1e6:10.1f} us{theirs / ours:9.2f}x"
                    print(f"{statement[:62]:64}{size} {direction:10}{times}", flush=True)
    for kind, values in ratios.items():
        slow = sum(value < under for value in values)
        print(f"{kind}: geometric mean {statistics.geometric_mean(values):.2f}x, {slow} of {len(values)} under {under}")


def peak_memory(timer):
    """How far one call raises the resident memory, in MB. It needs Linux."""

    def status(field):
        return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024

    rushlight._core.empty_cache()
    Path("/proc/self/clear_refs").write_text("5")
    before = status("VmRSS")
    timer.timeit(1)
    return status("VmHWM") - before


def check_growth(cases):
    """Prints what grows much more than tenfold. Leaving the caches alone can triple the time of an element."""
    for statement in cases:
        usual, tenfold = (timers(rushlight, statement, size) for size in ("large", "tenfold"))
        for direction in usual:
            pair = usual[direction], tenfold[direction]
            before, after = map(peak_memory, pair)
            short, long = measure(*pair)
            if long > 40 * short or after > 12 * max(before, UNSEEN_MB):
                print(f"{statement[:62]:64}{direction:10}time {long / short:5.1f}x, {before:.0f} to {after:.0f} MB")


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
    if options.growth:
        check_growth(cases)
    else:
        compare(cases, options.under)


if __name__ == "__main__":
    main()
