"""The package's shape: imports run one way, and heavy ones wait until they are needed."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import poolboost as pb
from poolboost.cli.main import COMMANDS

SOURCE = Path(pb.__file__).parent
LAYERS = [
    {"arrays", "text"},
    {"errors"},
    {"arguments", "feedback"},
    {"files", "parallel"},
    {"likelihood"},
    {"assay"},
    {"data"},
    {"reading"},
    {"inference"},
    {"models"},
    {"inspection", "study", "surveillance"},
    {"report"},
    {"workflows"},
    {"app"},
    {"cli"},
    {"__main__"},
]
LAYER_OF = {name: depth for depth, names in enumerate(LAYERS) for name in names}


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                package, _, rest = (prefix + alias.name).partition(".")
                if package == "poolboost" and rest != "__version__":
                    yield rest.partition(".")[0]


def test_imports_run_one_way():
    backward = []
    for path in set(SOURCE.rglob("*.py")) - {SOURCE / "__init__.py"}:
        own = path.relative_to(SOURCE).with_suffix("").parts[0]
        others = set(imported_parts(path)) - {own}
        backward += [(path.name, other) for other in others if LAYER_OF[other] >= LAYER_OF[own]]
    assert backward == []


@pytest.mark.parametrize("name", pb.__all__)
def test_public_names_are_documented(name):
    assert getattr(pb, name).__doc__


def test_help_has_examples_and_loads_nothing_heavy():
    script = f"""
import sys
from poolboost.cli.main import main
for command in [[], *([name] for name in {COMMANDS})]:
    main([*command, "--help"], standalone_mode=False)
assert not {{"numpy", "pandas", "numba", "matplotlib"}} & set(sys.modules)
"""
    shown = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert shown.returncode == 0, shown.stderr
    assert shown.stdout.count("Examples:") == len(COMMANDS) + 1


def test_kernels_compile_where_no_cache_can_be_written(monkeypatch):
    import numba.core.caching

    from poolboost.likelihood.compiling import kernel

    monkeypatch.setattr(numba.core.caching.CacheImpl, "_locator_classes", [])
    assert kernel(lambda x: x + 1)(1) == 2
