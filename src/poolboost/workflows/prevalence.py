"""The share of specimens that are positive, overall or by group."""

from dataclasses import asdict
from pathlib import Path

import pandas as pd

from poolboost.data.levels import BLANK_LABEL
from poolboost.inference.accuracy import accuracy_table
from poolboost.inference.sites.groupings import site_columns
from poolboost.models.prevalence.estimate import GroupEstimates, PrevalenceMethod
from poolboost.models.prevalence.sorting import may_be_sorted
from poolboost.models.prevalence.table import fit_prevalence
from poolboost.reading.dataset import Dataset
from poolboost.text import as_text, percentage
from poolboost.workflows.job_output import JobOutput, Json, ShownTable, Tables
from poolboost.workflows.pathogens import analyse_each
from poolboost.workflows.settings.job import JobSettings
from poolboost.workflows.sources import read_tests

_SITES_SHOWN = 10


def run(settings: JobSettings) -> JobOutput:
    by, covariates, random, per = settings.by, settings.covariates, settings.random, settings.per
    method = PrevalenceMethod(
        estimator=settings.estimator,
        interval=settings.interval,
        confidence=settings.level,
        one_sided=settings.one_sided,
    )

    def analyse(dataset: Dataset, out: Path | None) -> JobOutput:
        data = dataset.columns
        labels = data.iloc[:, : len(set(by))].copy()
        for name in labels.select_dtypes("float"):  # Week 23, not 23.0.
            labels[name] = labels[name].convert_dtypes()
        if not (covariates or random):
            data = possible_sort_keys(dataset)
        fit = fit_prevalence(
            dataset.tests, labels, dataset.X, list(random), settings.versus, data, method, per
        )
        shared = _shared_tables(fit.found, per)
        yield Tables({"Prevalence": fit.table, **shared}, out, on_page="plotted")
        yield Json(fit.table)
        sides = "one-sided upper limits" if method.one_sided else "intervals"
        unit = "Prevalence" if per == 1 else f"Positives per {per:,} specimens"
        yield from _shown_groups(
            fit.groups, labels.shape[1], f"{unit}, with {percentage(settings.level)} {sides}"
        )
        if fit.corrected:
            overall = pd.DataFrame([asdict(fit.corrected)]).loc[:, :"upper"]
            yield ShownTable(overall, "\nAll specimens, corrected for clusters of unequal risk")
        yield from _shown_shared(
            shared, by_site=any(one.interval == "posterior" for one in fit.found.groups)
        )

    datasets = read_tests(settings, covariates, by=[*dict.fromkeys([*by, *site_columns(random)])])
    return analyse_each(datasets, analyse, settings.out)


def possible_sort_keys(dataset: Dataset) -> pd.DataFrame:
    """The covariates and, if pools may have been sorted, whatever else could be a covariate."""
    return dataset.with_other_columns() if may_be_sorted(dataset.tests) else dataset.X


def _shared_tables(found: GroupEstimates, per: int) -> dict[str, pd.DataFrame]:
    """What was fitted for all the groups together."""
    components = pd.DataFrame([asdict(each) for each in found.components])
    tables = {
        "Accuracy": accuracy_table(found.accuracy).reset_index(names="accuracy"),
        "Effects": components.rename(columns={"name": "effect", "sites": "count"}),
    }
    for name, sites in found.sites.items():
        tables[f"Risk by {name}"] = sites.assign(**per * sites[["risk", "lower", "upper"]])
    return {name: table for name, table in tables.items() if len(table)}


def _shown_groups(table: pd.DataFrame, n_labels: int, title: str) -> JobOutput:
    table = table.copy()
    for name, labels in list(table.items())[:n_labels]:
        # A group's label is shown in full, where the estimates beside it are rounded.
        if labels.dtype.kind == "f" or labels.isna().any():
            table[name] = [BLANK_LABEL if pd.isna(value) else as_text(value) for value in labels]
    yield ShownTable(table.loc[:, :"upper"].assign(method=table["method"]), f"\n{title}")
    if "versus_method" in table:
        compared = pd.concat([table.iloc[:, :n_labels], table.loc[:, "difference":]], axis=1)
        names = [name.rpartition("_")[2] for name in compared.columns[n_labels:]]
        yield ShownTable(
            compared.set_axis([*compared.columns[:n_labels], *names], axis="columns"),
            "\nEach group against the reference",
        )


def _shown_shared(tables: dict[str, pd.DataFrame], *, by_site: bool) -> JobOutput:
    for name, table in tables.items():
        if name == "Accuracy":
            yield ShownTable(table, "\nThe assay")
        elif name == "Effects":
            title = "\nSD of the effects on the log-odds, with a test against an SD of zero"
            yield ShownTable(table.drop(columns="statistic"), title, digits=3)
        elif not by_site:
            highest = table.nlargest(_SITES_SHOWN, "risk")
            title = f"\n{name}, shrunk toward the others"
            if len(highest) < len(table):
                title += f": the highest {len(highest)} of {len(table):,}"
            yield ShownTable(
                highest.drop(columns=["effect", "effect_lower", "effect_upper"]), title
            )
