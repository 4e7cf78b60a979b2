"""Match a stated accuracy to tests that were done: to their assays and their stages."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from poolboost.arrays import Ints
from poolboost.assay import grammar, matching
from poolboost.assay.accuracy import AccuracyModel
from poolboost.assay.grammar import ROLES, SENSITIVITY, SIZE, SPECIFICITY, STAGE, Rules
from poolboost.assay.matching import RulesByAssay, StagedTests
from poolboost.assay.rates import Rates
from poolboost.data.codes import ranks_within
from poolboost.data.levels import label_key
from poolboost.data.membership import Membership
from poolboost.data.validation import Describe, first, numbers, one_each
from poolboost.errors import InputError
from poolboost.text import counted, quoted_list, setting


def accuracy_model(
    sensitivity: Any,
    specificity: Any,
    dilution: Any,
    *,
    members: Membership,
    sizes: Ints,
    labels: NDArray[Any] | None,
    stages: Ints | None,
    describe: Describe,
) -> AccuracyModel:
    """For tests with these members and pool sizes, and any assay labels and stated stages."""
    loss = grammar.parse_dilution(dilution)

    def rates(given: Any, quantity: str) -> Rates:
        stated = _parsed(given, len(sizes), labels, quantity, describe)
        if isinstance(stated, Rates):
            return stated
        names = {name for _, rules in stated.assays for name in rules}
        if quantity == SENSITIVITY:
            matching.refuse_dilution_by_size(names, loss)
        # Working out the stages takes time, so it is done only for rules that need them.
        found = np.broadcast_to(1, len(sizes)), 1
        if not all(map(SIZE.fullmatch, names - {""})):
            found = _stages(members, sizes, stages, matching.stage_counts(names), quantity)
        return matching.rates_of(stated, StagedTests(sizes, *found, labels), quantity)

    return AccuracyModel(rates(sensitivity, SENSITIVITY), rates(specificity, SPECIFICITY), loss)


def _stages(
    members: Membership, sizes: Ints, stated: Ints | None, counts: set[int], quantity: str
) -> tuple[Ints, int]:
    """Each test's stage, and the number of pooled ones, which come before a specimen's own tests.

    Pools go by their stated stage or their nesting, if there are rates for ``counts`` stages.
    """
    pools, alone = np.flatnonzero(sizes > 1), np.flatnonzero(sizes == 1)
    stages = np.ones(len(sizes), np.int64)
    if stated is not None:
        alone = alone[np.argsort(stated[alone], kind="stable")]
        stages[pools] = np.unique(stated[pools], return_inverse=True)[1] + 1
    elif counts:
        stages[pools] = members.nesting_depths(pools)
    pooled = int(stages[pools].max(initial=0))
    stages[alone] = pooled + 1 + ranks_within(members.first_rows[alone])
    seen = int(stages.max(initial=0))
    for count in counts:
        # A file without positives never reaches its last stages.
        if seen > count or (seen < count and len(alone)):
            raise InputError(
                f"The {quantity} has {count} values, one per stage, but these tests have "
                f"{counted(seen, 'stage')}. Give it by pool size, or for 'pool' and 'individual' "
                f"tests, as in {setting(quantity, 'pool=0.9,individual=0.98')}."
            )
    return stages, pooled


def _parsed(
    given: Any, count: int, labels: NDArray[Any] | None, quantity: str, describe: Describe
) -> RulesByAssay | Rates:
    if isinstance(given, RulesByAssay):
        return given
    if np.iterable(given) and not isinstance(given, str | Mapping):
        return _one_per_test(one_each(given, count, quantity, "test"), quantity, describe)
    rules = grammar.parse_rules(given, quantity)
    if labels is None or rules.keys() == {""}:
        return RulesByAssay.shared(rules, count)
    codes, distinct = pd.factorize(labels.astype(str))
    if not (assays := rules_by_assay(rules, distinct)):
        return RulesByAssay.shared(rules, count)
    if missing := [label for label in distinct.tolist() if name_key(label) not in assays]:
        raise missing_rule(rules, missing[0], "some tests", quantity)
    return RulesByAssay([assays[name_key(label)] for label in distinct], codes)


def _one_per_test(values: NDArray[Any], quantity: str, describe: Describe) -> RulesByAssay | Rates:
    if values.dtype.kind in "OU":
        codes, texts = pd.factorize(values.astype(str))
        found = [grammar.parse_value(text, quantity) for text in texts.tolist()]
        return RulesByAssay([(str(one) if one.counts else "", {"": one}) for one in found], codes)
    rates = numbers(values, quantity)
    if (bad := ~((rates > 0) & (rates <= 1))).any():
        grammar.checked_rate(rates[first(bad)], quantity, f"of {describe(first(bad))}")
    return Rates(rates)


def name_key(name: object) -> str:
    return ":".join(map(label_key, str(name).split(":")))


def rules_by_assay(rules: Rules, known: Iterable[str]) -> dict[str, tuple[str, Rules]]:
    """By each named assay's key, its name as written and its rules. Empty if none is named.

    The ``known`` assays come before conditions, so that one may be called ``1`` or ``pool``.
    """
    keys = set(map(name_key, known))
    heads = {name_key(name.partition(":")[0]) for name in rules} - {""}
    are_roles = heads <= set(ROLES) and not heads <= keys
    are_sizes = all(map(SIZE.fullmatch, heads)) and not heads & keys
    if are_roles or are_sizes or all(map(STAGE.fullmatch, heads)):
        return {}
    assays: dict[str, tuple[str, Rules]] = {}
    for name, value in rules.items():
        parts, conditions = name.split(":"), list[str]()
        while parts[1:] and matching.is_condition(parts[-1]) and name_key(name) not in keys:
            conditions.insert(0, parts.pop().strip())
            name = ":".join(parts)
        assays.setdefault(name_key(name), (name, {}))[1][":".join(conditions)] = value
    return assays


def missing_rule(rules: Rules, name: str, tests: str, quantity: str, extra: str = "") -> InputError:
    return InputError(
        f"No {quantity} is given for {tests}. Add {setting(quantity, {name: 'number'})}{extra}. "
        f"The names given were {quoted_list(rules, 10)}."
    )
