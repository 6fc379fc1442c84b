"""What the tests of `compile` share: random programs, and a way to fuse small tensors and see the kernels."""

import contextlib
import random

import rushlight
from rushlight import _core
from rushlight.compiler import running
from rushlight.compiler.writing import operator_names
from rushlight.testing import assert_close


@contextlib.contextmanager
def fusing_everything():
    """Yields a list that gets the operators of each kernel that runs."""
    kernels, run = [], running._run

    def noting(step, program, values, cause):
        if step.kernel:
            kernels.append(" ".join(operator_names(step.kernel)))
        run(step, program, values, cause)

    before, running._run = _core.swap_least_deferred(1), noting
    rushlight.compiler.reset()
    try:
        yield kernels
    finally:
        running._run = run
        _core.swap_least_deferred(before)
        rushlight.compiler.reset()


def randn(*shape):
    return rushlight.randn(shape, generator=rushlight.Generator().manual_seed(sum(shape)))


def _softmax(x, dim):
    grown = (x - x.amax(dim, True)).exp()
    return grown / grown.sum(dim, True)


def _residual_norm(x, residual, weight):
    x = x + residual
    centred = x - x.mean(-1, True)
    return x, centred * (centred.square().mean(-1, True) + 1e-5).rsqrt() * weight


def _group_norm(x, weight):
    groups = x.view(len(x), 2, -1)
    return (groups - groups.mean(-1, True)).view(x.shape) * weight


def _gated(x):
    first, second = (x + 1).chunk(2, -1)
    return first * rushlight.nn.functional.gelu(second, approximate="tanh")


def _update(parameter, grad, average):
    average.mul_(0.9).add_(grad, alpha=0.1)
    return parameter.addcdiv_(average, grad.abs().add_(1), value=-0.5)


def _mixed(x):
    codes = (x * 100).to(rushlight.int8) * 3
    return rushlight.where((codes > 5) & (x.half() != 0.1), codes, x.double().clamp(max=0.5)), (codes < 0).any(-1)


# A function, the shapes of its arguments, and the operators of each kernel that it must become.
FUSIONS = {
    "softmax": (lambda x: _softmax(x, -1), [(9, 2100)], ["amax sub exp sum div"]),
    "column softmax": (lambda x: _softmax(x, 1), [(2, 11, 530)], ["amax sub exp sum div"]),
    "norm": (_residual_norm, [(3, 25, 70), (25, 70), (70,)], ["add mean sub pow mean add rsqrt mul mul"]),
    "reshaped": (_group_norm, [(3, 4, 40), (4, 1)], ["mean sub mul"]),
    "sliced": (_gated, [(33, 80)], ["add gelu mul"]),
    "pairwise": (lambda x: (x[:, None] - x).abs().sum(-1).amin(1), [(41, 3)], ["sub abs sum amin"]),
    "total": (
        lambda x, y: (x - y.t()).square().mean().sqrt(),
        [(370, 400), (400, 370)],
        ["sub pow mean sqrt"],
    ),
    "columns": (lambda x: (x * x).sum(0) / (x * x).amax(0), [(5000, 30)], ["mul sum mul amax div"]),
    "angles": (lambda x: (x * 8).pow(2).pow(3).sin() + 1, [(60, 20)], ["mul pow pow sin add"]),
    "update": (_update, [(50, 60)] * 3, ["mul add abs add addcdiv"]),
    "overlap": (lambda x: x.add_(x.t() * 2), [(70, 70)], ["mul add"]),
    "dtypes": (_mixed, [(20, 90)], ["mul copy mul gt copy ne bitwise_and copy clamp where lt any_true"]),
}


def check_fusion(name, kernels, device="cpu"):
    function, shapes, wanted = FUSIONS[name]
    given = [randn(*shape) / (2 + i) for i, shape in enumerate(shapes)]
    moved = [tensor.to(device, copy=True) for tensor in given]
    assert_close((rushlight.compile(function)(*moved), moved), (function(*given), given), check_device=False)
    assert kernels == wanted


def _dim(x, k):
    return k % max(x.ndim, 1)


def _without_grad(change):
    def step(x, y, k):
        with rushlight.no_grad():
            return change(x, y, k)

    return step


def _through_numpy(x, y, k):
    array = x.detach().numpy()
    array += 1


def _assign(x, y, k):
    x[k % 2] = y.flatten()[0]


def _backward(x, y, k):
    (x * x).sum().backward(retain_graph=True)


POINTWISE = {
    "add": lambda x, y, k: x + y,
    "mul": lambda x, y, k: x * y,
    "sub": lambda x, y, k: rushlight.sub(x, y, alpha=k % 3),
    "scale": lambda x, y, k: x * (k - 3.5) / 4,
    "tanh": lambda x, y, k: x.tanh(),
    "sigmoid": lambda x, y, k: x.sigmoid(),
    "square": lambda x, y, k: x.clamp(-2, None if k % 2 else 2) ** 2,
    "where": lambda x, y, k: rushlight.where(x > 0.37, x, y),
    "mask": lambda x, y, k: x < 0.37,
    "divide": lambda x, y, k: (x > 0.37).int() // (k % 4),
    "cast": lambda x, y, k: x.to((rushlight.float32, rushlight.float64)[k % 2]),
    "narrow": lambda x, y, k: ((x > 0.37) * 100).to((rushlight.int8, rushlight.float16)[k % 2]) * 3,
    "clone": lambda x, y, k: x.clone() if k % 2 else x.contiguous(),
    "fill": lambda x, y, k: rushlight.full_like(x, k),
}
REDUCTIONS = {
    "sum": lambda x, y, k: x.sum(_dim(x, k), k % 2 == 0),
    "amax": lambda x, y, k: x.amax(_dim(x, k), True),
    "centre": lambda x, y, k: x - x.mean(_dim(x, k), True),
    "total": lambda x, y, k: x.mean((0, -1) if k % 2 else None),
}
VIEWS = {
    "transpose": lambda x, y, k: x.transpose(_dim(x, k), -1),
    "slice": lambda x, y, k: x[..., k % 2 :: 2] if k % 3 else x[1:],
    "select": lambda x, y, k: x.select(_dim(x, k), 0),
    "reshape": lambda x, y, k: x.reshape(((-1,), (6, -1), (-1, 6, 18), (-1, 3), (4, -1))[k % 5]),
    "expand": lambda x, y, k: x[..., :1].expand(x.shape),
    "detach": lambda x, y, k: x.detach(),
}
WRITES = {
    "add_": lambda x, y, k: x.add_(y),
    "mul_": _without_grad(lambda x, y, k: x.mul_(0.5)),
    "tanh_": lambda x, y, k: x.tanh_(),
    "copy_": _without_grad(lambda x, y, k: x.copy_(y)),
    "out": _without_grad(lambda x, y, k: rushlight.mul(y, 0.5, out=x) if x.shape == y.shape else None),
    "data": lambda x, y, k: x.data.sub_(y.data),
    "assign": _assign,
    "numpy": _through_numpy,
}
OTHERS = {
    "item": lambda x, y, k: x.flatten()[0].item(),
    "cumsum": lambda x, y, k: x.cumsum(_dim(x, k)),
    "random": lambda x, y, k: x + rushlight.rand(x.shape),
    "backward": _backward,
}
STEPS = POINTWISE | REDUCTIONS | VIEWS | WRITES | OTHERS
_SHAPES = [(6, 6, 18), (6, 6, 18), (6, 18), (6, 1, 1), (18, 18), (18, 18)]


def random_program(seed, length):
    """Steps of (name, two choices among the latest tensors, a number, whether the first operand is then dropped)."""
    draw = random.Random(seed)
    names = [*STEPS, *POINTWISE, "add", "mul", "add_", "mul_", "centre"]
    choose = lambda: int(draw.expovariate(0.5))  # noqa: E731
    return [(draw.choice(names), choose(), choose(), draw.randrange(8), draw.random() < 0.6) for _ in range(length)]


def outcome(program, seed, wrap, device="cpu"):
    """Everything that can be seen of a program, which `wrap` may compile, and of a backward pass after it."""
    rushlight.manual_seed(seed)
    shapes = random.Random(seed).sample(_SHAPES, len(_SHAPES))
    inputs = [rushlight.randn(shape).to(device).requires_grad_((seed + i) % 3 == 0) for i, shape in enumerate(shapes)]
    tensors, seen = list(inputs), []

    def run():
        for position, (name, first, second, k, drops) in enumerate(program):
            first, second = (~(choice % len(tensors)) for choice in (first, second))
            try:
                result = STEPS[name](tensors[first], tensors[second], k)
            except (RuntimeError, IndexError, TypeError) as error:
                seen.append(f"{position}: {error!r}")
                continue
            if not isinstance(result, rushlight.Tensor):
                seen.append(result)
                continue
            if drops:
                del tensors[first]
            tensors.append(result)
            del result

    wrap(run)()
    everything = [*inputs, *tensors]
    assert not any(tensor.untyped_storage()._producer for tensor in everything)
    for tensor in tensors[-2:]:
        try:
            _backward(tensor, None, 0)
        except RuntimeError as error:
            seen.append(repr(error))
    storages = [id(tensor.untyped_storage()) for tensor in everything]
    facts = [(t.shape, t.stride(), t.storage_offset(), t.dtype, t._version, type(t.grad_fn)) for t in everything]
    exact = [facts, list(map(storages.index, storages)), [item for item in seen if isinstance(item, str)]]
    numbers = [float(item) for item in seen if isinstance(item, int | float)]
    return exact, [*everything, *(t.grad for t in inputs if t.is_leaf), rushlight.tensor(numbers), rushlight.rand(1)]


def check_program(program, seed, device="cpu"):
    exact, tensors = outcome(program, seed, rushlight.compile, device)
    wanted_exact, wanted_tensors = outcome(program, seed, lambda function: function, device)
    assert exact == wanted_exact
    for got, wanted in zip(tensors, wanted_tensors, strict=True):
        assert (got is None) == (wanted is None)
        if wanted is not None and wanted.numel():
            # Only the order of a sum may differ, but a difference of sums can magnify that.
            scale = max(1, wanted.detach().double().nan_to_num(0, 0, 0).abs().max().item())
            assert_close(got, wanted, rtol=0, atol=1e-4 * scale, equal_nan=True)
