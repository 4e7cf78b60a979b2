"""Each test's sensitivity, specificity and assay, from a number, a column or names."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from poolboost.arrays import Bools, Floats, Ints
from poolboost.assay.grammar import ROLES, ByName, Form, FromColumn, Value, parse_rate
from poolboost.assay.rates import Choices
from poolboost.assay.unknowns import SENSITIVITY, SPECIFICITY
from poolboost.data.cells.kinds import categories, find, has_column
from poolboost.data.cells.numbers import numbers
from poolboost.data.cells.table import Column, Table
from poolboost.data.stated_accuracy import entry_for, missing_entry, name_key, names_labels
from poolboost.errors import InputError
from poolboost.reading.layout import Layout
from poolboost.reading.layouts.recorded_tests import Batch, shared_value
from poolboost.text import fold, listed, quoted, setting, suggestion

_MISSING = -1
_MIXED = "mixed"
_OWN_COLUMNS = {SENSITIVITY: "se", SPECIFICITY: "sp"}


@dataclass(frozen=True)
class Accuracies:
    """What `PooledTests` takes, in the order of the batches. It applies sizes and stages itself."""

    sensitivity: Form | Choices | Floats
    specificity: Form | Choices | Floats
    assays: NDArray[np.object_] | None


@dataclass(frozen=True)
class _Labels:
    """The assay labels of a batch. The code -1 means none."""

    names: Sequence[str]
    by_member: Ints | None
    by_test: Ints
    mixed: Bools


def accuracies(
    batches: Sequence[Batch], people: Table, layout: Layout, notes: list[str]
) -> Accuracies:
    """Resolve the columns and the names in a stated accuracy."""
    labels = [_labels(batch, people, layout) for batch in batches]
    known = [*(batch.name for batch in batches), *(name for each in labels for name in each.names)]
    resolved: list[Form | Choices | Floats] = []
    names: set[str] = set()
    for quantity, given in ((SENSITIVITY, layout.sensitivity), (SPECIFICITY, layout.specificity)):
        own = _OWN_COLUMNS[quantity]
        holders = [batch.table.name for batch in batches if _own_column(own, batch, people)]
        form = parse_rate(
            own if given is None and len(holders) == len(batches) else given, quantity
        )
        if holders and not (isinstance(form, FromColumn) and fold(form.name) == own):
            notes.append(
                f"{setting(quantity)} was used in place of the {own} column of {holders[0]}."
            )
        if isinstance(form, FromColumn):
            parts = [_from_column(quantity, form.name, batch, people) for batch in batches]
            resolved.append(np.concatenate(parts))
        elif isinstance(form, ByName) and names_labels(form, known):
            _check_names(quantity, form, batches, labels, notes)
            names |= set(map(name_key, form.entries))
            resolved.append(_by_name(quantity, form, batches, labels))
        else:
            resolved.append(form)
        _require_one_label(quantity, resolved[-1], batches, labels)
    assays = None
    if names or any(label.names for label in labels):
        assays = np.concatenate(
            [_assays(*pair, names) for pair in zip(batches, labels, strict=True)]
        )
    return Accuracies(resolved[0], resolved[1], assays)


def _column_for(name: str, batch: Batch, people: Table) -> tuple[Column, Ints]:
    """A column of the tests' own table or else of DATA, and each member's row in it."""
    if has_column(batch.table, name):
        return find(batch.table, name), batch.place
    return find(people, name), batch.row


def _own_column(name: str, batch: Batch, people: Table) -> str | None:
    return name if batch.table is not people and name in batch.table else None


def _labels(batch: Batch, people: Table, layout: Layout) -> _Labels:
    name = layout.assay or _own_column("assay", batch, people)
    if name is None:
        return _Labels([], None, np.full(len(batch), -1), np.zeros(len(batch), dtype=bool))
    column, places = _column_for(name, batch, people)
    labels = categories(column, limited=True)
    codes = labels.codes.astype(np.int64)[places]
    return _Labels(list(labels.categories), codes, *shared_value(batch.test, codes, len(batch)))


def _require_one_label(
    quantity: str,
    form: Form | Choices | Floats,
    batches: Sequence[Batch],
    labels: Sequence[_Labels],
) -> None:
    unclear = np.concatenate([label.mixed for label in labels])
    if isinstance(form, Choices):
        unclear &= np.array([each == Value(None) for _, each in form.forms])[form.codes]
    elif not isinstance(form, Value) or form.number is not None:
        return
    for batch, part in zip(
        batches, np.split(unclear, np.cumsum(list(map(len, batches)))), strict=False
    ):
        if part.any():
            raise InputError(
                f"The members of {batch.describe(int(np.argmax(part)))} have different assay "
                f"labels, so its {quantity} cannot be estimated. Give them one label."
            )


def _from_column(quantity: str, name: str, batch: Batch, people: Table) -> Floats:
    column, places = _column_for(name, batch, people)
    values = numbers(column)
    used = np.zeros(len(values), dtype=bool)
    used[places] = True
    column.refuse_rows(
        used & ((values <= 0) | (values > 1)),
        f"is not a {quantity}, which is above 0 and at most 1. For 95%, write 0.95.",
    )
    codes, distinct = pd.factorize(values[places])
    shared = _agreed(quantity, batch, codes, lambda code: f"{distinct[code]:g}")
    if (missing := shared == _MISSING).any():
        test = int(np.argmax(missing))
        raise column.error(
            places[batch.test == test][:1], f"{batch.describe(test)} has no {quantity}. Fill it in."
        )
    return np.asarray(distinct[shared])


def _agreed(quantity: str, batch: Batch, by_member: Ints, show: Callable[[int], str]) -> Ints:
    shared, differ = shared_value(batch.test, by_member, len(batch))
    if differ.any():
        test = int(np.argmax(differ))
        members = np.flatnonzero((batch.test == test) & (by_member >= 0))
        pair = [members[0], members[by_member[members] != by_member[members[0]]][0]]
        raise batch.table.error(
            batch.place[pair],
            f"the members of {batch.describe(test)} differ in {quantity} "
            f"({listed(list(map(show, by_member[pair])))}), but a test has only one. Make their "
            "assay or accuracy agree, or give it by result column: "
            f"{setting(quantity, {batch.name: 'number'})}.",
        )
    return shared


def _by_name(
    quantity: str, stated: ByName, batches: Sequence[Batch], labels: Sequence[_Labels]
) -> Choices:
    columns = [batch.name for batch in batches]
    forms: list[tuple[str, Form]] = []

    def code_of(entry: tuple[str, Form] | None) -> int:
        """Equal numbers are one choice. Each validation study is its own."""
        if entry is None:
            return _MISSING
        plain = isinstance(entry[1], Value) and entry[1].counts is None
        for code, other in enumerate(forms):
            if other == entry or (plain and other[1] == entry[1]):
                return code
        forms.append(entry)
        return len(forms) - 1

    def show(code: int) -> str:
        name, form = forms[code]
        return str(form) if isinstance(form, Value) else quoted(name)

    chosen = []
    for batch, label in zip(batches, labels, strict=True):
        by_column = code_of(entry_for(stated, batch.name))
        # A member without a label goes with the rest of its pool.
        codes = label.by_test[batch.test]
        if label.by_member is not None:
            codes = np.where(label.by_member < 0, codes, label.by_member)
        table = np.full(len(label.names) + 1, by_column)
        for code in np.unique(codes[codes >= 0]).tolist():
            both = f"{label.names[code]}:{batch.name}"
            by_both = code_of(entry_for(stated, both))
            by_label = code_of(entry_for(stated, label.names[code], columns))
            if by_both == _MISSING and _MISSING != by_label != by_column != _MISSING:
                raise InputError(
                    f"{setting(quantity)} gives one value for {quoted(label.names[code])} and "
                    f"another for {quoted(batch.name)}, and some tests are both. "
                    f"Add {setting(quantity, {both: 'number'})}."
                )
            table[code] = max(by_label, by_column) if by_both == _MISSING else by_both
        if (missing := table[codes] == _MISSING).any():
            member = int(np.argmax(missing))
            name = [*label.names, batch.name][codes[member]]
            extra = ", or give it a label with `assay=`" if codes[member] < 0 else ""
            raise missing_entry(stated, name, batch.describe(batch.test[member]), quantity, extra)
        chosen.append(_agreed(quantity, batch, table[codes], show))
    return Choices(forms, np.concatenate(chosen))


def _check_names(
    quantity: str,
    stated: ByName,
    batches: Sequence[Batch],
    labels: Sequence[_Labels],
    notes: list[str],
) -> None:
    """An assay may be absent from one week's file, but a misspelt name must not pass."""
    columns = [batch.name for batch in batches]
    names = [name for label in labels for name in label.names]
    parts = [*columns, *ROLES]
    known = [*columns, *names, *(f"{name}:{part}" for name in names for part in parts)]
    known_keys = set(map(name_key, known))
    for name in stated.entries:
        if name_key(name) in known_keys:
            continue
        _, colon, part = name.rpartition(":")
        problem = f"{setting(quantity)} names {quoted(name)}, which is no assay or result column."
        if fold(name) in ROLES:
            raise InputError(f"{problem} For one assay's tests of that kind, write LABEL:{name}.")
        if not names or (colon and name_key(part) not in map(name_key, parts)):
            hint = "" if names else " For assay labels, add `assay=`."
            raise InputError(f"{problem} {suggestion(name, known, 'names')}{hint}")
        notes.append(problem)


def _assays(batch: Batch, labels: _Labels, stated_names: set[str]) -> NDArray[np.object_]:
    """Labels that tell apart all tests to which the names give their own accuracy."""
    by_column = name_key(batch.name) in stated_names

    def assay(label: str) -> str:
        both = f"{label}:{batch.name}"
        if name_key(both) in stated_names or (by_column and name_key(label) in stated_names):
            return both
        return batch.name if by_column else label

    table = [*map(assay, labels.names), assay(_MIXED), batch.name]
    return np.array(table, dtype=object)[np.where(labels.mixed, -2, labels.by_test)]
