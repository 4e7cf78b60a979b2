"""What the user has chosen in one tab, and the settings that it comes to for each job."""

import copy
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any

from poolboost.app.catalogue import JOB_CARDS, LAYOUT, LISTING, UNTESTED
from poolboost.app.tasks import RESULTS
from poolboost.data.cells.options import ADDED_TO
from poolboost.errors import InputError
from poolboost.workflows.settings import kinds, shared
from poolboost.workflows.settings.file import settings_text
from poolboost.workflows.settings.jobs import JOBS, option_name
from poolboost.workflows.settings.setting import Setting, as_list

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")


def job_settings(job: str) -> dict[str, Setting]:
    """Those that the user chooses. The page itself names the outputs."""
    return {
        name: one
        for name, one in JOBS[job].settings.items()
        if not one.terminal_only and one.kind not in (kinds.OUTPUT_FILE, kinds.OUTPUT_FOLDER)
    }


def reading_settings(needs: str = "tests") -> dict[str, Setting]:
    """Those that describe a file with tests, or any file, whatever the job."""
    group = shared.READING if needs == "tests" else shared.TABLE
    return {one.name: one for one in group if one.name != "keep"}


@dataclass
class TabChoices:
    """Settings that name a file hold no path, only whether to use the upload of that name."""

    files: dict[str, str] = field(default_factory=dict)
    reading: dict[str, Any] = field(default_factory=dict)
    kind: str | None = None
    other_kinds: dict[str, dict[str, Any]] = field(default_factory=dict)
    job: str | None = None
    by_job: dict[str, dict[str, Any]] = field(default_factory=dict)

    @property
    def has_tests(self) -> bool:
        return "data" in self.files and self.kind != UNTESTED

    @property
    def sheet_ending(self) -> str:
        """A workbook's user gets a workbook, since Excel drops leading zeros when it opens CSV."""
        is_workbook = self.files.get("data", "").lower().endswith(_WORKBOOKS)
        return ".xlsx" if is_workbook else ".csv"

    def lacking_for(self, job: str) -> str:
        """What the job needs and the tab does not have, if anything."""
        needs = JOB_CARDS[job].needs
        if needs != "nothing" and "data" not in self.files:
            return "a file"
        of_pools = self.kind == LISTING or self.reading.keys() & {"size", "n-pools"}
        if job in ("next", "assign") and of_pools:
            return "a row for each specimen"
        return "a file with results" if needs == "tests" and not self.has_tests else ""

    def store(self, job: str, name: str) -> dict[str, Any]:
        """Where a job's setting is kept: with the file's, or with the job's own."""
        if name in reading_settings(JOB_CARDS[job].needs if job in JOB_CARDS else "tests"):
            return self.reading
        return self.by_job.setdefault(job, {})

    def set(self, job: str, name: str, value: Any) -> None:
        store = self.store(job, name)
        if value:
            store[name] = value
        else:
            store.pop(name, None)

    def choose_kind(self, kind: str, suggested: Mapping[str, Any]) -> None:
        """Each kind of row remembers its own columns."""
        layout = {name: self.reading.pop(name) for name in LAYOUT if name in self.reading}
        if self.kind:
            self.other_kinds[self.kind] = layout
        self.reading |= self.other_kinds.get(kind, copy.deepcopy(dict(suggested)))
        self.kind = kind

    def apply_answer(self, job: str, changes: Mapping[str, Any]) -> None:
        for keyword, value in changes.items():
            name = option_name(keyword)
            tidied = None if value is None else JOBS[job].settings[name].from_python(value)
            if keyword in (*ADDED_TO, "where") and tidied:
                tidied = [*as_list(self.reading.get(name, [])), *as_list(tidied)]
            self.set(job, name, tidied)
        if self.kind != LISTING:
            self._infer_kind()

    def settings(self, job: str) -> dict[str, Any]:
        """Everything that the job is run with."""
        card = JOB_CARDS.get(job)
        has_file = card is None or card.needs != "nothing" or "data" in self.store(job, "data")
        settings: dict[str, Any] = {}
        for name, setting in job_settings(job).items():
            store = self.store(job, name)
            if store is self.reading and not has_file:
                continue
            value = store.get(name, has_file and name == "data")
            if setting.is_input and (value or setting.required) and name in self.files:
                path = self.files[name]
                settings[name] = [[path, value]] if setting.kind is kinds.JOINS else path
            elif value and not setting.is_input:
                settings[name] = copy.deepcopy(value)
        if self.kind == LISTING and "data" in settings and self.store(job, "tests") is self.reading:
            settings["tests"] = settings.pop("data")
        if job == "next":  # Calls need no clusters, and only chances need the accuracy.
            accuracy = () if settings.keys() & {"risk", "model"} else ("se", "sp", "dilution")
            settings = {k: v for k, v in settings.items() if k not in ("cluster", *accuracy)}
        outputs = card.outputs if card else {}
        for name, file in outputs.items():
            settings[name] = (RESULTS / file.format(self.sheet_ending)).as_posix()
        return settings

    def result_columns(self) -> list[str]:
        pooled = [result for _, result in self.reading.get("pool", [])]
        return [*pooled, *as_list(self.reading.get("result", []))]

    def missing_files(self, job: str) -> list[str]:
        """Settings that call for a file which has not been uploaded."""
        return [
            name
            for name, setting in job_settings(job).items()
            if setting.is_input and name not in self.files
            if setting.required or self.store(job, name).get(name)
        ]

    def as_file(self) -> str:
        job = self.job or "check"
        settings = self.settings(job)
        names = [k for k in settings if k == "data" or self.store(job, k) is self.reading]
        top = {name: settings[name] for name in names}
        return settings_text(top, job, {k: v for k, v in settings.items() if k not in top})

    def load(self, top: Mapping[str, Any], sections: Mapping[str, Mapping[str, Any]]) -> None:
        """Take these settings in place of the present ones, or raise and change nothing."""
        loaded = TabChoices()
        chosen = next((job for job in sections if job in JOB_CARDS), None)
        reading = reading_settings()
        for name in reading.keys() & top.keys():
            loaded.set("check", name, _without_path(reading[name], top[name]))
        for job in JOB_CARDS:
            declared, own = job_settings(job), sections.get(job, {})
            # Another job may mean something else by a name at the top of the file.
            meant = {k: v for k, v in top.items() if job == chosen or k not in (*reading, "data")}
            for name, value in {**meant, **own}.items():
                if name in declared:
                    with nullcontext() if job == chosen else suppress(InputError):
                        loaded.set(job, name, _without_path(declared[name], value))
        if loaded.reading or chosen is None:
            self.reading = loaded.reading
            self._infer_kind()
            if "data" not in top and self.reading.pop("tests", False):
                self.kind = LISTING
        self.by_job |= {job: own for job, own in loaded.by_job.items() if own or job == chosen}
        self.job = chosen or self.job

    def _infer_kind(self) -> None:
        signs = {"n-pools": "summary", "pool": "person", "result": "tube", "tests": "tube"}
        self.kind = next((signs[name] for name in signs if name in self.reading), UNTESTED)


def _without_path(setting: Setting, value: Any) -> Any:
    tidied = setting.tidied(value)
    if not setting.is_input:
        return tidied
    if setting.kind is kinds.JOINS and len(tidied) > 1:
        raise InputError(f"The page takes one {setting.name} file. For more, use the command.")
    return tidied[0][1] if setting.kind is kinds.JOINS and tidied else bool(tidied)
