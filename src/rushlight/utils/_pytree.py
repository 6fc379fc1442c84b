"""Trees of containers: taking the leaves out of nested lists, dicts and registered classes, and putting them back."""

from __future__ import annotations

import functools
import types
from collections import OrderedDict, defaultdict, deque, namedtuple
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

PyTree: TypeAlias = Any
Context: TypeAlias = Any
DumpableContext: TypeAlias = Any
KeyPath: TypeAlias = tuple["KeyEntry", ...]
FlattenFunc: TypeAlias = Callable[[Any], tuple[Sequence[Any], Context]]
UnflattenFunc: TypeAlias = Callable[[Iterable[Any], Context], Any]
FlattenWithKeysFunc: TypeAlias = Callable[[Any], tuple[Sequence[tuple["KeyEntry", Any]], Context]]
IsLeaf: TypeAlias = Callable[[Any], bool] | None


class KeyEntry:
    """One step from a container to a child."""

    def get(self, parent: Any) -> Any:
        """The child that this step leads to."""
        raise NotImplementedError

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(tuple(vars(self).values()))

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({fields})"


class SequenceKey(KeyEntry):
    """A position in a sequence."""

    def __init__(self, idx: int) -> None:
        self.idx = idx

    def get(self, parent: Any) -> Any:
        return parent[self.idx]

    def __str__(self) -> str:
        return f"[{self.idx!r}]"


class MappingKey(KeyEntry):
    """A key of a mapping."""

    def __init__(self, key: Any) -> None:
        self.key = key

    def get(self, parent: Any) -> Any:
        return parent[self.key]

    def __str__(self) -> str:
        return f"[{self.key!r}]"


class GetAttrKey(KeyEntry):
    """An attribute of an object."""

    def __init__(self, name: str) -> None:
        self.name = name

    def get(self, parent: Any) -> Any:
        return getattr(parent, self.name)

    def __str__(self) -> str:
        return f".{self.name}"


class NodeDef(NamedTuple):
    """How one kind of container is taken apart and put together."""

    type: Any
    flatten_fn: FlattenFunc
    unflatten_fn: UnflattenFunc
    flatten_with_keys_fn: FlattenWithKeysFunc | None


SUPPORTED_NODES: dict[Any, NodeDef] = {}


def register_pytree_node(
    cls: Any,
    flatten_fn: FlattenFunc,
    unflatten_fn: UnflattenFunc,
    *,
    serialized_type_name: str | None = None,
    to_dumpable_context: Callable[[Context], DumpableContext] | None = None,
    from_dumpable_context: Callable[[DumpableContext], Context] | None = None,
    flatten_with_keys_fn: FlattenWithKeysFunc | None = None,
) -> None:
    """Makes `cls` a container: `flatten_fn` gives `(children, context)`, and `unflatten_fn` takes the same.

    The keywords about serialising have no effect, since nothing here writes a `TreeSpec` as text.
    """
    if cls in SUPPORTED_NODES:
        raise ValueError(f"{cls} is a registered container already")
    if (to_dumpable_context is None) != (from_dumpable_context is None):
        raise ValueError(f"{cls} needs both to_dumpable_context and from_dumpable_context, or neither")
    SUPPORTED_NODES[cls] = NodeDef(cls, flatten_fn, unflatten_fn, flatten_with_keys_fn)


_register_pytree_node = _private_register_pytree_node = register_pytree_node


def _deregister_pytree_node(cls: Any) -> None:
    del SUPPORTED_NODES[cls]


def register_dataclass(
    cls: Any,
    *,
    field_names: Sequence[str] | None = None,
    drop_field_names: Sequence[str] | None = None,
    serialized_type_name: str | None = None,
) -> None:
    """Makes a dataclass a container of its fields, or of `field_names`. Fields that are None are not leaves."""
    import dataclasses

    dropped = drop_field_names or ()
    if field_names is None:
        if not dataclasses.is_dataclass(cls):
            raise ValueError(f"{cls} is not a dataclass, so it needs field_names")
        field_names = [field.name for field in dataclasses.fields(cls) if field.init and field.name not in dropped]

    def flatten(node: Any) -> tuple[list[Any], Context]:
        present = [name for name in field_names if getattr(node, name) is not None]
        return [getattr(node, name) for name in present], [present, [n for n in field_names if n not in present]]

    def unflatten(children: Iterable[Any], context: Context) -> Any:
        return cls(**dict(zip(context[0], children, strict=True)), **dict.fromkeys(context[1]))

    with_keys = _keyed(flatten, lambda node, context: map(GetAttrKey, context[0]))
    register_pytree_node(cls, flatten, unflatten, flatten_with_keys_fn=with_keys)


def _keyed(flatten: FlattenFunc, keys: Callable[[Any, Context], Iterable[KeyEntry]]) -> FlattenWithKeysFunc:
    def flatten_with_keys(node: Any) -> tuple[list[tuple[KeyEntry, Any]], Context]:
        children, context = flatten(node)
        return list(zip(keys(node, context), children, strict=True)), context

    return flatten_with_keys


def _positions(node: Any, context: Context) -> Iterable[KeyEntry]:
    return map(SequenceKey, range(len(node)))


def _mapping_keys(node: Any, context: Context) -> Iterable[KeyEntry]:
    return map(MappingKey, node)


def _list_flatten(node: Iterable[Any]) -> tuple[list[Any], Context]:
    return list(node), None


def _dict_flatten(node: Any) -> tuple[list[Any], Context]:
    return list(node.values()), list(node.keys())


def _dict_unflatten(values: Iterable[Any], context: Context) -> dict[Any, Any]:
    return dict(zip(context, values, strict=True))


_dict_flatten_with_keys = _keyed(_dict_flatten, _mapping_keys)


def _register_builtin(cls: Any, flatten: FlattenFunc, unflatten: UnflattenFunc, keys: Any) -> None:
    register_pytree_node(cls, flatten, unflatten, flatten_with_keys_fn=_keyed(flatten, keys))


_register_builtin(tuple, _list_flatten, lambda children, _: tuple(children), _positions)
_register_builtin(list, _list_flatten, lambda children, _: list(children), _positions)
_register_builtin(deque, lambda node: (list(node), node.maxlen), deque, _positions)
_register_builtin(dict, _dict_flatten, _dict_unflatten, _mapping_keys)
_register_builtin(
    OrderedDict, _dict_flatten, lambda children, keys: OrderedDict(_dict_unflatten(children, keys)), _mapping_keys
)
_register_builtin(
    defaultdict,
    lambda node: (list(node.values()), [node.default_factory, list(node)]),
    lambda children, context: defaultdict(context[0], _dict_unflatten(children, context[1])),
    _mapping_keys,
)
_register_builtin(
    namedtuple,
    lambda node: (list(node), type(node)),
    lambda children, kind: tuple.__new__(kind, children),
    lambda node, kind: map(GetAttrKey, kind.__match_args__),
)


def _get_node_type(tree: Any) -> Any:
    """Its key in `SUPPORTED_NODES`, where all named tuples share one entry."""
    kind = type(tree)
    is_named = kind not in SUPPORTED_NODES and isinstance(tree, tuple) and hasattr(kind, "__match_args__")
    return namedtuple if is_named else kind


def _definition(tree: Any, is_leaf: IsLeaf) -> NodeDef | None:
    return None if is_leaf and is_leaf(tree) else SUPPORTED_NODES.get(_get_node_type(tree))


def tree_is_leaf(tree: PyTree, is_leaf: IsLeaf = None) -> bool:
    """Whether `tree` is not taken apart."""
    return _definition(tree, is_leaf) is None


class TreeSpec:
    """A tree without its leaves. A leaf's `type` is None."""

    def __init__(self, type: Any, context: Context, children_specs: Iterable[TreeSpec]) -> None:
        self.type, self.context, self.children_specs = type, context, list(children_specs)
        self.num_children = len(self.children_specs)
        self.num_nodes: int = 1 + sum(child.num_nodes for child in self.children_specs)
        self.num_leaves: int = 1 if type is None else sum(child.num_leaves for child in self.children_specs)

    def is_leaf(self) -> bool:
        return self.type is None

    def children(self) -> list[TreeSpec]:
        return list(self.children_specs)

    def child(self, index: int) -> TreeSpec:
        return self.children_specs[index]

    def unflatten(self, leaves: Iterable[Any]) -> PyTree:
        """The tree of this shape that has these leaves."""
        leaves = list(leaves)
        if len(leaves) != self.num_leaves:
            raise ValueError(f"the tree {self} takes {self.num_leaves} leaves, got {len(leaves)}")
        return self._build(iter(leaves))

    def _build(self, leaves: Iterator[Any]) -> PyTree:
        if self.type is None:
            return next(leaves)
        children = [child._build(leaves) for child in self.children_specs]
        return SUPPORTED_NODES[self.type].unflatten_fn(children, self.context)

    def flatten_up_to(self, tree: PyTree) -> list[PyTree]:
        """The parts of `tree` that stand where this one has leaves."""
        if self.type is None:
            return [tree]
        pairs = zip(self.children_specs, self._matching_children(tree), strict=True)
        return [part for spec, child in pairs for part in spec.flatten_up_to(child)]

    def _matching_children(self, tree: PyTree) -> Sequence[Any]:
        kind, mappings = _get_node_type(tree), (dict, OrderedDict, defaultdict)
        if kind in mappings and self.type in mappings:  # the order of the keys does not matter
            keys = self.context[1] if self.type is defaultdict else self.context
            if set(keys) == set(tree):
                return [tree[key] for key in keys]
        elif kind is self.type:
            children, context = SUPPORTED_NODES[kind].flatten_fn(tree)
            if len(children) == self.num_children and (kind is deque or context == self.context):
                return children
        raise ValueError(f"expected a tree of the shape {self}, got {tree_structure(tree)}")

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, TreeSpec):
            return NotImplemented
        return (self.type, self.context, self.children_specs) == (other.type, other.context, other.children_specs)

    def __hash__(self) -> int:
        return hash((self.type, *self.children_specs))

    def __repr__(self) -> str:
        return "*" if self.type is None else f"TreeSpec({self.type.__name__}, {self.context}, {self.children_specs})"


class LeafSpec(TreeSpec):
    """The shape of a tree that is one leaf."""

    def __init__(self) -> None:
        super().__init__(None, None, ())


_LEAF = LeafSpec()


def treespec_leaf() -> TreeSpec:
    """The shape of a tree that is one leaf."""
    return _LEAF


def _take_leaves(tree: PyTree, is_leaf: IsLeaf, leaves: list[Any]) -> TreeSpec:
    if (definition := _definition(tree, is_leaf)) is None:
        leaves.append(tree)
        return _LEAF
    children, context = definition.flatten_fn(tree)
    return TreeSpec(definition.type, context, [_take_leaves(child, is_leaf, leaves) for child in children])


def tree_flatten(tree: PyTree, is_leaf: IsLeaf = None) -> tuple[list[Any], TreeSpec]:
    """The leaves from left to right, and what is needed to put them back."""
    leaves: list[Any] = []
    return leaves, _take_leaves(tree, is_leaf, leaves)


def tree_unflatten(leaves: Iterable[Any], treespec: TreeSpec) -> PyTree:
    """The reverse of `tree_flatten`."""
    if not isinstance(treespec, TreeSpec):
        raise TypeError(f"tree_unflatten(): the second argument must be a TreeSpec, not {type(treespec).__name__}")
    return treespec.unflatten(leaves)


def tree_iter(tree: PyTree, is_leaf: IsLeaf = None) -> Iterator[Any]:
    """The leaves, one at a time."""
    if (definition := _definition(tree, is_leaf)) is None:
        yield tree
    else:
        for child in definition.flatten_fn(tree)[0]:
            yield from tree_iter(child, is_leaf)


def tree_leaves(tree: PyTree, is_leaf: IsLeaf = None) -> list[Any]:
    """The leaves from left to right."""
    return list(tree_iter(tree, is_leaf))


def arg_tree_leaves(*args: PyTree, **kwargs: PyTree) -> list[Any]:
    """The leaves of a call's arguments."""
    return tree_leaves((args, kwargs))


def tree_structure(tree: PyTree, is_leaf: IsLeaf = None) -> TreeSpec:
    """The tree without its leaves."""
    return tree_flatten(tree, is_leaf)[1]


def tree_map(func: Callable[..., Any], tree: PyTree, *rests: PyTree, is_leaf: IsLeaf = None) -> PyTree:
    """A tree like `tree` that holds `func` of each leaf, and of what stands at the same place in each of `rests`."""
    leaves, spec = tree_flatten(tree, is_leaf)
    return spec.unflatten(map(func, leaves, *map(spec.flatten_up_to, rests)))


def tree_map_(func: Callable[..., Any], tree: PyTree, *rests: PyTree, is_leaf: IsLeaf = None) -> PyTree:
    """As `tree_map`, for the side effects alone. Returns `tree`."""
    leaves, spec = tree_flatten(tree, is_leaf)
    deque(map(func, leaves, *map(spec.flatten_up_to, rests)), maxlen=0)
    return tree


def _selector(wanted: Any) -> Callable[[Any], bool]:
    if isinstance(wanted, type | tuple | types.UnionType):
        return lambda leaf: isinstance(leaf, wanted)
    if not callable(wanted):
        raise TypeError(f"expected a type, a tuple of types or a predicate, got {type(wanted).__name__}")
    return wanted


def map_only(type_or_types_or_pred: Any, /) -> Callable[[Callable[[Any], Any]], Callable[[Any], Any]]:
    """A decorator that makes a function pass on every value that is not of these types, or fails this test."""
    selects = _selector(type_or_types_or_pred)
    return lambda func: functools.wraps(func)(lambda leaf: func(leaf) if selects(leaf) else leaf)


def tree_map_only(wanted: Any, /, func: Callable[[Any], Any], tree: PyTree, is_leaf: IsLeaf = None) -> PyTree:
    """As `tree_map`, for the leaves of the `wanted` types (or that pass that test). The others stay."""
    return tree_map(map_only(wanted)(func), tree, is_leaf=is_leaf)


def tree_map_only_(wanted: Any, /, func: Callable[[Any], Any], tree: PyTree, is_leaf: IsLeaf = None) -> PyTree:
    """As `tree_map_only`, for the side effects alone. Returns `tree`."""
    return tree_map_(map_only(wanted)(func), tree, is_leaf=is_leaf)


def tree_all(pred: Callable[[Any], bool], tree: PyTree, is_leaf: IsLeaf = None) -> bool:
    """Whether every leaf passes the test."""
    return all(map(pred, tree_iter(tree, is_leaf)))


def tree_any(pred: Callable[[Any], bool], tree: PyTree, is_leaf: IsLeaf = None) -> bool:
    """Whether some leaf passes the test."""
    return any(map(pred, tree_iter(tree, is_leaf)))


def tree_all_only(wanted: Any, /, pred: Callable[[Any], bool], tree: PyTree, is_leaf: IsLeaf = None) -> bool:
    """Whether every leaf of the `wanted` types passes the test."""
    return all(map(pred, filter(_selector(wanted), tree_iter(tree, is_leaf))))


def tree_any_only(wanted: Any, /, pred: Callable[[Any], bool], tree: PyTree, is_leaf: IsLeaf = None) -> bool:
    """Whether some leaf of the `wanted` types passes the test."""
    return any(map(pred, filter(_selector(wanted), tree_iter(tree, is_leaf))))


def _with_paths(path: KeyPath, tree: PyTree, is_leaf: IsLeaf) -> Iterator[tuple[KeyPath, Any]]:
    if (definition := _definition(tree, is_leaf)) is None:
        yield path, tree
        return
    if definition.flatten_with_keys_fn is None:
        raise ValueError(f"paths need a flatten_with_keys_fn, and {definition.type} was registered without one")
    for key, child in definition.flatten_with_keys_fn(tree)[0]:
        yield from _with_paths((*path, key), child, is_leaf)


def tree_leaves_with_path(tree: PyTree, is_leaf: IsLeaf = None) -> list[tuple[KeyPath, Any]]:
    """Each leaf, after the steps that lead to it."""
    return list(_with_paths((), tree, is_leaf))


def tree_flatten_with_path(tree: PyTree, is_leaf: IsLeaf = None) -> tuple[list[tuple[KeyPath, Any]], TreeSpec]:
    """As `tree_flatten`, with each leaf's path before it."""
    return tree_leaves_with_path(tree, is_leaf), tree_structure(tree, is_leaf)


def tree_map_with_path(func: Callable[..., Any], tree: PyTree, *rests: PyTree, is_leaf: IsLeaf = None) -> PyTree:
    """As `tree_map`, with the leaf's path as the first argument of `func`."""
    pairs, spec = tree_flatten_with_path(tree, is_leaf)
    return spec.unflatten(map(lambda pair, *others: func(*pair, *others), pairs, *map(spec.flatten_up_to, rests)))


def keystr(kp: KeyPath) -> str:
    """A path as Python would write it, such as `['weights'][0].data`."""
    return "".join(map(str, kp))


def key_get(obj: Any, kp: KeyPath) -> Any:
    """What a path leads to."""
    for key in kp:
        obj = key.get(obj)
    return obj
