"""Read one factor of a formula, such as ``I((age - 30)^2)``, by R's rules of precedence.

Python's own parser cannot be used: it binds ``^`` more loosely than ``+``, and ``&`` more tightly
than ``>``. Its spellings (``**``, ``//``, ``%``, ``and``, ``or``, ``not``) are accepted beside R's.
"""

import math
import re
from dataclasses import dataclass, field
from typing import Any

from poolboost.data.cells import date_parts
from poolboost.errors import InputError
from poolboost.models.regression.formula.expressions import (
    FUNCTIONS,
    MAX_DEPTH,
    STANDARDISERS,
    Tree,
    columns_in,
    depth_of,
    is_tree,
)
from poolboost.text import listed, quoted

TOKEN = re.compile(
    r"""(?P<column>`[^`]*`) | (?P<text>'(?:\\.|[^'\\])*' | "(?:\\.|[^"\\])*")
    | (?P<number>(?:\d+\.?\d* | \.\d+) (?:[eE][+-]?\d+)? L? (?![\w.])) | (?P<name>[\w.]+)
    | (?P<sign>%in% | %/% | %% | \*\* | // | [<>=!]= | && | \|\| | \S)""",
    re.VERBOSE,
)
_LEVELS = (
    {"|": "or", "||": "or", "or": "or"},
    {"&": "and", "&&": "and", "and": "and"},
    {sign: sign for sign in ("<", "<=", ">", ">=", "==", "!=")},
    {"+": "+", "-": "-"},
    {"*": "*", "/": "/", "%": "%", "//": "//"},
    {"%%": "%", "%/%": "//", "%in%": "%in%"},
    {"^": "**", "**": "**"},
)
"""The binary operators, from the loosest, with the operation that each stands for."""
_BINARY = {sign: (rank, name) for rank, level in enumerate(_LEVELS) for sign, name in level.items()}
_COMPARISON, _POWER = 2, 6
_PREFIX = {"!": _COMPARISON, "not": _COMPARISON, "~": _POWER, "-": _POWER, "+": _POWER}
"""The loosest operator that each prefix takes into its operand: ``!a > b`` and ``-a^2``."""
_TRUTHS = {"TRUE": True, "True": True, "FALSE": False, "False": False}

_SPLINE_OPTIONS = ("df", "knots", "lower_bound", "upper_bound")
# What may stand only at the top of a factor, with its options in their positional order.
_EXPANSIONS = {
    "C": ("reference", "levels"),
    "bs": ("df", "knots", "degree", "lower_bound", "upper_bound"),
    "cr": _SPLINE_OPTIONS,
    "cc": _SPLINE_OPTIONS,
    "poly": ("degree", "raw"),
}
_SYNONYMS = {
    "ns": "cr",
    "cs": "cr",
    "factor": "C",
    "as.factor": "C",
    "standardize": "scale",
    "pmin": "minimum",
    "pmax": "maximum",
    "ceiling": "ceil",
    "Treatment": "contr.treatment",
}


@dataclass(frozen=True)
class Request:
    """One factor as it was written: a tree, and any expansion of it into several columns."""

    name: str
    tree: Tree
    expansion: str | None = None
    options: dict[str, Any] = field(default_factory=dict)


def read_factor(text: str) -> Request:
    """The factor, named by its text with even spacing."""
    parser, options = _Parser(text), {}
    try:
        written = parser.whole()
        name, expansion = (
            "".join(parser.spelling),
            written[0] if written[0] in _EXPANSIONS else None,
        )
        if expansion:
            options = _options(name, *written)
            written = next(part for part in written[1:] if part[0] != "=")
        too_deep = depth_of(tree := _translated(written)) > MAX_DEPTH
    except RecursionError:
        too_deep = True
    if too_deep:
        raise refusal(text, "is nested too deeply. Compute it as a column of its own")
    if not is_tree(tree, STANDARDISERS):
        known = ", ".join([*FUNCTIONS, *STANDARDISERS, *date_parts.PARTS, "I"])
        raise refusal(
            name,
            f"is not allowed. A formula is not run as code: it may use arithmetic, comparisons, "
            f"{known}, and around a whole factor {listed(list(_EXPANSIONS), 9)}",
        )
    if not columns_in(tree):
        raise refusal(name, "names no column. Put a name that is a number in backticks")
    return Request(name, tree, expansion, options)


def refusal(factor: str, problem: str) -> InputError:
    return InputError(f"In the formula, {quoted(factor)} {problem}.")


class _Parser:
    """Gives a tree as it was written, in which any call may be a head.

    A bare word is ``["name", word]``, a list ``["c", ...]``, and an option ``["=", name, value]``.
    """

    def __init__(self, text: str) -> None:
        self._text = text
        self._tokens = [(str(each.lastgroup), each[0]) for each in TOKEN.finditer(text)][::-1]
        self.spelling: list[str] = []

    def whole(self) -> Tree:
        tree = self._expression()
        if self._tokens:
            raise self._unexpected()
        return tree

    def _peek(self, ahead: int = 1) -> str:
        return self._tokens[-ahead][1] if len(self._tokens) >= ahead else ""

    def _take(self, spelling: str = "{}") -> str:
        token = self._tokens.pop()[1]
        self.spelling.append(spelling.format(token))
        return token

    def _unexpected(self) -> InputError:
        cause = f"{quoted(self._peek())} cannot stand there" if self._tokens else "it ends too soon"
        return refusal(self._text, f"is not allowed: {cause}")

    def _expression(self, loosest: int = 0) -> Tree:
        left, compared = self._operand(), False
        while (found := _BINARY.get(self._peek())) and found[0] >= loosest:
            rank, operation = found
            if compared and rank == _COMPARISON:
                raise refusal(self._text, "chains comparisons. Join them, as in 1 < x & x < 5")
            self._take(" {} ")
            left = [operation, left, self._expression(rank + (rank != _POWER))]
            compared = rank == _COMPARISON
        return left

    def _operand(self) -> Tree:
        kind, token = self._tokens[-1] if self._tokens else ("sign", "")
        if token in _PREFIX:
            self._take("{} " if token == "not" else "{}")
            return _signed(token, self._expression(_PREFIX[token]))
        if token in ("(", "["):
            parts = self._arguments()
            return parts[0] if token == "(" and len(parts) == 1 else ["c", *parts]
        if kind == "sign" or (kind == "number" and float(token.removesuffix("L")) >= 1e100):
            raise self._unexpected()
        self._take()
        if kind == "name" and self._peek() == "(":
            name = token.removeprefix("np.").removeprefix("numpy.")
            return [_SYNONYMS.get(name, name), *self._arguments()]
        literal = _literal(kind, token)
        if kind in ("text", "number"):
            self.spelling[-1] = repr(literal[1])
        return literal

    def _arguments(self) -> list[Tree]:
        parts, end = [], ")" if self._take() == "(" else "]"
        while self._peek() != end:
            if self._peek(2) == "=":
                name, _ = self._take(), self._take()
                parts.append(["=", "reference" if name == "ref" else name, self._expression()])
            else:
                parts.append(self._expression())
            if self._peek() == ",":
                self._take("{} ")
            elif self._peek() != end:
                raise self._unexpected()
        self._take()
        return parts


def _literal(kind: str, token: str) -> Tree:
    if kind == "number":
        digits = token.removesuffix("L")
        return [kind, int(digits) if digits.isdecimal() and len(digits) < 100 else float(digits)]
    if kind == "text":
        return [kind, re.sub(r"\\(['\"\\])", r"\1", token[1:-1])]
    if kind == "column":
        return [kind, token[1:-1]]
    return ["number", _TRUTHS[token]] if token in _TRUTHS else [kind, token]


def _signed(prefix: str, operand: Tree) -> Tree:
    match prefix, operand:
        case "+", _:
            return operand
        case "-", ["number", int() | float() as number]:
            return ["number", -number]
    return ["-", ["number", 0], operand] if prefix == "-" else ["not", operand]


def _options(factor: str, expansion: str, *parts: Tree) -> dict[str, Any]:
    def constant(tree: Tree) -> Any:
        match tree:
            case ["contr.treatment"]:
                return None
            case ["contr.treatment", ["=", _, level], *_] | ["contr.treatment", level, *_]:
                return constant(level)
            case ["c", *items]:
                return [constant(item) for item in items]
            case ["number" | "text", int() | float() | str() as value]:
                return value
        raise refusal(factor, "has an option that is not a number, quoted text or a list of those")

    allowed, unnamed = _EXPANSIONS[expansion], [part for part in parts if part[0] != "="]
    given = dict(zip(allowed, unnamed[1:], strict=False))
    given |= {part[1]: part[2] for part in parts if part[0] == "="}
    if not 0 < len(unnamed) <= len(allowed) + 1 or set(given) - set(allowed):
        raise refusal(factor, f"takes one column and the options {listed(allowed, 9)}")
    return {name: constant(tree) for name, tree in given.items()}


def _translated(tree: Any, *, angle: bool = False) -> Any:
    """In the operations of `numbers`. Whatever has no translation is left for `is_tree` to refuse.

    A bare ``pi`` is the number only in an ``angle``, since elsewhere it may be a column.
    """
    match tree:
        case ["name", name] if name == "np.pi" or (name == "pi" and angle):
            return ["number", math.pi]
        case ["name", name] | ["Q", ["text", name]]:
            return ["column", name]
        case ["number", int(number)]:
            return ["number", float(number)]
        case ["%in%", left, right] if choices := right[1:] if right[0] == "c" else [right]:
            return _translated(_any_of([["==", left, choice] for choice in choices]))
        case ["I", inner]:
            return _translated(inner, angle=angle)
        case [part, ["name" | "column", str(name)]] if part.lower() in date_parts.PARTS:
            return ["column", f"{part}({name})"]
        case [head, *parts]:
            angle = angle or head in ("sin", "cos")
            return [head, *(_translated(part, angle=angle) for part in parts)]
    return tree


def _any_of(trees: list[Tree]) -> Tree:
    half = len(trees) // 2
    return ["or", _any_of(trees[:half]), _any_of(trees[half:])] if half else trees[0]
