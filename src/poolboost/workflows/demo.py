"""Simulated files to try the product on, each with the settings that analyse it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from poolboost.likelihood.links import LOGIT
from poolboost.study.examples import clinic, clinic_log_odds
from poolboost.study.protocols import Dorfman
from poolboost.study.simulation import screen
from poolboost.surveillance.example import mosquito_programme
from poolboost.workflows.job_output import Files, JobOutput, Paragraph, PlannedFiles
from poolboost.workflows.model_results import REPORT, RESULT_FILES
from poolboost.workflows.settings.analysis_jobs import REPORT_SETTINGS
from poolboost.workflows.settings.job import JobSettings
from poolboost.workflows.settings.jobs import JOBS

PATIENTS = 8000
POOL_SIZE, SENSITIVITY, SPECIFICITY = 4, 0.95, 0.98
_FIRST_RUN = "The first run after installing also compiles the numerical code, once.\n"


@dataclass(frozen=True)
class Example:
    """``tables`` takes a seed and gives the files by name; ``settings`` are as in a settings file.

    A setting whose value is the name of one of the files refers to that file.
    """

    description: str
    tables: Callable[[int], Mapping[str, pd.DataFrame]]
    job: str
    settings: Mapping[str, Any]
    results: Callable[[], tuple[str, ...]]

    def files_in(
        self, folder: Path, seed: int = 0
    ) -> tuple[dict[Path, pd.DataFrame], dict[str, Any]]:
        """The files to write, and the settings with their paths."""
        tables = self.tables(seed)
        paths = {name: str(folder / name) for name in tables}
        named = {k: paths[v] for k, v in self.settings.items() if isinstance(v, str) and v in paths}
        return {folder / name: table for name, table in tables.items()}, {**self.settings, **named}


def run(settings: JobSettings) -> JobOutput:
    example, out = EXAMPLES[settings.example], settings.out
    files, given = example.files_in(out, settings.random_state)
    job, given["out"] = JOBS[example.job], str(out)
    for name in (one.name for one in REPORT_SETTINGS):
        if name not in job.settings:
            settings.note_unused("the weekly report is always quick, and takes one core", name)
        elif name in settings.given:
            given[name] = settings.given[name]
    yield PlannedFiles([*files, *(out / name for name in example.results())])
    yield Files(files)
    yield Paragraph(f"Simulated {example.description}.", secondary=True)
    yield Paragraph(f"Now running:\n\n  {job.command_line(given)}\n", secondary=True)
    yield Paragraph(_FIRST_RUN, secondary=True)
    yield from JobSettings(job, given).output()
    yield Paragraph(f"\nOpen {(out / REPORT).resolve().as_uri()}")


def _clinic(seed: int) -> dict[str, pd.DataFrame]:
    rng = np.random.default_rng(seed)
    patients = clinic(PATIENTS, rng)[0].round().astype(int)
    screening = screen(
        LOGIT.risk(clinic_log_odds(patients)),
        Dorfman(POOL_SIZE),
        sensitivity=SENSITIVITY,
        specificity=SPECIFICITY,
        grouping="arrival",
        random_state=rng,
    )
    results = screening.table().rename(columns={"result": "retest"})
    for name in ("pool_result", "retest"):
        results[name] = results[name].map({0: "negative", 1: "positive"})
    for name in ("multiple_partners", "contact", "symptoms"):
        patients[name] = np.where(patients[name], "yes", "no")
    patients["race"] = np.where(patients["race"], "B", "A")
    ids = pd.DataFrame({"patient": [f"P{number + 1:04}" for number in range(PATIENTS)]})
    return {"simulated-lab.csv": pd.concat([ids, patients, results], axis="columns")}


def _mosquitoes(seed: int) -> dict[str, pd.DataFrame]:
    programme = mosquito_programme(np.random.default_rng(seed), last_week=13)
    return {"pools.csv": programme.pools, "collections.csv": programme.collections}


def _weekly_files() -> tuple[str, ...]:
    from poolboost.report.weekly_page import WEEKLY_FILES  # It loads matplotlib.

    return WEEKLY_FILES


EXAMPLES = {
    "clinic": Example(
        f"{PATIENTS:,} patients in pools of {POOL_SIZE}",
        _clinic,
        "fit",
        {
            "data": "simulated-lab.csv",
            "id": "patient",
            "pool": [["pool", "pool_result"]],
            "result": ["retest"],
            "se": SENSITIVITY,
            "sp": SPECIFICITY,
            "covariates": ["age", "race", "multiple_partners", "contact", "symptoms"],
        },
        lambda: RESULT_FILES,
    ),
    "mosquitoes": Example(
        "four seasons of a mosquito programme with 32 traps",
        _mosquitoes,
        "monitor",
        {
            "data": "pools.csv",
            "size": "count",
            "result": ["result"],
            "se": 1,
            "sp": 1,
            "date": "date",
            "by": ["zone"],
            "species": "species",
            "site": "trap",
            "coordinates": ["latitude", "longitude"],
            "collections": "collections.csv",
            "catch": "caught",
            "threshold": 0.5,
        },
        _weekly_files,
    ),
}
