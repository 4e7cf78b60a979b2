"""Every example in the docs runs and prints what is shown, and links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

import poolboost as pb
from poolboost.cli.main import COMMANDS, main

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(
    r"^```(python|console)\n(.*?)^```(?:\s*^```text\n(.*?)^```)?", re.MULTILINE | re.DOTALL
)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def text_of(page):
    return page.read_text(encoding="utf-8")


def shows(shown, printed):
    """Whether the text shown is among what was printed, spacing aside. ``...`` is anything."""
    parts = (re.escape(" ".join(part.split())) for part in shown.split("..."))
    return re.search(".*".join(parts), " ".join(printed.split())) is not None


def test_a_stale_figure_is_noticed():
    assert shows("rate  0.25\n...\nend", "the rate 0.25, and so to the end")
    assert not shows("rate  0.25\n...\nend", "the rate 0.26, and so to the end")


def run_commands(block):
    for step in re.split(r"^\$ ", block.replace("\\\n", " "), flags=re.MULTILINE)[1:]:
        line, _, shown = step.partition("\n")
        program, *arguments = shlex.split(line, comments=True)
        assert program == "poolboost", line
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == (2 if "Error:" in shown else 0), f"{line}\n{result.output}"
        assert shows(shown, result.output), f"{line}\n{result.output}"


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(text_of(page))], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for language, block, shown in EXAMPLE.findall(text_of(page)):
        if language == "python":
            exec(compile(block, page.name, "exec"), names)
            printed = capsys.readouterr().out
            assert shows(shown, printed), printed
        else:
            run_commands(block)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", text_of(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", text_of(page), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = text_of(PAGES[0])
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def test_the_reference_names_everything_public():
    reference = text_of(ROOT / "docs" / "reference.md")
    names = [*pb.__all__, *COMMANDS]
    assert [name for name in names if not re.search(rf"`{name}\b", reference)] == []
