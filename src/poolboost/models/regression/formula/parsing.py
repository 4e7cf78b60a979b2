"""Read a formula. formulaic expands its terms, and never sees the inside of a factor."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache

from poolboost.errors import InputError
from poolboost.inference.sites.groupings import site_columns
from poolboost.models.regression.formula.expressions import columns_in
from poolboost.models.regression.formula.syntax import TOKEN, Request, read_factor
from poolboost.text import quoted

MAX_COEFFICIENTS = 1_000
_MAX_LENGTH = 10_000
_SITE_EFFECT = re.compile(r"\(\s*1\s*\|(?!\|)(.+)\)", re.DOTALL)


@dataclass(frozen=True)
class Formula:
    """Terms, each the product of some factors, and the site effects, as ``random=`` takes them."""

    intercept: bool
    terms: tuple[tuple[Request, ...], ...]
    random: tuple[str, ...] = ()

    @classmethod
    def additive(cls, names: list[str]) -> "Formula":
        return cls(True, tuple((Request(name, ["column", name]),) for name in names))

    @property
    def factors(self) -> list[Request]:
        return list({factor.name: factor for term in self.terms for factor in term}.values())

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for each in self.factors for name in columns_in(each.tree)))

    def with_sites(self, terms: list[str]) -> "Formula":
        return replace(self, random=(*terms, *self.random))

    @property
    def sites(self) -> list[str]:
        """The columns that only name sites."""
        return [name for name in site_columns(self.random) if name not in self.columns]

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

    outline, factors, sites = _outline(text)
    if _most_terms(outline) > 100 * MAX_COEFFICIENTS:
        raise InputError(
            f"The formula {quoted(text)} has too many interactions; a model may have "
            f"{MAX_COEFFICIENTS:,} coefficients. Name the ones that matter, as in a:b."
        )
    try:
        parsed = formulaic.Formula(outline)
    except Exception as error:  # formulaic lets Python's own errors through for some typing slips.
        reason = str(error).split("\n")[0].split(". ")[0].rstrip(".")
        for stand_in, factor in factors.items():
            reason = reason.replace(stand_in, factor.name)
        for stand_in, site in sites.items():
            reason = reason.replace(stand_in, f"(1|{site})")
        raise InputError(
            f"Cannot read the formula {quoted(text)}: {reason}. Join terms with +, and put a name "
            "that holds spaces or signs in backticks, as in `age group`."
        ) from None
    if not isinstance(parsed, formulaic.SimpleFormula):
        raise InputError(
            f"The formula {quoted(text)} has an outcome or several parts. The tests are the "
            "outcome, so give only the right-hand side, as in 'age + site'. For an effect of each "
            "trap or site, add (1|site)."
        )
    of_sites = [str(term) for term in parsed if any(each.expr in sites for each in term.factors)]
    if of_sites != list(sites):
        raise InputError("Join a site effect to the other terms with +, as in age + (1|site).")
    kept = [term for term in parsed if str(term) not in sites]
    terms = [term.factors for term in kept if str(term) != "1"]
    if not kept:
        raise InputError(f"The formula {quoted(text)} leaves nothing to estimate. Add a term.")
    if literals := [f.expr for term in terms for f in term if f.eval_method.value != "lookup"]:
        raise InputError(
            f"In the formula, {quoted(literals[0])} names no column. Put arithmetic inside I(), "
            "and a name that is a number in backticks."
        )
    requests = tuple(
        tuple(factors.get(each.expr, Request(each.expr, ["column", each.expr])) for each in term)
        for term in terms
    )
    return Formula(len(terms) < len(kept), requests, tuple(sites.values()))


def _outline(text: str) -> tuple[str, dict[str, Request], dict[str, str]]:
    """The formula with a plain name for each call and site effect, and what those stand for.

    formulaic would rewrite a call by Python's precedence, dropping the brackets of ``(a - b)^2``.
    """
    tokens = list(TOKEN.finditer(text))
    pieces, copied, position = [], 0, 0
    stand_ins: dict[str, str] = {}
    factors: dict[str, Request] = {}
    sites: dict[str, str] = {}
    while position < len(tokens):
        token, before = tokens[position], tokens[position - 1] if position else None
        is_call = before is not None and before.lastgroup == "name" and token[0] == "("
        last = _closing(tokens, position, text) if token[0] in ("(", "{") else position
        start, end = before.start() if before and is_call else token.start(), tokens[last].end()
        if is_call or token[0] == "{":
            factor = read_factor(text[start:end] if is_call else text[start + 1 : end - 1])
            stand_in = stand_ins.setdefault(factor.name, f"_factor_{len(stand_ins)}_")
            factors[stand_in] = factor
        elif token[0] == "(" and (effect := _SITE_EFFECT.fullmatch(text[start:end])):
            sites[stand_in := f"_sites_{len(sites)}_"] = effect[1].strip()
        else:
            if token[0] in ("|", "||") and text.count("(", 0, start) > text.count(")", 0, start):
                raise InputError(
                    "A site effect shifts the intercept only. Write it as (1|site), or as "
                    "(1|village/site) for sites within villages."
                )
            position += 1
            continue
        pieces.append(f"{text[copied:start]} {stand_in} ")
        copied, position = end, last + 1
    return "".join([*pieces, text[copied:]]), factors, sites


def _closing(tokens: list[re.Match[str]], opening: int, text: str) -> int:
    depth = 0
    for position in range(opening, len(tokens)):
        depth += (tokens[position][0] in ("(", "{")) - (tokens[position][0] in (")", "}"))
        if not depth:
            return position
    raise InputError(f"Cannot read the formula {quoted(text)}: a bracket is not closed.")


def _most_terms(text: str) -> float:
    """A bound on what the operators expand to, since expanding 30 stars would never end."""
    bare = re.sub("`[^`]*`", "x", text)
    crossed = re.compile(r"(?<!\*)\*(?!\*)")
    stars = max(len(crossed.findall(part)) for part in re.split(r"[+-](?![^(]*\))", bare))
    powers = [min(int(power[:3]), 30) for power in re.findall(r"(?:\*\*|\^)\s*(\d+)", bare)]
    summands = max((part.count("+") + 1 for part in re.findall(r"\(([^()]*)", bare)), default=1)
    return float(max(2.0 ** min(stars + 1, 60), float(summands) ** max(powers, default=1)))
