"""`utils._pytree` gives PyTorch's leaves, paths and errors."""

import collections
import dataclasses

import pytest
import torch.utils._pytree as reference

import rushlight
from rushlight.utils import _pytree as pytree

Point = collections.namedtuple("Point", "x y")


@dataclasses.dataclass
class Record:
    first: object
    second: object = None


class Box:
    def __init__(self, content):
        self.content = content


for module in (pytree, reference):
    module.register_dataclass(Record)
    module.register_pytree_node(Box, lambda box: ([box.content], None), lambda children, _: Box(*children))

TREES = [
    3,
    None,
    [],
    (1, [2, None], {"b": 3, "a": (4,)}),
    Point(1, [2, 3]),
    collections.OrderedDict(z=1, y=[2]),
    collections.defaultdict(list, k=[1, 2]),
    collections.deque([1, (2, 3)], maxlen=4),
    ["text", {1, 2}, range(3)],
    Record([1, 2]),
    Record(1, {"k": 2}),
]


@pytest.mark.parametrize("tree", TREES, ids=repr)
def test_trees_come_apart_as_in_pytorch(tree):
    def describe(module):
        leaves, spec = module.tree_flatten(tree)
        paths = [path for path, _ in module.tree_flatten_with_path(tree)[0]]
        assert [module.key_get(tree, path) for path in paths] == leaves
        assert spec == module.tree_structure(tree) != module.tree_structure([tree])
        return (
            (leaves, spec.type, spec.context, spec.num_nodes, spec.num_leaves, spec.num_children, spec.is_leaf()),
            repr(paths),
            repr(module.tree_unflatten(leaves, spec)),
            repr(module.tree_map(lambda a, b: (a, b), tree, tree)),
            repr(module.tree_map_only(int, lambda n: -n, tree)),
            repr(module.tree_map_with_path(lambda path, leaf: module.keystr(path), tree)),
            module.tree_leaves(tree, is_leaf=lambda node: isinstance(node, list)),
            (module.tree_all_only(int, lambda n: n < 3, tree), module.tree_any(lambda n: n is None, tree)),
        )

    assert describe(pytree) == describe(reference)


@pytest.mark.parametrize("module", [pytree, reference])
def test_further_trees_may_go_deeper_and_order_their_keys_otherwise(module):
    assert module.tree_map(lambda n, rest: [n, *rest], {"a": 1, "b": 2}, {"b": [4], "a": []}) == {"a": [1], "b": [2, 4]}
    seen, tree = [], [Box(1), 2.0]
    assert module.tree_map_only_(int, seen.append, tree) is tree
    assert seen == [1]


@pytest.mark.parametrize("module", [pytree, reference])
@pytest.mark.parametrize(
    ("error", "call"),
    [
        (ValueError, lambda m: m.tree_unflatten([1], m.tree_structure([1, 2]))),
        (TypeError, lambda m: m.tree_unflatten([1], [1])),
        (ValueError, lambda m: m.tree_map(max, [1, 2], [1])),
        (ValueError, lambda m: m.tree_map(max, [1], (1,))),
        (ValueError, lambda m: m.tree_map(max, {"a": 1}, {"b": 1})),
        (ValueError, lambda m: m.tree_leaves_with_path(Box(1))),
        (ValueError, lambda m: m.register_pytree_node(Box, None, None)),
        (TypeError, lambda m: m.tree_map_only(3, abs, [1])),
    ],
)
def test_mistakes_are_refused(module, error, call):
    with pytest.raises(error):
        call(module)


def test_named_results_are_containers():
    doubled = pytree.tree_map(lambda t: t * 2, rushlight.tensor([1.0, 5.0]).max(0))
    assert (doubled.values.item(), doubled.indices.item()) == (10, 2)
