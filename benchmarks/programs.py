"""Times whole programs that use published models, from start to exit, and takes their peak memory.

    python benchmarks/programs.py [NAME ...] [--rounds N]

Each runs on rushlight and on PyTorch by turns, and counts only if both print the same. The first run downloads the
model, and is not timed; the others are offline. Use a quiet machine.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

EXAMPLES = Path(__file__).parent.parent / "examples"
PROGRAMS = {
    "generation": [EXAMPLES / "generate_text.py", "--model", "distilbert/distilgpt2", "The lighthouse keeper"],
    "embedding": [EXAMPLES / "search_sentences.py"],
}
LAUNCHERS = {"rushlight": [sys.executable, "-m", "rushlight"], "PyTorch": [sys.executable]}
BYTES_IN_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


def measure(command):
    """What the command prints, its seconds, and its peak resident megabytes."""
    environment = {**os.environ, "HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {' '.join(map(str, command))}")
    return printed, time.perf_counter() - start, usage.ru_maxrss * BYTES_IN_RSS_UNIT / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(PROGRAMS), help=f"any of: {', '.join(PROGRAMS)}")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.names) - set(PROGRAMS):
        parser.error(f"no such program: {', '.join(unknown)}")
    for name in options.names:
        subprocess.run([*LAUNCHERS["rushlight"], *PROGRAMS[name]], stdout=subprocess.DEVNULL, check=True)
        rounds = [[measure([*start, *PROGRAMS[name]]) for start in LAUNCHERS.values()] for _ in range(options.rounds)]
        if any(ours[0] != theirs[0] for ours, theirs in rounds):
            raise SystemExit(f"{name}: the two libraries print different results")
        for library, runs in zip(LAUNCHERS, zip(*rounds, strict=True), strict=True):
            _, seconds, megabytes = zip(*runs, strict=True)
            print(f"{name:12}{library:10}{statistics.median(seconds):7.2f} s{statistics.median(megabytes):7.0f} MB")


if __name__ == "__main__":
    main()
