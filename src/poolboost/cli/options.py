"""The options that say how to read a table, shared by every command that reads one."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import click

from poolboost.data.cells.options import TableOptions, split_commas
from poolboost.reading.layout import Layout
from poolboost.workflows.sources import LayoutSource, TableSource

Command: TypeAlias = Callable[..., Any]


def comma_list(
    _context: click.Context, _parameter: click.Parameter, value: str | Iterable[str] | None
) -> tuple[str, ...]:
    """A Click callback for comma-separated names; the option may also be ``multiple``."""
    return split_commas(value)


def _pairs(_c: click.Context, parameter: click.Parameter, values: Sequence[Any]) -> Any:
    for first, second in values:
        if second.startswith("--"):
            raise click.BadParameter(f"give two values: {parameter.metavar}, not only {first}.")
    return values


def _accuracy(_c: click.Context, _p: click.Parameter, values: tuple[str, ...]) -> Any:
    """As typed, for the one grammar that reads it."""
    return values or None


def _only_one(_c: click.Context, _p: click.Parameter, values: Sequence[str]) -> str | None:
    # Click would keep the last of several and drop the rest without a word.
    if len(values) > 1:
        raise click.BadParameter("give it only once.")
    return values[0] if values else None


def _option(*names: str, metavar: str, help: str, parse: Any = None, nargs: int = 1) -> Command:
    return click.option(
        *names, metavar=metavar, help=help, multiple=True, callback=parse, nargs=nargs
    )


_TEST_OPTIONS = [
    _option(
        "--result",
        metavar="COL",
        help="A test of this row alone; blank where none was done. Repeat for confirmatory tests.",
    ),
    _option(
        "--size",
        metavar="COL",
        parse=_only_one,
        help="The row stands for this many specimens, such as mosquitoes in a tube. A number, "
        "if every row has that size.",
    ),
    _option(
        "--n-pools",
        metavar="COL",
        parse=_only_one,
        help="The row stands for this many pools, and --result counts the positive ones.",
    ),
    _option(
        "--total",
        metavar="COL",
        parse=_only_one,
        help="With --n-pools, in place of --size: the specimens in all of the row's pools.",
    ),
    _option(
        "--pool",
        "pools",
        metavar="KEY RESULT",
        nargs=2,
        parse=_pairs,
        help="Rows with the same KEY were tested together. KEY may be several columns "
        "(plate,row). Repeat for each stage or array axis.",
    ),
    _option(
        "--tests",
        metavar="FILE",
        parse=_only_one,
        help="Any design: a table with columns test,id,result and optionally se,sp,assay,stage "
        "(use with --id), or a matrix of groupTesting, "
        "GB4GT or General-MultiplexBayes.",
    ),
    _option(
        "--pathogen",
        metavar="COL",
        parse=comma_list,
        help="Analyse each pathogen apart: the column that names it, or names such as CT,NG, "
        "with {} in their place in the result columns.",
    ),
    _option(
        "--ct-below",
        metavar="CT",
        parse=_only_one,
        help="Numbers in result columns are Ct values, positive below this cut-off.",
    ),
    _option(
        "--se",
        "sensitivity",
        metavar="V",
        parse=_accuracy,
        help="Sensitivity, with no default: a number, validation counts (47/50), 'estimate', a "
        "column, or NAME=V for each --assay label, result column, pathogen or pool size.",
    ),
    _option("--sp", "specificity", metavar="V", parse=_accuracy, help="Specificity, like --se."),
    _option(
        "--dilution",
        metavar="V",
        parse=_only_one,
        help="The share of positives lost at each doubling of a pool, or 'estimate'.",
    ),
    _option("--assay", metavar="COL", parse=_only_one, help="The assay or kind of specimen."),
    _option(
        "--cluster",
        metavar="COLS",
        parse=_only_one,
        help="The trap or site (or village,site), whose pools may be alike. 'none' asserts that "
        "specimens are independent.",
    ),
    _option("--positive", metavar="WORDS", parse=comma_list, help="More words for positive."),
    _option("--negative", metavar="WORDS", parse=comma_list, help="More words for negative."),
    _option("--not-tested", metavar="WORDS", parse=comma_list, help="More words for no result."),
    click.option(
        "--dash",
        type=click.Choice(["negative", "not-retested"]),
        help="What a result of - means after a negative pool, where the column leaves it in doubt.",
    ),
    click.option(
        "--cleared",
        type=click.Choice(["tested", "inferred"]),
        help="Whether negative results within a negative pool are tests, or were copied from it.",
    ),
    _option("--tests-sheet", metavar="NAME", parse=_only_one, help="The sheet of --tests."),
]

_TABLE_OPTIONS = [
    _option("--id", metavar="COL", parse=_only_one, help="Each row's own identifier."),
    _option("--keep", metavar="COLS", parse=comma_list, help="Columns to copy to the output."),
    _option(
        "--where",
        metavar="COL=VALUE",
        help="Use only these rows. Repeat for more values or more columns. Also takes !=, <, <=, "
        '> and >=, in quotes: "Date>=2013-08-01".',
    ),
    _option(
        "--join",
        metavar="FILE KEY",
        nargs=2,
        parse=_pairs,
        help="Add the columns of a second table to the rows with the same KEY.",
    ),
    _option(
        "--blank",
        metavar="VALUES",
        parse=comma_list,
        help="More values that mean missing: -999, or age=99 for one column.",
    ),
    _option(
        "--categorical",
        metavar="COLS",
        parse=comma_list,
        help="Columns whose numbers are codes for categories.",
    ),
    _option("--sheet", metavar="NAME", parse=_only_one, help="The sheet of a workbook."),
    click.option(
        "--dates",
        type=click.Choice(["dmy", "mdy", "ymd"], case_sensitive=False),
        help="The order of day, month and year, where the dates leave it open.",
    ),
    click.option(
        "--decimal",
        type=click.Choice([".", ","]),
        help="The decimal mark, where the numbers leave it open.",
    ),
    _option(
        "--encoding",
        metavar="NAME",
        parse=_only_one,
        help="The text's encoding, if not UTF-8, UTF-16 or Windows-1252: cp1251, gbk, shift_jis.",
    ),
    _option(
        "--accept",
        metavar="NAME",
        parse=comma_list,
        help="Answer the question of this name: the file is as the options say.",
    ),
]


def _take(fields_of: type[TableOptions], arguments: dict[str, Any]) -> dict[str, Any]:
    return {field.name: arguments.pop(field.name) for field in dataclasses.fields(fields_of)}


def _decorated(function: Command, decorators: Sequence[Command]) -> Command:
    for decorator in reversed(decorators):
        function = decorator(function)
    return function


def layout_options(command: Command) -> Command:
    """Add DATA and every reading option; the command receives them as ``source``."""

    @functools.wraps(command)
    def with_source(*args: Any, data: Path | None, **arguments: Any) -> Any:
        layout = Layout().with_settings(**_take(Layout, arguments))
        if data is None and layout.tests is None:
            raise click.UsageError("Name the DATA file, or a table of tests with --tests.")
        return command(*args, source=LayoutSource(data, layout), **arguments)

    data = click.argument("data", required=False, type=click.Path(path_type=Path))
    return _decorated(with_source, [data, *_TEST_OPTIONS, *_TABLE_OPTIONS])


def table_options(command: Command) -> Command:
    """Add the options for a table without tests; the command receives them as ``source``."""

    @functools.wraps(command)
    def with_source(*args: Any, **arguments: Any) -> Any:
        options = TableOptions().with_settings(**_take(TableOptions, arguments))
        return command(*args, source=TableSource(options), **arguments)

    return _decorated(with_source, _TABLE_OPTIONS)
