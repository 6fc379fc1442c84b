"""The public names and signatures, a line for each. `python -m tests.public_names` adds new ones to the snapshot."""

import functools
import importlib
import inspect
from pathlib import Path

from rushlight import _core
from rushlight.declare.forms import WITH_IN_PLACE_FLAG, WITH_OUT

SNAPSHOT = Path(__file__).parent / "fixtures" / "public_names.txt"
MODULES = """
    . accelerator amp autograd autograd.forward_ad autograd.functional autograd.graph backends.cuda backends.cudnn
    backends.mha compiler cpu cuda declare distributed distributed.nn distributions distributions.constraints
    distributions.transforms explaining extending fft func futures hub jit library linalg masked multiprocessing nn
    nn.attention nn.functional nn.init nn.parallel nn.utils nn.utils.parametrizations nn.utils.parametrize
    nn.utils.prune nn.utils.rnn optim optim.lr_scheduler optim.swa_utils overrides profiler random serialization
    signal.windows sparse special testing utils utils.checkpoint utils.cpp_extension utils.data utils.dlpack
    utils.flop_counter
""".split()  # noqa: SIM905
Parameter = inspect.Parameter
MARKS = {Parameter.VAR_POSITIONAL: "*", Parameter.VAR_KEYWORD: "**", Parameter.KEYWORD_ONLY: ":"}


def spelled(parameter):
    """A keyword-only parameter starts with a colon, and a default that is no plain literal is an ellipsis."""
    default = parameter.default
    text = repr(default) if type(default) in (bool, int, float, str, type(None)) and " " not in repr(default) else "..."
    return MARKS.get(parameter.kind, "") + parameter.name + ("" if default is Parameter.empty else f"={text}")


def signatures(value):
    """Each way of calling it, as a list of parameters."""
    if isinstance(value, _core.Function | _core.Method):
        found = []
        for operator, form in value._overloads:
            parameters = list(map(spelled, inspect.signature(operator.declaration.function).parameters.values()))
            found.append(parameters + {WITH_OUT: [":out=None"], WITH_IN_PLACE_FLAG: ["inplace=False"]}.get(form, []))
        return found
    try:
        return [list(map(spelled, inspect.signature(value).parameters.values()))]
    except (TypeError, ValueError):
        return []


def is_public(module, name):
    """Not a module, and not something that the module imported for its own use."""
    value = getattr(module, name)
    if name.startswith("_") or inspect.ismodule(value) or name in ("annotations", "TYPE_CHECKING", "submodule_loader"):
        return False
    home = getattr(value, "__module__", "rushlight")
    is_front_page = hasattr(module, "__path__") or isinstance(value, _core.Function) or not callable(value)
    return home.startswith("rushlight" if is_front_page else module.__name__)


@functools.cache
def modules():
    importlib.import_module("rushlight.sparse.methods")  # until then, Tensor has stand-ins for them
    return [importlib.import_module(f"rushlight.{short}".rstrip(".")) for short in MODULES]


def own_members(kind):
    """An optimizer's class gains its `step` when the first is made, which must not change the list."""
    names = {*vars(kind), *["step"] * issubclass(kind, modules()[0].optim.Optimizer)}
    return sorted(name for name in names if name[0] != "_")


def public_objects():
    classes = set()
    for module in modules():
        for name in sorted(name for name in getattr(module, "__all__", dir(module)) if is_public(module, name)):
            path, value = f"{module.__name__}.{name}", getattr(module, name)
            yield path, value
            if isinstance(value, type) and value not in classes:
                classes.add(value)
                yield from ((f"{path}.{each}", getattr(value, each)) for each in own_members(value))


def lines():
    for path, value in public_objects():
        yield from [" ".join([path, "(", *each]) for each in signatures(value)] or [path]


def find(path):
    value = modules()[0]
    for part in path.split(".")[1:]:
        value = getattr(value, part)
    return value


def accepts(now, before):
    """Whether every call that fitted the parameters `before` still fits, and means the same."""

    def fits(new, old):
        return new == old or ("=" not in old and new.partition("=")[0] == old)

    positional, earlier = ([each for each in side if each[0] not in ":*"] for side in (now, before))
    others = [each.lstrip(":") for each in now if each not in positional[: len(earlier)]]
    named = [each.lstrip(":") for each in before if each not in earlier]
    return (
        len(positional) >= len(earlier)
        and all(map(fits, positional, earlier))
        and all(any(fits(new, old) for new in others) for old in named)
        and all("=" in new or new[0] == "*" or new in named for new in others)
    )


def broken(line):
    path, *parameters = line.split()
    try:
        value = find(path)
    except AttributeError:
        return True
    found = signatures(value) if parameters else []
    return bool(found) and not any(accepts(each, parameters[1:]) for each in found)


if __name__ == "__main__":
    kept = SNAPSHOT.read_text().splitlines() if SNAPSHOT.exists() else []
    SNAPSHOT.write_text("\n".join(sorted({*kept, *lines()})) + "\n")
