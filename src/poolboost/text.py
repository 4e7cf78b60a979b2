"""Wording for messages, and text compared as people compare it."""

import ast
import datetime
import difflib
import math
import numbers
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Any, SupportsInt

_SETTING = re.compile(r"`([a-z_]+)=([^`\n]*)`")
_BACKTICK = r"\x60"
_FOOTNOTE = re.compile("(?<=[0-9])(?=[\u00b9\u00b2\u00b3\u2070\u2074-\u2079])")
_PLACES = "trap site clinic village household farm school ward herd flock hospital district zone"
_LOOKALIKES = str.maketrans(
    dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-")
    | dict.fromkeys("\u200b\u200e\u200f\ufeff", "")
)


def as_text(value: object) -> str:
    """A typed value as a clean CSV file would hold it."""
    if isinstance(value, str):
        return value
    if isinstance(value, numbers.Real):
        return str(value).removesuffix(".0")
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return str(value)


def fold(text: str) -> str:
    """The text without the differences of case, spacing and typeface that people ignore."""
    text = _FOOTNOTE.sub("^", text)  # Or a raised digit would become part of the number before it.
    return " ".join(unicodedata.normalize("NFKC", text).translate(_LOOKALIKES).casefold().split())


def quoted(text: object) -> str:
    """A user's text in quotes, cut to a length that suits a message."""
    shown = " ".join(str(text).split())
    return f"'{shown}'" if len(shown) <= 60 else f"'{shown[:57]}...'"


def listed(items: Sequence[object], limit: int = 3, total: int | None = None) -> str:
    """``a, b and c``, or ``a, b, c and 12 more``."""
    shown = [str(item) for item in items[:limit]]
    if more := (len(items) if total is None else total) - len(shown):
        shown.append(f"{more:,} more")
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def quoted_list(items: Iterable[object], limit: int = 3) -> str:
    """``'a', 'b' and 'c'``, as `listed` has it."""
    return listed([quoted(item) for item in items], limit)


def percentage(share: float, digits: int = 6) -> str:
    """``95%`` or ``0.125%``, to at most this many significant digits."""
    return f"{100 * share:.{digits}g}%"


def chance_text(share: float, decimals: int = 0) -> str:
    """A chance as a percentage that never rounds to certainty: ``under 1%``, ``over 99%``."""
    least = 10.0 ** -(decimals + 2)
    shown = min(max(share, least), 1 - least)
    return (
        "under " if share < shown else "over " if share > shown else ""
    ) + f"{shown:.{decimals}%}"


def span(lower: float, upper: float, write: Callable[[float], str]) -> str:
    """``1.2 to 3.4``, or nothing where there are no limits."""
    return "" if math.isnan(lower) or math.isnan(upper) else f"{write(lower)} to {write(upper)}"


def with_interval(
    estimate: float,
    lower: float,
    upper: float,
    write: Callable[[float], str],
    *,
    unit: str = "",
    label: str = "",
) -> str:
    """``4.3 (2.1 to 8.0)``, or with a unit and label ``4.3 per 1,000 (95% interval 2.1 to 8.0)``.

    An estimate without limits stands alone, and a missing one is blank.
    """
    if math.isnan(estimate):
        return ""
    limits = span(lower, upper, write)
    interval = f"({label} {limits})" if label else f"({limits})"
    return " ".join(filter(None, [write(estimate), unit.strip(), interval if limits else ""]))


def site_noun(columns: Sequence[str], otherwise: str = "cluster") -> str:
    """``trap`` for sites in a last column such as ``Trap.ID``, if it names a kind of place."""
    last = "".join(columns[-1:])
    found = re.fullmatch(r"([a-z]+?)s?[\W_]*(id|no|number|name|code)?", fold(last))
    return found[1] if found and found[1] in _PLACES.split() else otherwise


def natural_order(text: str) -> str:
    """A key that sorts texts alphabetically, but with 9 before 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), text)


def counted(count: SupportsInt, noun: str) -> str:
    """``1 row`` or ``1,200 rows``."""
    return f"{int(count):,} {noun}{'' if int(count) == 1 else 's'}"


def suggestion(name: str, choices: Iterable[str], plural: str) -> str:
    """The nearest of the choices as a question, or else a list of them."""
    by_folded = {fold(choice): choice for choice in choices if choice.strip()}
    if nearest := difflib.get_close_matches(fold(name), list(by_folded)[:5000], n=1):
        return f"Did you mean {quoted(by_folded[nearest[0]])}?"
    shown = [quoted(choice) for choice in list(by_folded.values())[:20]]
    return f"The {plural} are {listed(shown, 20, len(by_folded))}." if shown else "It is empty."


def setting(name: str, value: object = ...) -> str:
    """A keyword as messages name it: `size=`, or with a value, `missing='drop'`.

    The command and the browser page put their own names in its place, with `respell_settings`.
    """
    return f"`{name}={'' if value is ... else repr(value).replace('`', _BACKTICK)}`"


def settings_in(message: str) -> list[str]:
    """The keywords that a message names."""
    return list(dict.fromkeys(name for name, _ in _SETTING.findall(message)))


def respell_settings(message: str, spell: Callable[[str, Any], str]) -> str:
    """The message with ``spell(keyword, value)`` for each setting; ``...`` stands for no value."""

    def respelt(found: re.Match[str]) -> str:
        try:
            value = ast.literal_eval(found[2] or "...")
        except (ValueError, SyntaxError):
            return found[0]
        return spell(found[1], value)

    return _SETTING.sub(respelt, message)
