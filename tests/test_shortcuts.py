"""Kernels and rules that stand in for a longer way on some inputs."""

import pytest
import torch

import rushlight


def theirs(tensor):
    return torch.from_dlpack(tensor.detach().contiguous())


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
@pytest.mark.parametrize("dtype", [rushlight.float16, rushlight.bfloat16])
@pytest.mark.parametrize("shape", [(5,), (4, 1), (37, 3), (2, 19, 17), (3, 5001)])
def test_softmax_gradient_of_halves_is_that_of_floats_rounded(name, dtype, shape):
    rushlight.manual_seed(0)
    scores = rushlight.randn(shape).to(dtype).requires_grad_()
    result = getattr(scores, name)(-1)
    strided = rushlight.randn(*shape, 2).to(dtype)[..., 0]
    for grad in strided, strided[..., :1].expand(shape):
        (got,) = rushlight.autograd.grad(result, scores, grad, retain_graph=True)
        g, y = theirs(grad).double(), theirs(result).double()
        expected = (g - (g * y).sum(-1, True)) * y if name == "softmax" else g - y.exp() * g.sum(-1, True)
        torch.testing.assert_close(theirs(got), expected.to(theirs(got).dtype))


@pytest.mark.parametrize(
    ("mode", "weighted", "padding_idx"), [("sum", True, 3), ("sum", False, None), ("mean", False, 0)]
)
def test_gradient_of_many_bags(mode, weighted, padding_idx):
    rushlight.manual_seed(0)
    operands = rushlight.randint(40, (2100,)), rushlight.randn(45, 67).double(), rushlight.tensor([0, 0, 7, 900, 2100])
    extras = rushlight.randn(2100).double(), rushlight.randn(5, 67).double()
    grads = []
    for library, convert in (rushlight, rushlight.clone), (torch, theirs):
        indices, weight, offsets, factors, grad = map(convert, (*operands, *extras))
        options = {"mode": mode, "per_sample_weights": factors if weighted else None, "padding_idx": padding_idx}
        library.nn.functional.embedding_bag(indices, weight.requires_grad_(), offsets, **options).backward(grad)
        grads.append(weight.grad)
    torch.testing.assert_close(theirs(grads[0]), grads[1])


@pytest.mark.parametrize("dtype", [rushlight.float16, rushlight.float32, rushlight.float64])
def test_draws_with_replacement_follow_each_row(dtype):
    rushlight.manual_seed(0)
    weights = rushlight.tensor([[0, 1, 0, 3, 0], [2, 0, 0, 0, 2]], dtype=dtype)
    shares = rushlight.nn.functional.one_hot(weights.multinomial(20000, True), 5).double().mean(1)
    assert (shares == 0).equal(weights == 0)
    assert (shares - weights / 4).abs().max() < 0.015


@pytest.mark.parametrize("row", [[0.0, 0.0], [2.0, -1.0], [1.0, float("nan")], [float("inf"), 1.0]])
def test_draws_with_replacement_refuse_bad_weights(row):
    with pytest.raises(RuntimeError, match="finite weights"):
        rushlight.tensor([[1.0, 1.0], row]).multinomial(3, True)
