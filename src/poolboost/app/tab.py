"""One browser tab's files, choices and runs. It outlasts a reload of the page."""

import copy
import re
import secrets
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from poolboost.app import tasks
from poolboost.app.catalogue import EXAMPLES, JOB_CARDS, ROW_KINDS, UNTESTED
from poolboost.app.choices import TabChoices, job_settings
from poolboost.app.fields import FormField
from poolboost.app.processes import Run, Workers
from poolboost.workflows.file_preview import FilePreview
from poolboost.workflows.settings.file import parse_settings
from poolboost.workflows.settings.jobs import JOBS

STEPS = ("file", "rows", "check", "job", "result", "save")
_LONGEST_NAME = 60
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)\b", re.IGNORECASE)


class Tab:
    def __init__(self, private_folder: Path, workers: Workers, choices: TabChoices) -> None:
        self.id = secrets.token_hex(16)
        self.folder = private_folder / self.id
        self.folder.mkdir(0o700)
        self.workers, self.choices = workers, choices
        self.step = STEPS[0]
        self.runs: dict[str, Run] = {}
        self.message = self.complaint = ""
        self.type_names = self.is_example = False
        self.rows_seen = False
        """Until the user has seen or loaded choices of columns, suggestions may replace them."""
        self.known_column = ""
        """A name that shows which row is the header, where the guess is wrong."""
        self.open_pages = 0
        self._pending: set[str] = set()

    def duplicate(self) -> "Tab":
        twin = Tab(self.folder.parent, self.workers, copy.deepcopy(self.choices))
        for name in self.choices.files.values():
            shutil.copyfile(self.folder / name, twin.folder / name)
        twin.is_example, twin.known_column = self.is_example, self.known_column
        twin.rows_seen = self.rows_seen
        twin._look()
        twin.go(self.step)
        return twin

    @property
    def preview(self) -> FilePreview | None:
        return self.runs["file"].value if "file" in self.runs else None

    @property
    def busy(self) -> bool:
        return bool(self._pending)

    @property
    def form_job(self) -> str:
        """The job whose settings the present step shows."""
        return self.choices.job if self.step == "job" and self.choices.job else "check"

    def field(self, name: str) -> FormField:
        """One of the present step's settings."""
        job, choices = self.form_job, self.choices
        value = choices.store(job, name).get(name)
        preview = None if self.type_names else self.preview
        return FormField(JOBS[job].settings[name], value, preview, choices.result_columns())

    def is_suggested(self, field: FormField) -> bool:
        guesses = self.preview.suggestions.get(self.choices.kind or "", {}) if self.preview else {}
        return self.step == "rows" and guesses.get(field.setting.name, ...) == field.value

    def edit(self, values: Mapping[str, list[list[str]]]) -> None:
        """Take in the controls' values."""
        if "known-column" in values:
            self.known_column = values["known-column"][0][0].strip()
        for name, rows in values.items():
            if name in job_settings(self.form_job):
                self.choices.set(self.form_job, name, self.field(name).value_from(rows))

    def act(self, action: str, argument: str) -> None:
        choices = self.choices
        if action != "redraw":
            self.message = self.complaint = ""
        if action == "go" and argument in STEPS:
            self.go(argument)
        elif action == "redraw":
            self.go(self.step)
        elif action == "example" and argument in EXAMPLES:
            self._start("example", argument, tasks.write_example, argument)
        elif action == "kind" and argument in ROW_KINDS:
            self._choose_kind(argument)
        elif action == "type-names":
            self.type_names = not self.type_names
        elif action == "job" and argument in JOB_CARDS:
            choices.job, self.step = argument, "job"
            if argument == "next" and (used := choices.store("assign", "protocol").get("protocol")):
                choices.store("next", "protocol").setdefault("protocol", used)
        elif action == "run":
            self._run()
        elif action == "cancel" and self.step in self.runs:
            self.runs[self.step].cancel()
        elif action == "answer" and argument.isdecimal():
            self._answer(int(argument))
        elif action == "use-model" and (self.folder / tasks.RESULTS / "model.json").is_file():
            copied = shutil.copy(self.folder / tasks.RESULTS / "model.json", self.scratch_file())
            choices.job, self.step = "predict", "job"
            self.receive("model", "model.json", Path(copied))
        self._look()

    def go(self, step: str) -> None:
        self.step = step
        self.rows_seen |= step == "rows" and self.preview is not None
        if step == "check" and self.choices.has_tests:
            self._start_job("check", "check", again=False)

    def scratch_file(self) -> Path:
        return self.folder / f".{secrets.token_hex(8)}"

    def receive(self, role: str, file_name: str, upload: Path) -> None:
        """Keep an upload under a harmless form of its name."""
        if role == "data" and self.is_example:  # Its accuracy must not become the user's default.
            self._start_afresh()
        files = self.choices.files
        replaced = files.pop(role, None)
        if replaced:
            (self.folder / replaced).unlink(missing_ok=True)
        name = re.sub(r"[^\w .()-]", "_", re.split(r"[/\\]", file_name)[-1])
        name = name[-_LONGEST_NAME:].strip(" .-") or role
        while name.casefold() in {tasks.RESULTS.name, *map(str.casefold, files.values())}:
            name = f"{role}-{name}"
        files[role] = f"{role}-{name}" if _WINDOWS_DEVICE.match(name) else name
        upload.replace(self.folder / files[role])
        self._forget("check")
        if replaced and "result" in self.runs:
            self.runs["result"].outdated = True
        if role == "data" and replaced:  # What was true of that file need not be true of this.
            self.choices.reading.pop("accept", None)
            self.rows_seen &= self.choices.kind != UNTESTED  # The results may have come in.
        if role in ("data", *tasks.OTHER_TABLES):
            self._forget("file")
            self._look()
        if self.step != "file" and role != "join":
            self.choices.set(self.form_job, role, True)

    def load_settings(self, content: bytes, file_name: str) -> None:
        self.choices.load(*parse_settings(content, file_name))
        self.is_example, self.rows_seen = False, bool(self.choices.reading)
        self.message = f"The choices in {file_name} are filled in."

    def follow_up(self) -> set[str]:
        """Follow up the runs that have ended, and name them."""
        ended = {name for name in self._pending if self.runs[name].done}
        self._pending -= ended
        if "example" in ended and self.runs["example"].value:
            self._take_example(*self.runs["example"].value)
        if "file" in ended and "file" in self.runs and self.runs["file"].done:
            self._take_preview(self.runs["file"])
        return ended

    def _take_example(self, job: str, settings: dict[str, Any]) -> None:
        declared = JOBS[job].settings
        self._start_afresh()
        self.is_example = self.rows_seen = True
        self.choices.load({}, {job: settings})
        self.choices.files = {k: v for k, v in settings.items() if declared[k].is_input}
        self.message = "This example is simulated. Its choices are filled in for you."
        self._look()

    def _start_afresh(self) -> None:
        self.choices = TabChoices()
        self.is_example, self.rows_seen, self.known_column = False, False, ""
        self._forget("file", "check", "result")

    def _take_preview(self, run: Run) -> None:
        sheets, reading = run.shown, self.choices.reading
        if reading.get("sheet") not in sheets and (len(sheets) > 1 or "sheet" in reading):
            self.choices.set("check", "sheet", sheets[0] if len(sheets) > 1 else None)
            self._look()
        elif self.preview and not self.rows_seen:
            self.choices.kind, self.rows_seen = None, self.step != "file"
            self._choose_kind(next(iter(self.preview.suggestions)))

    def _choose_kind(self, kind: str) -> None:
        suggested = self.preview.suggestions.get(kind, {}) if self.preview else {}
        self.choices.choose_kind(kind, suggested)

    def _look(self) -> None:
        """Preview the file, unless that was done with the same sheet and encoding."""
        if "data" in self.choices.files:
            settings = {k: v for k, v in self.choices.reading.items() if k in tasks.OPENING}
            roles = self.choices.files.keys() & {"data", *tasks.OTHER_TABLES}
            settings["named"] = self.known_column
            settings |= {role: self.choices.files[role] for role in roles}
            if "file" not in self.runs or self.runs["file"].request != settings:
                self._start("file", settings, tasks.look_at, settings)

    def _run(self) -> None:
        if job := self.choices.job:
            self.step = "job" if self.choices.missing_files(job) else "result"
            if self.step == "result":
                self._start_job("result", job, again=True)
            else:
                self.complaint = "A file is still missing. It is marked below, or in step 2."

    def _answer(self, number: int) -> None:
        run = self.runs.get(self.step)
        if run and run.problem and number < len(run.problem.answers):
            job = run.request[0]
            self.choices.apply_answer(job, run.problem.answers[number].settings)
            self._start_job(self.step, job, again=True)

    def _start_job(self, step: str, job: str, *, again: bool) -> None:
        request = (job, self.choices.settings(job))
        run = self.runs.get(step)
        if again or run is None or run.cancelled or run.request != request:
            self._start(step, request, tasks.run_job, *request)

    def _start(self, name: str, request: Any, task: Any, *arguments: Any) -> None:
        self._forget(name)
        self.runs[name] = self.workers.start(request, self.folder, task, *arguments)
        self._pending.add(name)

    def _forget(self, *names: str) -> None:
        for name in self.runs.keys() & set(names):
            self.runs.pop(name).cancel()
            self._pending.discard(name)
