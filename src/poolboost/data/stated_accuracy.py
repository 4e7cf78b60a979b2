"""Match a stated accuracy to tests that were done: to their labels, sizes, kinds and stages."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from poolboost.arrays import Ints
from poolboost.assay import grammar
from poolboost.assay.accuracy import AccuracyModel, require_one_account_of_size
from poolboost.assay.grammar import ROLES, SENSITIVITY, SPECIFICITY, ByName, Form
from poolboost.assay.rates import Choices, Rates, rates_of
from poolboost.data.codes import ranks_within
from poolboost.data.levels import label_key
from poolboost.data.membership import Membership
from poolboost.data.validation import Describe, first, numbers, one_each
from poolboost.errors import InputError
from poolboost.text import counted, quoted_list, setting


@dataclass(frozen=True)
class RecordedTests:
    """What a rate may depend on."""

    members: Membership
    sizes: Ints
    labels: NDArray[Any] | None
    stated_stages: Ints | None

    @cached_property
    def _turns(self) -> Ints:
        """0 for a pool, 1 for a specimen's first test alone, 2 for its second, and so on."""
        alone = np.flatnonzero(self.sizes == 1)
        if self.stated_stages is not None:
            alone = alone[np.argsort(self.stated_stages[alone], kind="stable")]
        turns = np.zeros(len(self.sizes), np.int64)
        turns[alone] = ranks_within(self.members.first_rows[alone]) + 1
        return turns

    @property
    def roles(self) -> Ints:
        return np.minimum(self._turns, len(ROLES) - 1)

    def stages(self, count: int, quantity: str) -> Ints:
        """Pools go by their stated stage or their nesting, and then come the individual tests."""
        pools, stages = np.flatnonzero(self.sizes > 1), self._turns.copy()
        if self.stated_stages is not None:
            stages[pools] = np.unique(self.stated_stages[pools], return_inverse=True)[1] + 1
        else:
            stages[pools] = self.members.nesting_depths(pools)
        stages[self._turns > 0] += stages[pools].max(initial=0)
        seen = int(stages.max(initial=0))
        # A file without positives never reaches its last stages.
        if seen > count or (seen < count and len(pools) < len(stages)):
            raise InputError(
                f"The {quantity} has {count} values, one per stage, but these tests have "
                f"{counted(seen, 'stage')}. Give it by pool size, or for 'pool' and 'individual' "
                f"tests, as in {setting(quantity, 'pool=0.9,individual=0.98')}."
            )
        return stages


def accuracy_model(
    tests: RecordedTests, sensitivity: Any, specificity: Any, dilution: Any, describe: Describe
) -> AccuracyModel:
    loss, rates = grammar.parse_dilution(dilution), []
    for quantity, given in ((SENSITIVITY, sensitivity), (SPECIFICITY, specificity)):
        form = _form_of(given, tests, quantity, describe)
        if not isinstance(form, Rates):
            require_one_account_of_size(form, loss if quantity == SENSITIVITY else 0)
            form = rates_of(form, tests, len(tests.sizes), quantity)
        rates.append(form)
    return AccuracyModel(rates[0], rates[1], loss)


def _form_of(
    given: Any, tests: RecordedTests, quantity: str, describe: Describe
) -> Form | Choices | Rates:
    if isinstance(given, Choices | Rates):
        return given
    if np.iterable(given) and not isinstance(given, str | Mapping):
        values = one_each(given, len(tests.sizes), quantity, "test")
        return _one_per_test(values, quantity, describe)
    form = grammar.parse_rate(given, quantity)
    if not isinstance(form, ByName) or tests.labels is None:
        return form
    codes, labels = pd.factorize(tests.labels.astype(str))
    if not names_labels(form, labels.tolist()):
        return form
    forms = [entry_for(form, label) for label in labels.tolist()]
    if None in forms:
        raise missing_entry(form, labels[forms.index(None)], "some tests", quantity)
    return Choices([each for each in forms if each], codes)


def _one_per_test(values: NDArray[Any], quantity: str, describe: Describe) -> Choices | Rates:
    if values.dtype.kind in "OU":
        codes, texts = pd.factorize(values.astype(str))
        forms = [grammar.parse_value(text, quantity) for text in texts.tolist()]
        return Choices([("" if each.number is None else str(each), each) for each in forms], codes)
    rates = numbers(values, quantity)
    if (bad := ~((rates > 0) & (rates <= 1))).any():
        grammar.checked_rate(rates[first(bad)], quantity, f"of {describe(first(bad))}")
    return Rates(rates)


def name_key(name: object) -> str:
    return ":".join(map(label_key, str(name).split(":")))


def names_labels(form: ByName, labels: Sequence[str]) -> bool:
    """Whether the names are labels. They come first, so a label may be ``1`` or ``pool``."""
    if not (form.sizes or form.by_role):
        return True
    keys, known = set(map(name_key, form.entries)), set(map(name_key, labels))
    return bool(keys & known) if form.sizes else keys <= known


def entry_for(form: ByName, label: str, columns: Sequence[str] = ()) -> tuple[str, Form] | None:
    """The name and form for a label, with any exceptions such as ``Swab:pool``.

    The names of result ``columns`` are not taken as kinds of test.
    """
    entries = {name_key(name): (name, entry) for name, entry in form.entries.items()}
    found, taken = entries.get(name_key(label)), set(map(name_key, columns))
    roles = {
        role: entries[key][1]
        for role in ROLES
        if (key := f"{name_key(label)}:{role}") in entries and role not in taken
    }
    if not roles:
        return found
    return label, ByName(({} if found is None else dict.fromkeys(ROLES[:2], found[1])) | roles)


def missing_entry(
    form: ByName, name: str, tests: str, quantity: str, extra: str = ""
) -> InputError:
    return InputError(
        f"No {quantity} is given for {tests}. Add {setting(quantity, {name: 'number'})}{extra}. "
        f"The names given were {quoted_list(form.entries, 10)}."
    )
