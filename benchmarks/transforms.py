"""Times function transforms beside `torch.func`, and prints PyTorch's time over ours.

    python benchmarks/transforms.py [PATTERN ...] [--threads N] [--rounds N]

The two libraries take turns as in `run.py`, and a case counts only if both give the same result. Use a quiet machine.
"""

import argparse
import fnmatch
import itertools

from cases import CASES
from run import Worker, ending, measure, processor


def small_mlp(lib, *widths):
    layers = [lib.nn.Linear(inputs, outputs) for inputs, outputs in itertools.pairwise(widths)]
    return lib.nn.Sequential(*[part for layer in layers for part in (layer, lib.nn.Tanh())][:-1])


def small_cnn(lib):
    nn = lib.nn
    return nn.Sequential(
        *(nn.Conv2d(1, 16, 3), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 32, 3), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(32 * 5 * 5, 64), nn.ReLU(), nn.Linear(64, 10)),
    )


def weights_of(model):
    return {name: weight.detach() for name, weight in model.named_parameters()}


def hessian_in_input(lib):
    """The Hessian of an MLP's one output in its 16 inputs, as a physics-informed loss needs it."""
    model, x = small_mlp(lib, 16, 32, 32, 1), lib.randn(16)
    return lambda: lib.func.hessian(lambda x: model(x).squeeze())(x)


def hessian_in_weights(lib):
    """The Hessian of an MLP's loss on 16 points in its 105 weights, as a Newton step needs it."""
    model, x, y = small_mlp(lib, 2, 8, 8, 1), lib.randn(16, 2), lib.randn(16, 1)
    weights = weights_of(model)

    def loss(weights):
        return lib.nn.functional.mse_loss(lib.func.functional_call(model, weights, (x,)), y)

    return lambda: lib.func.hessian(loss)(weights)["0.weight"]["2.weight"]


def jacobian_of_each_point(lib):
    model, x = small_mlp(lib, 8, 32, 32, 8), lib.randn(64, 8)
    return lambda: lib.func.vmap(lib.func.jacrev(model))(x)


def per_sample_gradients(lib, model, x):
    weights, labels = weights_of(model), lib.randint(10, (len(x),))

    def loss(weights, image, label):
        scores = lib.func.functional_call(model, weights, (image.unsqueeze(0),))
        return lib.nn.functional.cross_entropy(scores, label.unsqueeze(0))

    return lambda: lib.func.vmap(lib.func.grad(loss), (None, 0, 0))(weights, x, labels)["0.weight"]


def ensemble(lib):
    models, x = [small_mlp(lib, 32, 64, 64, 10) for _ in range(8)], lib.randn(16, 32)
    weights, _ = lib.func.stack_module_state(models)
    return lambda: lib.func.vmap(lambda weights: lib.func.functional_call(models[0], weights, (x,)))(weights)


STEPS = {
    "hessian.mlp.input": hessian_in_input,
    "hessian.mlp.weights": hessian_in_weights,
    "jacobian.mlp.each_point": jacobian_of_each_point,
    "per_sample.cnn": lambda lib: per_sample_gradients(lib, small_cnn(lib), lib.randn(64, 1, 28, 28)),
    "per_sample.mlp": lambda lib: per_sample_gradients(lib, small_mlp(lib, 64, 64, 10), lib.randn(64, 64)),
    "ensemble.mlp": ensemble,
}
# The workers run this file again, and look their cases up here.
CASES.update({name: lambda lib, make=make: ("step()", {"step": make(lib)}) for name, make in STEPS.items()})


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=["*"], help=f"of: {', '.join(STEPS)}")
    parser.add_argument("--threads", type=int, default=0, help="by default, each library's own choice")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    names = [name for name in STEPS if any(fnmatch.fnmatch(name, pattern) for pattern in options.patterns)]
    if not names:
        parser.error("no case matches")
    workers = [Worker(library, options.threads) for library in ("rushlight", "torch")]
    with ending(workers):
        print(f"{processor()}\n{'':26}{'rushlight':>12}{'PyTorch':>12}")
        for name in names:
            ours, theirs = measure(name, workers, options.rounds)
            print(f"{name:26}{ours * 1e6:9.0f} us{theirs * 1e6:9.0f} us{theirs / ours:7.2f}x", flush=True)


if __name__ == "__main__":
    main()
