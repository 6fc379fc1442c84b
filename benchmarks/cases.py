"""What `run.py` times. A case takes a library, and gives a statement with the names that it uses."""

import functools
import math

CASES = {}
FLOPS = {}  # of the cases that multiply-adds bound
TRAFFIC = {}  # of those that memory bounds: the bytes in an array, and how many arrays are read and written


def expression(name, statement, **operands):
    """An operand is the shape of a random float32 tensor, or a function of the library."""

    def build(torch):
        names = {key: value(torch) if callable(value) else torch.rand(value) - 0.5 for key, value in operands.items()}
        return statement, {"torch": torch, "F": torch.nn.functional, **names}

    CASES[name] = build


def streaming(name, statement, writes=1, **operands):
    """A case that must read each of its large operands once, and write a result as large or a small one."""
    expression(name, statement, **operands)
    TRAFFIC[name] = 4 * math.prod(LARGE), len(operands), writes


def convolution(name, statement, x, w):
    """A convolution that keeps the size of its images. Winograd's method does fewer operations than are counted."""
    expression(name, statement, x=x, w=w)
    FLOPS[name] = 2 * x[0] * math.prod(x[2:]) * math.prod(w)


def leaf(*shape):
    return lambda torch: torch.rand(shape, requires_grad=True)


def model(name, **sizes):
    """Registers a function that builds a model and returns one step of it."""

    def register(build):
        CASES[name] = lambda torch: ("step()", {"step": build(torch, **sizes)})
        return build

    return register


TINY, LARGE = (3, 5), (1500, 3000)
expression("overhead/add", "a + b", a=TINY, b=TINY)
expression("overhead/recorded", "a * b", a=leaf(*TINY), b=TINY)
expression("overhead/number", "a / 3", a=TINY)
expression("overhead/mean", "a.mean(0)", a=TINY)
expression("overhead/reshape", "a.reshape(5, 3)", a=TINY)
expression("overhead/subscript", "a[:, 1]", a=TINY)
expression("overhead/ones", "torch.ones(3, 5)")
expression("overhead/cat", "torch.cat((a, b))", a=TINY, b=TINY)
expression("overhead/matmul", "a @ b", a=TINY, b=(5, 3))
expression("overhead/gradient", "torch.autograd.grad(a.sigmoid().mean(), a)[0]", a=leaf(*TINY))

streaming("kernels/multiply", "a * b", a=LARGE, b=LARGE)
streaming("kernels/transpose", "a.t().contiguous()", a=LARGE)
streaming("kernels/log", "a.log()", a=lambda torch: torch.rand(LARGE) + 0.1)
streaming("kernels/silu", "F.silu(a)", a=LARGE)
expression("kernels/to_half", "a.half()", a=LARGE)
streaming("kernels/mean_of_rows", "a.mean(1)", writes=0, a=LARGE)
streaming("kernels/max_of_columns", "a.amax(0)", writes=0, a=LARGE)
streaming("kernels/log_softmax", "a.log_softmax(1)", a=LARGE)
streaming("kernels/layer_norm", "F.layer_norm(a, (3000,))", a=LARGE)
expression("kernels/sort", "a.sort().values", a=(200, 2000))
expression("kernels/attention", "F.scaled_dot_product_attention(a, a, a, is_causal=True)", a=(2, 8, 700, 64))

for rows, columns, depth in ((48, 48, 48), (500, 500, 500), (1536, 1536, 1536), (1, 4096, 1024), (6, 4096, 1024)):
    name = f"matmul/{rows}x{columns}x{depth}"
    expression(name, "F.linear(a, b)", a=(rows, depth), b=(columns, depth))
    FLOPS[name] = 2 * rows * columns * depth
    if rows < 8:
        TRAFFIC[name] = 4 * columns * depth, 1, 0

convolution("conv/3x3", "F.conv2d(x, w, padding=1)", x=(4, 96, 40, 40), w=(96, 96, 3, 3))
convolution("conv/1x1", "F.conv2d(x, w)", x=(4, 192, 40, 40), w=(96, 192, 1, 1))
convolution("conv/depthwise", "F.conv2d(x, w, padding=1, groups=192)", x=(4, 192, 40, 40), w=(192, 1, 3, 3))
TRAFFIC["conv/depthwise"] = 4 * math.prod((4, 192, 40, 40)), 1, 1
expression(
    "conv/with_backward",
    "torch.autograd.grad(F.conv2d(x, w, stride=2).square().sum(), (x, w))[1]",
    x=leaf(4, 64, 41, 41),
    w=leaf(128, 64, 3, 3),
)


def training(optimizer, loss_of):
    def step():
        optimizer.zero_grad()
        loss = loss_of()
        loss.backward()
        optimizer.step()
        return loss

    return step


@model("small/mlp_training")
def mlp_training(torch):
    nn, x, y = torch.nn, torch.randn(24, 12), torch.randn(24, 1)
    net = nn.Sequential(nn.Linear(12, 48), nn.Tanh(), nn.Linear(48, 48), nn.Tanh(), nn.Linear(48, 1))
    return training(torch.optim.AdamW(net.parameters(), 1e-5), lambda: nn.functional.mse_loss(net(x), y))


@model("small/gru_training")
def gru_training(torch):
    net, x = torch.nn.GRU(8, 24), torch.randn(30, 2, 8)
    return training(torch.optim.SGD(net.parameters(), 1e-5), lambda: net(x)[0].square().mean())


def encoder(torch, width, layers):
    layer = functools.partial(torch.nn.TransformerEncoderLayer, dropout=0, activation="gelu", batch_first=True)
    return torch.nn.Sequential(*(layer(width, width // 64, 4 * width, norm_first=True) for _ in range(layers)))


@model("large/transformer_training")
def transformer_training(torch):
    net, x = encoder(torch, 256, 3), torch.randn(8, 96, 256)
    return training(torch.optim.AdamW(net.parameters(), 1e-5), lambda: net(x).square().mean())


@model("large/transformer_one_token", tokens=1)
@model("large/transformer_inference", tokens=256)
def transformer_inference(torch, tokens):
    net, x = encoder(torch, 768, 6).eval(), torch.randn(1, tokens, 768)
    return torch.no_grad()(lambda: net(x))


@model("large/cnn_training")
def cnn_training(torch):
    nn, x, y = torch.nn, torch.randn(16, 3, 48, 48), torch.randint(10, (16,))
    stages = [
        nn.Sequential(nn.Conv2d(inward, outward, 3, padding=1), nn.BatchNorm2d(outward), nn.ReLU(), nn.MaxPool2d(2))
        for inward, outward in ((3, 48), (48, 96), (96, 192))
    ]
    net = nn.Sequential(*stages, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(192, 10))
    return training(torch.optim.SGD(net.parameters(), 1e-5, 0.9), lambda: nn.functional.cross_entropy(net(x), y))
