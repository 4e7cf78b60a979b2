"""Every job, and Python's keywords as the options that a user would type."""

from collections.abc import Mapping
from typing import Any

from poolboost.workflows.settings import kinds
from poolboost.workflows.settings.analysis_jobs import (
    CHECK,
    DECODE,
    DEMO,
    FIT,
    GLM,
    MONITOR,
    PREDICT,
    PREVALENCE,
)
from poolboost.workflows.settings.job import shell_line
from poolboost.workflows.settings.setting import Setting
from poolboost.workflows.settings.study_jobs import ASSIGN, NEXT, PLAN, SIMULATE

_ANALYSES = (DEMO, CHECK, FIT, PREDICT, GLM, PREVALENCE, MONITOR, DECODE)
JOBS = {job.name: job for job in (*_ANALYSES, SIMULATE, PLAN, ASSIGN, NEXT)}
# Where jobs differ over a keyword, the earlier job's option stands for it.
_OPTIONS = {
    one.keyword: one
    for job in reversed(JOBS.values())
    for one in job.settings.values()
    if not one.is_argument
}


def option_name(keyword: str) -> str:
    """``n-pools`` for ``n_pools``, and ``se`` for ``sensitivity``."""
    return _OPTIONS[keyword].name if keyword in _OPTIONS else keyword.replace("_", "-")


def typed_option(keyword: str, value: Any = ...) -> str:
    """A keyword that a message names, with any value, as typed: ``--n-pools Pools``."""
    if value is ... or isinstance(value, bool):
        return f"--{option_name(keyword)}"
    option = _OPTIONS.get(keyword) or Setting(option_name(keyword), kinds.TEXTS)
    return shell_line(option.words(option.from_python(value)))


def typed_options(keywords: Mapping[str, Any]) -> str:
    """`typed_option` for each keyword that has a value."""
    return " ".join(typed_option(keyword, value) for keyword, value in keywords.items() if value)


def suggested_command(name: str, data: object, /, **keywords: Any) -> str:
    """A command for the user to type next, indented. Keywords without a value are left out."""
    job = JOBS[name]
    named = {option_name(keyword): value for keyword, value in keywords.items() if value}
    given = {option: job.settings[option].from_python(value) for option, value in named.items()}
    return f"  {job.command_line({'data': data, **given})}"
