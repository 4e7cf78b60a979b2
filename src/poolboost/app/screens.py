"""A tab's present step as HTML. The templates escape all text."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import jinja2

from poolboost.app import catalogue
from poolboost.app.catalogue import JOB_CARDS, ROW_KINDS, UNTESTED
from poolboost.app.choices import job_settings, reading_settings
from poolboost.app.fields import FormField
from poolboost.app.tab import STEPS, Tab
from poolboost.app.tasks import OPENING
from poolboost.printing import inert
from poolboost.text import as_text, counted, respell_settings, settings_in
from poolboost.text import setting as setting_text
from poolboost.workflows.settings.jobs import JOBS, option_name

_OPTION = re.compile(r"('?)--([a-z][a-z-]*)\1")
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
_TEMPLATES.globals.update(
    catalogue=catalogue, jobs=JOBS, steps=STEPS, setting=setting_text, counted=counted
)


def screen(tab: Tab, version: int) -> str:
    fields = {group: _fields(tab, names) for group, names in _groups(tab).items()}
    values = {"choices": tab.choices, "run": tab.runs.get(tab.step), "version": version}
    template = _TEMPLATES.get_template(f"{tab.step}.html")
    return template.render(tab=tab, worded=partial(_worded, tab), **values, **fields)


def status(tab: Tab) -> str:
    """The part of the page that changes while work goes on."""
    return _TEMPLATES.get_template("status.html").render(tab=tab, run=tab.runs.get(tab.step))


def _groups(tab: Tab) -> dict[str, Iterable[str]]:
    """The step's settings, in groups. ``more`` has every one that no other group shows."""
    choices, run = tab.choices, tab.runs.get(tab.step)
    groups: dict[str, Iterable[str]] = {}
    if tab.step == "file":
        return {"more": ["encoding"]}
    if tab.step == "check" and run and run.problem and not run.problem.answers:
        # What an error asks for can be given beside it, short of another layout or file.
        declared = reading_settings()
        named = [option_name(keyword) for keyword in settings_in(run.problem.text)]
        named = [name for name in named if name in declared and name not in catalogue.LAYOUT]
        return {"main": [name for name in named if not declared[name].is_input]}
    if tab.step == "rows" and choices.kind:
        groups["main"] = ROW_KINDS[choices.kind].labels
        if choices.kind != UNTESTED:
            groups |= {"accuracy": catalogue.ACCURACY, "common": catalogue.COMMON_READING}
        names = [*reading_settings("rows" if choices.kind == UNTESTED else "tests")]
        hidden = [*OPENING, *(name for name in catalogue.LAYOUT if name not in choices.reading)]
        hidden += ["tests", "tests-sheet"] * (choices.kind == catalogue.LISTING)
    elif tab.step == "job" and choices.job:
        card = JOB_CARDS[choices.job]
        groups["main"], names = card.labels, [*job_settings(choices.job)]
        hidden = [*reading_settings(card.needs), *JOBS[choices.job].unused]
        hidden += ["data"] * (card.needs != "nothing")
    else:
        return {}
    hidden += [name for group in groups.values() for name in group]
    return groups | {"more": [name for name in names if name not in hidden]}


def _fields(tab: Tab, names: Iterable[str]) -> list[FormField]:
    choices, fields = tab.choices, []
    required = choices.missing_files(tab.form_job)
    if tab.step == "job":
        required += JOB_CARDS[tab.form_job].required
    elif choices.kind and choices.kind != catalogue.LISTING and "tests" not in choices.reading:
        required += [*ROW_KINDS[choices.kind].required, *catalogue.ACCURACY]
    for field in map(tab.field, names):
        setting = field.setting
        label, hint = _label_and_hint(tab, setting.name)
        usual = f" By default: {setting.by_default}." if setting.by_default else ""
        hint = hint or _without_options(tab, setting.help + usual)
        needed = setting.required or setting.name in required
        fields.append(replace(field, label=label, hint=hint, required=needed))
    return fields


def _label_and_hint(tab: Tab, name: str) -> tuple[str, str]:
    labels = {**catalogue.OTHER_LABELS, **catalogue.COMMON_READING}
    kind, job = ROW_KINDS.get(tab.choices.kind or ""), JOB_CARDS.get(tab.choices.job or "")
    labels |= kind.labels if kind else {}
    if tab.step in ("rows", "check"):
        labels |= catalogue.ACCURACY
    elif job:
        labels |= {**job.more_labels, **job.labels}
    return labels.get(name, (name.replace("-", " ").capitalize(), ""))


def _label(tab: Tab, name: str) -> str:
    return f"“{_label_and_hint(tab, name)[0]}”"


def _without_options(tab: Tab, text: str) -> str:
    known = {*JOBS[tab.choices.job or "check"].settings, *reading_settings()}
    text = _OPTION.sub(lambda found: _label(tab, found[2]) if found[2] in known else found[0], text)
    return re.sub(r"\bDATA\b(?!\.\w|')", "the file", text)


def _worded(tab: Tab, message: str) -> str:
    """A message with the page's labels in place of Python's keywords."""

    def shown(value: Any) -> str:
        if isinstance(value, Mapping):
            return ", ".join(f"{key}={shown(each)}" for key, each in value.items())
        return ", ".join(map(shown, value)) if isinstance(value, list | tuple) else as_text(value)

    def spell(keyword: str, value: Any) -> str:
        label = _label(tab, option_name(keyword))
        return label if value is ... or value is True else f"{label} set to {shown(value)}"

    return inert(_without_options(tab, respell_settings(message, spell))).strip()
