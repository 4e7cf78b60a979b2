"""The package's shape: imports run one way, and heavy ones wait until they are needed."""

import ast
import inspect
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import poolboost as pb
from poolboost.cli.main import COMMANDS

SOURCE = Path(pb.__file__).parent
LAYERS = [
    {"arrays", "formula_guard", "printing", "text"},
    {"errors"},
    {"arguments", "feedback", "workers"},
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
    # Read from the source, since a dataclass makes up a docstring of its own.
    assert ast.get_docstring(ast.parse(inspect.getsource(getattr(pb, name))).body[0])


def nodes(*skipped):
    for path in sorted(SOURCE.rglob("*.py")):
        if not set(skipped) & set(path.relative_to(SOURCE).parts):
            yield from ((path, node) for node in ast.walk(ast.parse(path.read_text("utf-8"))))


def test_no_two_classes_share_a_name():
    names = Counter(node.name for _, node in nodes() if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_the_disclosure_threshold_is_applied_in_one_folder():
    compared = (
        path.name
        for path, node in nodes("disclosure")
        if isinstance(node, ast.Compare) and re.search(r"\bMIN_ROWS\b", ast.unparse(node))
    )
    assert list(compared) == []


def test_nothing_outside_the_models_asks_a_models_kind():
    asking = [
        path.name
        for path, node in nodes("models")
        if (isinstance(node, ast.Attribute) and node.attr == "file_kind")
        or (
            isinstance(node, ast.Call)
            and re.match(r"isinstance\(.*\bPool(GLM|GAM|Boost)\b", ast.unparse(node))
        )
    ]
    assert asking == []


def test_library_errors_name_no_command_line_option():
    raised = (
        f"{path.name}:{node.lineno}"
        for path, node in nodes("cli", "workflows", "app")
        if isinstance(node, ast.Raise) and re.search(r"(?<![\w-])--[a-z]{2}", ast.unparse(node))
    )
    assert list(raised) == []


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
