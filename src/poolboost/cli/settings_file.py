"""``--settings``: a command's options, kept in a TOML file.

Settings are a mapping from an option's name, without its dashes, to its value. A file, the command
line and the browser page all come down to that mapping, and `words` spells it for Click to parse.
"""

import os
import tomllib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import click

from poolboost.cli.spelling import option
from poolboost.errors import InputError
from poolboost.feedback import warn
from poolboost.text import as_text, listed, quoted, suggestion

_LARGEST_FILE = 1_000_000


def name_of(parameter: click.Parameter) -> str:
    """``n-pools`` for ``--n-pools``, and ``data`` for DATA."""
    return parameter.opts[0].removeprefix("--")


def parameters_of(command: click.Command) -> dict[str, click.Parameter]:
    return {name_of(parameter): parameter for parameter in command.params}


def parse_settings(content: bytes, name: str) -> dict[str, Any]:
    """A settings file's keys, as the options' names. Python's keywords are taken too."""
    try:
        if len(content) > _LARGEST_FILE:
            raise ValueError("it is too large")
        settings = tomllib.loads(content.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{name} is not a settings file: {error}. It must be TOML, saved as UTF-8, with lines "
            "such as se = 0.95 and data = 'C:\\lab\\traps.csv'."
        ) from None
    return _by_option(settings)


def _by_option(settings: Mapping[str, Any]) -> dict[str, Any]:
    named = {}
    for key, value in settings.items():
        name = option(key.removeprefix("--")).removeprefix("--")
        if name in named:
            raise InputError(f"The settings give {name} twice, once as {quoted(key)}. Keep one.")
        named[name] = value
    return named


def read_settings(
    path: Path, command: click.Command, commands: Mapping[str, Callable[[], click.Command]]
) -> dict[str, Any]:
    """The file's settings for this command: those at the top, then those in its own section."""
    with path.open("rb") as file:
        found = parse_settings(file.read(_LARGEST_FILE + 1), str(path))
    sections = {k: v for k, v in found.items() if k in commands and isinstance(v, dict)}
    shared = {name: value for name, value in found.items() if name not in sections}
    own = _by_option(sections.get(str(command.name), {}))
    known = parameters_of(command).keys() - {"settings"}
    foreign = [name for name in shared if name not in known]
    others = {name for load in commands.values() if foreign for name in parameters_of(load())}
    for name in [*own, *(name for name in foreign if name not in others or name == "settings")]:
        if name not in known:
            raise InputError(
                f"{path} sets {quoted(name)}, which is not an option of {command.name}. "
                + suggestion(name, sorted(known), "options")
            )
    if foreign:
        warn(f"{path} also sets {listed(foreign, 20)}, which {command.name} does not use.")
    return {name: value for name, value in shared.items() if name in known} | own


def words(command: click.Command, settings: Mapping[str, Any]) -> list[str]:
    """The settings as they would be typed after the command's name."""
    parameters = parameters_of(command)
    typed = []
    for name, parameter in parameters.items():
        if isinstance(parameter, click.Argument) and name in settings:
            path = _word(name, settings[name])
            typed.append(os.path.join(os.curdir, path) if path.startswith("-") else path)
    for name, value in settings.items():
        if isinstance(parameter := parameters[name], click.Option):
            typed += [word for use in _uses(parameter, value) for word in (f"--{name}", *use)]
    return typed


def _uses(parameter: click.Option, value: Any) -> list[list[str]]:
    """The words after each use of an option."""
    name = name_of(parameter)
    if parameter.is_flag:
        if not isinstance(value, bool):
            raise InputError(f"In the settings, {name} must be true or false.")
        return [[]] * value
    if isinstance(value, dict):
        value = [f"{key}={_word(name, one)}" for key, each in value.items() for one in _list(each)]
    values = _list(value)
    if parameter.nargs == 2:
        pairs = values if all(isinstance(pair, list | tuple) for pair in values) else [values]
        if any(len(pair) != 2 for pair in pairs):
            example = ", ".join(f'"{word}"' for word in str(parameter.metavar).split())
            raise InputError(f"In the settings, write {name} = [[{example}]].")
        return [[_joined(name, _list(one), len(_list(one)) > 1) for one in pair] for pair in pairs]
    if values and parameter.metavar in ("COLS", "WORDS") and isinstance(value, list):
        return [[_joined(name, values, quote=True)]]
    if len(values) > 1 and not parameter.multiple:
        raise InputError(f"In the settings, {name} takes one value, not a list.")
    return [[_word(name, one)] for one in values]


def _list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _joined(name: str, values: Iterable[Any], quote: bool) -> str:
    texts = [_word(name, value) for value in values]
    return ",".join(
        '"{}"'.format(text.replace('"', '""')) if quote and {",", '"'} & set(text) else text
        for text in texts
    )


def _word(name: str, value: Any) -> str:
    if isinstance(value, dict | list | tuple | bool) or "\0" in str(value):
        raise InputError(f"In the settings, {name} must be text or a number, not {quoted(value)}.")
    return as_text(value)
