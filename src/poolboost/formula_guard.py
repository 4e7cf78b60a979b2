"""The apostrophe that keeps a spreadsheet from running text in a CSV file as a formula.

Where the list separator is a semicolon, Excel ignores our commas and quotes, and starts a new cell
after any semicolon or line break. Those places are guarded as well as the start of the text.
"""

import re

_CELL_START = r"(?:^|(?<=[;\t\n]))"
_FORMULA = r"""(?='*(?:\t|(?:[^\S\t\n]|")*[=+\-@]))"""
_NEEDS_GUARD = re.compile(_CELL_START + _FORMULA)
_GUARD = re.compile(f"{_CELL_START}'{_FORMULA}")
_SIGNED_NUMBER_OR_SIGN = re.compile(r"[+-][\d.,]*(?:\d[eE][+-]?\d+)?")


def guarded(text: str) -> str:
    """The text with ``'`` wherever a formula could start."""
    if _SIGNED_NUMBER_OR_SIGN.fullmatch(text):
        return text
    # The CSV writer leaves a lone carriage return unquoted, and it would start a new row.
    return _NEEDS_GUARD.sub("'", text.replace("\r\n", "\n").replace("\r", "\n"))


def unguarded(text: str) -> str:
    """The text that `guarded` was given."""
    return _GUARD.sub("", text)
