"""Times rushlight beside PyTorch on a GPU, and prints PyTorch's time over ours.

    python benchmarks/gpu.py [PATTERN ...]

Each library has a process of its own, one after the other. A time is the median of several rounds of calls, each
ending in a synchronisation, so it covers both the host and the GPU. A case counts only if both give the same result.
"""

import argparse
import fnmatch
import importlib
import multiprocessing
import runpy
import statistics
import sys
import time
from pathlib import Path

import numpy as np

GPT = Path(__file__).parent.parent / "examples" / "train_gpt.py"
ROUNDS, ROUND_SECONDS = 5, 0.2


def operator(function, *shapes, dtype="float32"):
    def prepare(torch):
        operands = [torch.randn(shape).to("cuda", getattr(torch, dtype)) for shape in shapes]
        return lambda: function(torch, *operands)

    return prepare


def gpt_step(batch, autocast=False, **shape):
    def prepare(torch):
        example = runpy.run_path(str(GPT))
        model = example["GPT"](96, **shape).cuda()
        optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
        windows = torch.randint(96, (batch, shape["context"] + 1)).cuda()

        def step():
            with torch.autocast("cuda", torch.bfloat16, enabled=autocast):
                loss = example["loss_on"](model, windows)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            return loss

        return step

    return prepare


SQUARE, LARGER_GPT = (4096, 4096), {"context": 256, "width": 384, "layers": 6, "heads": 6}
CASES = {
    "add, 100 elements": operator(lambda torch, a, b: a + b, (100,), (100,)),
    "add, 4096 x 4096": operator(lambda torch, a, b: a + b, SQUARE, SQUARE),
    "gelu, bfloat16": operator(lambda torch, x: torch.nn.functional.gelu(x), SQUARE, dtype="bfloat16"),
    "transposed copy": operator(lambda torch, x: x.t().contiguous(), SQUARE),
    "sum of rows": operator(lambda torch, x: x.sum(1), SQUARE),
    "sum of columns": operator(lambda torch, x: x.sum(0), SQUARE),
    "softmax": operator(lambda torch, x: x.softmax(1), SQUARE),
    "layer norm": operator(lambda torch, x: torch.nn.functional.layer_norm(x, x.shape[1:]), SQUARE),
    "cumsum": operator(lambda torch, x: x.cumsum(1), SQUARE),
    "sort, a million": operator(lambda torch, x: x.sort().values, (10**6,)),
    "matmul, float32": operator(lambda torch, a, b: a @ b, SQUARE, SQUARE),
    "matmul, bfloat16": operator(lambda torch, a, b: a @ b, SQUARE, SQUARE, dtype="bfloat16"),
    "GPT step, the example's": gpt_step(16, context=64, width=128, layers=3, heads=4),
    "GPT step, 11M weights": gpt_step(64, **LARGER_GPT),
    "GPT step, 11M weights, autocast": gpt_step(64, autocast=True, **LARGER_GPT),
}


def seconds_for(torch, call, count):
    torch.cuda.synchronize()
    began = time.perf_counter()
    for _ in range(count):
        call()
    torch.cuda.synchronize()
    return time.perf_counter() - began


def measure(library, names):
    """The GPU's name, and for each case some of its first result and the seconds for a call."""
    if library == "rushlight":
        importlib.import_module("rushlight.compat").install()
    torch = importlib.import_module("torch")
    if not torch.cuda.is_available():
        return None, {}
    found = {}
    for name in names:
        torch.manual_seed(0)
        call = CASES[name](torch)
        result = call().detach().flatten()[:9999].double().cpu().numpy()
        count = max(1, round(3 * ROUND_SECONDS / seconds_for(torch, call, 3)))
        found[name] = result, statistics.median(seconds_for(torch, call, count) / count for _ in range(ROUNDS))
    return torch.cuda.get_device_name(), found


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("patterns", nargs="*", default=["*"], help="the cases to run, as in 'GPT*'")
    patterns = parser.parse_args().patterns
    names = [name for name in CASES if any(fnmatch.fnmatch(name, pattern) for pattern in patterns)]
    results = []
    for library in ("rushlight", "torch"):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            gpu, found = pool.apply(measure, (library, names))
        if gpu is None:
            sys.exit(f"{library} finds no GPU here" + ("; install a build of it for CUDA" * (library == "torch")))
        results.append(found)
    print(f"| On {gpu} | rushlight, us | PyTorch, us | Ratio |\n|---|---:|---:|---:|")
    differing = False
    for name in names:
        (actual, ours), (expected, theirs) = (found[name] for found in results)
        tolerance = (0.02 if "bfloat16" in name or "autocast" in name else 1e-4) * np.abs(expected).max()
        agrees = np.allclose(actual, expected, rtol=0, atol=tolerance)
        differing |= not agrees
        ratio = f"{theirs / ours:.2f}" if agrees else "the results differ"
        print(f"| {name} | {ours * 1e6:,.1f} | {theirs * 1e6:,.1f} | {ratio} |")
    sys.exit(differing)


if __name__ == "__main__":
    main()
