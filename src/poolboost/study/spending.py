"""What a study may spend, and on what."""

from dataclasses import dataclass
from typing import Any, Self

from poolboost.arguments import number, whole_number
from poolboost.errors import InputError

MAX_PEOPLE = 10**10


@dataclass(frozen=True)
class Prices:
    specimen: float
    test: float
    site: float = 0.0

    @classmethod
    def given(cls, specimen: Any, test: Any, site: Any = None, *, needed: bool) -> Self | None:
        """The prices as a user gave them, or None if there are none and need be none."""
        if specimen is None and test is None and site is None and not needed:
            return None
        if specimen is None or test is None:
            raise InputError(
                "Give the cost of a specimen (`specimen_cost=`, 0 if free) and of a test "
                "(`test_cost=`)."
            )
        return cls(
            number("`specimen_cost=`", specimen, at_least=0),
            number("`test_cost=`", test, above=0),
            number("`site_cost=`", site or 0, at_least=0),
        )

    def of(self, specimens: Any, tests: Any, sites: Any = 0) -> Any:
        return specimens * self.specimen + tests * self.test + sites * self.site


@dataclass(frozen=True)
class SpendingLimit:
    """A number of specimens, or else a budget. So many tests are a budget at 1 per test."""

    text: str
    people: int | None
    budget: float = 0.0
    prices: Prices = Prices(0.0, 1.0)

    @classmethod
    def given(cls, people: Any, tests: Any, budget: Any, prices: Prices | None) -> Self:
        if sum(limit is not None for limit in (people, tests, budget)) != 1:
            raise InputError("Give exactly one limit: `people=`, `tests=` or `budget=`.")
        if people is not None:
            people = whole_number("The number of specimens", people, 1, MAX_PEOPLE)
            return cls(f"{people:,} specimens", people)
        if tests is not None or prices is None:
            tests = whole_number("The number of tests", tests, 1, MAX_PEOPLE)
            return cls(f"{tests:,} tests", None, tests)
        if number("`budget=`", budget, at_least=0) > MAX_PEOPLE * prices.of(1, 1):
            raise InputError(f"The budget pays for over {MAX_PEOPLE:,} specimens. Check the costs.")
        return cls(f"a budget of {budget:,.10g}", None, budget, prices)

    def affordable(self, tests_per_person: float, unit: int) -> int:
        """The specimens whose expected cost is within the limit, in whole blocks of ``unit``."""
        each = self.prices.of(1, tests_per_person)
        return self.people or int(self.budget / each / unit + 1e-9) * unit
