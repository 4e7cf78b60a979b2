"""The settings that say how to read a file, and those that every job has."""

import dataclasses

from poolboost.reading.layout import Layout
from poolboost.workflows.settings import kinds
from poolboost.workflows.settings.setting import Setting


def _layout_choice(name: str, help: str) -> Setting:
    field = next(field for field in dataclasses.fields(Layout) if field.name == name)
    return Setting(name, kinds.choice(*field.metadata["choices"]), help)


DATA = Setting("data", kinds.INPUT_FILE, is_argument=True)
REQUIRED_DATA = dataclasses.replace(DATA, required=True)
SENSITIVITY = Setting(
    "se",
    kinds.RATES,
    "Sensitivity, with no default: a number, validation counts (47/50), 'estimate', a column, or "
    "NAME=V for each --assay label, result column, pathogen or pool size.",
    python_name="sensitivity",
)
SPECIFICITY = Setting("sp", kinds.RATES, "Specificity, like --se.", python_name="specificity")
DILUTION = Setting(
    "dilution",
    kinds.TEXT,
    "The share of positives lost at each doubling of a pool, or 'estimate'.",
    metavar="V",
)
TESTS = (
    Setting(
        "result",
        kinds.REPEATED_COLUMN,
        "A test of this row alone; blank where none was done. Repeat for confirmatory tests.",
    ),
    Setting(
        "size",
        kinds.COLUMN_OR_SIZE,
        "The row stands for this many specimens, such as mosquitoes in a tube. A number, if every "
        "row has that size.",
    ),
    Setting(
        "n-pools",
        kinds.COLUMN,
        "The row stands for this many pools, and --result counts the positive ones.",
    ),
    Setting(
        "total",
        kinds.COLUMN,
        "With --n-pools, in place of --size: the specimens in all of the row's pools.",
    ),
    Setting(
        "pool",
        kinds.POOLS,
        "Rows with the same KEY, the pool's ID, were tested together. KEY may be several columns "
        "(plate,row). Repeat for each stage or array axis.",
        python_name="pools",
    ),
    Setting(
        "tests",
        kinds.INPUT_FILE,
        "Any design: a table with columns test,id,result and optionally se,sp,assay,stage (use "
        "with --id), or a matrix of groupTesting, GB4GT or General-MultiplexBayes.",
    ),
    Setting(
        "pathogen",
        kinds.PATHOGENS,
        "Analyse each pathogen apart: the column that names it, or names such as CT,NG, with {} in "
        "their place in the result columns.",
    ),
    Setting(
        "ct-below",
        kinds.NUMBER,
        "Numbers in result columns are Ct values, positive below this cut-off.",
        metavar="CT",
    ),
    SENSITIVITY,
    SPECIFICITY,
    DILUTION,
    Setting("assay", kinds.COLUMN, "The assay or kind of specimen."),
    Setting(
        "cluster",
        kinds.KEY,
        "The trap or site (or village,site), whose pools may be alike. 'none' asserts that "
        "specimens are independent.",
    ),
    Setting("positive", kinds.CELLS, "More words for positive."),
    Setting("negative", kinds.CELLS, "More words for negative."),
    Setting("not-tested", kinds.CELLS, "More words for no result."),
    _layout_choice(
        "dash",
        "What a result of - means after a negative pool, where the column leaves it in doubt.",
    ),
    _layout_choice(
        "cleared",
        "Whether negative results within a negative pool are tests, or were copied from the pool's "
        "result (inferred).",
    ),
    Setting("tests-sheet", kinds.TEXT, "The sheet of --tests.", metavar="NAME"),
)
"""Where a table's tests are. With `TABLE`, these are the fields of `Layout`."""
TABLE = (
    Setting("id", kinds.COLUMN, "Each row's own identifier."),
    Setting("keep", kinds.COLUMNS, "Columns to copy to the output."),
    Setting(
        "where",
        kinds.CONDITIONS,
        "Use only these rows. Repeat for more values or more columns. Also takes !=, <, <=, > and "
        '>=, in quotes: "Date>=2013-08-01".',
    ),
    Setting(
        "join", kinds.JOINS, "Add the columns of a second table to the rows with the same KEY."
    ),
    Setting(
        "blank",
        kinds.CELLS,
        "More values that mean missing: -999, or age=99 for one column.",
        metavar="VALUES",
    ),
    Setting("categorical", kinds.COLUMNS, "Columns whose numbers are codes for categories."),
    Setting("sheet", kinds.TEXT, "The sheet of a workbook.", metavar="NAME"),
    _layout_choice("dates", "The order of day, month and year, where the dates leave it open."),
    _layout_choice("decimal", "The decimal mark, where the numbers leave it open."),
    Setting(
        "encoding",
        kinds.TEXT,
        "The text's encoding, if not UTF-8, UTF-16 or Windows-1252: cp1251, gbk, shift_jis.",
        metavar="NAME",
    ),
    Setting(
        "accept",
        kinds.WORDS,
        "Answer the question of this name: the file is as the options say.",
        metavar="NAME",
    ),
)
"""How to read any table, with or without tests."""
READING = (*TESTS, *TABLE)

RISK = Setting(
    "risk", kinds.TEXT, "Each specimen's risk before testing: a number or a column.", metavar="V"
)
MODEL = Setting(
    "model", kinds.INPUT_FILE, "Or a model.json that gives the rows of DATA their risk."
)
SEED = Setting("seed", kinds.whole(0), "Random seed.", python_name="random_state", default="0")
THREADS = Setting(
    "threads",
    kinds.whole(1, 1024),
    "Cores to use. It never changes the results.",
    python_name="n_jobs",
    by_default="all",
    terminal_only=True,
)
JSON = Setting("json", kinds.FLAG, "Print only JSON.", terminal_only=True)
WORKBOOK = Setting(
    "workbook",
    kinds.OUTPUT_FILE,
    "Also write every table of the result to one Excel workbook.",
    metavar="FILE.xlsx",
)
OVERWRITE = Setting(
    "overwrite",
    kinds.FLAG,
    "Replace even files that poolboost did not write, or that were changed since.",
    terminal_only=True,
)
