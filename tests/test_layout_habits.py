"""Programs rely on more than values: they `view` what PyTorch makes contiguous, and overwrite what it does not keep."""

from tests.scenarios import Scenarios, each, same_outcome

OUTCOMES = Scenarios()


def noise(lib, *shape):
    return lib.arange(float(lib.Size(shape).numel()), dtype=lib.float64).sin().view(shape)


def image_layers(lib):
    F, weight = lib.nn.functional, noise(lib, 8, 8, 3, 3).requires_grad_()
    return weight, [
        lambda x: F.conv2d(x, weight),
        lambda x: F.conv2d(x, weight[:, :1], groups=8),
        lambda x: F.conv_transpose2d(x, weight, stride=2),
        lambda x: F.max_pool2d(x, 2),
        lambda x: F.avg_pool2d(x, 2),
        lambda x: F.adaptive_avg_pool2d(x, 4),
        lambda x: F.pad(x, (1, 1, 2, 0), "reflect"),
    ]


@OUTCOMES
def gradients_lie_as_their_inputs_do(lib):
    (weight, layers), found = image_layers(lib), []
    formats = lib.contiguous_format, lib.channels_last
    for own, incoming in (formats, formats[::-1]):
        x = noise(lib, 2, 8, 6, 6).contiguous(memory_format=own).requires_grad_()
        for layer in layers:
            y = layer(x)
            grad = noise(lib, *y.shape).contiguous(memory_format=incoming)
            found.append(lib.autograd.grad(y, (x, weight), grad, allow_unused=True))
    return [(grad.contiguous(), grad.stride()[:2]) for pair in found for grad in pair if grad is not None]


@OUTCOMES
def einsum_whose_second_operand_comes_first(lib):
    sizes = dict(zip("bchkstw", range(2, 9), strict=True))
    equations = "bts,bcs->bct", "bchw,bkc->bkhw", "ks,bs->bk", "hs,bts->bth"
    shapes = [[map(sizes.get, part) for part in equation[: equation.index("-")].split(",")] for equation in equations]
    return [
        lib.einsum(equation, *(noise(lib, *shape) for shape in pair))
        for equation, pair in zip(equations, shapes, strict=True)
    ]


@OUTCOMES
def pooling_of_signals_and_volumes_with_channels_last(lib):
    signal, video = noise(lib, 2, 8, 3).mT, noise(lib, 2, 4, 5, 6, 3).permute(0, 4, 1, 2, 3)
    return [
        getattr(lib.nn.functional, f"{kind}_pool{max(x.ndim - 2, 1)}d")(x, 2)
        for kind in ("avg", "max", "adaptive_avg", "adaptive_max")
        for x in (signal, signal.detach().requires_grad_(), signal[0], signal.contiguous(), video)
    ]


@OUTCOMES
def self_attention_in_inference(lib):
    options = {"num_heads": 2}, {"num_heads": 3}, {"num_heads": 2, "bias": False}
    layers = [lib.nn.MultiheadAttention(6, **each, batch_first=True).double().eval() for each in options]
    x, masks = noise(lib, 2, 5, 6), (None, noise(lib, 5, 5), noise(lib, 5, 5) > 0.9)
    with lib.no_grad():
        return [layer(x, x, x, attn_mask=mask)[0].stride() for layer in layers for mask in masks]


@OUTCOMES
def results_that_may_be_overwritten(lib):
    attend, x = lib.nn.functional.scaled_dot_product_attention, (noise(lib, 2, 2, 5, 4) / 2).requires_grad_()
    results = [attend(x[0], x[0], x[1]), attend(x, x, x[..., :2]), x.sinc(), x.erfinv()]
    return [lib.autograd.grad(y.mul_(3).sum(), x)[0].contiguous() for y in results]


@each(OUTCOMES)
def test_outcome(scenario):
    same_outcome(scenario)
