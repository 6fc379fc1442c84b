"""MkDocs' hooks. They add the pages that lie outside this folder, and a reference made from the declarations."""

import contextlib
import inspect
import re
import runpy
from pathlib import Path

from mkdocs.structure.files import File

import rushlight
from rushlight import _core

ROOT = Path(__file__).parent.parent
OUTSIDE_PAGES = {"README.md": "index.md", "CONTRIBUTING.md": "contributing.md"}
PUBLIC = runpy.run_path(str(ROOT / "tests" / "public_names.py"))


def shown(signature):
    """Annotations are strings here, and would print in quotes."""
    return re.sub(r"(: |-> )'([^']*)'", r"\1\2", str(signature))


def operator_entry(name, function):
    for declaration in dict.fromkeys(operator.declaration for operator, _ in function._overloads):
        yield f"```\n{name}{shown(inspect.signature(declaration.function))}\n```"
        yield inspect.getdoc(declaration.function) or ""
        source = Path(inspect.getfile(declaration.function)).relative_to(Path(rushlight.__file__).parent)
        yield f"*A {declaration.family}, `{declaration.name}`, declared in `{source}`.*"


def entry(name, value):
    if isinstance(value, _core.Function | _core.Method):
        yield from operator_entry(name, value)
        return
    with contextlib.suppress(TypeError, ValueError):  # a property, or a function of the core
        yield f"```\n{name}{shown(inspect.signature(value))}\n```"
    yield inspect.getdoc(value) or ""
    for member, found in vars(value).items() if isinstance(value, type) and value is not rushlight.Tensor else ():
        if not member.startswith("_") and inspect.isfunction(found) and found.__doc__:
            yield f"- `{member}{shown(inspect.signature(found))}`: {' '.join(found.__doc__.split())}"


def reference_page(path, owner):
    parts = [f"# `{path}`"]
    for name in sorted(getattr(owner, "__all__", None) or dir(owner), key=str.lower):
        value = getattr(owner, name)
        is_ours = isinstance(owner, type) or str(getattr(value, "__module__", "")).startswith("rushlight")
        if not name.startswith("_") and is_ours and (callable(value) or isinstance(owner, type)):
            parts += [f"## `{name}`", *entry(name, value)]
    return "\n\n".join(parts)


def on_files(files, config):
    for source, page in OUTSIDE_PAGES.items():
        files.append(File.generated(config, page, content=(ROOT / source).read_text().replace("](docs/", "](")))
    for example in (ROOT / "examples").rglob("*.py"):
        files.append(File.generated(config, example.relative_to(ROOT).as_posix(), abs_src_path=str(example)))
    owners = {module.__name__: module for module in PUBLIC["modules"]()} | {"rushlight.Tensor": rushlight.Tensor}
    for path, owner in owners.items():
        files.append(File.generated(config, f"reference/{path}.md", content=reference_page(path, owner)))


def on_page_markdown(markdown, **_):
    for source, page in OUTSIDE_PAGES.items():
        markdown = markdown.replace(f"](../{source}", f"]({page}").replace(f"]({source}", f"]({page}")
    return markdown.replace("](../examples/", "](examples/")
