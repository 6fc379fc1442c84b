"""Finding the source of a declaration, of a native rule and of a kernel's cell."""

from __future__ import annotations

import functools
import linecache
import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from rushlight import _core
from rushlight.declare import journal, kernel_table
from rushlight.declare.declaration import Declaration
from rushlight.observing.places import PACKAGE, Site

_INSTALLED = Path(PACKAGE, "sources")  # the build's copies, and the generated loops
_CHECKOUT = Path(PACKAGE).parent.parent / "csrc"
_MOST_LINES = 60
# The type that each dtype's loop is written for, best first.
_COMPUTED_AS = {
    "bool": ("bool",),
    "uint8": ("uint8_t", "int64_t"),
    "int32": ("int32_t", "int64_t"),
    "float64": ("double",),
    "complex64": ("Complex64",),
    "complex128": ("Complex128",),
}


def shown(site: Site) -> str:
    """`file:line`, in the form that a terminal or an editor can open from here."""
    return f"{site.file.removeprefix(os.path.join(os.getcwd(), ''))}:{site.line}"


def site_of(function: Callable[..., Any] | None) -> Site | None:
    code = getattr(function, "__code__", None)
    return code and Site(code.co_filename, code.co_firstlineno, code.co_name)


def _lines_in(folder: str) -> Iterator[tuple[str, int, str]]:
    root = _CHECKOUT if (_CHECKOUT / "core" / "journal.h").is_file() and folder != "loops" else _INSTALLED
    for path in sorted((root / folder).glob("*.cpp")):
        for number, line in enumerate(linecache.getlines(str(path)), 1):
            yield str(path), number, line


@functools.cache
def _index(folder: str, registration: str, definition: str) -> dict[tuple[str, ...], Site]:
    """By the groups of each match of `registration`: the last line above it that defines its `name`."""
    sites, defined = {}, {}
    for file, number, line in _lines_in(folder):
        if found := re.match(definition, line):
            defined[file, found[1]] = number
        if found := re.search(registration, line):
            sites[found.groups()] = Site(file, defined.get((file, found["name"]), number))
    return sites


def rule_site(declaration: Declaration) -> Site | None:
    """The C++ rule that stands in place of its body, if one does."""
    name = declaration.family if declaration.family in ("pointwise", "reduction") else declaration.base_name
    rules = _index("rules", r"^RL_RULE\((?P<name>\w+)\)", r"(?!)")
    return rules.get((name,)) if declaration.native or name == declaration.family else None


def kernels_of_rule(declaration: Declaration) -> list[str]:
    """The kernels that a native rule names, itself or through the functions of the rules' files."""
    functions = _index("rules", r"^\w[\w<>:*&]* (?P<name>\w+)\(.*[{,]$", r"(?!)")
    sites, text = list(filter(None, [rule_site(declaration)])), ""
    for site in sites:
        text += (body := "\n".join(excerpt(site)[1]))
        called = (functions.get((name,)) for name in dict.fromkeys(re.findall(r"(\w+)\(", body)))
        sites += [other for other in called if other and other not in sites]
    names = re.findall(r'find_kernel\("(\w+)"\)', text) or re.findall(r"(copy|fill)_elements\(", text)
    return list(dict.fromkeys(names))


def _generated_site(name: str, dtype: str) -> Site | None:
    loops = _index("loops", r'_for_(\w+) = add_(?:pointwise|reduction)<.*>\("(?P<name>.+)"\)', r"// (\S+), from ")
    types = _COMPUTED_AS.get(dtype, ("int64_t" if "int" in dtype else "float",))
    return next((loops[key] for compute in types if (key := (compute, name)) in loops), None)


def compiled_site(name: str, dtype: str) -> Site | None:
    written = _index("cpu", r"^(?:RL_\w*KERNEL\(|void run_(?=copy\())(?P<name>\w+)", r"(?:\S.* )?void (\w+)\(")
    return _generated_site(name, dtype) or written.get(("copy" if name == "fill" else name,))


def python_body(name: str, device: str, layout: str = "strided", dtype: str = "") -> Callable[..., Any] | None:
    """The function that has been registered for a cell, or the back end's method."""
    for (kernel, on, in_layout, of_dtype), body in kernel_table.python_cells.items():
        if (kernel, on, in_layout.name) == (name, device, layout) and (not of_dtype or of_dtype.name == dtype):
            return body
    if (backend := journal.clocks.get(device)) is None:
        return None
    from rushlight.extending.staging import formula_of

    formula = formula_of(_core.find_kernel(name))
    return getattr(backend, formula.family if formula else name, None)


def kernel_site(name: str, cell: Mapping[str, Any]) -> Site | None:
    if "instruction_set" in cell:
        return compiled_site(name, cell["dtype"])
    if "layout" not in cell or "source" in cell:  # Python marked it, so it is no row of the table
        return None
    return site_of(python_body(name, cell["device"].partition(":")[0], cell["layout"], cell["dtype"]))


def is_generated(site: Site) -> bool:
    return Path(site.file).parent == _INSTALLED / "loops"


def excerpt(site: Site) -> tuple[int, list[str]]:
    """The definition that starts at a site, with the comment above it, and the number of its first line."""
    lines, start = linecache.getlines(site.file), site.line - 1
    rest = lines[start : start + _MOST_LINES]
    if not rest:
        return site.line, []
    indent = " " * (len(rest[0]) - len(rest[0].lstrip()) + 1)

    def is_last(at: int) -> bool:
        if is_generated(site):
            return rest[at].startswith("const bool")
        if site.file.endswith(".cpp"):
            return rest[at].startswith("}") or (at == 0 and rest[0].rstrip().endswith("}"))
        return (
            not rest[at].strip()
            and rest[at + 1 :] != []
            and rest[at + 1].strip() != ""
            and not rest[at + 1].startswith(indent)
        )

    end = start + next(filter(is_last, range(len(rest))), len(rest) - 1) + 1
    while start and lines[start - 1].startswith(("//", "template")) and not is_generated(site):
        start -= 1
    return start + 1, "".join(lines[start:end]).rstrip().splitlines()
