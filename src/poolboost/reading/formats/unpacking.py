"""What packed formats share: decompression, the choice among several tables, and damage."""

import bz2
import gzip
import io
import lzma
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from poolboost.data import limits
from poolboost.data.cells.doubts import Doubt
from poolboost.data.cells.options import TableOptions
from poolboost.errors import Answer, InputError
from poolboost.text import fold, listed, quoted, suggestion

ZIP = b"PK\x03\x04"
_COMPRESSED = {rb"\x1f\x8b": gzip, rb"BZh\d1AY&SY": bz2, rb"\xfd7zXZ\0": lzma}
_BLOCK_BYTES = 1 << 24
_OFFERED = 20


@contextmanager
def damage_reported(name: str, kind: str, causes: str = "damaged") -> Iterator[None]:
    """Turn whatever a library raises on a bad file into a message. Rust's panics are included."""
    try:
        yield
    except (InputError, MemoryError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:
        raise InputError(
            f"{name} cannot be opened as {kind} ({quoted(error)[1:-1]}). It may be {causes}: save "
            "it again, or as CSV."
        ) from None


def decompressed(data: bytes, name: str) -> bytes:
    """What a gzip, bzip2 or xz file holds, or else the data as they are."""
    library = next((each for start, each in _COMPRESSED.items() if re.match(start, data)), None)
    if library is None:
        return data
    unpacked = io.BytesIO()
    with damage_reported(name, "a compressed file"), library.open(io.BytesIO(data)) as file:
        while unpacked.write(file.read(_BLOCK_BYTES)):
            limits.check(name, unpacked.tell(), limits.MAX_FILE_BYTES, "bytes when unpacked")
    return unpacked.getvalue()


def chosen_table(
    titles: Sequence[str], merit: Callable[[str], int], name: str, noun: str, options: TableOptions
) -> str:
    """The title named by ``sheet``, or else the one of most merit. An empty table has -1."""
    if options.sheet is not None:
        if found := [title for title in titles if fold(title) == fold(options.sheet)]:
            return found[0]
        raise InputError(
            f"{name} has no {noun} {quoted(options.sheet)}. "
            + suggestion(options.sheet, titles, f"{noun}s")
        )
    merits = [merit(title) for title in titles]
    if (most := max(merits, default=-1)) < 0:
        raise InputError(f"{name} is empty: it has no {noun} with data. Export it again.")
    best = [title for title, each in zip(titles, merits, strict=True) if each == most]
    if len(best) > 1:
        Doubt(
            f"{name} has several {noun}s that could be meant: "
            f"{listed([quoted(title) for title in best], _OFFERED)}.",
            [Answer(f"Read {quoted(title)}", {"sheet": title}) for title in best[:_OFFERED]],
            "Read the first",
        ).ask("sheet", options)
    return best[0]
