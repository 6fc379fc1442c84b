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
    return [(grad.contiguous(), grad.is_contiguous()) for pair in found for grad in pair if grad is not None]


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
def adaptive_pooling_of_volumes(lib):
    video = noise(lib, 2, 4, 5, 6, 3).permute(0, 4, 1, 2, 3)
    return lib.nn.functional.adaptive_avg_pool3d(video, 2), lib.nn.functional.adaptive_max_pool3d(video, 2)


@OUTCOMES
def self_attention_in_inference(lib):
    layer, x = lib.nn.MultiheadAttention(4, 2, batch_first=True).double().eval(), noise(lib, 2, 5, 4)
    with lib.no_grad():
        return layer(x, x, x)[0].is_contiguous()


@OUTCOMES
def results_that_may_be_overwritten(lib):
    attend, x = lib.nn.functional.scaled_dot_product_attention, (noise(lib, 2, 2, 5, 4) / 2).requires_grad_()
    results = [attend(x[0], x[0], x[1]), attend(x, x, x[..., :2]), x.sinc(), x.erfinv()]
    return [lib.autograd.grad(y.mul_(3).sum(), x)[0].contiguous() for y in results]


@each(OUTCOMES)
def test_outcome(scenario):
    same_outcome(scenario)
