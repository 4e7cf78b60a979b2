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
    arity,
    columns_in,
    depth_of,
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


@dataclass(frozen=True)
class _Node:
    """``kind`` is a token's kind, ``call``, ``operation`` or ``list``."""

    kind: str
    value: Any
    parts: tuple["_Node", ...] = ()
    keywords: dict[str, "_Node"] = field(default_factory=dict)


def read_factor(text: str) -> Request:
    """The factor, named by its text with even spacing."""
    parser = _Parser(text)
    node = parser.whole()
    return _Translator("".join(parser.spelling)).request(node)


def _refusal(text: str, problem: str) -> InputError:
    return InputError(f"In the formula, {quoted(text)} {problem}.")


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = text
        self._tokens = [(str(each.lastgroup), each[0]) for each in TOKEN.finditer(text)][::-1]
        self.spelling: list[str] = []

    def whole(self) -> _Node:
        node = self._expression(0, 0)
        self._expect("")
        return node

    def _peek(self, ahead: int = 1) -> str:
        return self._tokens[-ahead][1] if len(self._tokens) >= ahead else ""

    def _take(self, spelling: str = "{}") -> str:
        token = self._tokens.pop()[1]
        self.spelling.append(spelling.format(token))
        return token

    def _expect(self, token: str) -> None:
        if self._peek() != token:
            raise self._unexpected()
        if token:
            self._take()

    def _unexpected(self) -> InputError:
        cause = f"{quoted(self._peek())} cannot stand there" if self._tokens else "it ends too soon"
        return _refusal(self._text, f"is not allowed: {cause}")

    def _expression(self, loosest: int, depth: int) -> _Node:
        left, compared = self._operand(depth + 1), False
        while (found := _BINARY.get(self._peek())) and found[0] >= loosest:
            rank, operation = found
            if compared and rank == _COMPARISON:
                raise _refusal(self._text, "chains comparisons. Join them, as in 1 < x & x < 5")
            self._take(" {} ")
            right = self._expression(rank + (rank != _POWER), depth + 1)
            left, compared = _Node("operation", operation, (left, right)), rank == _COMPARISON
            depth += 1
        return left

    def _operand(self, depth: int) -> _Node:
        if depth > 2 * MAX_DEPTH:
            raise _refusal(self._text, "is nested too deeply. Compute it as a column of its own")
        kind, token = self._tokens[-1] if self._tokens else ("sign", "")
        if token in _PREFIX:
            self._take("{} " if token == "not" else "{}")
            return _signed(token, self._expression(_PREFIX[token], depth))
        if token in ("(", "["):
            self._take()
            parts, keywords = self._arguments(")" if token == "(" else "]", depth)
            grouping = token == "(" and len(parts) == 1 and not keywords
            return parts[0] if grouping else _Node("list", None, parts, keywords)
        if kind == "sign":
            raise self._unexpected()
        self._take()
        if kind == "name" and self._peek() == "(":
            self._take()
            name = token.removeprefix("np.").removeprefix("numpy.")
            return _Node("call", _SYNONYMS.get(name, name), *self._arguments(")", depth))
        node = _literal(kind, token)
        if node.kind in ("text", "number") and token not in _TRUTHS:
            self.spelling[-1] = repr(node.value)
        return node

    def _arguments(self, end: str, depth: int) -> tuple[tuple[_Node, ...], dict[str, _Node]]:
        parts, keywords = [], {}
        while self._peek() != end:
            if self._peek(2) == "=":
                name, _ = self._take(), self._take()
                keywords[{"ref": "reference"}.get(name, name)] = self._expression(0, depth)
            else:
                parts.append(self._expression(0, depth))
            if self._peek() != ",":
                break
            self._take("{} ")
        self._expect(end)
        return tuple(parts), keywords


def _literal(kind: str, token: str) -> _Node:
    if kind == "number":
        digits = token.removesuffix("L")
        whole = digits.isdecimal() and len(digits) < 100
        return _Node(kind, int(digits) if whole else float(digits))
    if kind == "text":
        return _Node(kind, re.sub(r"\\(['\"\\])", r"\1", token[1:-1]))
    if kind == "column":
        return _Node(kind, token[1:-1])
    return _Node("number", _TRUTHS[token]) if token in _TRUTHS else _Node(kind, token)


def _signed(prefix: str, operand: _Node) -> _Node:
    if prefix == "+":
        return operand
    if prefix != "-":
        return _Node("operation", "not", (operand,))
    if operand.kind == "number":
        return _Node("number", -operand.value)
    return _Node("operation", "-", (_Node("number", 0), operand))


class _Translator:
    """Turns the few kinds of syntax that a factor may use into a tree."""

    def __init__(self, text: str) -> None:
        self._text = text

    def request(self, node: _Node) -> Request:
        if node.kind == "call" and node.value in _EXPANSIONS:
            options = self._options(node)
            request = Request(self._text, self._tree(node.parts[0]), node.value, options)
        else:
            request = Request(self._text, self._tree(node))
        if not columns_in(request.tree):
            raise _refusal(self._text, "names no column. Put a name that is a number in backticks")
        if depth_of(request.tree) > 2 * MAX_DEPTH:
            raise _refusal(self._text, "is nested too deeply. Compute it as a column of its own")
        return request

    def _options(self, call: _Node) -> dict[str, Any]:
        allowed = _EXPANSIONS[call.value]
        given = dict(zip(allowed, call.parts[1:], strict=False)) | call.keywords
        if not 0 < len(call.parts) <= len(allowed) + 1 or set(given) - set(allowed):
            raise _refusal(self._text, f"takes one column and the options {listed(allowed, 9)}")
        return {name: self._constant(node) for name, node in given.items()}

    def _constant(self, node: _Node) -> Any:
        match node:
            case _Node("call", "contr.treatment", parts, keywords):
                given = [*parts, *keywords.values()]
                return self._constant(given[0]) if given else None
            case _Node("list", _, parts) | _Node("call", "c", parts) if not node.keywords:
                return [self._constant(part) for part in parts]
            case _Node("number" | "text", value):
                return value
        raise _refusal(
            self._text, "has an option that is not a number, quoted text or a list of those"
        )

    def _tree(self, node: _Node, *, angle: bool = False) -> Tree:
        """A bare ``pi`` is the number only in an ``angle``, since elsewhere it may be a column."""
        match node:
            case _Node("name", name) if name == "np.pi" or (name == "pi" and angle):
                return ["number", math.pi]
            case _Node("name" | "column", name):
                return ["column", name]
            case _Node("text", text):
                return ["text", text]
            case _Node("number", number) if abs(number) < 1e100:
                return ["number", float(number)]
            case _Node("operation", "%in%", (left, right)):
                listing = right.kind == "list" or (right.kind, right.value) == ("call", "c")
                if choices := right.parts if listing else (right,):
                    return _any_of([["==", self._tree(left), self._tree(c)] for c in choices])
            case _Node("operation", operation, parts):
                return [operation, *(self._tree(part, angle=angle) for part in parts)]
            case _Node("call", _, _, keywords) if keywords:
                pass
            case _Node("call", "I", (inner,)):
                return self._tree(inner, angle=angle)
            case _Node("call", "Q", (_Node("text", name),)):
                return ["column", name]
            case _Node("call", part, (_Node("name" | "column", name),)) if (
                part.lower() in date_parts.PARTS
            ):
                return ["column", f"{part}({name})"]
            case _Node("call", name, parts) if name in (*FUNCTIONS, *STANDARDISERS):
                if len(parts) == arity(name):
                    angle = angle or name in ("sin", "cos")
                    return [name, *(self._tree(part, angle=angle) for part in parts)]
        known = ", ".join([*FUNCTIONS, *STANDARDISERS, *date_parts.PARTS, "I"])
        raise _refusal(
            self._text,
            f"is not allowed. A formula is not run as code: it may use arithmetic, comparisons, "
            f"{known}, and around a whole factor {listed(list(_EXPANSIONS), 9)}",
        )


def _any_of(trees: list[Tree]) -> Tree:
    half = len(trees) // 2
    return ["or", _any_of(trees[:half]), _any_of(trees[half:])] if half else trees[0]
