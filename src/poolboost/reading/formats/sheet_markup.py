"""What calamine does not tell of a sheet: its extent before it is unpacked, and missing values."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.etree import ElementTree

from poolboost.data import limits
from poolboost.errors import InputError

Merge = tuple[tuple[int, int], tuple[int, int]]
"""The first and last cell, each as its row and column from 0."""

ERROR = "#ERROR!"
"""Stands for any error value that has no other text."""

_BLOCK_BYTES = 1 << 22
_CELL = rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})(\d{1,9})"([^>/]*)>'
_FILLED_CELL = re.compile(_CELL)
_FORMULA = re.compile(
    _CELL + rb"\s*<(?:\w+:)?f\b(?:[^>]*/>|[^<]*<[^>]*>)\s*(?:<(?:\w+:)?v(?: [^>/]*)?>([^<]*))?"
)
_WHOLE_NUMBER = re.compile(_CELL + rb"\s*<(?:\w+:)?v>(\d+)<")
_FORMULA_TAG = re.compile(rb"<(?:\w+:)?f[ >/]")
_BEYOND_COLUMN_Z = re.compile(rb' r="[A-Z][A-Z]')


@dataclass
class SheetMarkup:
    """Places count from 0. Only for ods does calamine miss the merged cells and the errors."""

    is_ods: bool = False
    uncalculated: dict[int, list[int]] = field(default_factory=dict)
    """For each column, the rows of any formulas that have no value."""
    merges: list[Merge] = field(default_factory=list)
    shown: list[tuple[Merge, str]] = field(default_factory=list)
    """Cells whose text is not their value: errors, and identifiers formatted as in 000123."""


def read_markup(archive: zipfile.ZipFile, name: str) -> dict[str, SheetMarkup]:
    """For each sheet of an xlsx or ods workbook, by its title. Raise if one is past a limit."""
    unpacked = sum(part.file_size for part in archive.infolist())
    limits.check(name, unpacked, limits.MAX_WORKBOOK_BYTES, "bytes when unpacked")
    if "xl/workbook.xml" in archive.namelist():
        return _xlsx_markup(archive, name)
    if "content.xml" in archive.namelist():
        return _ods_markup(archive, name)
    raise InputError(f"{name} is not an xlsx or ods workbook. Save the table as xlsx or CSV.")


def _check_extent(name: str, last_row: int, width: int) -> None:
    """One stray cell far from the table would make a sheet unpack to billions of cells."""
    if last_row * width > limits.MAX_WORKBOOK_CELLS:
        raise InputError(
            f"{name} has a sheet that reaches column {width:,} and row {last_row:,}, past the "
            f"limit of {limits.MAX_WORKBOOK_CELLS:,} cells. Delete any stray cells far from the "
            "table, or save it as CSV."
        )


def _attributes(element: ElementTree.Element) -> dict[str, str]:
    return {key.rpartition("}")[2]: value for key, value in element.items()}


def _xlsx_markup(archive: zipfile.ZipFile, name: str) -> dict[str, SheetMarkup]:
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    parts = {link.get("Id"): link.get("Target", "").split("xl/")[-1] for link in links}
    # Programs that cannot calculate store 0 for each formula, and ask the spreadsheet to do it.
    stale = any(each.get("fullCalcOnLoad") in ("1", "true") for each in book.iterfind("{*}calcPr"))
    stored = {part.lower(): part for part in archive.namelist()}
    styles = stored.get("xl/styles.xml")
    found, padded = {}, _padded_styles(archive.read(styles)) if styles else {}
    for sheet in map(_attributes, book.iterfind("{*}sheets/{*}sheet")):
        if part := stored.get(f"xl/{parts.get(sheet.get('id'))}".lower()):
            found[sheet.get("name", "")] = _xlsx_sheet(_blocks(archive, part), name, stale, padded)
    return found


def _padded_styles(styles: bytes) -> dict[bytes, tuple[str, int]]:
    """The styles with a number format such as 000000 or "S"0000, with its prefix and digits."""
    root, formats = ElementTree.fromstring(styles), {}
    for each in root.iterfind("{*}numFmts/{*}numFmt"):
        if parts := re.fullmatch(r'((?:"[^"]*"|\\.)*)(00+)', each.get("formatCode", "")):
            formats[each.get("numFmtId")] = re.sub(r'["\\]', "", parts[1]), len(parts[2])
    used = enumerate(style.get("numFmtId") for style in root.iterfind("{*}cellXfs/{*}xf"))
    return {b"%d" % index: formats[number] for index, number in used if number in formats}


def _blocks(archive: zipfile.ZipFile, part: str) -> Iterator[bytes]:
    """A sheet's text, cut between rows."""
    with archive.open(part) as sheet:
        rest = b""
        while block := sheet.read(_BLOCK_BYTES):
            rows, end, after = block.rpartition(b"row>")
            yield rest + (rows + end or after)
            rest = after if end else b""
        yield rest


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**i for i, letter in enumerate(reversed(letters)))


def _xlsx_sheet(
    blocks: Iterator[bytes], name: str, stale: bool, padded: dict[bytes, tuple[str, int]]
) -> SheetMarkup:
    markup, width, last_row = SheetMarkup(), 26, 0
    formulas: dict[bytes, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for block in blocks:
        # Rows come in order, so the end of a narrow block tells all that is needed.
        near_end = not _BEYOND_COLUMN_Z.search(block) and _FILLED_CELL.findall(block[-4000:])
        if cells := near_end or _FILLED_CELL.findall(block):
            width = max(width, *map(_column_number, {letters for letters, _, _ in cells}))
            last_row = max(last_row, int(cells[-1][1]))
        for letters, row, kind, value in _FORMULA.findall(block * bool(_FORMULA_TAG.search(block))):
            empty = not value and b'"str"' not in kind
            state = "empty" if empty else "zero" if value == b"0" and stale else "calculated"
            formulas[letters][state].append(int(row) - 1)
        for cell in _WHOLE_NUMBER.finditer(block) if padded else ():
            style = re.search(rb' s="(\d+)"', cell[0])
            if style and style[1] in padded and not re.search(rb' t="[^n]', cell[0]):
                prefix, digits = padded[style[1]]
                place = int(cell[2]) - 1, _column_number(cell[1]) - 1
                markup.shown.append(((place, place), prefix + cell[4].decode().zfill(digits)))
    _check_extent(name, last_row, width)
    for letters, rows in formulas.items():
        zeros = [] if rows["calculated"] else rows["zero"]
        markup.uncalculated[_column_number(letters) - 1] = rows["empty"] + zeros
    return markup


def _ods_markup(archive: zipfile.ZipFile, name: str) -> dict[str, SheetMarkup]:
    found, markup, row, width = {}, SheetMarkup(is_ods=True), 0, 26
    with archive.open("content.xml") as content:
        for _, element in ElementTree.iterparse(content):
            if element.tag.endswith("}table-row"):
                last_row = row + int(_attributes(element).get("number-rows-repeated", 1))
                if used := _ods_row(element, row, last_row, markup):
                    _check_extent(name, last_row, width := max(width, used))
                row = last_row
                element.clear()
            elif element.tag.endswith("}table"):
                found[_attributes(element).get("name", "")] = markup
                markup, row, width = SheetMarkup(is_ods=True), 0, 26
    return found


def _ods_row(cells: ElementTree.Element, row: int, last_row: int, markup: SheetMarkup) -> int:
    """Add a row's cells to the markup, and return the number of columns that it uses."""
    column = used = 0
    for cell in cells:
        about = _attributes(cell)
        end = column + int(about.get("number-columns-repeated", 1))
        if "value-type" in about or len(cell):
            used = end
        if "formula" in about and "value-type" not in about and not len(cell):
            markup.uncalculated.setdefault(column, []).append(row)
        text, place = "".join(cell.itertext()).strip(), ((row, column), (last_row - 1, end - 1))
        if "error" in cell.attrib.values() and text != "#N/A":
            markup.shown.append((place, ERROR))
        elif about.get("value-type") == "float" and re.fullmatch(r"0\d+|[A-Za-z]+-?\d\d+", text):
            markup.shown.append((place, text))
        if (spanned := int(about.get("number-rows-spanned", 1))) > 1:
            markup.merges.append(((row, column), (row + spanned - 1, column)))
        column = end
    return used
