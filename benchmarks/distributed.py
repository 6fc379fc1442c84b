"""Times the example GPT's training step in one one-thread process and in two, beside PyTorch's DDP over gloo.

`--large` instead moves messages of over 2 GB between two ranks, checks them, and times them. It needs 13 GB.
"""

import argparse
import os
import runpy
import statistics
import subprocess
import sys
import time
from pathlib import Path

EXAMPLE = Path(__file__).parent.parent / "examples" / "train_gpt.py"
LAUNCHERS = {
    "rushlight": [sys.executable, "-m", "rushlight", "launch"],
    "PyTorch": [sys.executable, "-m", "torch.distributed.run", "--standalone"],
}
# The number of ranks, and of windows in a step. The last is the most that the machine allows.
SETTINGS = {
    "one process": (1, 16),
    "two ranks, half the batch each": (2, 16),
    "two ranks, a whole batch each": (2, 32),
    "two processes that never communicate": (2, 32, "--apart"),
}


def time_steps(batch_size, apart):
    """Prints the lower quartile of the time of a step on `batch_size` windows, which the ranks divide among them."""
    import torch

    example = runpy.run_path(str(EXAMPLE))
    rank, ranks = example["join_ranks"](batch_size)
    model = example["GPT"](100, **example["DEFAULT_SHAPE"])
    alone = ranks == 1 or apart
    trained = model if alone else torch.nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
    optimizer = torch.optim.AdamW(model.parameters())
    windows, times = torch.randint(100, (batch_size // ranks, model.context + 1)), []
    for _ in range(25):
        began = time.perf_counter()
        optimizer.zero_grad()
        example["loss_on"](trained, windows).backward()
        optimizer.step()
        times.append(time.perf_counter() - began)
    slowest = torch.tensor(statistics.quantiles(times[5:])[0])
    if ranks > 1:
        torch.distributed.all_reduce(slowest, torch.distributed.ReduceOp.MAX)
        torch.distributed.destroy_process_group()
    if rank == 0:
        print(slowest.item())


def move_large():
    import torch
    from torch import distributed

    distributed.init_process_group()
    rank, count = distributed.get_rank(), 2**31 + 12345
    x, gathered = torch.empty(count, dtype=torch.uint8), torch.empty(2, count, dtype=torch.uint8)
    for name, operation, result, expected in (
        ("all_reduce", lambda: distributed.all_reduce(x), x, 3),
        ("broadcast", lambda: distributed.broadcast(x, 1), x, 2),
        ("send", lambda: distributed.recv(x, 0) if rank else distributed.send(x, 1), x, 1),
        ("all_gather", lambda: distributed.all_gather_into_tensor(gathered, x), gathered[1 - rank], 2 - rank),
    ):
        x.fill_(rank + 1)
        began = time.perf_counter()
        operation()
        seconds = time.perf_counter() - began
        assert result.min() == result.max() == expected, name
        if rank == 0:
            print(f"{name:12}{count / seconds / 1e9:.2f} GB/s")


def launch(library, ranks, *arguments):
    command = [*LAUNCHERS[library], f"--nproc-per-node={ranks}", __file__, "--as-rank", *arguments]
    return subprocess.check_output(command, env=os.environ | {"OMP_NUM_THREADS": "1"}, text=True)


def compare(rounds, libraries):
    times = {(library, label): [] for library in libraries for label in SETTINGS}
    for _ in range(rounds):
        for library, label in times:
            ranks, size, *flags = SETTINGS[label]
            times[library, label].append(float(launch(library, ranks, f"--batch-size={size}", *flags)) / size)
    for (library, label), found in times.items():
        gain = min(times[library, "one process"]) / min(found)
        print(f"{library:11}{label:42}{1 / min(found):6.0f} windows/s  {gain:.2f}x")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", action="store_true")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--libraries", nargs="+", default=list(LAUNCHERS), choices=LAUNCHERS)
    parser.add_argument("--as-rank", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--apart", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--batch-size", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.as_rank:
        move_large() if options.large else time_steps(options.batch_size, options.apart)
    elif options.large:
        print(launch("rushlight", 2, "--large"), end="")
    else:
        compare(options.rounds, options.libraries)


if __name__ == "__main__":
    main()
