"""Keys that may not name the pools, sites or joined rows that they seem to."""

import numpy as np
import pandas as pd

from poolboost.arrays import Bools, Ints
from poolboost.data.cells.kinds import has_column, key_columns
from poolboost.data.cells.values import LETTER, among, matches
from poolboost.data.codes import Codes
from poolboost.errors import Answer
from poolboost.reading.dataset import Dataset
from poolboost.reading.headers import columns_headed, has_words, unnamed_columns
from poolboost.reading.layouts.from_columns import ResultColumn, in_pool_and_in_test
from poolboost.reading.layouts.results import BLANK, NEGATIVE, POSITIVE, UNDECIDED_DASH
from poolboost.reading.layouts.sizes import size_column
from poolboost.reading.selection import CUT_POOL, conditions_met, cut_members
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
_OTHER_TESTS = "pathogen|virus|analyte|target|rep|replicate"
_MISTYPED = Answer("The keys are mistyped or rows are missing: correct them. 007 is not 7", {})


def placeholder_key(data: Dataset) -> None:
    """A word or code in place of a key, which would make one pool of all who were tested alone."""
    for each in (each for each in data.written if each.keys and each.tests.count):
        key, n_rows = each.keys[-1], each.tests.sizes
        if key.cells.all_digits and np.ptp(n_rows) <= n_rows.min():
            continue
        answered = each.tests.any(each.marks != BLANK)
        spelling = key.cells.keys.take(key.codes[each.tests.first_rows])
        worded, numbered = matches(spelling, _PLACEHOLDER), matches(spelling, r".*\d.*")
        odd = matches(spelling, r"0+|-\d+|9{2,}") | (
            ~numbered & (2 * numbered.sum() > each.tests.count)
        )
        usual = n_rows[~odd & ~worded].max(initial=0)
        suspect = answered & (n_rows > 1) & (worded | (odd & (n_rows > 2 * usual) & (usual > 0)))
        if suspect.any():
            rows = each.tests.spread(suspect)
            word = key.text(int(np.argmax(rows)))
            blank = word if word.isalpha() else f"{key.name}={word}"
            key.ask(
                "placeholder-key",
                rows,
                "looks like a placeholder, but as a pool ID it puts all these rows in one pool.",
                [Answer("They were tested alone", {"blank": blank})],
                "They are one pool",
            )


def pool_numbers_restart(data: Dataset) -> None:
    """Pools numbered afresh each day or plate, which would be merged into larger ones."""
    pools = [each for each in data.written if each.keys]
    for position, each in enumerate(pools):
        if each.tests.count < 2:
            continue
        rows = np.flatnonzero(each.tests.grouped & (each.tests.of_row < _POOLS_EXAMINED))
        test = each.tests.of_row[rows]
        scattered = np.count_nonzero(np.diff(test)) > test.max()
        own = {fold(name) for name in data.layout.columns_of_tests(data.selection)}
        columns = columns_headed(data.selection, "" if scattered else f"{_BATCH}|{_AREA}|{_SITE}")
        columns.sort(key=lambda column: not has_words(column.name, _BATCH))
        candidates = (column for column in columns if fold(column.name) not in own)
        batch = next((c for c in candidates if _restarts(each, rows, c.value_codes(rows))), None)
        if batch is not None:
            named = list(data.layout.pools)
            named[position] = named[position]._replace(keys=(batch.name, *named[position].keys))
            cause = f"start again for each {quoted(batch.name)}"
            answer = Answer("They are different pools", {"pools": [tuple(p) for p in named]})
        elif len(pools) == 1 and _restarts(each, rows, np.cumsum(np.diff(test, prepend=0) < 0)):
            cause = "start again further down"
            answer = Answer("They are different pools: add a column for the day or plate", {})
        else:
            continue
        data.layout.ask(
            "pool-numbers-restart",
            f"The pool numbers in {quoted(each.key_names)} {cause}, so pools with the same number "
            "would be read as one.",
            [answer],
            "Rows with the same number were tested together",
            rows=each.column.table.numbers_of(each.tests.of_row == 0).tolist(),
            columns=[column.name for column in [*each.keys, *filter(None, [batch])]],
        )


def _restarts(each: ResultColumn, rows: Ints, batch: Ints) -> bool:
    """Whether batches cut the pools into parts that look like pools themselves."""
    test, marks = each.tests.of_row[rows], each.marks[rows]
    parts = Codes.of(test, batch + 1)
    if parts.count < 4 or not _numbered_afresh(test, batch):
        return False
    regular = np.mean(parts.sizes == np.bincount(parts.sizes).argmax()) >= 0.8
    in_blocks = np.count_nonzero(np.diff(parts.of_row)) + 1 == parts.count > test.max() + 1
    positive, negative = parts.any(marks == POSITIVE), parts.any(marks == NEGATIVE)
    if (
        np.median(parts.sizes) < 2
        or not (regular or in_blocks)
        or np.mean(positive != negative) < 0.8
    ):
        return False
    # Separate pools would not all be positive together.
    pools = Codes.of(test[parts.first_rows])
    return bool(
        (pools.any(positive) & pools.any(negative)).any() or pools.tally(positive).max() < 2
    )


def _numbered_afresh(number: Ints, batch: Ints) -> bool:
    """Whether most batches share a number and have others, and most rows' numbers are reused."""
    pairs = pd.DataFrame({"number": number, "batch": batch}).drop_duplicates()
    uses, held = pairs["number"].value_counts(), pairs["batch"].value_counts()
    reused = np.isin(number, uses.index[uses > 1]).mean()
    return bool(reused > 0.5 and uses.max() >= 0.8 * len(held) and held.median() > 1)


def results_from_another_day(data: Dataset, largest_pool: int) -> None:
    """On the bench, today's untested pool 1 must not take the result of yesterday's pool 1.

    The signs are a result on several rows but not on all; or pools that dates, plates or runs of
    adjacent rows cut into parts of two or more, unless the pool is just full.
    """
    own = {fold(name) for name in data.layout.columns_of_tests(data.selection)}
    batches = [
        each for each in columns_headed(data.selection, _BATCH) if fold(each.name) not in own
    ]
    for each in (each for each in data.settled if each.keys):
        pools, written = each.tests, each.marks != BLANK
        if not (borrowing := (each.by_row >= NEGATIVE) & ~written).any():
            continue
        suspect = pools.spread(pools.tally(written) > 1)
        for batch in [_runs(pools), *(column.value_codes() + 1 for column in batches)]:
            parts = Codes.of(pools.of_row, batch)
            if parts.sizes.min() > 1:
                unanswered = ~parts.grouped_with(written)
                suspect |= unanswered & pools.spread(pools.sizes != largest_pool)
        if (suspect & borrowing).any():
            remedy = "name both columns in `pools=`, as in date,pool, or give them other numbers"
            each.keys[-1].ask(
                "pool-numbers-restart",
                suspect & borrowing,
                f"has no {quoted(each.column.name)} on this row, and would take that of other rows "
                "with the same pool number. They may be another day's pool.",
                [Answer(f"They are different pools: {remedy}", {})],
                "Rows with the same number were tested together",
            )


def _runs(pools: Codes) -> Ints:
    """A number for each run of adjacent rows that have the same pool."""
    return np.cumsum(np.diff(pools.of_row, prepend=-1) != 0)


def site_numbers_restart(data: Dataset) -> None:
    """Sites numbered afresh in each village, which would be merged across villages."""
    table, cluster = data.selection, data.layout.cluster
    clusters = key_columns(table, cluster) if all(has_column(table, n) for n in cluster) else []
    others = [table[name] for name in data.kinds if name in table and has_words(name, _SITE)]
    for site in [*(clusters if len(clusters) == 1 else ()), *others]:
        short = matches(site.cells.keys, _SHORT_LABEL) | site.cells.blank
        if has_words(site.name, _BATCH) or not short[site.codes].all():
            continue
        is_cluster = any(site is each for each in clusters)
        for area in (
            columns_headed(data.selection, _AREA)
            if is_cluster
            else unnamed_columns(data.selection, _AREA)
        ):
            codes = site.value_codes(), area.value_codes()
            known = (codes[0] >= 0) & (codes[1] >= 0)
            if has_words(area.name, "type|use|size|urban|rural|km2|ha") or not known.any():
                continue
            if _numbered_afresh(codes[0][known], codes[1][known]):
                key = [area.name, site.name]
                remedy = f": name {quoted(area.name)} too, or give each site a name of its own"
                data.layout.ask(
                    "site-numbers-restart",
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


def merged_keys(data: Dataset) -> None:
    """A key written once for a block of rows looks like a pool of one, then rows in no pool."""
    if not data.layout.pools:
        return
    # A selection may drop the very rows that give this away.
    selected = True if data.selected.all() else data.selected
    written = data.written_in_all_rows()
    in_test = in_pool_and_in_test(written)[1]
    for each in (each for each in written if each.keys):
        single, keyed = each.tests.spread(each.tests.sizes == 1), each.tests.grouped
        if not (heads := single & selected & np.append(~keyed[1:], False)).any():
            continue
        if not single[keyed].all():
            heads &= each.before_empty_key() & ~np.roll(in_test, -1)
        elif heads.sum() == 1:
            heads &= each.before_empty_key()
        if heads.any():
            each.keys[-1].ask(
                "merged-keys",
                heads,
                "is written on one row, and the next row has no pool ID, as with merged cells.",
                [Answer("The rows below are in that pool: fill its ID down", {})],
                "It is a pool of one",
            )


def split_pools(data: Dataset, largest_pool: int | None = None) -> None:
    """A condition that leaves out members of a pool that it keeps.

    Rows left out may share a key with rows kept and still not be members: they are the same
    specimens under another target, or another day's pools. A header, ids or results show that.
    On the bench results are still to come, and the protocol's ``largest_pool`` shows it instead.
    """
    table, layout, selected = data.whole, data.layout, data.selected
    if not layout.pools or selected.all():
        return
    met = dict(zip(data.where, conditions_met(table, data.where), strict=True))
    alike = np.ones(len(table), dtype=bool)
    for name in [name for name in met if name in layout.pathogen or has_words(name, _OTHER_TESTS)]:
        alike &= met.pop(name)
    if not met:
        return
    lost = _specimens_left_out(data)
    pools = [each for each in data.written_in_all_rows() if each.keys]
    # That one condition picks a virus says nothing of what another does to that virus's pools.
    fails_one = len(met) - np.sum(list(met.values()), axis=0) == 1
    for unmet in [*(~rows & fails_one for rows in met.values()), ~selected]:
        left_out = unmet & alike
        if not largest_pool and any(_are_other_tests(each, selected, left_out) for each in pools):
            continue
        for each in pools:
            cut = cut_members(each.tests, selected, left_out & lost)
            if largest_pool:
                cut &= _could_be_one_pool(each.tests, selected, left_out & lost, largest_pool)
            if cut.any():
                row = int(np.argmax(cut))
                wider = [((*met, *pool.keys), pool.result) for pool in layout.pools]
                layout.ask(
                    "split-pools",
                    f"{table.name}, {table.name_rows([row])}: {CUT_POOL}. This row is in "
                    f"{each.name(row)}.",
                    [
                        Answer("It is one pool: select on a column that its members share", {}),
                        Answer("They are separate tests with the same pool ID", {"pools": wider}),
                    ],
                    "The rows left out were not in the pool",
                    rows=table.numbers_of(cut).tolist(),
                    columns=list(met),
                )


def _specimens_left_out(data: Dataset) -> Bools:
    """The rows left out, but for those of size 0 and those of a specimen that is kept."""
    lost = ~data.selected
    if data.layout.id is not None:
        ids = data.whole[data.layout.id].key_codes()
        lost &= ~np.isin(ids, ids[data.selected & (ids >= 0)])
    if (size := size_column(data.whole, data.layout)) is not None:
        lost &= ~among(size.cells.keys, ["0"])[size.codes]
    return lost


def _could_be_one_pool(labels: Codes, kept: Bools, left_out: Bools, largest_pool: int) -> Bools:
    """A label with more rows than a pool can hold was used again, as on another day.

    Each run of adjacent rows may then be a pool.
    """
    runs = Codes.of(labels.of_row, _runs(labels))
    fits = np.zeros(len(kept), dtype=bool)
    for pools in (labels, runs):
        fits |= pools.spread(pools.any(kept) & (pools.tally(kept | left_out) <= largest_pool))
    return fits


def _are_other_tests(column: ResultColumn, selected: Bools, left_out: Bools) -> bool:
    """Whether the two sides' results differ in a way that a typing slip would not explain.

    Either each side has a row for every specimen, or they differ as often as both are positive.
    """
    tests = column.tests
    positive = (column.marks == POSITIVE) & (selected | left_out)
    negative = np.isin(column.marks, (NEGATIVE, UNDECIDED_DASH)) & (selected | left_out)
    answered = positive | negative
    shared = tests.any(answered & selected) & tests.any(answered & left_out)
    some, disagree = shared & tests.any(positive), tests.any(negative)
    n_kept, n_left_out = tests.tally(selected), tests.tally(left_out)
    mirrored = shared[n_kept > 0].all() and not (n_left_out[shared] % n_kept[shared]).any()
    n_differ = np.sum(some & disagree)
    return bool(n_differ and (mirrored or 2 * n_differ >= some.sum()))


def unmatched_keys(data: Dataset) -> None:
    """A tube without its result or site, or a result without its tube.

    A list of traps may hold unused ones, and a list of retests need not hold everybody.
    """
    layout = data.layout
    results = set(map(fold, layout.result_columns))
    retests = set(map(fold, layout.result)) if layout.pools or layout.tests is not None else set()
    for match in data.matches:
        supplied = set(map(fold, match.columns))
        if match.unmatched.any() and not (supplied and supplied <= retests):
            match.key.ask(
                "unmatched-keys",
                match.unmatched,
                f"has no row in {match.second_key.table.name}.",
                [_MISTYPED],
                "There is none, so the joined cells are blank",
            )
        if match.unused.any() and supplied & results:
            match.second_key.ask(
                "unmatched-keys",
                match.unused,
                f"has no row in {match.key.table.name}, so its result would be lost.",
                [_MISTYPED],
                "These are controls or other work, to be left out",
            )
