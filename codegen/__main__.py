"""`python -m codegen FOLDER` writes `loops/` and `stubs/` there."""

from __future__ import annotations

import sys
from pathlib import Path
from types import ModuleType

SOURCE = Path(__file__).parent.parent / "src" / "rushlight"

# The package cannot be imported before it is built, so `rushlight.formulas` is reached through an empty stand-in.
sys.modules["rushlight"] = ModuleType("rushlight")
sys.modules["rushlight"].__path__ = [str(SOURCE)]

from codegen.front_pages import front_page_stubs  # noqa: E402
from codegen.index import index_file  # noqa: E402
from codegen.loops import loop_file  # noqa: E402
from codegen.stubs import stub_files  # noqa: E402
from rushlight.formulas.source import FormulaError, Package  # noqa: E402


def write_if_changed(path: Path, text: str) -> None:
    """Leaves an unchanged file alone, so that it is not compiled again."""
    if not path.exists() or path.read_text(encoding="utf-8") != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


def main() -> None:
    folder, package = Path(sys.argv[1]), Package(SOURCE)
    try:
        for module in package.operator_modules:
            write_if_changed(folder / "loops" / f"{module.path.stem}.cpp", loop_file(package, module))
        for name, text in (stub_files(package) | front_page_stubs(package)).items():
            write_if_changed(folder / "stubs" / name, text)
        write_if_changed(folder / "stubs" / "operators" / "_index.py", index_file(package))
    except FormulaError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
