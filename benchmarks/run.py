"""Times rushlight beside PyTorch on the cases of `cases.py`, and prints PyTorch's time over ours.

    python benchmarks/run.py [PATTERN ...] [--threads N] [--chart FILE]

Each library has a process of its own, and the two take turns. The one that waits is suspended, so that its spinning
threads cannot slow the other. A case counts only if both give the same result. Use a quiet machine.

The last columns set our rate against the machine's limits, which are measured beside each case: its peak of
multiply-adds, and the bandwidth of a plain loop over as much memory.
"""

import argparse
import contextlib
import fnmatch
import importlib
import multiprocessing
import os
import platform
import signal
import statistics
import timeit
from collections import defaultdict
from pathlib import Path

import chart
import numpy as np
from cases import CASES, FLOPS, TRAFFIC
from limits import Machine

ROUND_SECONDS = 0.05


def serve(connection, library_name, threads):
    library = importlib.import_module(library_name)
    if threads:
        library.set_num_threads(threads)
    while name := connection.recv():
        library.manual_seed(0)
        statement, names = CASES[name](library)
        result = eval(statement, names).detach().double().numpy()
        timer = timeit.Timer(statement, "import gc; gc.enable()", globals=names)
        calls = 1
        while (seconds := timer.timeit(calls)) < ROUND_SECONDS / 4:
            calls *= 4
        calls = max(1, round(calls * ROUND_SECONDS / seconds))
        connection.send(result)
        while connection.recv():
            timer.timeit(calls // 4)  # wakes the threads and warms the caches
            connection.send(timer.timeit(calls) / calls)


class Worker:
    def __init__(self, library_name, threads):
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(theirs, library_name, threads))
        self.process.start()
        theirs.close()

    def ask(self, request):
        os.kill(self.process.pid, signal.SIGCONT)
        self.connection.send(request)
        answer = self.connection.recv()
        os.kill(self.process.pid, signal.SIGSTOP)
        return answer


@contextlib.contextmanager
def ending(workers):
    """Workers are kept stopped, so they would never end by themselves."""
    try:
        yield
    finally:
        for worker in workers:
            worker.process.kill()


def measure(name, workers, rounds):
    """Seconds for one call in each library: the lower quartile of the rounds."""
    ours, theirs = (worker.ask(name) for worker in workers)
    if ours.shape != theirs.shape or np.linalg.norm(ours - theirs) > 1e-4 * np.linalg.norm(theirs):
        raise SystemExit(f"{name}: the two libraries give different results")
    times = [[worker.ask(True) for worker in workers] for _ in range(rounds)]
    for worker in workers:
        worker.connection.send(False)
    return np.quantile(times, 0.25, axis=0)


def against_limits(name, seconds, machine):
    notes = []
    if name in FLOPS:
        rate, peak = FLOPS[name] / seconds, machine.peak()
        notes.append(f"{rate / 1e9:6.0f} GFLOP/s,{rate / peak:5.0%} of {peak / 1e9:.0f}")
    if name in TRAFFIC:
        size, reads, writes = TRAFFIC[name]
        rate, limit = size * (reads + writes) / seconds, machine.bandwidth(size, reads, writes)
        notes.append(f"{rate / 1e9:6.0f} GB/s,{rate / limit:8.0%} of {limit / 1e9:.0f}")
    return "".join(notes)


def processor():
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    return next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), platform.machine())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=["*"], help="GROUP or GROUP/NAME, with wildcards")
    parser.add_argument("--threads", type=int, default=0, help="by default, each library's own choice")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--chart", type=Path, help="an SVG file to draw the speed-ups in")
    options = parser.parse_args()
    names = [
        name for name in CASES if any(fnmatch.fnmatch(name, p) or name.startswith(f"{p}/") for p in options.patterns)
    ]
    threads = options.threads or importlib.import_module("rushlight").get_num_threads()
    machine, caption = Machine(threads), f"{processor()}, {threads} thread{'s' * (threads > 1)}"
    print(f"{caption}: {machine.peak() / 1e9:.0f} GFLOP/s in float32, ", end="")
    print(f"{machine.bandwidth(512 << 20, 1, 0) / 1e9:.0f} GB/s from main memory")
    workers = [Worker(library, options.threads) for library in ("rushlight", "torch")]
    ratios = defaultdict(list)
    print(f"{'':36}{'rushlight':>15}{'PyTorch':>15}  speed-up   against the machine's limits")
    with ending(workers):
        for name in names:
            ours, theirs = measure(name, workers, options.rounds)
            ratios[name.partition("/")[0]].append(theirs / ours)
            times = f"{ours * 1e6:12.2f} us{theirs * 1e6:12.2f} us{theirs / ours:9.2f}x"
            print(f"{name:36}{times}{against_limits(name, ours, machine)}", flush=True)
    for group, values in ratios.items():
        print(f"{group}: geometric mean {statistics.geometric_mean(values):.2f}x, worst {min(values):.2f}x")
    if options.chart:
        options.chart.write_text(chart.draw(ratios, caption))


if __name__ == "__main__":
    main()
