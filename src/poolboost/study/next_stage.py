"""`next_tests`: what a lab should test now, and whom it can report."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from poolboost.arrays import Bools, Floats
from poolboost.data.cells.kinds import typed
from poolboost.data.frames import aligned, index_of
from poolboost.data.validation import probabilities
from poolboost.errors import InputError
from poolboost.feedback import warn
from poolboost.reading.layout import NOT_FOR_BENCH_SHEETS, PLACEHOLDER, Layout
from poolboost.study.accuracy import Assay
from poolboost.study.arrangement import UNKNOWN, Arrangement, LayerResults
from poolboost.study.bench_sheet import BenchSheet
from poolboost.study.calls import CALLS, Decision, decide
from poolboost.study.notation import as_protocol
from poolboost.study.protocols import Protocol
from poolboost.study.risks import model_for_each, predicted_risks, stated_risks
from poolboost.study.sheet_update import updated_sheet
from poolboost.study.simulation import recorded_tests
from poolboost.study.worklist import due_tests, plate_wells, specimen_ids
from poolboost.text import chance_text, counted, listed

_WORTH_LISTING = 0.05


@dataclass(frozen=True)
class NextTests:
    """Where a sheet stands.

    Attributes
    ----------
    tests : DataFrame
        What to run now, in bench order: each ``test``, its ``stage``, its ``members``, their plate
        ``positions`` in an array, the pool that it ``follows``, whether it is a ``repeat``, and its
        ``result_column``.
    calls : DataFrame
        Each specimen's ``id``, ``call`` and ``reason``, for each ``pathogen`` if there are
        several. Given risks, ``posterior`` is its chance of being positive.
    sheet : DataFrame
        The sheet as it was given, with the calls and the next tests beside it.
    counts : dict
        The ``specimens``, and the tests ``done``, ``awaited``, ``to_run`` and ``saved`` so far.
    protocol : Protocol
    pathogens : list of str
    """

    tests: pd.DataFrame
    calls: pd.DataFrame
    sheet: pd.DataFrame
    counts: dict[str, int]
    protocol: Protocol
    pathogens: list[str]
    _wells: pd.DataFrame

    @property
    def status(self) -> str:
        """What to do, in a sentence."""
        if len(self.tests):
            return f"Run {counted(len(self.tests), 'test')} now."
        if self.counts["awaited"]:
            return f"Nothing to run now: {counted(self.counts['awaited'], 'result')} awaited."
        review = self.calls.loc[self.calls["call"] == "review", "id"].nunique()
        return "Testing is complete" + (
            f", with {counted(review, 'specimen')} to review." if review else "."
        )

    def facts(self) -> list[tuple[str, str]]:
        """The day in figures, as labels and texts."""
        counts, saved = self.counts, self.counts["saved"]
        tests = (
            f"{counts['done']:,} done, {counts['awaited']:,} awaited, {counts['to_run']:,} to run"
        )
        saving = f"{saved:,} of {counts['specimens']:,} ({saved / counts['specimens']:.0%})"
        saving = saving if saved >= 0 else f"none: {-saved:,} more than testing each alone"
        so_far = " so far" if counts["awaited"] or counts["to_run"] else ""
        facts = [
            ("Protocol", str(self.protocol)),
            ("Tests", tests),
            ("Tests saved", saving + so_far),
        ]
        for name in self.pathogens or [""]:
            calls = self.calls[self.calls["pathogen"] == name] if name else self.calls
            tally = (f"{(calls['call'] == call).sum():,} {call}" for call in CALLS)
            facts.append((f"Calls for {name}" if name else "Calls", ", ".join(tally)))
        return facts

    def worklist(self) -> pd.DataFrame:
        """The tests as text for the bench."""
        tests = self.tests
        shown = pd.DataFrame(
            {"test": tests["test"] + tests["repeat"].map({True: " (repeat)", False: ""})}
        )
        shown["specimens"] = [", ".join(map(str, ids)) for ids in tests["members"]]
        if len(self._wells):
            shown["plate-well"] = [
                " to ".join(dict.fromkeys(at[:1] + at[-1:])) for at in tests["positions"]
            ]
        elif tests["follows"].any():
            shown["from"] = tests["follows"]
        return shown.assign(**{"write result in": tests["result_column"]})

    def calls_to_read(self, *, everyone: bool) -> pd.DataFrame:
        """Positives, those for review and any others with a fair chance, in that order."""
        calls = self.calls
        if not everyone:
            likely = calls.get("posterior", 0) >= _WORTH_LISTING
            calls = calls[calls["call"].isin(["positive", "review"]) | likely]
        chance = calls["posterior"].round(6) if "posterior" in calls else np.zeros(len(calls))
        calls = calls.iloc[np.lexsort((-chance, calls["call"].map(CALLS.index)))]
        if "posterior" not in calls:
            return calls
        shown = {
            "chance positive": calls["posterior"].map(
                partial(chance_text, decimals=1), na_action="ignore"
            )
        }
        return calls.drop(columns="posterior").assign(**shown)

    def plate_maps(self) -> dict[str, pd.DataFrame]:
        """The ids on each array that has a test to run, with ● before those to test alone."""
        due = {member for members in self.tests["members"] for member in members}
        alone = {
            ids[0]
            for ids in self.tests.loc[self.tests["stage"] > self.protocol.pooled_stages, "members"]
        }
        maps = {}
        for plate, wells in self._wells.groupby("plate", sort=False):
            if due.intersection(wells["id"]):
                shown = wells.assign(id=[f"{'● ' * (one in alone)}{one}" for one in wells["id"]])
                grid = shown.pivot_table("id", "row", "column", "first", sort=False)
                maps[str(plate)] = grid.rename_axis(index="")
        return maps

    def __str__(self) -> str:
        return "\n".join([*(f"{label}: {text}" for label, text in self.facts()), self.status])


def next_tests(
    source: Any, protocol: Protocol | str, *, risk: Any = None, model: Any = None, **settings: Any
) -> NextTests:
    """Read a sheet as far as it is filled in, and say what to test now and whom to report.

    A blank, invalid or inconclusive test is to be run; one marked ``pending`` is not. A call is
    ``positive``, ``negative``, ``pending``, or ``review`` where results contradict each other.

    Parameters
    ----------
    source : path or DataFrame
        A row for each specimen, with its pools and any results.
    protocol : Protocol or str
    risk : float, column name or array, optional
        The chance of being positive before testing. It adds the chance given the results, which
        needs ``sensitivity`` and ``specificity``, and never changes a call.
    model : fitted model, or a dict of them by pathogen, optional
        In place of ``risk``.
    **settings
        Those of :func:`poolboost.read`, such as ``id``, ``pathogen`` and ``ct_below``. ``pools``
        and ``result`` are needed only for columns that :func:`poolboost.assign` did not name.

    Returns
    -------
    NextTests

    Examples
    --------
    >>> import pandas as pd, poolboost as pb
    >>> sheet = pd.DataFrame({"id": list("abcd"), "pool": [1, 1, 2, 2],
    ...                       "pool_result": ["neg", "neg", "pos", "pos"]})
    >>> day = pb.next_tests(sheet, "dorfman:2", id="id")
    >>> day.tests["members"].tolist(), day.calls["call"].tolist()
    ([['c'], ['d']], ['negative', 'negative', 'pending', 'pending'])
    """
    layout = Layout().with_settings(**settings)
    if unused := [f"`{name}=`" for name in NOT_FOR_BENCH_SHEETS if getattr(layout, name)]:
        raise InputError(f"The sheet has a row for each specimen. Leave out {listed(unused)}.")
    if risk is not None and model is not None:
        raise InputError("Give `risk=` or `model=`, not both.")
    has_risk = risk is not None or model is not None
    stated = layout.sensitivity, layout.specificity
    if has_risk and not all(stated):
        raise InputError("The chance of being positive needs `sensitivity=` and `specificity=`.")
    if not has_risk and (any(stated) or layout.dilution):
        warn("The assay's accuracy has no effect here without `risk=` or `model=`.")
    sheet = BenchSheet(source, as_protocol(protocol), layout)
    recorded = sheet.recorded()
    decision = decide(sheet.protocol, recorded, sheet.block)
    ids, wells = specimen_ids(sheet), plate_wells(sheet)
    tests, next_test = due_tests(sheet, recorded, decision, ids, wells)

    one_for_all = risk is not None and not (isinstance(risk, str) and PLACEHOLDER in risk)
    if one_for_all and len(sheet.pathogens) > 1 and not sheet.is_long:
        warn("Every pathogen is given the same risk. For a column each, write `risk='risk_{}'`.")
    each = []
    for index, name in enumerate(sheet.pathogens or [""]):
        reasons = decision.reasons[index]
        columns = {"id": ids, **({"pathogen": name} if name else {})}
        columns |= {"call": [one.call for one in reasons], "reason": list(map(str, reasons))}
        each.append(pd.DataFrame(columns))
        if has_risk:
            prior = _prior(sheet, index, aligned(risk, index_of(source), "risk"), model)
            doubted = (each[-1]["call"] == "review").to_numpy()
            each[-1]["posterior"] = _posterior(sheet, decision, index, prior, doubted)
    calls = pd.concat(each, ignore_index=True)
    counts = {
        "specimens": len(ids),
        "done": sum(int(_tests_done(sheet, one).any(axis=0).sum()) for one in decision.outcomes),
        "awaited": sum(int(awaited.sum()) for awaited in decision.awaited),
        "to_run": len(tests),
    }
    spent = counts["done"] + counts["awaited"] + len(tests) + int(tests["repeat"].sum())
    counts["saved"] = len(ids) - spent
    updated = updated_sheet(sheet, decision, calls, next_test)
    if isinstance(source, pd.DataFrame) and len(source) == len(updated):
        updated = updated.iloc[:, ~updated.columns.isin(set(source.index.names) - set(source))]
        updated.index = source.index
    by_specimen = calls.iloc[np.arange(len(calls)).reshape(len(each), -1).T.ravel()]
    calls, wells = by_specimen.reset_index(drop=True), wells.assign(id=ids[wells.index])
    return NextTests(tests, calls, updated, counts, sheet.protocol, sheet.pathogens, wells)


def _tests_done(sheet: BenchSheet, outcome: LayerResults) -> Bools:
    """Negatives within a negative pool were as a rule copied from it, and are no tests."""
    copied = outcome.cleared & (outcome.results == 0) & (sheet.layout.cleared != "tested")
    return np.asarray((outcome.results != UNKNOWN) & ~copied)


def _prior(sheet: BenchSheet, index: int, risk: Any, model: Any) -> Floats:
    """Each specimen's risk of one pathogen before testing."""
    table, pathogens = sheet.table, sheet.pathogens or [""]
    if model is not None:
        model = model_for_each(pathogens, model)[index]
        columns = {name: typed(table, name, kind) for name, kind in model.covariate_kinds_.items()}
        return predicted_risks(table, model, pd.DataFrame(columns, range(len(table))))
    if isinstance(risk, str):
        risk = risk.replace(PLACEHOLDER, pathogens[index])
        own, risks = sheet.datasets[index].table if sheet.is_long else table, np.empty(len(table))
        risks[sheet.specimens_of(own)] = stated_risks(own, risk)
        return risks
    return probabilities(risk, "The risk", len(sheet.whole))[table.positions]


def _posterior(
    sheet: BenchSheet, decision: Decision, index: int, risk: Floats, doubted: Bools
) -> Floats:
    """With a perfect assay, contradictory results have no chance to give, and get none."""
    layout = sheet.datasets[index].layout
    assay = Assay(sheet.protocol, layout.sensitivity, layout.specificity, layout.dilution)
    in_order = Arrangement.of_sizes(np.arange(len(risk)), np.ones(len(risk), np.int64))

    def given(usable: Bools) -> Floats:
        outcomes = [
            replace(
                one,
                due=_tests_done(sheet, one)[index] & one.layer.any(usable),
                results=one.results[[index]],
            )
            for one in decision.outcomes
        ]
        any_run = any(one.due.any() for one in outcomes)
        found = recorded_tests(outcomes, in_order, assay).posterior(risk) if any_run else risk
        return np.where(usable, found, np.nan)

    try:
        return given(np.ones(len(risk), np.bool_))
    except InputError:
        return given(np.bincount(sheet.block, doubted)[sheet.block] == 0)
