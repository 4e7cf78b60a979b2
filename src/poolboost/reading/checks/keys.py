"""Keys that may not name the pools or sites that they seem to."""

import numpy as np
import pandas as pd

from poolboost.arrays import Ints
from poolboost.data.cells.doubts import Doubt
from poolboost.data.cells.kinds import has_column, key_columns
from poolboost.data.cells.values import LETTER, matches
from poolboost.errors import Answer
from poolboost.reading.as_read import AsRead, says
from poolboost.reading.layouts.from_columns import ResultColumn, in_pool_and_in_test, result_columns
from poolboost.reading.layouts.recorded_tests import first_rows, renumber, tally
from poolboost.reading.layouts.results import BLANK, NEGATIVE, POSITIVE
from poolboost.text import fold, quoted

_PLACEHOLDER = (
    r"(?:tested |run )?(?:indiv\w*|ind|idt|singles?|singly|alone|solo|neat|direct)(?: test\w*)?"
    r"|none|no|(?:no|not|un|non)[-_ ]?pool(?:ed)?|unknown|missing|not applicable|tbd|\?+"
)
_BATCH = r"\w*date|day|plate|batch|run|week|month|year|season|round|lab|rack|fecha|datum"
_AREA = (
    r"village|town|city|district|region|county|state|province|country|zone|area|community|ward"
    r"|commune|parish|municipality|locality|farm|school|block|transect|eu|stratum"
)
_SITE = r"site|trap|household|hh|house|cluster|plot|pen|station|class|herd|flock|clinic"
_SHORT_LABEL = rf"(?:{LETTER}+[-_ ]?)?\d{{1,3}}|{LETTER}"
_POOLS_EXAMINED = 300


def placeholder_key(read: AsRead) -> Doubt | None:
    """A word or code in place of a key, which would make one pool of all who were tested alone."""
    for each in (each for each in read.written if each.keys and each.count):
        key, n_rows = each.keys[-1], tally(each.test, each.test >= 0, each.count)
        if key.cells.all_digits and np.ptp(n_rows) <= n_rows.min():
            continue
        answered = tally(each.test, each.marks != BLANK, each.count) > 0
        spelling = key.cells.keys.take(key.codes[first_rows(each.test, each.count)])
        worded, numbered = matches(spelling, _PLACEHOLDER), matches(spelling, r".*\d.*")
        odd = matches(spelling, r"0+|-\d+|9{2,}") | (~numbered & (2 * numbered.sum() > each.count))
        usual = n_rows[~odd & ~worded].max(initial=0)
        suspect = answered & (n_rows > 1) & (worded | (odd & (n_rows > 2 * usual) & (usual > 0)))
        if suspect.any():
            rows = np.append(suspect, False)[each.test]
            word = key.text(int(np.argmax(rows)))
            blank = word if word.isalpha() else f"{key.name}={word}"
            return key.doubt(
                rows,
                "looks like a placeholder, but as a key it puts all these rows in one pool.",
                [Answer("They were tested alone", {"blank": blank})],
                "They are one pool",
            )
    return None


def pool_numbers_restart(read: AsRead) -> Doubt | None:
    """Pools numbered afresh each day or plate, which would be merged into larger ones."""
    pools = [each for each in read.written if each.keys]
    for position, each in enumerate(pools):
        rows = np.flatnonzero((each.test >= 0) & (each.test < _POOLS_EXAMINED))
        test = each.test[rows]
        runs = np.cumsum(np.diff(test, prepend=-1) != 0) - 1
        if each.count < 2:
            continue
        scattered = runs[-1] > test.max()
        own = {fold(name) for name in read.layout.columns_of_tests(read.table)}
        columns = read.headed("" if scattered else f"{_BATCH}|{_AREA}|{_SITE}")
        columns.sort(key=lambda column: not says(column.name, _BATCH))
        candidates = (column for column in columns if fold(column.name) not in own)
        batch = next((c for c in candidates if _restarts(each, rows, c.value_codes(rows))), None)
        if batch is not None:
            named = list(read.layout.pools)
            named[position] = named[position]._replace(keys=(batch.name, *named[position].keys))
            cause = f"start again for each {quoted(batch.name)}"
            answer = Answer("They are different pools", {"pools": [tuple(p) for p in named]})
        elif len(pools) == 1 and _restarts(each, rows, np.cumsum(np.diff(test, prepend=0) < 0)):
            cause = "start again further down"
            answer = Answer("They are different pools: add a column for the day or plate", {})
        else:
            continue
        return Doubt(
            f"The pool numbers in {quoted(each.key_names)} {cause}, so pools with the same number "
            "would be read as one.",
            [answer],
            "Rows with the same number were tested together",
            rows=each.column.table.numbers_of(each.test == 0).tolist(),
            columns=[column.name for column in [*each.keys, *filter(None, [batch])]],
        )
    return None


def _restarts(each: ResultColumn, rows: Ints, batch: Ints) -> bool:
    """Whether batches cut the pools into parts that look like pools themselves."""
    test, marks = each.test[rows], each.marks[rows]
    part, parts = pd.factorize(test * (batch.max() + 2) + batch)
    if len(parts) < 4 or not _numbered_afresh(test, batch):
        return False
    n_rows = np.bincount(part)
    regular = np.mean(n_rows == np.bincount(n_rows).argmax()) >= 0.8
    in_blocks = np.count_nonzero(np.diff(part)) + 1 == len(parts) > test.max() + 1
    positive, negative = (
        tally(part, marks == mark, len(parts)) > 0 for mark in (POSITIVE, NEGATIVE)
    )
    if np.median(n_rows) < 2 or not (regular or in_blocks) or np.mean(positive != negative) < 0.8:
        return False
    # Separate pools would not all be positive together.
    whole = test[first_rows(part, len(parts))]
    n_positive, n_negative = (tally(whole, which, each.count) for which in (positive, negative))
    return bool(((n_positive > 0) & (n_negative > 0)).any() or not (n_positive > 1).any())


def _numbered_afresh(number: Ints, batch: Ints) -> bool:
    """Whether most batches share a number and have others, and most rows' numbers are reused."""
    pairs = pd.DataFrame({"number": number, "batch": batch}).drop_duplicates()
    uses, held = pairs["number"].value_counts(), pairs["batch"].value_counts()
    reused = np.isin(number, uses.index[uses > 1]).mean()
    return bool(reused > 0.5 and uses.max() >= 0.8 * len(held) and held.median() > 1)


def site_numbers_restart(read: AsRead) -> Doubt | None:
    """Sites numbered afresh in each village, which would be merged across villages."""
    table, cluster = read.table, read.layout.cluster
    clusters = key_columns(table, cluster) if all(has_column(table, n) for n in cluster) else []
    others = [table[name] for name in read.kinds if name in table and says(name, _SITE)]
    for site in [*(clusters if len(clusters) == 1 else ()), *others]:
        short = matches(site.cells.keys, _SHORT_LABEL) | site.cells.blank
        if says(site.name, _BATCH) or not short[site.codes].all():
            continue
        is_cluster = any(site is each for each in clusters)
        for area in read.headed(_AREA) if is_cluster else read.unnamed(_AREA):
            codes = site.value_codes(), area.value_codes()
            known = (codes[0] >= 0) & (codes[1] >= 0)
            if says(area.name, "type|use|size|urban|rural|km2|ha") or not known.any():
                continue
            if _numbered_afresh(renumber(codes[0][known])[0], codes[1][known]):
                key = [area.name, site.name]
                remedy = f": name {quoted(area.name)} too, or give each site a name of its own"
                return Doubt(
                    f"The numbers in {quoted(site.name)} start again for each {quoted(area.name)}, "
                    "so different places with the same number would be read as one.",
                    [
                        Answer("They are different places", {"cluster": key})
                        if is_cluster
                        else Answer(f"They are different places{remedy}", {})
                    ],
                    "The same number is the same place",
                    columns=key,
                )
    return None


def merged_keys(read: AsRead) -> Doubt | None:
    """A key written once for a block of rows looks like a pool of one, then rows in no pool."""
    if not read.layout.pools:
        return None
    # A selection may drop the very rows that give this away.
    whole = read.selected.all()
    columns = read.written if whole else result_columns(read.whole, read.layout)
    selected = np.ones(len(columns[0].test), dtype=bool) if whole else read.selected
    in_pool, in_test = in_pool_and_in_test(columns)
    for each in (each for each in columns if each.keys):
        single = np.append(tally(each.test, each.test >= 0, each.count) == 1, False)[each.test]
        keyless = each.test < 0
        heads = np.flatnonzero((single & selected)[:-1] & keyless[1:])
        if not len(heads):
            continue
        empty = each.empty_key()[heads + 1]
        if single[~keyless].all():
            heads = heads if len(heads) > 1 else heads[empty]
        else:
            heads = heads[empty & ~in_pool[heads + 1] & ~in_test[heads + 1]]
        if len(heads):
            return each.keys[-1].doubt(
                np.isin(np.arange(len(single)), heads),
                "is written on one row, and the next row has no key, as happens with merged cells.",
                [Answer("The rows below are in that pool: fill its key down", {})],
                "It is a pool of one",
            )
    return None
