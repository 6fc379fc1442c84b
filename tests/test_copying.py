"""Pickling and copying of tensors, parameters and storages."""

import copy
import pickle

import pytest

import rushlight
from tests.sampling import ALL
from tests.support import assert_same

DUPLICATES = {
    "deepcopy": copy.deepcopy,
    "pickle 2": lambda value: pickle.loads(pickle.dumps(value, 2)),
    "pickle 5": lambda value: pickle.loads(pickle.dumps(value, 5)),
}
each_way = pytest.mark.parametrize("duplicate", DUPLICATES.values(), ids=DUPLICATES)


class Tagged(rushlight.Tensor):
    pass


@each_way
def test_values_and_geometry_survive(duplicate):
    tensors = [rushlight.tensor([[1, 0, 3], [4, 5, 6]]).to(getattr(rushlight, name)).t()[1:] for name in ALL]
    tensors += [rushlight.empty(2, 0), rushlight.tensor(2.0, requires_grad=True), rushlight.tensor([1j]).conj()]
    for original, twin in zip(tensors, duplicate(tensors), strict=True):
        assert_same(twin, original, tolerance=0)
        assert (twin.stride(), twin.storage_offset()) == (original.stride(), original.storage_offset())
        assert twin.requires_grad == original.requires_grad


@each_way
def test_copies_share_memory_with_each_other_and_not_with_the_original(duplicate):
    whole = rushlight.zeros(4)
    twin, part, integers, storage = duplicate([whole, whole[2:], whole.view(rushlight.int32), whole.untyped_storage()])
    part.fill_(2)
    assert (whole.tolist(), twin.tolist(), integers[2].item()) == ([0] * 4, [0, 0, 2, 2], 2**30)
    assert storage is twin.untyped_storage()


@each_way
def test_classes_and_attributes_survive(duplicate):
    tagged = rushlight.Tensor._make_subclass(Tagged, rushlight.ones(2), True)
    tagged.notes = ["a"]
    twin, parameter, meta = duplicate([tagged, rushlight.nn.Parameter(rushlight.ones(2)), rushlight.ones(3).to("meta")])
    assert type(twin) is Tagged and twin.requires_grad and twin.is_leaf
    assert twin.notes == ["a"] and twin.notes is not tagged.notes
    assert type(parameter) is rushlight.nn.Parameter and parameter.requires_grad and parameter.tolist() == [1, 1]
    assert meta.is_meta and meta.shape == (3,)


def test_deepcopy_takes_the_gradient_and_refuses_history():
    leaf = rushlight.ones(2, requires_grad=True)
    (leaf * 3).sum().backward()
    twin = copy.deepcopy(leaf)
    leaf.grad.zero_()
    assert twin.grad.tolist() == [3, 3]
    with pytest.raises(RuntimeError, match="leaf"):
        copy.deepcopy(leaf * 2)


def test_a_shallow_copy_shares_memory():
    original = rushlight.zeros(2)
    copy.copy(original).fill_(1)
    assert original.tolist() == [1, 1]
