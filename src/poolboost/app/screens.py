"""A tab's present step as HTML. The templates escape all text."""

import re
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

import jinja2

from poolboost.app import catalogue
from poolboost.app.catalogue import JOB_CARDS, ROW_KINDS, UNTESTED, Labels
from poolboost.app.choices import NEVER_CHOSEN
from poolboost.app.fields import FormField, control_for, options_for, rows_of
from poolboost.app.tab import STEPS, Tab
from poolboost.app.tasks import OPENING
from poolboost.printing import inert
from poolboost.text import as_text, counted, respell_settings
from poolboost.text import setting as setting_text
from poolboost.workflows.settings import option_name

_OPTION = re.compile(r"('?)--([a-z][a-z-]*)\1")
_DEFAULT = re.compile(r"\[default: (.*?)\]")
_STEP_NAMES = ("File", "Rows", "Check", "Job", "Result", "Save")


def screen(tab: Tab, version: int) -> str:
    choices = tab.choices
    return _render(
        f"{tab.step}.html",
        tab,
        version=version,
        steps=dict(zip(STEPS, _STEP_NAMES, strict=True)),
        choices=choices,
        cards={name: card for name, card in JOB_CARDS.items() if name in choices.jobs},
        has_tests="data" in choices.files and choices.kind != UNTESTED,
        **_forms(tab),
    )


def status(tab: Tab) -> str:
    """The part of the page that changes while work goes on."""
    return _render("status.html", tab)


def _render(template: str, tab: Tab, **values: Any) -> str:
    return (
        _templates()
        .get_template(template)
        .render(
            tab=tab,
            run=tab.runs.get(tab.step),
            setting=setting_text,
            counted=counted,
            worded=lambda text: _worded(tab, text),
            **values,
        )
    )


def _forms(tab: Tab) -> dict[str, list[FormField]]:
    """The step's groups of fields. ``more`` has every setting that no other group shows."""
    choices = tab.choices
    groups: dict[str, Labels] = {}
    required: Iterable[str] = ()
    if tab.step == "file":
        return {"more": _fields(tab, {"encoding": ("", "")})}
    if tab.step == "rows" and choices.kind:
        kind = ROW_KINDS[choices.kind]
        tested = choices.kind != UNTESTED
        groups = {"main": kind.labels}
        if tested:
            groups |= {"accuracy": catalogue.ACCURACY, "common": catalogue.COMMON_READING}
        required = () if "tests" in choices.reading else (*kind.required, *catalogue.ACCURACY)
        names = [*choices.reading_settings("tests" if tested else "rows")]
        hidden = [*OPENING, *(name for name in catalogue.LAYOUT if name not in choices.reading)]
    elif tab.step == "job" and choices.job:
        card = JOB_CARDS[choices.job]
        groups, required = {"main": card.labels}, card.required
        names = [*choices.jobs[choices.job].settings]
        hidden = [*NEVER_CHOSEN, *choices.reading_settings(card.needs)]
        hidden += ["data"] * (card.needs != "nothing")
    else:
        return {}
    hidden += [name for labels in groups.values() for name in labels]
    groups["more"] = {name: ("", "") for name in names if name not in hidden}
    return {group: _fields(tab, labels, required) for group, labels in groups.items()}


def _fields(tab: Tab, labels: Labels, required: Iterable[str] = ()) -> list[FormField]:
    choices, job = tab.choices, tab.form_job
    declared, missing = choices.jobs[job].settings, choices.missing_files(job)
    guesses = tab.preview.suggestions.get(choices.kind or "", {}) if tab.preview else {}
    results = choices.result_columns()
    fields = []
    for name in filter(declared.__contains__, labels):
        setting, value = declared[name], choices.store(job, name).get(name)
        control = control_for(setting, tab.listed_columns)
        options = options_for(setting, control, tab.listed_columns)
        label, hint = labels[name]
        if not label:
            label, hint = _other_label(name)
            hint = hint or _without_options(tab, _DEFAULT.sub(r"By default: \1.", setting.help))
        fields.append(
            FormField(
                setting,
                control,
                label,
                hint,
                rows_of(setting, control, value),
                [
                    one
                    for one in options
                    if control != "columns" or name == "keep" or one not in results
                ],
                required=setting.required or name in (*required, *missing),
                suggested=job == "check" and value is not None and guesses.get(name) == value,
                file_name=choices.files.get(name, ""),
            )
        )
    return fields


def _other_label(name: str) -> tuple[str, str]:
    return catalogue.OTHER_LABELS.get(name, (name.replace("-", " ").capitalize(), ""))


def _label(tab: Tab, name: str) -> str:
    job, kind = JOB_CARDS.get(tab.choices.job or ""), ROW_KINDS.get(tab.choices.kind or "")
    labels: dict[str, tuple[str, str]] = {**catalogue.COMMON_READING}
    for source in filter(None, [kind, job]):
        labels |= source.labels
    return f"“{labels.get(name, _other_label(name))[0]}”"


def _without_options(tab: Tab, text: str) -> str:
    choices = tab.choices
    known = {*choices.jobs[choices.job or "check"].settings, *choices.reading_settings()}
    text = _OPTION.sub(lambda found: _label(tab, found[2]) if found[2] in known else found[0], text)
    return re.sub(r"\bDATA\b(?![.'])", "the file", text)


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


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["catalogue"] = catalogue
    return environment
