"""What observing adds to a training step of `examples/train_gpt.py`.

    python benchmarks/profiling.py [--rounds N]

The ways of observing take turns. Each covers a few steps, and starting and stopping are timed with them. Making the
profiler's table happens afterwards, and is timed apart.
"""

import argparse
import contextlib
import gc
import runpy
import statistics
import time
from collections import defaultdict
from pathlib import Path

from run import processor

import rushlight
from rushlight import compat
from rushlight.profiler import profile

STEPS = 3
OBSERVERS = {
    "nothing": contextlib.nullcontext,
    "profile()": profile,
    "with shapes, memory and FLOPs": lambda: profile(record_shapes=True, profile_memory=True, with_flops=True),
    "with stacks too": lambda: profile(record_shapes=True, profile_memory=True, with_flops=True, with_stack=True),
    "with modules alone": lambda: profile(with_modules=True),
    "explain()": rushlight.explain,
}


def gpt_step():
    compat.install()
    example = runpy.run_path(str(Path(__file__).parent.parent / "examples" / "train_gpt.py"))
    model = example["GPT"](100, **example["DEFAULT_SHAPE"])
    optimizer = rushlight.optim.AdamW(model.parameters())
    windows = rushlight.randint(100, (16, model.context + 1))

    def step():
        loss = example["loss_on"](model, windows)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    return step


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=21)
    rounds, step, times, tables = parser.parse_args().rounds, gpt_step(), defaultdict(list), defaultdict(list)
    for _ in range(rounds):
        for name, observer in OBSERVERS.items():
            step()
            began = time.perf_counter()
            with observer() as observed:
                for _ in range(STEPS):
                    step()
            times[name].append((ended := time.perf_counter()) - began)
            if isinstance(observed, profile):
                observed.key_averages().table()
                tables[name].append(time.perf_counter() - ended)
            del observed  # or the next observer would pay for freeing this one's events
            gc.collect()
    print(f"{processor()}, {rushlight.get_num_threads()} threads; medians of {rounds} rounds, for one step")
    for name, seconds in times.items():
        added = statistics.median(own / plain for own, plain in zip(seconds, times["nothing"], strict=True)) - 1
        table = f"{statistics.median(tables[name]) / STEPS * 1e3:8.1f} ms for the table" if name in tables else ""
        print(f"{name:32}{statistics.median(seconds) / STEPS * 1e3:8.1f} ms{added:+8.1%}{table}")


if __name__ == "__main__":
    main()
