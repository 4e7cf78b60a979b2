"""Each test's sensitivity, specificity and assay, from a number, a column or names."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from poolboost.arrays import Floats, Ints
from poolboost.assay.grammar import ROLES, Rules, Value, parse_rate
from poolboost.assay.matching import RulesByAssay
from poolboost.data.cells.kinds import categories, find, has_column
from poolboost.data.cells.numbers import numbers
from poolboost.data.cells.table import Column, Table
from poolboost.data.stated_accuracy import missing_rule, name_key, rules_by_assay
from poolboost.errors import InputError
from poolboost.feedback import warn
from poolboost.reading.layout import Layout
from poolboost.reading.layouts.recorded_tests import RecordedTests
from poolboost.text import fold, listed, quoted, setting, suggestion

_MISSING = -1
_ESTIMATED = {"": Value(None)}
_OWN_COLUMNS = {"sensitivity": "se", "specificity": "sp"}


def accuracies(
    records: Sequence[RecordedTests], specimens: Table, layout: Layout
) -> dict[str, Any]:
    """The accuracy and the assays that `PooledTests` takes. It applies sizes and stages itself."""
    parts = [_LabelledTests(record, specimens, layout.assay) for record in records]
    columns = [record.name for record in records]
    labels = [label for part in parts for label in part.labels]
    known = [*columns, *labels, *(f"{label}:{column}" for label in labels for column in columns)]
    found: dict[str, Any] = {}
    names: set[str] = set()
    for quantity, given in layout.rates.items():
        own = _OWN_COLUMNS[quantity]
        tables = [part.record.table.name for part in parts if part.has_own(own)]
        form = parse_rate(own if given is None and len(tables) == len(parts) else given, quantity)
        if tables and not (isinstance(form, str) and fold(form) == own):
            warn(f"{setting(quantity)} was used in place of the {own} column of {tables[0]}.")
        found[quantity] = form
        if isinstance(form, str):
            found[quantity] = np.concatenate([part.rates_in(form, quantity) for part in parts])
        elif assays := rules_by_assay(form, known):
            _check_names(quantity, [name for name, _ in assays.values()], known, columns, labels)
            names |= assays.keys()
            codes = [part.assay_codes(form, assays, quantity) for part in parts]
            found[quantity] = RulesByAssay(list(assays.values()), np.concatenate(codes))
        elif form == _ESTIMATED:
            for part in parts:
                part.require_one_label(True, quantity)
    if names or labels:
        found["assays"] = np.concatenate([part.assays(names) for part in parts])
    return found


class _LabelledTests:
    """Recorded tests with their assay labels. The code -1 means none."""

    def __init__(self, record: RecordedTests, specimens: Table, assay: str | None) -> None:
        self.record, self._specimens = record, specimens
        self.labels: list[str] = []
        self._by_member = np.full(len(record.row), -1)
        self._by_test, self._mixed = np.full(len(record), -1), np.zeros(len(record), dtype=bool)
        if assay is not None or self.has_own("assay"):
            column, places = self._column(assay or "assay")
            levels = categories(column, limited=True)
            self.labels, codes = list(levels.categories), levels.codes.astype(np.int64)[places]
            self._by_test, self._mixed = record.tests.shared(codes)
            # A member without a label goes with the rest of its pool.
            self._by_member = np.where(codes < 0, record.tests.spread(self._by_test), codes)

    def has_own(self, name: str) -> bool:
        """Whether the tests have a table of their own with this column."""
        return self.record.table is not self._specimens and name in self.record.table

    def _column(self, name: str) -> tuple[Column, Ints]:
        """A column of the tests' own table or else of DATA, and each member's row in it."""
        if has_column(self.record.table, name):
            return find(self.record.table, name), self.record.place
        return find(self._specimens, name), self.record.row

    def rates_in(self, name: str, quantity: str) -> Floats:
        column, places = self._column(name)
        values, used = numbers(column), np.bincount(places, minlength=len(column.table)) > 0
        column.refuse_rows(
            used & ((values <= 0) | (values > 1)),
            f"is not a {quantity}, which is above 0 and at most 1. For 95%, write 0.95.",
        )
        codes, distinct = pd.factorize(values[places])
        shared = self._agreed(codes, lambda code: f"{distinct[code]:g}", quantity)
        if (missing := shared == _MISSING).any():
            problem = f"{self.record.describe(np.argmax(missing))} has no {quantity}. Fill it in."
            raise column.error(places[self.record.tests.first_rows[missing][:1]], problem)
        return np.asarray(distinct[shared])

    def assay_codes(
        self, stated: Rules, assays: dict[str, tuple[str, Rules]], quantity: str
    ) -> Ints:
        """Each test's position among the ``assays``, which are the ``stated`` rules by name."""
        record, codes, named = self.record, self._by_member, list(assays.values())
        all_rules = [rules for _, rules in named]

        def code_of(name: str) -> int:
            """Equal numbers are one assay. Each validation study is its own."""
            if (key := name_key(name)) not in assays:
                return _MISSING
            rules = assays[key][1]
            is_number = rules.keys() == {""} and rules[""].counts is None
            return all_rules.index(rules) if is_number else list(assays).index(key)

        def show(code: int) -> str:
            name, rules = named[code]
            return str(rules[""]) if rules.keys() == {""} else quoted(name)

        table = np.full(len(self.labels) + 1, by_column := code_of(record.name))
        for code in np.unique(codes[codes >= 0]).tolist():
            label, both = self.labels[code], f"{self.labels[code]}:{record.name}"
            by_both, by_label = code_of(both), code_of(label)
            if by_both == _MISSING and _MISSING != by_label != by_column != _MISSING:
                raise InputError(
                    f"{setting(quantity)} gives one value for {quoted(label)} and another for "
                    f"{quoted(record.name)}, and some tests are both. "
                    f"Add {setting(quantity, {both: 'number'})}."
                )
            table[code] = max(by_label, by_column) if by_both == _MISSING else by_both
        table[table == _MISSING] = code_of("")
        if (missing := table[codes] == _MISSING).any():
            member = np.argmax(missing)
            name = [*self.labels, record.name][codes[member]]
            extra = ", or give it a label with `assay=`" if codes[member] < 0 else ""
            raise missing_rule(stated, name, record.name_at(record.place[member]), quantity, extra)
        chosen = self._agreed(table[codes], show, quantity)
        self.require_one_label(np.array([one == _ESTIMATED for one in all_rules])[chosen], quantity)
        return chosen

    def _agreed(self, by_member: Ints, show: Callable[[int], str], quantity: str) -> Ints:
        record = self.record
        shared, differ = record.tests.shared(by_member)
        if differ.any():
            members = np.flatnonzero((record.tests.of_row == np.argmax(differ)) & (by_member >= 0))
            pair = [members[0], members[by_member[members] != by_member[members[0]]][0]]
            raise record.table.error(
                record.place[pair],
                f"the members of {record.describe(np.argmax(differ))} differ in {quantity} "
                f"({listed(list(map(show, by_member[pair])))}), but a test has only one. Make "
                "their assay or accuracy agree, or give it by result column: "
                f"{setting(quantity, {record.name: 'number'})}.",
            )
        return shared

    def require_one_label(self, estimated: Any, quantity: str) -> None:
        if (unclear := self._mixed & estimated).any():
            raise InputError(
                f"The members of {self.record.describe(np.argmax(unclear))} have different assay "
                f"labels, so its {quantity} cannot be estimated. Give them one label."
            )

    def assays(self, stated_names: set[str]) -> NDArray[np.object_]:
        """Labels that tell apart all tests to which the names give their own accuracy."""
        column = self.record.name
        by_column = name_key(column) in stated_names

        def assay(label: str) -> str:
            both = f"{label}:{column}"
            if name_key(both) in stated_names or (by_column and name_key(label) in stated_names):
                return both
            return column if by_column else label

        table = [*map(assay, [*self.labels, "mixed"]), column]
        return np.array(table, dtype=object)[np.where(self._mixed, -2, self._by_test)]


def _check_names(
    quantity: str, names: list[str], known: list[str], columns: list[str], labels: list[str]
) -> None:
    """An assay may be absent from one week's file, but a misspelt name must not pass."""
    known_keys = {"", *map(name_key, known)}
    for name in (name for name in names if name_key(name) not in known_keys):
        _, colon, part = name.rpartition(":")
        problem = f"{setting(quantity)} names {quoted(name)}, which is no assay or result column."
        if fold(name) in ROLES:
            raise InputError(f"{problem} For one assay's tests of that kind, write LABEL:{name}.")
        if not labels or (colon and name_key(part) not in map(name_key, columns)):
            hint = "" if labels else " For assay labels, add `assay=`."
            choices = [*known, *(f"{label}:{role}" for label in labels for role in ROLES)]
            raise InputError(f"{problem} {suggestion(name, choices, 'names')}{hint}")
        warn(problem)
