"""Each test's sensitivity, specificity and assay, from a number, a column or names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from poolboost.arrays import Bools, Floats, Ints
from poolboost.data.cells.kinds import categories, find, has_column
from poolboost.data.cells.numbers import number_in, numbers
from poolboost.data.cells.table import Column, Table
from poolboost.data.levels import label_key
from poolboost.errors import InputError
from poolboost.reading.layout import Accuracy, Layout
from poolboost.reading.layouts.recorded_tests import Batch, shared_value
from poolboost.text import fold, listed, quoted, suggestion

ESTIMATE = "estimate"
_ESTIMATED, _MISSING = 2.0, -1.0
"""Stand-ins among accuracies that, unlike NaN, can be compared."""
_MIXED = "mixed"
_NOUNS = {"se": "sensitivity", "sp": "specificity"}


@dataclass(frozen=True)
class Accuracies:
    """For every test, in the order of the batches. Values to be estimated are masked."""

    sensitivity: Floats
    specificity: Floats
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
    """Resolve ``--se``, ``--sp`` and ``--assay`` for every test."""
    labels = [_labels(batch, people, layout) for batch in batches]
    stated = {"se": layout.sensitivity, "sp": layout.specificity}
    values = {}
    for option, accuracy in stated.items():
        if isinstance(accuracy, Mapping):
            _check_names(option, accuracy, batches, labels, notes)
        per_batch = [
            _per_test(option, accuracy, batch, label, people, notes)
            for batch, label in zip(batches, labels, strict=True)
        ]
        joined = np.concatenate(per_batch)
        estimated = joined == _ESTIMATED
        values[option] = np.ma.masked_array(joined, estimated) if estimated.any() else joined
    names = {_key(name) for item in stated.values() if isinstance(item, Mapping) for name in item}
    assays = None
    if names or any(label.names for label in labels):
        assays = np.concatenate(
            [_assays(*pair, names) for pair in zip(batches, labels, strict=True)]
        )
    return Accuracies(values["se"], values["sp"], assays)


def _key(name: object) -> str:
    return ":".join(map(label_key, str(name).split(":")))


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


def _per_test(
    option: str,
    accuracy: Accuracy | None,
    batch: Batch,
    labels: _Labels,
    people: Table,
    notes: list[str],
) -> Floats:
    own = _own_column(option, batch, people)
    if accuracy is None and own is None:
        raise InputError(
            f"Give the {_NOUNS[option]} with --{option} ({_NOUNS[option]}= in Python). There is "
            "no default, because assuming a perfect assay biases every estimate: write "
            "--se 1 --sp 1 if you mean it."
        )
    if own and accuracy is not None and fold(str(accuracy)) != own:
        notes.append(f"--{option} was used in place of the {own} column of {batch.table.name}.")
    accuracy = own if accuracy is None else accuracy
    if isinstance(accuracy, Mapping):
        values = _by_name(option, accuracy, batch, labels)
    elif isinstance(accuracy, str) and fold(accuracy) != ESTIMATE and number_in(accuracy) is None:
        values = _from_column(option, accuracy, batch, people)
    else:
        values = np.full(len(batch), _constant(option, accuracy))
    if (unclear := labels.mixed & (values == _ESTIMATED)).any():
        raise InputError(
            f"The members of {batch.describe(int(np.argmax(unclear)))} have different assay "
            f"labels, so its {_NOUNS[option]} cannot be estimated. Give them one label."
        )
    return values


def _constant(option: str, value: object) -> float:
    if isinstance(value, str) and fold(value) == ESTIMATE:
        return _ESTIMATED
    number = number_in(value) if isinstance(value, str) else value
    if not isinstance(number, Real):
        raise InputError(
            f"The {_NOUNS[option]} (--{option}) cannot be {quoted(value)}. Give a number such as "
            f"0.95, a column, '{ESTIMATE}', or one number for each assay or result column by name."
        )
    if not 0 < float(number) <= 1:
        percent = 1 < float(number) <= 100
        hint = f"For {number:g}%, write {float(number) / 100:g}." if percent else "Correct it."
        raise InputError(
            f"The {_NOUNS[option]} (--{option}) is {number:g}, but must be above 0 and at most 1. "
            + hint
        )
    return float(number)


def _from_column(option: str, name: str, batch: Batch, people: Table) -> Floats:
    column, places = _column_for(name, batch, people)
    values = numbers(column)
    used = np.zeros(len(values), dtype=bool)
    used[places] = True
    column.refuse_rows(
        used & ((values <= 0) | (values > 1)),
        f"is not a {_NOUNS[option]}, which is above 0 and at most 1. For 95%, write 0.95.",
    )
    shared = _agreed(option, batch, np.nan_to_num(values[places], nan=_MISSING))
    if (missing := shared == _MISSING).any():
        test = int(np.argmax(missing))
        raise column.error(
            places[batch.test == test][:1],
            f"{batch.describe(test)} has no {_NOUNS[option]}. Fill it in.",
        )
    return shared


def _agreed(option: str, batch: Batch, by_member: Floats) -> Floats:
    shared, differ = shared_value(batch.test, by_member, len(batch))
    if differ.any():
        test = int(np.argmax(differ))
        members = np.flatnonzero((batch.test == test) & (by_member >= 0))
        pair = [members[0], members[by_member[members] != by_member[members[0]]][0]]
        shown = [ESTIMATE if v == _ESTIMATED else f"{v:g}" for v in by_member[pair]]
        raise batch.table.error(
            batch.place[pair],
            f"the members of {batch.describe(test)} differ in {_NOUNS[option]} ({listed(shown)}), "
            "but a test has only one. Make their assay or accuracy agree, or give it by result "
            f"column: --{option} {batch.name}=number.",
        )
    return shared


def _by_name(
    option: str, stated: Mapping[str, float | str], batch: Batch, labels: _Labels
) -> Floats:
    by_key = {_key(name): _constant(option, value) for name, value in stated.items()}
    by_column = by_key.get(_key(batch.name), _MISSING)
    codes = labels.by_test[batch.test] if labels.by_member is None else labels.by_member
    in_use = set(pd.unique(codes).tolist())
    table = []
    for code, label in enumerate(labels.names):
        both, by_label = by_key.get(_key(f"{label}:{batch.name}")), by_key.get(_key(label))
        clash = by_label is not None and by_column not in (_MISSING, by_label)
        if both is None and clash and code in in_use:
            raise InputError(
                f"--{option} gives one value for {quoted(label)} and another for "
                f"{quoted(batch.name)}, and some tests are both. "
                f"Add --{option} {label}:{batch.name}=number."
            )
        table.append(both or by_label or by_column)
    # A member without a label goes with the rest of its pool.
    codes = np.where(codes < 0, labels.by_test[batch.test], codes)
    by_member = np.array([*table, by_column])[codes]
    if (missing := by_member == _MISSING).any():
        member = int(np.argmax(missing))
        if codes[member] >= 0:
            name, extra = labels.names[codes[member]], ""
        else:
            name, extra = batch.name, ", or give it an assay label (--assay COL)"
        raise InputError(
            f"No {_NOUNS[option]} is given for {batch.describe(batch.test[member])}. "
            f"Add --{option} {name}=number{extra}. The names given were "
            f"{listed([quoted(given) for given in stated], 10)}."
        )
    return _agreed(option, batch, by_member)


def _check_names(
    option: str,
    stated: Mapping[str, float | str],
    batches: Sequence[Batch],
    labels: Sequence[_Labels],
    notes: list[str],
) -> None:
    """An assay may be absent from one week's file, but a misspelt name must not pass."""
    columns = [batch.name for batch in batches]
    names = [name for label in labels for name in label.names]
    known = [*columns, *names, *(f"{name}:{column}" for name in names for column in columns)]
    known_keys = set(map(_key, known))
    if len(set(map(_key, stated))) < len(stated):
        raise InputError(f"--{option} has two names that differ only in case or spaces. Keep one.")
    for name in map(str, stated):
        if _key(name) in known_keys:
            continue
        _, colon, column = name.rpartition(":")
        problem = f"--{option} names {quoted(name)}, which no test has as its assay or column."
        if not names or (colon and _key(column) not in map(_key, columns)):
            hint = "" if names else " For assay labels, add --assay COL."
            raise InputError(f"{problem} {suggestion(name, known, 'names')}{hint}")
        notes.append(problem)


def _assays(batch: Batch, labels: _Labels, stated_names: set[str]) -> NDArray[np.object_]:
    """Labels that tell apart all tests to which the names give their own accuracy."""
    by_column = _key(batch.name) in stated_names

    def assay(label: str) -> str:
        both = f"{label}:{batch.name}"
        if _key(both) in stated_names or (by_column and _key(label) in stated_names):
            return both
        return batch.name if by_column else label

    table = [*map(assay, labels.names), assay(_MIXED), batch.name]
    return np.array(table, dtype=object)[np.where(labels.mixed, -2, labels.by_test)]
