"""Reading a checkpoint's pickle: restricted to listed names by default, or in full."""

from __future__ import annotations

import codecs
import pickle
import struct
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable
from typing import IO, Any, ClassVar, NoReturn

import rushlight
from rushlight.serialization import SafeGlobal, budget, names
from rushlight.serialization.files import BadCheckpoint
from rushlight.torch_version import TorchVersion

# Takes a stream, and the function that turns a persistent id into a storage.
Unpickle = Callable[[IO[bytes], Callable[[Any], Any]], Any]

_Base: Any = pickle._Unpickler  # the C one has no way to check a call before it is made

# Hashing a tuple recurses in C without a limit, so a deeper one could overflow the stack.
MAX_TUPLE_DEPTH = 1000
_FORBIDDEN_MODULES = {"os", "sys", "posix", "nt"}
_CONTAINERS = (list, dict, set, OrderedDict, Counter)
# Each plain type that a file may build, with the types of the arguments that pickling it gives.
_PLAIN_DATA: dict[names.Name, tuple[Any, tuple[type, ...]]] = {
    ("collections", "OrderedDict"): (OrderedDict, (list,)),
    ("collections", "Counter"): (Counter, (dict,)),
    ("builtins", "set"): (set, (list,)),
    ("builtins", "complex"): (complex, (float,)),
    ("builtins", "bytes"): (bytes, ()),
    ("builtins", "bytearray"): (bytearray, (bytes, str)),
    ("_codecs", "encode"): (codecs.encode, (str,)),
    ("torch", "device"): (rushlight.device, (str, int)),
    ("torch", "Size"): (rushlight.Size, (tuple, list)),
    ("torch.torch_version", "TorchVersion"): (TorchVersion, (str,)),
}


def choose(
    safe_globals: list[SafeGlobal] | None, pickle_module: Any, options: dict[str, Any], file_bytes: int
) -> Unpickle:
    """The restricted unpickler if `safe_globals` is a list, and otherwise that of `pickle_module`."""
    options = {"encoding": "utf-8", **options}
    allowance = budget.Budget(file_bytes)

    def unpickle(stream: IO[bytes], persistent_load: Callable[[Any], Any]) -> Any:
        if safe_globals is None:
            kind = type("Unpickler", (_Translating, (pickle_module or pickle).Unpickler), {})
            unpickler = kind(stream, **options)
        else:
            unpickler = _Restricted(stream, safe_globals, allowance, **options)
        unpickler.persistent_load = persistent_load
        return unpickler.load()

    return unpickle


class _Translating:
    """Mixed into an unpickler class, so that PyTorch's names give our objects."""

    def find_class(self, module: str, name: str) -> Any:
        if names.is_pytorch_module(module):
            return names.find(module, name)
        return super().find_class(module, name)  # type: ignore[misc]


def _refuse(what: str) -> NoReturn:
    raise pickle.UnpicklingError(
        f"the checkpoint {what}. By default load() builds only tensors and plain data. If you trust the file, allow "
        "its classes and functions with serialization.safe_globals([...]), or pass weights_only=False to run it all."
    )


def _dotted_name(entry: SafeGlobal) -> str:
    if isinstance(entry, tuple):
        return entry[1]
    return ".".join(names.pytorch_name(entry) or (entry.__module__, entry.__qualname__))


def _checked(opcode: bytes, check: Callable[[Any], None]) -> Callable[[Any], None]:
    """The standard step for `opcode`, after `check(unpickler)`."""

    def step(unpickler: Any) -> None:
        check(unpickler)
        _Base.dispatch[opcode[0]](unpickler)

    return step


def _measuring(opcode: bytes) -> Callable[[Any], None]:
    """The standard step for an opcode that makes a tuple, with a limit on nesting."""

    def step(unpickler: Any) -> None:
        _Base.dispatch[opcode[0]](unpickler)
        made, depths = unpickler.stack[-1], unpickler.tuple_depths
        depth = depths[id(made)] = 1 + max((depths.get(id(item), 0) for item in made if type(item) is tuple), default=0)
        if depth > MAX_TUPLE_DEPTH:
            _refuse(f"nests tuples more than {MAX_TUPLE_DEPTH} deep")

    return step


class _Restricted(_Base):
    """Finds only listed names, calls only those, and changes only containers and instances of allowed classes."""

    def __init__(
        self, stream: IO[bytes], safe_globals: list[SafeGlobal], allowance: budget.Budget, **options: Any
    ) -> None:
        super().__init__(stream, **options)
        self.budget = allowance
        self.allowed = {_dotted_name(entry): entry[0] if isinstance(entry, tuple) else entry for entry in safe_globals}
        self.tuple_depths: dict[int, int] = {}
        # By identity: what has been found and may be called, with the types of its arguments if they are limited.
        self.callables: dict[int, tuple[type, ...] | None] = {}

    def load(self) -> Any:
        token = budget.running.set(self.budget)
        try:
            return super().load()
        except (LookupError, ValueError, TypeError, AttributeError, OverflowError, EOFError, struct.error) as error:
            raise BadCheckpoint(f"the checkpoint is damaged, or does not fit its classes: {error!r}") from error
        finally:
            budget.running.reset(token)

    def find_class(self, module: str, name: str) -> Any:
        module = "builtins" if module == "__builtin__" else module
        if module not in _FORBIDDEN_MODULES and f"{module}.{name}" in self.allowed:
            found = self.allowed[f"{module}.{name}"]
            self.callables[id(found)] = None
        elif (module, name) in _PLAIN_DATA:
            found, self.callables[id(found)] = _PLAIN_DATA[module, name]
        elif (module, name) in names.FORMAT or (module, name) == ("torch.nn.parameter", "Parameter"):
            found = names.find(module, name)
            if found not in (rushlight.Tensor, rushlight.UntypedStorage):  # calling these exposes unwritten memory
                self.callables[id(found)] = None
        elif module == "torch" and isinstance(vars(rushlight).get(name), rushlight.dtype | rushlight.memory_format):
            found = vars(rushlight)[name]
        else:
            if module in ("torch", "torch._utils") and name not in dir(rushlight):
                raise pickle.UnpicklingError(f"the checkpoint needs {module}.{name}, which rushlight does not have")
            _refuse(f"names {module}.{name}, which is not allowed")
        return found

    def check_call(self, function: Any, arguments: Any) -> None:
        if id(function) not in self.callables or type(arguments) is not tuple:
            _refuse(f"calls a {type(function).__name__} that is not allowed")
        self.budget.spend_on_copying(arguments, 2)
        types = self.callables[id(function)]
        if types is None:
            return
        is_odd_codec = function in (codecs.encode, bytearray) and arguments[1:] not in ((), ("latin1",), ("latin-1",))
        if is_odd_codec or any(type(argument) not in types for argument in arguments):
            _refuse(f"calls {function.__name__} in a way that pickling does not")
        for items in arguments if function in _CONTAINERS else ():
            if function is OrderedDict and not all(type(pair) in (list, tuple) for pair in items):
                _refuse("calls OrderedDict with something other than pairs")
            self.budget.spend_on_keys((pair[0] for pair in items) if function is OrderedDict else items)

    def check_container(self, target: object, keys: Iterable[Any] = ()) -> None:
        self.budget.spend_on_keys(keys)
        if type(target) not in _CONTAINERS and not self.is_allowed_instance(target):
            _refuse(f"adds items to a {type(target).__name__}")

    def check_state(self) -> None:
        target, state = self.stack[-2:]
        self.budget.spend_on_copying(state, 1)
        # A state dict carries attributes, such as `_metadata`; none may hide a method.
        is_state_dict = type(target) is OrderedDict and type(state) is dict and state.keys().isdisjoint(dir(target))
        if not (is_state_dict or self.is_allowed_instance(target)):
            _refuse(f"sets the state of a {type(target).__name__}")

    def is_allowed_instance(self, target: object) -> bool:
        return type(target) in self.allowed.values()

    def refuse_opcode(self) -> NoReturn:
        _refuse("uses a pickle opcode that is not allowed")

    def load_bytearray(self) -> None:
        # The standard step allocates whatever length the file claims.
        _Base.load_binbytes8(self)
        self.stack[-1] = bytearray(self.stack[-1])

    dispatch: ClassVar[dict[int, Callable[[Any], None]]] = {
        **dict.fromkeys(range(256), refuse_opcode),
        **_Base.dispatch,
        **dict.fromkeys(
            pickle.INST + pickle.OBJ + pickle.NEWOBJ_EX + pickle.EXT1 + pickle.EXT2 + pickle.EXT4, refuse_opcode
        ),
        **{code[0]: _measuring(code) for code in (pickle.TUPLE, pickle.TUPLE1, pickle.TUPLE2, pickle.TUPLE3)},
        **{
            code[0]: _checked(code, check)
            for code, check in {
                pickle.REDUCE: lambda self: self.check_call(*self.stack[-2:]),
                pickle.NEWOBJ: lambda self: self.check_call(*self.stack[-2:]),
                pickle.BUILD: check_state,
                pickle.APPEND: lambda self: self.check_container(self.stack[-2]),
                pickle.SETITEM: lambda self: self.check_container(self.stack[-3], self.stack[-2:-1]),
                pickle.APPENDS: lambda self: self.check_container(self.metastack[-1][-1]),
                pickle.SETITEMS: lambda self: self.check_container(self.metastack[-1][-1], self.stack[::2]),
                pickle.ADDITEMS: lambda self: self.check_container(self.metastack[-1][-1], self.stack),
                pickle.DICT: lambda self: self.budget.spend_on_keys(self.stack[::2]),
                pickle.FROZENSET: lambda self: self.budget.spend_on_keys(self.stack),
                pickle.BINPERSID: lambda self: self.budget.spend_on_copying(self.stack[-1], 1),
            }.items()
        },
        pickle.BYTEARRAY8[0]: load_bytearray,
    }
