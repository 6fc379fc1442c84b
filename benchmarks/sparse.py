"""Sparse products beside PyTorch's: a graph's adjacency matrix times features, and training a very large matrix.

    python benchmarks/sparse.py [--threads N] [--repeats N]

Each library runs in a process of its own. Times are medians, of the product and its backward pass together.
"""

import argparse
import importlib
import json
import resource
import statistics
import subprocess
import sys
import time
import warnings

NODES, EDGES, FEATURES = 100_000, 2_000_000, 64
LARGE_SIZE, LARGE_VALUES, LARGE_FEATURES = 1_000_000, 5_000_000, 16
LAYOUTS = ("coo", "csr", "csc")
CASES = {
    "features": "gradient of the features",
    "fresh": "the same, first use of the matrix",
    "values": "gradients of features and values",
}


def random_matrix(torch, size, count):
    places = torch.randint(size, (2, count))
    return torch.sparse_coo_tensor(places, torch.rand(count), (size, size)).coalesce()


def product_times(torch, repeats):
    """Seconds by case and layout, or None where the library refuses or would need a dense gradient."""
    graph = random_matrix(torch, NODES, EDGES)
    features, upstream = torch.randn(NODES, FEATURES, requires_grad=True), torch.randn(NODES, FEATURES)

    def seconds(matrix, case):
        # A clone has indices of its own, so nothing that was worked out for the last one helps.
        matrix = (matrix.clone() if case == "fresh" else matrix.detach()).requires_grad_(case == "values")
        features.grad = None
        began = time.perf_counter()
        torch.sparse.mm(matrix, features).backward(upstream)
        return time.perf_counter() - began

    times = {case: dict.fromkeys(LAYOUTS) for case in CASES}
    for layout in LAYOUTS:
        matrix = graph.to_sparse(layout=getattr(torch, f"sparse_{layout}"))
        for case in CASES:
            try:
                seconds(matrix, case)
            except (RuntimeError, MemoryError):
                continue
            times[case][layout] = statistics.median(seconds(matrix, case) for _ in range(repeats))
    return times


def training_peak(torch, repeats):
    """Peak megabytes of the process, and the first and last loss, when SGD fits the values of a very large matrix."""
    matrix = torch.nn.Parameter(random_matrix(torch, LARGE_SIZE, LARGE_VALUES))
    inputs = torch.randn(LARGE_SIZE, LARGE_FEATURES)
    wanted = torch.sparse.mm(matrix.detach() * 2, inputs)
    optimizer, losses = torch.optim.SGD([matrix], lr=0.01, momentum=0.3), []
    for _ in range(repeats + 1):
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(torch.sparse.mm(matrix, inputs), wanted, reduction="sum")
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    return peak, losses[0], losses[-1]


def in_child(library, job, options):
    arguments = ["--threads", str(options.threads), "--repeats", str(options.repeats), "--child", library, job]
    return json.loads(subprocess.run([sys.executable, __file__, *arguments], check=True, stdout=subprocess.PIPE).stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        warnings.simplefilter("ignore")
        torch = importlib.import_module(options.child[0])
        torch.set_num_threads(options.threads)
        torch.manual_seed(0)
        if options.child[0] == "torch":  # so that a dense gradient, of 40 GB, is refused instead of being paged
            resource.setrlimit(resource.RLIMIT_AS, (16 << 30, resource.getrlimit(resource.RLIMIT_AS)[1]))
        print(json.dumps(globals()[options.child[1]](torch, options.repeats)))
        return

    ours, theirs = (in_child(library, "product_times", options) for library in ("rushlight", "torch"))
    print(f"{NODES:,} nodes, {EDGES:,} edges, {FEATURES} features; ms for {' / '.join(LAYOUTS)}")
    print(f"{'':36}{'rushlight':>20}{'PyTorch':>20}{'worst against best':>20}")
    for case, label in CASES.items():
        rows = [times[case].values() for times in (ours, theirs)]
        shown = [" / ".join(f"{1e3 * each:.0f}" if each else "-" for each in row) for row in rows]
        best = min(filter(None, rows[1]), default=None)
        ratio = f"{best / max(rows[0]):.1f}x" if best else "-"
        print(f"{label:36}{shown[0]:>20}{shown[1]:>20}{ratio:>20}")
    peak, first, last = in_child("rushlight", "training_peak", options)
    print(f"{LARGE_SIZE:,} square, {LARGE_VALUES:,} values: peak {peak:.0f} MB, loss from {first:.3g} to {last:.3g}")


if __name__ == "__main__":
    main()
