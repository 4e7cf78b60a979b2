"""A regression's settings, once checked."""

from dataclasses import dataclass
from typing import Any

from poolboost.arguments import check_choice, check_level, is_number
from poolboost.errors import InputError
from poolboost.inference.sites.groupings import site_keys
from poolboost.likelihood.links import LINKS

_CHOICES: dict[str, tuple[str | None, ...]] = {
    "link": tuple(LINKS),
    "method": ("direct", "em"),
    "interval": ("wald", "profile", None),
    "missing": ("error", "drop"),
    "rare": ("keep", "merge"),
    "sandwich": ("corrected", "plain"),
}


@dataclass(frozen=True)
class RegressionSettings:
    """The arguments of `PoolGLM`."""

    link: str
    method: str
    interval: str | None
    missing: str
    rare: str
    sandwich: str
    formula: str | None
    ridge: float
    level: float
    lenient: bool
    random: tuple[str, ...] = ()

    @classmethod
    def checked(cls, **given: Any) -> "RegressionSettings":
        for name, choices in _CHOICES.items():
            check_choice(name, given[name], choices)
        if not is_number(given["ridge"], 0, 1e12):
            raise InputError(
                f"ridge is {given['ridge']!r}. Give 0 for none, or a number such as 1."
            )
        given["ridge"], given["level"] = float(given["ridge"]), check_level(given["level"])
        if not isinstance(given["formula"], str | None):
            raise InputError(
                f"formula is {given['formula']!r}. Give text, such as 'age + C(site)'."
            )
        random: Any = given.get("random")
        given["random"] = (
            () if not site_keys(random) else (random,) if isinstance(random, str) else tuple(random)
        )
        given["lenient"] = bool(given["lenient"])
        return cls(**given)
