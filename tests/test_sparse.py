"""Sparse tensors against PyTorch's, and against strided tensors with the same elements."""

import copy
import io
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import rushlight
from rushlight import nn
from rushlight.tensors.naming import package_name, set_package_name
from rushlight.utils.flop_counter import FlopCounterMode
from tests.extending_support import example
from tests.support import assert_same, forced_threads

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

example("queue_device")
LAYOUTS = ("coo", "loose", "csr", "csc")


def names(library, kind="coo", dtype="float64", device="cpu"):
    """What the programs below may use. `loose` is a COO tensor that is out of order, with a place stored twice."""
    random = np.random.default_rng(0)

    def dense(*shape):
        values = random.uniform(0.1, 0.9, shape) * random.choice([-1, 1], shape)
        values = values + 1j * random.uniform(0.1, 0.3, shape) if "complex" in dtype else values
        return library.tensor(values, device=device).to(getattr(library, dtype))

    def sparse(indices, *shape):
        indices = [row + row[:1] for row in indices] if kind == "loose" else indices
        values = dense(len(indices[0]), *shape[len(indices) :]) / 2
        tensor = library.sparse_coo_tensor(indices, values, shape)
        if kind == "loose":
            return tensor
        if kind == "coo":
            return tensor.coalesce()
        return getattr(tensor.to_dense(), f"to_sparse_{kind}")(len(shape) - len(indices))

    return {
        "torch": library,
        "F": library.nn.functional,
        "x": sparse([[2, 0, 0, 2], [3, 1, 2, 1]], 3, 4),
        "y": sparse([[0, 1, 2], [1, 0, 3]], 3, 4),
        "z": sparse([[1, 3, 1, 2], [0, 1, 1, 0]], 4, 2),
        "h": sparse([[1, 0, 1], [2, 2, 0]], 2, 3, 2),
        "b": sparse([[0, 0, 1, 1], [2, 0, 1, 1], [0, 3, 3, 2]], 2, 3, 4),
        "d": dense(3, 4),
        "m": dense(4, 2),
        "e": dense(3, 2),
        "v": dense(4),
        "n": dense(2, 4, 2),
        "s": dense(),
        "i": library.tensor([2, 0, 2], device=device),
    }


def described(value):
    if isinstance(value, tuple | list):
        return [described(item) for item in value]
    before = package_name()
    set_package_name("torch")  # the length of the name decides where lines break
    try:
        return repr(value)
    finally:
        set_package_name(before)


ANY_LAYOUT = """
x; h; b; x.float(); x.to(torch.int32); x * 2; -x; x.abs(); x.t(); x.clone(); x.to_dense(); h.to_dense(); b.to_dense()
x.to_sparse(); x.to_sparse_csr(); x.to_sparse_csc(); h.to_sparse_csr(); x.sum(); x @ m; d.t() @ x; x @ v
torch.addmm(e, x, m, beta=2, alpha=3); d + x; d.sparse_mask(x); x[2]; x[2, 3]; x[:, 1]; x[1, 1]; torch.zeros_like(x)
x.isnan(); x.sparse_dim(), h.dense_dim(), b.sparse_dim(); x.clone().zero_(); x.clone().mul_(3)
x.clone().sin_() if not x.is_sparse else 0; b[1]; b.transpose(1, 2); torch.nn.Parameter(x)
x.is_sparse, x.is_sparse_csr; x.detach().requires_grad_() * 2; x.detach().requires_grad_().to_dense()
torch.sparse.mm(x.detach().requires_grad_(), m); x.bool(); x.numel(), len(x); x.to(torch.complex128).conj_physical()
"""
COO = """
x.coalesce(); x.is_coalesced(); x._indices(); x._values(); x._nnz(); x.indices(); x.values(); x / 2; x ** 2
(x + y).coalesce(); (x - y).coalesce(); (x * y).to_dense(); x * d; x * v; x + d; x / d; x ** 0; x // 0.1; x.T
x.norm(); x.sum(0); x.sum(1, keepdim=True).coalesce(); torch.sparse.sum(h, 2).coalesce(); torch.sparse.sum(h, (0, 1))
x.any(); torch.sparse.sum(h, (-1, 0)); torch.sparse.sum((x * 9).int(), 0); torch.sparse.sum((x * 9).int()); x @ z
x.type().split('.')[1:]; torch.zeros_like(x, layout=torch.strided); torch.sparse.softmax(x, 0)
torch.sparse.log_softmax(h, 1); torch.sparse.softmax(h, 2); torch.bmm(b, n); x.unsqueeze(1)
torch.hspmm(x, m).coalesce(); torch.smm(x, m).coalesce(); torch.sspaddmm(e.to_sparse(), x, m, beta=2).coalesce()
x.index_select(0, i).coalesce(); x.index_select(1, i - 2).coalesce(); x.index_select(0, i + 1); h.unsqueeze(3); x[3]
torch.cat([x, y]); torch.cat([x, y], 1); torch.cat([h, h], 2); torch.stack([x, y], 2); torch.cat([x, d]); h.t()
x.narrow_copy(1, 1, 2); b.permute(2, 0, 1); h.permute(2, 0, 1); x.clone().t_(); x.new_zeros(2); x.crow_indices()
x @ d; x.clone().sparse_resize_((4, 5), 2, 0); x.clone().sparse_resize_((1, 5), 2, 0); x.exp(); x.reshape(12)
x.numpy(); x.clone().sparse_resize_and_clear_((2, 2), 1, 1); x @ m.float(); d.clone().sub_(x, alpha=2)
x.sparse_mask(y); x.mean(); F.linear(x, d, e[:, 0]); x.unbind(1); torch.empty_like(h)
isinstance(x, torch.DoubleTensor); x.to_sparse(1); x.detach().requires_grad_().coalesce().values()
torch.mm(x, m, out=m.new_empty(0)); y.clone().copy_(x)
x.swapaxes(0, 1); x.new(2, 3); x.new(i[None], v[:3], (4,)); d.clone().mul_(x); x.sum((0, 1), keepdim=True)
x[2].narrow_copy(0, 3, 1).item(); torch.testing.assert_close(x, x.clone()); torch.testing.assert_close(x, x * 2)
torch.testing.assert_close(x, y); torch.testing.assert_close(x, x.to_dense(), check_layout=False)
sum([y], x).to_dense(); torch.spmm(x, m)
"""
CSR = """
x.crow_indices(); x.col_indices(); x.values(); x + y; x * y; x * d; x + d; x @ z; x.sum(1, keepdim=True)
x.sum(0, keepdim=True); torch.sparse.sampled_addmm(x, e, m.t(), beta=2, alpha=3); torch.ones_like(x); x.coalesce()
torch.sparse.sampled_addmm(x, e.expand(2, 3, 2), n.mT); torch.addmm(e.to_sparse_csr(), x, z, beta=2); x.indices()
[torch.sparse.mm(x, m, each) for each in ("sum", "mean", "amax", "amin")]; torch.addmv(e[:, 0], x, v, alpha=2)
"""
MADE = """
d.to_sparse(); d.to_sparse(1); n.to_sparse_csr(); n.to_sparse_csc(1); s.to_sparse(); (s * 0).to_sparse()
d.to_sparse(3); d[:0].to_sparse(); (d * 0).long().to_sparse_csr(); d.values(); d.coalesce()
d.sparse_dim(), d.dense_dim(); d.to_sparse(layout=torch.sparse_csc); torch.zeros(2, 3, layout=torch.sparse_coo)
torch.zeros(2, 3, layout=torch.sparse_csr); torch.sparse_coo_tensor(size=(2, 3))
torch.sparse_coo_tensor([0, 1], [1, 2]); torch.sparse_coo_tensor([[0, 2]], [[1, 2], [3, 4]])
torch.sparse_coo_tensor([[0, 1]], [1.0], (2,)); n.relu().to_sparse(2)
torch.sparse_coo_tensor([[5]], [1.0], (2,), check_invariants=True); torch.sparse_coo_tensor([[], []], [], (2, 2))
torch.sparse_coo_tensor([[1, 0]], [1, 2], (2,), is_coalesced=True, check_invariants=True)
torch.sparse.FloatTensor(2, 3); torch.sparse_csr_tensor([0, 2], [1, 0], [1.0, 2])
torch.sparse_csr_tensor([0, 2], [1, 0], [1, 2], check_invariants=True)
torch.sparse_csc_tensor([0, 1, 1], [2], [1.0], dtype=torch.float64); torch.sparse.DoubleTensor(i[None], v[:3], (5,))
torch.sparse_compressed_tensor(i[1:].int(), i[:2].int().flip(0), v[:2], layout=torch.sparse_csr)
torch.eye(1200).to_sparse(); torch.sparse.spdiags(d, torch.tensor([1, -1, 0]), (3, 5))
torch.sparse.spdiags(d, i, (3, 3)); d.requires_grad_().to_sparse()
torch.sparse.spdiags(d[:2], i[:2], (3, 3), torch.sparse_csr); torch.sparse_coo_tensor(i[None], v[:3].requires_grad_())
torch.tensor([[[1, 0], [0, 0]], [[1, 1], [0, 0]]]).to_sparse_csr(); torch.zeros_like(d, layout=torch.sparse_coo)
"""


def programs(text):
    return [program.strip() for program in text.strip().replace("\n", ";").split(";")]


@pytest.mark.parametrize(
    ("kind", "text"),
    [*((kind, ANY_LAYOUT) for kind in LAYOUTS), ("coo", COO), ("loose", COO), ("csr", CSR), ("coo", MADE)],
    ids=lambda value: value.strip()[:8],
)
def test_programs_print_what_pytorch_prints(kind, text):
    def outcome(library, program):
        try:
            return described(eval(program, names(library, kind)))
        except Exception as error:
            return next((kind for kind in (IndexError, RuntimeError) if isinstance(error, kind)), type(error))

    outcomes = {program: (outcome(rushlight, program), outcome(torch, program)) for program in programs(text)}
    differences = [f"{program}\n{ours}\n{theirs}" for program, (ours, theirs) in outcomes.items() if ours != theirs]
    assert not len(differences), "\n".join(differences)


LIKE_STRIDED = """
x * s; x / s; x * d; v * x; x * y; x * x; x + y; x.sub(y, alpha=2); d - x; v + x; x + x * 2; x.sin(); x ** 2; x.conj()
x.t(); x.mH; x.sum(); x.sum(0); x.sum(1, keepdim=True); h.sum(2); h.sum((0, 1)); h.sum((0, 2), keepdim=True); x @ m
d.t() @ x; x @ v; e[:, 0] @ x; x @ z; x.t() @ x; x @ n; b @ n; b @ m; b @ v; n[:, :3].mT @ b; b * x; x[2]; b[1]
torch.addmm(e, x, m, beta=2, alpha=3); F.linear(d, x, e[:, 0]); x.index_select(0, i); h.index_select(2, i // 2)
h[1, 2]; torch.cat([x, y], 1); torch.cat([h, h], 2); torch.stack([x, x]); x.narrow_copy(1, 1, 2); b.transpose(1, 2)
x.norm(); (x * 2).mul_(y); (x * 2).tanh_(); (d * 2).add_(x); x.clone(); x.to_sparse_csc()
x.to_sparse_csr().to_sparse(); h * e.t()[..., None]
"""


@pytest.mark.parametrize(
    ("kind", "dtype", "device"), [*((kind, "complex128", "cpu") for kind in LAYOUTS), ("loose", "float64", "queue")]
)
def test_results_and_two_derivatives_are_those_of_strided_tensors(kind, dtype, device):
    def outcome(program, strided):
        given = names(rushlight, kind, dtype, device)
        leaves = {name: given[name] for name in compile(program, "", "eval").co_names if name in list("xyzhbdmevns")}
        masks = {name: leaf.to_dense() != 0 for name, leaf in leaves.items()}
        leaves = {name: (leaf.to_dense() if strided else leaf).requires_grad_() for name, leaf in leaves.items()}
        given |= {name: leaf * masks[name] if strided else leaf for name, leaf in leaves.items()}
        result = eval(program, given).to_dense()
        first = rushlight.autograd.grad(result.sin().sum().real, list(leaves.values()), create_graph=True)
        assert [grad.layout for grad in first] == [leaf.layout for leaf in leaves.values()]
        second = rushlight.autograd.grad(sum(grad.to_dense().sin().sum().real for grad in first), list(leaves.values()))
        return [each.detach().to_dense().cpu() for each in (result, *first, *second)]

    for program in programs(LIKE_STRIDED if device == "cpu" else "x @ m; x @ z; x.to_sparse_csc()"):
        dense_program = program.split(".to_sparse")[0]
        actual, expected = outcome(program, False), outcome(dense_program, True)
        rushlight.testing.assert_close(actual, expected, msg=lambda text, program=program: f"{program}: {text}")


WITHOUT_TWIN = """
torch.sparse.softmax(x, 1); torch.sparse.log_softmax(h, 0); torch.sparse.sampled_addmm(x, e, m.t(), beta=2)
torch.sparse.mm(x, m, "amax"); torch.sparse.mm(x, m, "mean"); d.sparse_mask(x.detach()); y.sparse_mask(x.detach())
torch.hspmm(x, m); torch.sspaddmm(e.to_sparse(), x, m)
"""


@pytest.mark.parametrize("kind", LAYOUTS)
@pytest.mark.parametrize("program", programs(WITHOUT_TWIN))
def test_gradients_of_what_has_no_strided_twin(kind, program):
    given = names(rushlight, kind)
    used = [name for name in compile(program, "", "eval").co_names if name in "xyhdme"]
    check = rushlight.autograd.gradcheck
    check = rushlight.sparse.as_sparse_gradcheck(check) if kind == "coo" else check
    inputs = [given[name].requires_grad_() for name in used]
    assert check(lambda *args: eval(program, given | dict(zip(used, args, strict=True))), inputs, fast_mode=True)


def test_gradcheck_does_not_pretend_to_vary_what_is_not_stored():
    matrix, plain = rushlight.eye(2, dtype=rushlight.float64).to_sparse().requires_grad_(), rushlight.autograd.gradcheck
    for check in (plain, rushlight.sparse.as_sparse_gradcheck(plain)):
        assert check(rushlight.sin, matrix, masked=True)
        with pytest.raises(NotImplementedError, match="masked=False"):
            check(rushlight.sin, matrix, masked=False)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 9), st.integers(0, 9), st.integers(0, 140), st.integers(0, 400), st.sampled_from("fdi"))
def test_products_at_any_size(rows, columns, width, count, code):
    random = np.random.default_rng(count)
    count *= bool(rows and columns)
    places = random.integers(0, max(rows, 1), count), random.integers(0, max(columns, 1), count)
    matrix = scipy.sparse.coo_array((random.integers(-3, 4, count).astype(code), places), shape=(rows, columns))
    other = random.integers(-3, 4, (columns, width)).astype(code)
    ours, right = rushlight.sparse.from_scipy(matrix), rushlight.tensor(other)
    with forced_threads():
        assert (ours @ right).tolist() == (matrix @ other).tolist()
        assert (ours.t() @ ours).to_dense().tolist() == (matrix.T @ matrix).toarray().tolist()
        sampled = rushlight.sparse.sampled_addmm(ours, ours @ right, right.t(), beta=0)
        assert sampled.values().tolist() == (matrix @ other @ other.T)[tuple(sampled.indices().numpy())].tolist()


@pytest.mark.parametrize("count", [40, 60, 900])
@pytest.mark.parametrize("layout", ["coo", "csr"])
def test_a_product_of_sparse_matrices_has_its_places_in_order(count, layout):
    """Rows are sorted in three ways, according to their share of the columns."""
    random = np.random.default_rng(0)
    rows = np.append(random.integers(0, 3, count), np.full(20_000, 3))
    right = scipy.sparse.coo_array((np.ones(len(rows)), (rows, random.integers(0, 70_000, len(rows)))), (4, 70_000))
    left = scipy.sparse.coo_array([[1.0, 2, 3, 0], [0, 0, 0, 0], [4, 5, 6, 0]])
    ours = rushlight.mm(*(rushlight.sparse.from_scipy(factor.asformat(layout)) for factor in (left, right)))
    expected = (left @ right).tocsr().sorted_indices()
    assert (ours.indices()[1] if layout == "coo" else ours.col_indices()).tolist() == expected.indices.tolist()
    assert ours.values().tolist() == expected.data.tolist()


@pytest.mark.parametrize("watched", [True, False])
def test_values_that_share_a_place_each_get_its_whole_gradient(watched):
    values, scale = rushlight.ones(3, requires_grad=True), rushlight.tensor([2.0, 3.0])
    matrix = rushlight.sparse_coo_tensor([[1, 0, 1], [0, 1, 0]], values)
    if watched:
        matrix.retain_grad()
    (matrix @ scale + (matrix * 2).t() @ scale).sum().backward()
    assert values.grad.tolist() == [8, 7, 8]
    assert not watched or matrix.grad.to_dense().tolist() == [[0, 7], [8, 0]]


def test_a_long_row_is_summed_accurately():
    row = rushlight.full((1, 300_000), 0.1).to_sparse_csr()
    assert_same(row @ rushlight.ones(300_000, 3), rushlight.full((1, 3), 30_000.0))


AT_ANY_SIZE = """
x @ x; x + x.t(); x * x.t(); x.sum(1); torch.sparse.softmax(x, 0); x[7]; x.index_select(1, torch.tensor([7, 7]))
torch.cat([x, x]); x.norm(); x * torch.ones(1, 1, requires_grad=True)
torch.ones(1).expand(x.shape).sparse_mask(x) * x
"""


@pytest.mark.parametrize("program", programs(AT_ANY_SIZE))
def test_nothing_grows_with_the_size(program):
    size, values = 2_000_000_000, rushlight.tensor([1.0, 2.0, 3.0], requires_grad=True)
    x = rushlight.sparse_coo_tensor([[7, size - 1, 7], [size - 1, 7, 7]], values, (size, size))
    eval(program, {"x": x, "torch": rushlight}).sum().backward()
    assert values.grad.isfinite().all()


@pytest.mark.parametrize("kind", LAYOUTS)
@pytest.mark.parametrize("seen", [True, False])
@pytest.mark.parametrize("wrong", [-(2**40), 2**40])
def test_indices_that_are_changed_later_are_refused(kind, seen, wrong):
    for program in programs("x @ m; x.t() @ d; x.to_dense(); torch.sparse.sampled_addmm(x, e, m.t())"):
        given = names(rushlight, kind)
        x = given["x"]
        indices = x._indices() if x.is_sparse else x.col_indices() if kind == "csr" else x.row_indices()
        if seen:
            eval(program, given)
        (indices if seen else indices.numpy())[...] = wrong  # a write through NumPy leaves the version as it was
        with pytest.raises((RuntimeError, IndexError)):
            eval(program, given)


def test_indices_that_are_changed_later_are_followed():
    x, right = rushlight.eye(2).to_sparse(), rushlight.tensor([1.0, 2.0])
    twin = x.clone()
    with rushlight.inference_mode():
        assert (x @ right).tolist() == [1, 2]
    (x @ right.requires_grad_()).sum().backward()
    x._indices()[0] = 0
    assert ((x @ right).tolist(), (twin @ right).tolist()) == ([3, 0], [1, 2])


def saved(library, value, **options):
    file = io.BytesIO()
    library.save(value, file, **options)
    return io.BytesIO(file.getvalue())


@pytest.mark.parametrize("kind", LAYOUTS)
@pytest.mark.parametrize("zipped", [True, False])
def test_checkpoints_go_both_ways(kind, zipped):
    for writer, reader in ((rushlight, torch), (torch, rushlight)):
        given = names(writer, kind)
        value = [given["h"], given["b"], writer.nn.Parameter(given["x"])]
        assert described(reader.load(saved(writer, value, _use_new_zipfile_serialization=zipped))) == described(value)


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.sparse_coo_tensor([[0, 9]], [1.0, 2.0], (3,)),
        lambda: torch.sparse_coo_tensor([[0, -1]], [1.0, 2.0], (3,)),
        lambda: torch.sparse_coo_tensor([[1, 1]], [1.0, 2.0], (3,), is_coalesced=True),
        lambda: torch.sparse_csr_tensor([0, 9, 2], [0, 1], [1.0, 2.0], (2, 2)),
        lambda: torch.sparse_csc_tensor([0, 1, 2], [0, 2], [1.0, 2.0], (2, 2)),
        lambda: torch.sparse_csr_tensor([0, 2], [0, 1], [1.0, 2.0], (2, 2)),
        lambda: torch.sparse_coo_tensor(torch.zeros(1, 1).long().expand(1, 2**40), torch.ones(1).expand(2**40), (3,)),
    ],
)
def test_bad_indices_in_a_file_are_refused(make, zipped):
    with torch.sparse.check_sparse_tensor_invariants(False):
        file = saved(torch, make(), _use_new_zipfile_serialization=zipped)
    with pytest.raises((RuntimeError, pickle.UnpicklingError), match="indices"):
        rushlight.load(file)


@pytest.mark.parametrize("kind", LAYOUTS)
@pytest.mark.parametrize("copier", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_are_independent(kind, copier):
    x = names(rushlight, kind)["x"]
    twin, text = copier(x), repr(x)
    x.mul_(2)
    assert repr(twin) == text != repr(x)


@pytest.mark.parametrize("format", ["coo", "csr", "csc", "lil"])
def test_exchange_with_scipy(format):
    matrix = scipy.sparse.random_array((5, 7), density=0.4, format=format, rng=0)
    tensor = rushlight.sparse.from_scipy(matrix)
    back = rushlight.sparse.to_scipy(tensor)
    assert tensor.layout.name == f"sparse_{back.format}" == f"sparse_{format.replace('lil', 'coo')}"
    assert tensor.to_dense().tolist() == back.toarray().tolist() == matrix.toarray().tolist()


def test_the_order_is_checked_inside_a_block():
    checks = rushlight.sparse.check_sparse_tensor_invariants
    with pytest.raises(RuntimeError, match="sorted and distinct"), checks():
        rushlight.sparse_csr_tensor([0, 2], [1, 1], [1.0, 2.0])
    assert checks()(checks.is_enabled)() and not checks.is_enabled()
    assert rushlight.sparse_csr_tensor([0, 2], [1, 1], [1.0, 2.0]).square().to_dense().tolist() == [[0, 9]]


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("SGD", {}),
        ("SGD", {"momentum": 0.9, "nesterov": True, "maximize": True}),
        ("SGD", {"momentum": 0.5, "dampening": 0.2}),
        ("Adagrad", {"lr_decay": 0.1, "initial_accumulator_value": 0.5, "maximize": True}),
        ("SparseAdam", {}),
        ("SparseAdam", {"maximize": True, "betas": (0.5, 0.6)}),
    ],
)
@pytest.mark.parametrize("layer", ["Embedding", "EmbeddingBag"])
def test_training_an_embedding(name, settings, layer):
    def train(library):
        start = library.linspace(-1, 1, 18).view(6, 3).clone()
        table = getattr(library.nn, layer).from_pretrained(start, freeze=False, sparse=True, padding_idx=1)
        optimizer, grads = getattr(library.optim, name)(table.parameters(), lr=0.1, **settings), []
        for step in range(4):
            optimizer.zero_grad(set_to_none=step % 2 == 0)
            for words in ([[3, 1], [3, step]], [[5, 0], [1, 1]])[: 1 + step // 2]:
                table(library.tensor(words)).sin().sum().backward()
            grads.append(table.weight.grad.coalesce().values().clone())
            optimizer.step()
        return table.weight.detach(), grads

    assert_same(train(rushlight), train(torch))


@pytest.mark.parametrize(("name", "settings"), [("Adam", {}), ("RMSprop", {}), ("SGD", {"weight_decay": 1})])
def test_other_optimizers_refuse_a_sparse_gradient(name, settings):
    table = nn.Embedding(3, 2, sparse=True)
    table(rushlight.tensor([1])).sum().backward()
    with pytest.raises(RuntimeError, match="sparse gradient"):
        getattr(rushlight.optim, name)(table.parameters(), **settings).step()


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("together", [True, False])
def test_sparse_and_strided_gradients_add_up(order, together):
    weight = rushlight.ones(2, 1, requires_grad=True)
    uses = [lambda: nn.functional.embedding(rushlight.tensor([1, 1]), weight, sparse=True).sum(), weight.sum]
    losses = [use() for use in uses[::order]]
    for loss in [sum(losses)] if together else losses:
        loss.backward()
    assert weight.grad.tolist() == [[1], [3]]


def test_sparse_gradients_are_clipped_as_strided_ones():
    def clipped(sparse):
        weight, words = rushlight.ones(4, 2, requires_grad=True), rushlight.tensor([3, 0, 3])
        nn.functional.embedding(words, weight, sparse=sparse).sum().backward()
        words.zero_()
        norm = nn.utils.clip_grad_norm_(weight, 2.0)
        nn.utils.clip_grad_value_(weight, 1.0)
        assert weight.grad.is_sparse == sparse
        return norm, weight.grad.to_dense()

    assert_same(clipped(True), clipped(False))


def test_gather_gives_a_sparse_gradient():
    def gradient(library):
        input = library.ones(2, 3, requires_grad=True)
        input.gather(1, library.tensor([[1, 1], [0, 2]]), sparse_grad=True).sum().backward()
        return described(input.grad)

    assert gradient(rushlight) == gradient(torch)


@pytest.mark.parametrize("kind", LAYOUTS)
def test_a_sparse_parameter_trains(kind):
    given = names(rushlight, kind)
    module = nn.ParameterDict({"matrix": nn.Parameter(given["x"])}).float()
    wanted = given["x"].float().to_dense() * 3
    optimizer = rushlight.optim.SGD(module.parameters(), lr=0.2, momentum=0.3)
    for _ in range(40):
        optimizer.zero_grad()
        (module["matrix"] @ rushlight.eye(4) - wanted).square().sum().backward()
        optimizer.step()
    twin = nn.ParameterDict({"matrix": nn.Parameter(given["y"].float())})
    twin.load_state_dict(module.state_dict())
    rushlight.testing.assert_close(twin["matrix"].to_dense(), wanted)


def test_nothing_loads_before_its_first_use():
    program = "import sys, rushlight as r; assert 'rushlight.sparse' not in sys.modules; r.eye(2).to_sparse().values()"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_only_stored_values_count_as_arithmetic():
    matrix, features = rushlight.eye(5).to_sparse().requires_grad_(), rushlight.ones(5, 3, requires_grad=True)
    with FlopCounterMode(display=False) as counter:
        (matrix @ features).sum().backward()
    assert counter.get_total_flops() == 3 * (2 * 5 * 3)


def test_function_transforms_pass_through():
    given = names(rushlight)
    places = given["i"].expand(2, 3)

    def derivatives(strided):
        def function(values, features):
            matrix = rushlight.sparse_coo_tensor(places, values, (3, 4))
            matrix = matrix.to_dense() if strided else matrix
            return ((matrix.sin() * matrix.detach()) @ features).tanh()

        point = given["v"][:3], given["m"]
        jacobians = [jacobian(function, (0, 1))(*point) for jacobian in (rushlight.func.jacrev, rushlight.func.jacfwd)]
        return jacobians, rushlight.func.vmap(function)(given["d"][:2, :3], given["n"])

    rushlight.testing.assert_close(derivatives(False), derivatives(True))


def test_every_method_has_its_stand_in():
    methods = {name for name in vars(rushlight.sparse.methods._SparseMethods) if not name.startswith("__")}
    assert methods == set(rushlight.tensors.layouts.SPARSE_METHODS.split())


def test_the_graph_network_finds_the_communities():
    path = Path(__file__).parents[1] / "examples" / "graph_network.py"
    command = [sys.executable, "-m", "rushlight", str(path), "--nodes", "1000", "--epochs", "30"]
    last_line = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()[-1]
    assert float(last_line.split()[-1].rstrip("%")) > 85
