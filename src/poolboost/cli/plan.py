"""``poolboost plan``: compare designs before there are data."""

from __future__ import annotations

import io
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from poolboost.cli import study_options as shared
from poolboost.cli.options import TableSource, comma_list, split_commas, table_options
from poolboost.cli.output import csv_text, note, print_json, print_table, say

if TYPE_CHECKING:
    import pandas as pd

    from poolboost.study.planning import Plan

EXAMPLES = """\b
Examples:
  poolboost plan --prevalence 0.02 --se 0.95 --sp 0.98 --people 5000 --goal diagnose
  poolboost plan --prevalence 0.005 --se 1=0.98,50=0.85 --sp 0.99 --budget 20000 \\
      --specimen-cost 1 --test-cost 25 --sizes 5,10,25,50 --out plan
  poolboost plan last-year.csv --model fit/model.json --se 0.95 --sp 0.98 --tests 1000
  poolboost plan ages.csv --coefficient Intercept=-1.97 --coefficient age=-0.024 --se 1 --sp 1 \\
      --people 700 --protocol master:7 --grouping alike,random,different
"""
_FILES = ("designs.csv", "estimates.csv", "plan.png")
_MOST_LISTED = 16
_MOST_SIZES = 2000


def _sizes(_c: click.Context, _p: click.Parameter, values: tuple[str, ...]) -> list[int] | None:
    sizes: list[int] = []
    for item in split_commas(values):
        first, _, last = item.partition("-")
        last = last or first
        if not (
            first.isdecimal() and last.isdecimal() and 0 <= int(last) - int(first) < _MOST_SIZES
        ):
            raise click.BadParameter(f"write sizes like 2,5,10 or 3-30, not {item!r}.")
        sizes += range(int(first), int(last) + 1)
    return sizes or None


@click.command("plan", epilog=EXAMPLES)
@click.argument("data", required=False, type=click.Path(path_type=Path))
@shared.truth_options
@shared.accuracy_options
@click.option("--people", type=int, metavar="N", help="Fix the people.  [default: those of DATA]")
@click.option("--tests", type=int, metavar="N", help="Or fix the expected number of tests.")
@click.option("--budget", type=float, metavar="V", help="Or fix the expected cost.")
@click.option("--specimen-cost", type=float, metavar="V", help="The cost of one specimen.")
@click.option("--test-cost", type=float, metavar="V", help="The cost of one test.")
@click.option(
    "--goal",
    type=click.Choice(["estimate", "diagnose"]),
    default="estimate",
    show_default=True,
    help="Precise estimates, or a result for everyone from the fewest tests.",
)
@click.option("--target", metavar="NAME", help="The estimate that counts.  [default: the worst]")
@click.option(
    "--min-efficiency",
    default=0.8,
    show_default=True,
    help="With fixed people, the share of individual testing's efficiency to keep.",
)
@click.option("--min-sensitivity", default=0.0, help="The least sensitivity of the procedure.")
@click.option(
    "--protocol",
    "protocols",
    metavar="P",
    multiple=True,
    help=f"Repeat for each to compare: {shared.PROTOCOLS} A bare name takes every size.  "
    "[default: master, dorfman, hierarchy and array]",
)
@click.option(
    "--sizes",
    metavar="LIST",
    multiple=True,
    callback=_sizes,
    help="Pool sizes, such as 2,5,10 or 3-30.  [default: 2 to 20, or as far as --se goes]",
)
@click.option(
    "--grouping",
    "groupings",
    metavar="LIST",
    multiple=True,
    default=["alike,random"],
    show_default=True,
    callback=comma_list,
    help="Any of alike, random and different.",
)
@click.option("--by", metavar="COL", help="Sort on this column, not on the risk.")
@click.option("--batch-size", "batch", type=int, metavar="N", help="Pool within batches of N.")
@click.option(
    "--simulated",
    default=50_000,
    show_default=True,
    help="People simulated for each design without a closed form.",
)
@shared.seed_option
@click.option("--threads", "n_jobs", type=int, metavar="N", help="Cores to use.  [default: all]")
@click.option(
    "--all", "list_all", is_flag=True, help="List every design, not the best of each kind."
)
@click.option("--json", "as_json", is_flag=True, help="Print only JSON.")
@click.option(
    "--out",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help=f"A folder for {', '.join(_FILES)}.",
)
@table_options
def command(
    source: TableSource,
    data: Path | None,
    out: Path | None,
    list_all: bool,
    as_json: bool,
    seed: int,
    **given: Any,
) -> None:
    """Compare protocols, pool sizes and groupings, and recommend a design.

    Assume a --prevalence; or give DATA, a sample of the people to be tested, with --model,
    --coefficient or --risk. Efficiency is the variance under individual testing, within the same
    limit, divided by the design's.
    """
    from poolboost.files import check_outputs, write_atomically
    from poolboost.study.planning import plan

    inputs = [path for path in (data, given["model"]) if path]
    paths = [out / name for name in _FILES] if out else []
    check_outputs(paths, inputs)
    truth = _truth(source, data, given)
    given["protocols"] = given["protocols"] or None
    result = plan(**truth, **given, random_state=seed)
    if paths:
        tables = map(csv_text, (result.designs, result.estimates))
        contents: list[str | bytes] = [*tables, _png(result)]
        write_atomically(dict(zip(paths, contents, strict=True)), inputs=inputs)
    if as_json:
        print_json(vars(result))
    else:
        _print(result, list_all)
    note(
        f"Wrote {', '.join(map(str, paths))}" if paths else "Add --out DIR for the plot and tables."
    )


def _truth(source: TableSource, data: Path | None, given: dict[str, Any]) -> dict[str, Any]:
    """Take the options that say what is assumed out of ``given``, as arguments for `plan`."""
    prevalence, risk, model, coefficients, by = (
        given.pop(name) for name in ("prevalence", "risk", "model", "coefficients", "by")
    )
    shared.exactly_one(
        {
            "--prevalence": prevalence,
            "--risk": risk,
            "--model": model,
            "--coefficient": coefficients,
        }
    )
    if prevalence is not None:
        if data is not None or by is not None:
            raise click.UsageError("With --prevalence everyone is alike: omit DATA and --by.")
        return {"prevalence": prevalence}
    if data is None:
        raise click.UsageError("Name the DATA file: a sample of the people to be tested.")
    sample = shared.Sample.load(source, data, model, coefficients, [(risk, "number"), (by, None)])
    assumed = {"risk": sample.risk(risk)} if risk else {"X": sample.X, "model": sample.model}
    return assumed | {"by": None if by is None else sample.table.X[by]}


def _png(result: Plan) -> bytes:
    from poolboost.report.study_plots import plot_plan

    buffer = io.BytesIO()
    plot_plan(result).savefig(buffer, format="png")
    return buffer.getvalue()


def _print(result: Plan, list_all: bool) -> None:
    everything = list_all or len(result.designs) <= _MOST_LISTED
    designs = result.designs.sort_values("rank") if everything else result.shortlist()
    designs = designs.round(12)  # Or equal figures could round differently.
    shown = designs.filter(["protocol", "grouping", "people", "tests", "cost"]).round()
    if (result.designs["grouping"] == "any").all():
        del shown["grouping"]
    shown["tests/person"] = _with_error(designs, "tests_per_person", ".3f")
    for name in ("sensitivity", "specificity", "ppv", "npv"):
        shown[name] = _with_error(designs, name, ".4f")
    shown["efficiency"] = _with_error(designs, "efficiency", ".2f") + designs["sparse"].map(
        {True: " (sparse)", False: ""}
    )
    print_table(shown)
    if not everything:
        say(f"The best of each kind, among {len(result.designs)} designs; --all lists them.")
    say(f"\n{result}\n")
    chosen = result.estimates.merge(result.recommended.to_frame().T[["protocol", "grouping"]])
    print_table(
        chosen[["estimate", "value"]].assign(
            std_error=_with_error(chosen, "std_error", ".3g"),
            efficiency=_with_error(chosen, "efficiency", ".2f"),
        )
    )
    if (result.designs["method"] != "exact").any():
        say("\n± is the Monte Carlo standard error, shown where it reaches the last digit.")


def _with_error(table: pd.DataFrame, name: str, form: str) -> pd.Series[str]:
    import pandas as pd

    def shown(value: float, error: float) -> str:
        digits = len(f"{value:{form}}".partition(".")[2])
        error_text = f"{error:.1g}" if "e" in f"{value:{form}}" else f"{error:.{digits}f}"
        return f"{value:{form}}" + (f" ±{error_text}" if float(error_text) else "")

    return pd.Series(list(map(shown, table[name], table[f"{name}_mc_error"])), index=table.index)
