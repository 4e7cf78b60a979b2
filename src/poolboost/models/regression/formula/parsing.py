"""Read a formula. formulaic expands its terms; each factor is then parsed here and never run."""

import ast
import math
import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from poolboost.errors import InputError
from poolboost.models.regression.formula.expressions import (
    FUNCTIONS,
    MAX_DEPTH,
    STANDARDISERS,
    Tree,
    arity,
    columns_in,
)
from poolboost.text import listed, quoted

MAX_COEFFICIENTS = 1_000
_MAX_LENGTH = 10_000
_DATE_PARTS = ("year", "month", "week", "isoyear")
_SPLINE_OPTIONS = ("df", "knots", "lower_bound", "upper_bound")
# What may stand only at the top of a factor, with its options in their positional order.
_EXPANSIONS = {
    "C": ("reference", "levels"),
    "bs": ("df", "knots", "degree", "lower_bound", "upper_bound"),
    "cr": _SPLINE_OPTIONS,
    "cc": _SPLINE_OPTIONS,
    "poly": ("degree", "raw"),
}
_SYNONYMS = {"ns": "cr", "cs": "cr", "factor": "C", "standardize": "scale"}
_SYMBOLS: dict[type[ast.AST], str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "**",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.And: "and",
    ast.Or: "or",
}


@dataclass(frozen=True)
class Request:
    """One factor as it was written: a tree, and any expansion of it into several columns."""

    name: str
    tree: Tree
    expansion: str | None = None
    options: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Formula:
    """Terms, each the product of some factors."""

    intercept: bool
    terms: tuple[tuple[Request, ...], ...]

    @classmethod
    def additive(cls, names: list[str]) -> "Formula":
        return cls(True, tuple((Request(name, ["column", name]),) for name in names))

    @property
    def factors(self) -> list[Request]:
        return list({factor.name: factor for term in self.terms for factor in term}.values())

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for each in self.factors for name in columns_in(each.tree)))

    @property
    def categorical(self) -> list[str]:
        """The columns that appear only as ``C(column)``."""
        as_numbers = {
            name
            for each in self.factors
            if each.expansion != "C" or each.tree[0] != "column"
            for name in columns_in(each.tree)
        }
        return [name for name in self.columns if name not in as_numbers]


def parse(text: str) -> Formula:
    """The right-hand side of a formula, such as ``age + C(site) * bs(week, df=4)``."""
    if not isinstance(text, str) or not text.strip() or len(text) > _MAX_LENGTH:
        raise InputError(
            f"A formula is text of at most {_MAX_LENGTH:,} characters, such as 'age + C(site)', "
            "or '1' for no covariates."
        )
    return _parse(text)


@lru_cache(maxsize=64)
def _parse(text: str) -> Formula:
    import formulaic

    if _most_terms(text) > 100 * MAX_COEFFICIENTS:
        raise InputError(
            f"The formula {quoted(text)} has too many interactions; a model may have "
            f"{MAX_COEFFICIENTS:,} coefficients. Name the ones that matter, as in a:b."
        )
    try:
        parsed = formulaic.Formula(text)
    except Exception as error:  # formulaic lets Python's own errors through for some typing slips.
        reason = str(error).split("\n")[0].split(". ")[0].rstrip(".")
        raise InputError(
            f"Cannot read the formula {quoted(text)}: {reason}. Join terms with +, and put a name "
            "that holds spaces or signs in backticks, as in `age group`."
        ) from None
    if not isinstance(parsed, formulaic.SimpleFormula):
        raise InputError(
            f"The formula {quoted(text)} has an outcome or several parts. The tests are the "
            "outcome, so give only the right-hand side, as in 'age + site'. For traps or sites "
            "as random effects, use --cluster."
        )
    terms = [term.factors for term in parsed if str(term) != "1"]
    if not len(parsed):
        raise InputError(f"The formula {quoted(text)} leaves nothing to estimate. Add a term.")
    requests = tuple(tuple(map(_request, factors)) for factors in terms)
    return Formula(len(terms) < len(parsed), requests)


def _most_terms(text: str) -> float:
    """A bound on what the operators expand to, since expanding 30 stars would never end."""
    bare = re.sub(r"`[^`]*`|\{[^{}]*\}|\w\((?:[^()]|\([^()]*\))*\)", "x", text)
    crossed = re.compile(r"(?<!\*)\*(?!\*)")
    stars = max(len(crossed.findall(part)) for part in re.split(r"[+-](?![^(]*\))", bare))
    powers = [min(int(power[:3]), 30) for power in re.findall(r"(?:\*\*|\^)\s*(\d+)", bare)]
    summands = max((part.count("+") + 1 for part in re.findall(r"\(([^()]*)", bare)), default=1)
    return float(max(2.0 ** min(stars + 1, 60), float(summands) ** max(powers, default=1)))


def _request(factor: Any) -> Request:
    text = str(factor.expr)
    if factor.eval_method.value == "lookup":
        return Request(text, ["column", text])
    return _FactorReader(text).request()


class _FactorReader:
    """Turns the few kinds of Python syntax that a factor may use into a tree."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._quoted: dict[str, str] = {}

    def _refuse(self, problem: str) -> InputError:
        return InputError(f"In the formula, {quoted(self._text)} {problem}.")

    def _stand_in(self, match: re.Match[str]) -> str:
        name = f"_quoted_{len(self._quoted)}_"
        self._quoted[name] = match[1]
        return name

    def request(self) -> Request:
        # R's users write a power as ^, and Python would bind that more loosely than +.
        source = re.sub("`([^`]*)`", self._stand_in, self._text).replace("^", "**")
        try:
            node = ast.parse(source.strip(), mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise self._refuse("is not an expression") from None
        if isinstance(node, ast.Call) and (kind := self._function(node)) in _EXPANSIONS:
            options = self._options(kind, node)
            request = Request(self._text, self._tree(node.args[0], 0), kind, options)
        else:
            request = Request(self._text, self._tree(node, 0))
        if not columns_in(request.tree):
            raise self._refuse("names no column. Put a name that is a number in backticks")
        return request

    def _options(self, kind: str, call: ast.Call) -> dict[str, Any]:
        allowed = _EXPANSIONS[kind]
        given = dict(zip(allowed, call.args[1:], strict=False))
        for keyword in call.keywords:
            given[{"ref": "reference"}.get(str(keyword.arg), str(keyword.arg))] = keyword.value
        if not call.args or len(call.args) > len(allowed) + 1 or set(given) - set(allowed):
            raise self._refuse(f"takes one column and the options {listed(allowed, 9)}")
        return {name: self._constant(node) for name, node in given.items()}

    def _constant(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Call) and self._function(node) in ("contr.treatment", "Treatment"):
            given = [*node.args, *(keyword.value for keyword in node.keywords)]
            return self._constant(given[0]) if given else None
        if isinstance(node, ast.List | ast.Tuple):
            return [self._constant(item) for item in node.elts]
        if isinstance(node, ast.Constant) and isinstance(node.value, int | float | str):
            return node.value
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
            number = self._constant(node.operand)
            if isinstance(number, int | float):
                return -number
        raise self._refuse("has an option that is not a number, quoted text or a list of those")

    def _dotted(self, node: ast.expr) -> str | None:
        if isinstance(node, ast.Attribute) and (start := self._dotted(node.value)):
            return f"{start}.{node.attr}"
        return self._quoted.get(node.id, node.id) if isinstance(node, ast.Name) else None

    def _function(self, call: ast.Call) -> str:
        name = (self._dotted(call.func) or "").removeprefix("np.").removeprefix("numpy.")
        return _SYNONYMS.get(name, name)

    def _tree(self, node: ast.expr, depth: int) -> Tree:
        if depth > MAX_DEPTH:
            raise self._refuse("is nested too deeply. Compute it as a column of its own")

        def joined(symbol: str, *parts: ast.expr) -> Tree:
            return [symbol, *(self._tree(part, depth + 1) for part in parts)]

        match node:
            case ast.Name() | ast.Attribute() if name := self._dotted(node):
                return ["number", math.pi] if name == "np.pi" else ["column", name]
            case ast.Constant(str(text)):
                return ["text", text]
            case ast.Constant(int(number) | float(number)) if abs(number) < 1e100:
                return ["number", float(number)]
            case ast.UnaryOp(ast.USub(), ast.Constant(int(number) | float(number))):
                return ["number", -self._tree(ast.Constant(number), depth)[1]]
            case ast.UnaryOp(ast.USub(), operand):
                return joined("-", ast.Constant(0), operand)
            case ast.UnaryOp(ast.Not() | ast.Invert(), operand):
                return joined("not", operand)
            case (
                ast.BinOp(left, op, right)
                | ast.Compare(left, [op], [right])
                | ast.BoolOp(op, [left, right])
            ) if type(op) in _SYMBOLS:
                return joined(_SYMBOLS[type(op)], left, right)
            case ast.Call(_, arguments, []):
                name = self._function(node)
                if name == "I" and len(arguments) == 1:
                    return self._tree(arguments[0], depth + 1)
                if name == "Q" and len(arguments) == 1:
                    return ["column", str(self._constant(arguments[0]))]
                dated = self._dotted(arguments[0]) if len(arguments) == 1 else None
                if name.lower() in _DATE_PARTS and dated:
                    return ["column", f"{name}({dated})"]
                if name in (*FUNCTIONS, *STANDARDISERS) and len(arguments) == arity(name):
                    return joined(name, *arguments)
        known = ", ".join([*FUNCTIONS, *STANDARDISERS, *_DATE_PARTS, "I"])
        raise self._refuse(
            f"is not allowed. A formula is not Python: it may use arithmetic, comparisons, {known}"
            f", and around a whole factor {listed(list(_EXPANSIONS), 9)}"
        )
