"""Start-up time, memory at start and installed size, beside PyTorch's."""

import importlib.util
import os
import statistics
import sys
import time
from pathlib import Path

FIRST_RESULT = "import {} as torch; torch.nn.Linear(8, 8)(torch.ones(8)).sum().backward()"


def start(library):
    """Seconds and peak megabytes of a fresh interpreter that takes one gradient."""
    began = time.perf_counter()
    child = os.posix_spawn(sys.executable, [sys.executable, "-c", FIRST_RESULT.format(library)], os.environ)
    _, status, usage = os.wait4(child, 0)
    if status:
        raise SystemExit(f"{library} failed to start")
    return time.perf_counter() - began, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def figures(library):
    seconds, memory = map(statistics.median, zip(*[start(library) for _ in range(6)][1:], strict=True))
    folder = Path(importlib.util.find_spec(library).origin).parent
    return seconds, memory, sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


if __name__ == "__main__":
    print(f"{'':24}{'rushlight':>10}{'PyTorch':>10}")
    labels = ("first result, s", "memory at start, MB", "installed, MB")
    for label, ours, theirs in zip(labels, figures("rushlight"), figures("torch"), strict=True):
        print(f"{label:24}{ours:10.3f}{theirs:10.3f}   1/{theirs / ours:.0f}")
