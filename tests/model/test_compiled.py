"""The kernel cache must be named after everything that is compiled into a kernel, wherever that lives."""

import ast
from pathlib import Path

import streamwood
from streamwood.compiled import kernel_sources

PACKAGE = Path(streamwood.__file__).parent


def own_imports(path):
    """The files of this package that a module names, by Python's own parser."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for name in [prefix[:-1], *(prefix + alias.name for alias in node.names)]:
                if name and (file := PACKAGE.parent.joinpath(*name.split(".")).with_suffix(".py")).exists():
                    yield file


def test_every_module_that_a_kernel_can_see_names_the_cache():
    for path in (path for path in PACKAGE.rglob("*.py") if PACKAGE / "compiled.py" in own_imports(path)):
        sources = set(kernel_sources(".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)))
        assert {path, *(each for source in sources for each in own_imports(source))} <= sources
    sources = kernel_sources("streamwood.online.learning")
    assert PACKAGE / "trees" / "layout.py" in sources  # it defines no kernel itself
    assert PACKAGE / "events" / "arrays.py" not in sources  # or every edit would cost a compilation
