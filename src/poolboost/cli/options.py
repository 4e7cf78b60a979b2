"""The options that say how to read a table, shared by every command that reads one."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from poolboost.cli.job import Command, together
from poolboost.data.cells.options import TableOptions, split_commas
from poolboost.reading.layout import Layout
from poolboost.workflows.settings import option_name
from poolboost.workflows.sources import LayoutSource

_TEST_OPTIONS = {
    "result COL": "A test of this row alone; blank where none was done. Repeat for confirmatory "
    "tests.",
    "size COL": "The row stands for this many specimens, such as mosquitoes in a tube. A number, "
    "if every row has that size.",
    "n_pools COL": "The row stands for this many pools, and --result counts the positive ones.",
    "total COL": "With --n-pools, in place of --size: the specimens in all of the row's pools.",
    "pools KEY RESULT": "Rows with the same KEY were tested together. KEY may be several columns "
    "(plate,row). Repeat for each stage or array axis.",
    "tests FILE": "Any design: a table with columns test,id,result and optionally "
    "se,sp,assay,stage (use with --id), or a matrix of groupTesting, GB4GT or "
    "General-MultiplexBayes.",
    "pathogen COL": "Analyse each pathogen apart: the column that names it, or names such as "
    "CT,NG, with {} in their place in the result columns.",
    "ct_below CT": "Numbers in result columns are Ct values, positive below this cut-off.",
    "sensitivity V": "Sensitivity, with no default: a number, validation counts (47/50), "
    "'estimate', a column, or NAME=V for each --assay label, result column, pathogen or pool size.",
    "specificity V": "Specificity, like --se.",
    "dilution V": "The share of positives lost at each doubling of a pool, or 'estimate'.",
    "assay COL": "The assay or kind of specimen.",
    "cluster COLS": "The trap or site (or village,site), whose pools may be alike. 'none' asserts "
    "that specimens are independent.",
    "positive WORDS": "More words for positive.",
    "negative WORDS": "More words for negative.",
    "not_tested WORDS": "More words for no result.",
    "dash": "What a result of - means after a negative pool, where the column leaves it in doubt.",
    "cleared": "Whether negative results within a negative pool are tests, or were copied from it.",
    "tests_sheet NAME": "The sheet of --tests.",
}
"""Each field of `Layout`, with the placeholders of its values, and its help."""
_TABLE_OPTIONS = {
    "id COL": "Each row's own identifier.",
    "keep COLS": "Columns to copy to the output.",
    "where COL=VALUE": "Use only these rows. Repeat for more values or more columns. Also takes "
    '!=, <, <=, > and >=, in quotes: "Date>=2013-08-01".',
    "join FILE KEY": "Add the columns of a second table to the rows with the same KEY.",
    "blank VALUES": "More values that mean missing: -999, or age=99 for one column.",
    "categorical COLS": "Columns whose numbers are codes for categories.",
    "sheet NAME": "The sheet of a workbook.",
    "dates": "The order of day, month and year, where the dates leave it open.",
    "decimal": "The decimal mark, where the numbers leave it open.",
    "encoding NAME": "The text's encoding, if not UTF-8, UTF-16 or Windows-1252: cp1251, gbk, "
    "shift_jis.",
    "accept NAME": "Answer the question of this name: the file is as the options say.",
}
_FIELDS = {field.name: field for field in dataclasses.fields(Layout)}
_REPEATED = ("result", "pools", "sensitivity", "specificity", "where", "join")
_LISTS = (
    "pathogen",
    "positive",
    "negative",
    "not_tested",
    "keep",
    "blank",
    "categorical",
    "accept",
)


def _option(usage: str, help: str) -> Command:
    keyword, _, metavar = usage.partition(" ")
    option = functools.partial(click.option, f"--{option_name(keyword)}", keyword, help=help)
    if choices := _FIELDS[keyword].metadata.get("choices"):
        return option(type=click.Choice(choices, case_sensitive=False))
    return option(metavar=metavar, nargs=len(metavar.split()), multiple=True, callback=_parsed)


def _parsed(_context: click.Context, option: click.Parameter, values: Sequence[Any]) -> Any:
    for first, second in values if option.nargs == 2 else ():
        if second.startswith("--"):
            raise click.BadParameter(f"give two values: {option.metavar}, not only {first}.")
    if option.name in _LISTS:
        return split_commas(values)
    if option.name in _REPEATED:
        return values or None
    if len(values) > 1:  # Click would keep the last and drop the rest without a word.
        raise click.BadParameter("give it only once.")
    return values[0] if values else None


def _with_options(command: Command, declared: Mapping[str, str]) -> Command:
    decorated: Command = together(*map(_option, declared, declared.values()))(command)
    return decorated


def _taken(declared: Mapping[str, str], arguments: dict[str, Any]) -> dict[str, Any]:
    return {keyword: arguments.pop(keyword) for keyword, *_ in map(str.split, declared)}


def layout_options(command: Command) -> Command:
    """Add DATA and every reading option; the command receives them as ``source``."""
    declared = _TEST_OPTIONS | _TABLE_OPTIONS

    @functools.wraps(command)
    def with_source(data: Path | None, **arguments: Any) -> Any:
        layout = Layout().with_settings(**_taken(declared, arguments))
        if data is None and layout.tests is None:
            raise click.UsageError("Name the DATA file, or a table of tests with --tests.")
        return command(source=LayoutSource(data, layout), **arguments)

    data = click.argument("data", required=False, type=click.Path(path_type=Path))
    return data(_with_options(with_source, declared))


def table_options(command: Command) -> Command:
    """Add the options for a table without tests; the command receives them as ``source``."""

    @functools.wraps(command)
    def with_source(**arguments: Any) -> Any:
        options = TableOptions().with_settings(**_taken(_TABLE_OPTIONS, arguments))
        return command(source=options, **arguments)

    return _with_options(with_source, _TABLE_OPTIONS)
