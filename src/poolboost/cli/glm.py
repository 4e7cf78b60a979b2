"""``poolboost glm``: regression, with intervals and tests."""

from __future__ import annotations

import dataclasses
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from poolboost.cli.options import Command, LayoutSource, comma_list, layout_options
from poolboost.cli.output import print_json, print_summary, print_table, say
from poolboost.cli.results import ReportingCommand, check_results, run_options, write_results
from poolboost.feedback import quietly

if TYPE_CHECKING:
    import pandas as pd

    from poolboost.models.regression.estimator import PoolGLM
    from poolboost.reading.dataset import Dataset

EXAMPLES = """\b
Examples:
  poolboost glm lab.csv --pool pool pool_result --result retest --se 0.95 --sp 0.98 \\
      --covariates age,symptoms --test-terms
  poolboost glm traps.csv --size count --result virus --se 1 --sp 1 --cluster trap \\
      --formula "species + bs(week(date), df=4)" --link cloglog --out west-nile
  poolboost glm lab.csv --pool pool pool_result --result retest --se estimate --sp estimate \\
      --covariates age --interval profile --json
"""
_HEADINGS = {
    "term_tests": "Tests of each term, after all others but its own interactions",
    "nested_test": "Test against the smaller model",
}


def _choice(name: str, *choices: str, help: str) -> Command:
    kind = click.Choice(choices, case_sensitive=False)
    return click.option(name, type=kind, default=choices[0], show_default=True, help=help)


@click.command("glm", cls=ReportingCommand, epilog=EXAMPLES)
@layout_options
@click.option(
    "--covariates",
    metavar="COLS",
    multiple=True,
    callback=comma_list,
    help="The columns to use, each as one term.",
)
@click.option(
    "--formula",
    metavar="TEXT",
    help='The terms, as in "age * C(site) + bs(week(date), df=4)"; "1" for none.',
)
@_choice("--link", "logit", "probit", "cloglog", help="The logit gives odds ratios.")
@_choice("--method", "direct", "em", help="Both reach the same estimate.")
@_choice("--interval", "wald", "profile", help="Profile limits suit few positives better.")
@click.option("--level", default=0.95, show_default=True, help="The confidence level.")
@click.option("--ridge", default=0.0, help="A penalty on the squared standardised slopes.")
@_choice("--missing", "error", "drop", help="drop leaves out subgroups with a blank covariate.")
@_choice("--rare", "keep", "merge", help="merge joins levels with fewer than five specimens.")
@_choice("--sandwich", "corrected", "plain", help="plain omits the correction for few clusters.")
@click.option("--test-terms", is_flag=True, help="Add a likelihood-ratio test of each term.")
@click.option("--against", metavar="FORMULA", help="Test the model against one nested in it.")
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Write model.json, predictions.csv and report.html to this folder.",
)
@click.option("--json", "as_json", is_flag=True, help="Print only JSON.")
@run_options
def command(
    source: LayoutSource,
    covariates: tuple[str, ...],
    test_terms: bool,
    against: str | None,
    out: Path | None,
    as_json: bool,
    quick: bool,
    seed: int,
    threads: int | None,
    **settings: Any,
) -> None:
    """Regress each specimen's risk on covariates, with intervals and tests."""
    if bool(covariates) == (settings["formula"] is not None):
        raise click.UsageError("Give either --covariates or --formula; --formula 1 has no terms.")
    if out:
        check_results(out, source.inputs)
    dataset = _load(source, covariates, settings["formula"])
    print_summary(dataset)

    from poolboost.models.regression.estimator import PoolGLM

    model = PoolGLM(**settings)
    if out:
        model.check_saveable(dataset.X, dataset.tests, dataset.name_rows)
    # The summary ends with these notes.
    with nullcontext() if as_json else quietly():
        model.fit(dataset.X, dataset.tests)
    tests = _ratio_tests(model, dataset, test_terms, against)
    if as_json:
        print_json(_as_json(model) | tests)
    else:
        say(f"\n{model.summary()}")
        for kind, table in tests.items():
            say(f"\n{_HEADINGS[kind]}")
            print_table(table)
    if out:
        write_results(model, dataset, out, seed=seed, quick=quick, n_jobs=threads)


def _load(source: LayoutSource, covariates: tuple[str, ...], formula: str | None) -> Dataset:
    if formula is None:
        return source.load(covariates)
    from poolboost.models.regression.formula.parsing import parse

    terms = parse(formula)
    categorical = (*source.layout.categorical, *terms.categorical)
    layout = dataclasses.replace(source.layout, categorical=categorical)
    return dataclasses.replace(source, layout=layout).load(terms.columns)


def _ratio_tests(
    model: PoolGLM, dataset: Dataset, test_terms: bool, against: str | None
) -> dict[str, pd.DataFrame]:
    import pandas as pd

    tables = {}
    if test_terms:
        tables["term_tests"] = model.term_tests(dataset.X, dataset.tests).reset_index()
    if against is not None:
        found = model.lr_test(against, dataset.X, dataset.tests)
        tables["nested_test"] = pd.DataFrame([{"against": against, **found.to_dict()}])
    return tables


def _as_json(model: PoolGLM) -> dict[str, Any]:
    """JSON has no infinity, so ``separated`` says which way each null coefficient goes."""
    from poolboost.models.regression.summary import RATIOS

    table, ratio = model.summary_frame(), RATIOS.get(model.link)
    limits = {name: str(table.at[name, "estimate"]) for name in model.separated_}
    return {
        "coefficients": table["estimate"],
        "std_errors": table["std_error"],
        "log_likelihood": model.log_likelihood_,
        "converged": model.converged_,
        "separated": {name: way.replace("nan", "undetermined") for name, way in limits.items()},
        "p_values": table["p_value"],
        "lower": table["lower"],
        "upper": table["upper"],
        "intervals": table["interval"],
        **({f"{ratio}s": table[ratio]} if ratio else {}),
        **({"degrees_of_freedom": table["df"]} if "df" in table else {}),
        "accuracy": model.accuracy_.to_dict("index"),
        "aic": model.aic_,
        "bic": model.bic_,
        "link": model.link,
        "level": model.level,
        "exact": model.exact_,
        "notes": model.notes_,
    }
