"""A regression's settings."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields

from poolboost.arguments import check_choice, check_level, number
from poolboost.errors import InputError
from poolboost.inference.sites.groupings import site_keys, site_terms
from poolboost.likelihood.links import LINKS
from poolboost.models.regression.formula.parsing import Formula, parse

_CHOICES: dict[str, tuple[str | None, ...]] = {
    "link": tuple(LINKS),
    "method": ("direct", "em"),
    "interval": ("wald", "profile", None),
    "missing": ("error", "drop"),
    "rare": ("keep", "merge"),
    "sandwich": ("corrected", "plain"),
}


@dataclass(eq=False, repr=False)
class RegressionSettings:
    """The arguments of `PoolGLM`, which describes them."""

    link: str = "logit"
    formula: str | None = None
    method: str = "direct"
    _: KW_ONLY
    random: str | Sequence[str] | None = None
    ridge: float = 0.0
    interval: str | None = "wald"
    level: float = 0.95
    missing: str = "error"
    rare: str = "keep"
    sandwich: str = "corrected"
    lenient: bool = False

    def checked(self) -> "RegressionSettings":
        """A copy with plain values, or a refusal."""
        for name, choices in _CHOICES.items():
            check_choice(name, getattr(self, name), choices)
        ridge = number("ridge", self.ridge, at_least=0, at_most=1e12, example="0 is none")
        if not isinstance(self.formula, str | None):
            raise InputError(f"formula is {self.formula!r}. Give text, such as 'age + C(site)'.")
        site_keys(self.random)
        copy = RegressionSettings(**{each.name: getattr(self, each.name) for each in fields(self)})
        copy.ridge, copy.level = ridge, check_level(self.level)
        copy.random = tuple(site_terms(self.random)) or None
        copy.lenient = bool(self.lenient)
        return copy

    def named_columns(self) -> tuple[list[str], list[str]]:
        """The columns that the settings name, and those of them that hold categories."""
        formula = Formula.additive([]) if self.formula is None else parse(self.formula)
        formula = formula.with_sites(site_terms(self.random))
        return [*formula.columns, *formula.sites], [*formula.categorical, *formula.sites]
