"""Dtypes and layouts that Python adds, by way of those in `examples/extending/`."""

import copy
import io
import pickle

import pytest

import rushlight
from rushlight import extending, nn
from rushlight.declare import kernels
from tests.extending_support import example
from tests.support import assert_same

pytestmark = pytest.mark.core

example("queue_device")
fixed8 = example("quantised_dtype").fixed8
diagonal, diagonal_matrix = example("diagonal_layout").diagonal, example("diagonal_layout").diagonal_matrix
DEVICES = pytest.mark.parametrize("device", ["cpu", "queue"])


def saved_and_loaded(value):
    file = io.BytesIO()
    rushlight.save(value, file)
    return rushlight.load(io.BytesIO(file.getvalue()))


COPIERS = pytest.mark.parametrize("copier", [saved_and_loaded, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("quantised_dtype", "tensor([-1.0000,  0.3125,  3.9688], dtype=rushlight.fixed8) takes 3 bytes"),
        ("diagonal_layout", "tensor(values=tensor([ 3.,  8., 15.]), size=(3, 3), layout=rushlight.diagonal)"),
    ],
)
def test_example(name, line, capsys):
    example(name).main()
    assert line in capsys.readouterr().out


@DEVICES
@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * x,
        lambda x: x + 0.3,
        lambda x: x.relu(),
        lambda x: x.clone().sub_(x[0]),
        lambda x: x.sum(0),
        lambda x: x.mean(),
        lambda x: x @ x.t(),
        lambda x: x.softmax(1),
        lambda x: x.cumsum(1),
        lambda x: x.sort(1).values,
        lambda x: x.max(0).values,
        lambda x: x.flip(0).t().contiguous(),
        lambda x: x[[1, 1, 0]],
        lambda x: x.index_put((rushlight.tensor([0]),), x[1:]),
        lambda x: x.index_add(0, x.new_zeros(2, dtype=rushlight.int64), x),
        lambda x: rushlight.cat([x, x.new_ones(1, 3)]),
        lambda x: rushlight.where(x > 0, x, -1.5),
    ],
)
def test_a_dtype_computes_in_its_decoded_one_and_rounds_once(function, device):
    wide = rushlight.tensor([[0.5, -1.25, 0.03125], [1.0, 0.75, -0.5]], device=device)
    result = function(wide.to(fixed8))
    assert result.dtype is fixed8
    assert result.tolist() == function(wide).to(fixed8).tolist()


def test_a_fused_kernel_rounds_once():
    wide = rushlight.tensor([0.5, -1.25, 0.03125])
    result = nn.functional.layer_norm(wide.to(fixed8), (3,))
    assert result.tolist() == nn.functional.layer_norm(wide, (3,)).to(fixed8).tolist()


def test_random_numbers_in_an_added_dtype():
    drawn = [
        rushlight.rand(9, dtype=dtype, generator=rushlight.Generator().manual_seed(0)).to(fixed8).tolist()
        for dtype in (fixed8, rushlight.float32)
    ]
    assert drawn[0] == drawn[1]
    with pytest.raises(NotImplementedError, match="which integers"):
        rushlight.randint(3, (2,), dtype=fixed8)


def test_promotion_of_an_added_dtype():
    others = (rushlight.bool, rushlight.int64, rushlight.float16, rushlight.float64, rushlight.complex64)
    expected = [fixed8, fixed8, rushlight.float32, rushlight.float64, rushlight.complex64]
    assert [rushlight.promote_types(fixed8, other) for other in others] == expected
    assert [rushlight.promote_types(other, fixed8) for other in others] == expected
    x = rushlight.full((2,), 3.0, dtype=fixed8)
    assert x.sum(dtype=rushlight.float32).item() == 6
    assert rushlight.ones(2).sum(dtype=fixed8).item() == 2
    assert (x > 2).tolist() == [True, True]
    assert x.to(rushlight.float8_e4m3fn).to(fixed8).tolist() == [3, 3]


def test_a_dtype_without_arithmetic_is_only_moved_and_converted():
    codec = {"decode": lambda bits: bits.long() * 2, "encode": lambda values: values // 2}
    even = extending.define_dtype("even8", stored=rushlight.uint8, decoded=rushlight.int64, arithmetic=False, **codec)
    x = rushlight.tensor([2, 400], dtype=even)
    assert x[[1, 0]].tolist() == [400, 2]
    with pytest.raises(NotImplementedError, match="even8"):
        x + x
    with pytest.raises(RuntimeError, match="no rule that promotes"):
        x + rushlight.ones(2, dtype=rushlight.int64)
    with pytest.raises(ValueError, match="not yet a name"):
        extending.define_dtype("float32", stored=rushlight.uint8, decoded=rushlight.int64, **codec)


@COPIERS
def test_copies_keep_the_dtype(copier):
    twin = copier(rushlight.tensor([0.5, -1.0], dtype=fixed8))
    assert (twin.dtype, twin.tolist()) == (fixed8, [0.5, -1])


class Listed(extending.LayoutDefinition):
    """A vector as positions and values."""

    def check(self, shape, values, positions):
        if values.shape != positions.shape or not ((positions >= 0) & (positions < shape[0])).all():
            raise RuntimeError("the positions do not fit")

    def to_dense(self, tensor):
        values = self.values(tensor)
        return values.new_zeros(tensor.shape).index_add(0, self.structure(tensor)["positions"], values)

    def pick(self, tensor, positions):
        return tensor.to_dense()[positions]


listed = Listed("listed")


@DEVICES
def test_a_layout_with_a_structure(device):
    values = rushlight.tensor([1.0, 2.0], requires_grad=True)
    vector = listed.make((4,), values, positions=rushlight.tensor([3, 1])).to(device, rushlight.float64)
    dense = (vector + vector).to_dense()
    assert (dense.tolist(), dense.dtype, dense.device.type) == ([0, 4, 0, 2], rushlight.float64, device)
    dense.backward(rushlight.arange(4.0, dtype=rushlight.float64, device=device))
    assert values.grad.tolist() == [6, 2]


def test_printing_shows_the_parts():
    vector = listed.make((4,), rushlight.tensor([1.0, 2.0], requires_grad=True), positions=rushlight.tensor([3, 1]))
    assert repr(vector.detach()) == (
        "tensor(positions=tensor([3, 1]),\n       values=tensor([1., 2.]), size=(4,), layout=rushlight.listed)"
    )


def test_gradients_of_a_layout():
    def function(a, b, dense):
        left, right = diagonal_matrix(a), diagonal_matrix(b)
        return dense @ (left @ right.t() - left * 3) @ dense, left.trace(), right.clone().to_dense()

    leaves = [rushlight.randn(shape, dtype=rushlight.float64, requires_grad=True) for shape in (3, 3, (3, 3))]
    assert rushlight.autograd.gradcheck(function, leaves)
    assert rushlight.autograd.gradgradcheck(function, leaves)


def test_a_leaf_adds_up_gradients_in_its_own_layout():
    leaf = diagonal_matrix(rushlight.ones(2)).requires_grad_()
    for _ in range(2):
        ((leaf @ rushlight.ones(2, 3)).sum() + leaf.trace()).backward()
    assert leaf.grad.layout is diagonal.layout
    assert diagonal.values(leaf.grad).tolist() == [8, 8]
    assert diagonal.values(leaf.grad.zero_()).tolist() == [0, 0]


def test_a_dense_gradient_is_picked_from():
    values = rushlight.ones(2, requires_grad=True)
    diagonal_matrix(values).backward(rushlight.tensor([[1.0, 2.0], [3.0, 4.0]]))
    assert values.grad.tolist() == [1, 4]


def test_writes_to_a_layout():
    values = rushlight.ones(2)
    matrix = diagonal_matrix(values)
    loss = (matrix @ rushlight.ones(2, 2, requires_grad=True)).sum()
    assert matrix.mul_(3) is matrix
    assert values.tolist() == [3, 3]
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    assert_same(rushlight.mm(matrix, rushlight.ones(2, 1), out=rushlight.empty(2, 1)), rushlight.full((2, 1), 3.0))
    with pytest.raises(RuntimeError, match="does not fit its destination"):
        rushlight.mul(matrix, 2, out=rushlight.empty(2, 2))
    with pytest.raises(RuntimeError, match="a leaf Variable"):
        diagonal_matrix(values).requires_grad_().mul_(2)
    leaf = values.clone().requires_grad_()
    diagonal_matrix(leaf).mul_(2).trace().backward()
    assert (leaf.tolist(), leaf.grad.tolist()) == ([3, 3], [2, 2])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.exp(),
        lambda x: x + rushlight.ones(2, 2),
        lambda x: x.sum(),
        lambda x: x[0],
        lambda x: x[[0]],
        lambda x: x.__setitem__(0, 1),
        lambda x: x.view(4),
        lambda x: x.contiguous(),
        lambda x: x.as_strided((2,), (1,)),
        lambda x: x.fill_(1),
        lambda x: x.tolist(),
        lambda x: x.numpy(),
        lambda x: x.__dlpack__(),
        lambda x: x.resize_(3),
        lambda x: x.resize_(0),
        lambda x: x.untyped_storage().resize_(16),
        lambda x: rushlight.ones(2, 2).copy_(x),
        lambda x: rushlight.ones(2, 2).set_(x),
        lambda x: rushlight.cat([x, x]),
        lambda x: rushlight.tensor([x]),
        lambda x: rushlight.neg(rushlight.ones(2, 2), out=x),
        lambda x: nn.functional.layer_norm(x, (2,)),
        lambda x: kernels.scan_sum(rushlight.ones(2, 2), x, 0, False),
        lambda x: kernels.flip(rushlight.ones(2, 2), x, (0,)),
        lambda x: kernels.flip(x, rushlight.ones(2, 2), (0,)),
    ],
)
def test_nothing_reads_a_layout_as_strided(function):
    matrix = diagonal_matrix(rushlight.tensor([1.0, 2.0]))
    with pytest.raises((RuntimeError, TypeError, BufferError)):
        function(matrix)
    assert matrix.shape == (2, 2)
    assert matrix.to_dense().tolist() == [[1, 0], [0, 2]]


@COPIERS
def test_copies_keep_the_layout(copier):
    values = rushlight.tensor([1.0, 2.0])
    twin = copier(nn.Parameter(listed.make((3,), values, positions=rushlight.tensor([2, 0]))))
    values.zero_()
    assert (type(twin), twin.layout, twin.requires_grad) == (nn.Parameter, listed.layout, True)
    assert twin.to_dense().tolist() == [2, 0, 1]


def test_a_layout_checks_what_it_is_given():
    with pytest.raises(RuntimeError, match="no diagonal"):
        diagonal.make((2, 3), rushlight.ones(2))
    with pytest.raises(RuntimeError, match="expected a tensor of the layout"):
        diagonal.values(rushlight.ones(2))
    with pytest.raises(ValueError, match="no operator is declared as matmull"):
        diagonal.cell("matmull")
    with pytest.raises(ValueError, match="not yet the name"):
        Listed("diagonal")
