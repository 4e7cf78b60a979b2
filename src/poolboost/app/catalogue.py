"""The page's words: the kinds of row, the jobs, and a plain label for the common settings.

A setting that is not named here still appears, under "More settings", with its command-line help.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

Labels: TypeAlias = Mapping[str, tuple[str, str]]
"""A label and a hint for each setting. An empty hint stands for the option's help."""


@dataclass(frozen=True)
class RowKind:
    title: str
    description: str
    labels: Labels
    required: tuple[str, ...] = ()


@dataclass(frozen=True)
class JobCard:
    """``needs`` is a file with tests, a file of rows with or without tests, or no file.

    ``outputs`` are the settings that name what it writes, within the folder of results. In them
    and in ``afterwards``, {} stands for the ending of a sheet that the lab fills in.
    ``more_labels`` are for those under "More settings".
    """

    title: str
    description: str
    needs: Literal["tests", "rows", "nothing"]
    outputs: Mapping[str, str]
    labels: Labels
    required: tuple[str, ...] = ()
    more_labels: Labels = field(default_factory=dict)
    afterwards: str = ""


UNTESTED, LISTING = "untested", "listing"
ROW_KINDS = {
    "tube": RowKind(
        "A tube",
        "One pool and its result, such as mosquitoes ground up together.",
        {
            "size": ("Specimens in the tube", "Leave it empty if each row is one specimen."),
            "result": ("The tube's result", "Positive or negative, 1 or 0, or a Ct value."),
        },
        ("result",),
    ),
    "person": RowKind(
        "A person in a pool",
        "Several rows share a pool's number and its result.",
        {
            "pool": ("The pool", "Each further stage, or axis of a plate, needs its own line."),
            "result": ("The person's own result", "If any were retested alone."),
        },
        ("pool",),
    ),
    "summary": RowKind(
        "A summary of pools",
        "How many pools were tested, and how many were positive.",
        {
            "n-pools": ("Pools tested", " "),
            "result": ("Positive pools", " "),
            "size": ("Specimens in each pool", " "),
            "total": ("Or: specimens in all the row's pools", "Taken as equally shared."),
        },
        ("n-pools", "result"),
    ),
    LISTING: RowKind(
        "A specimen in a test", "Any design: columns test, id and result, and ids repeat.", {}
    ),
    UNTESTED: RowKind(
        "A specimen not yet tested",
        "To put into today's pools, or to predict a risk for.",
        {"id": ("The specimen's id", "A barcode or record number, copied to the output.")},
    ),
}
LAYOUT = ("size", "result", "pool", "n-pools", "total")
"""The settings that change with the kind of row."""
ACCURACY: Labels = {
    "se": ("Sensitivity", "The share of positive samples that test positive: 0.95, or 47/50."),
    "sp": ("Specificity", "The share of negative samples that test negative: 0.99."),
}
COMMON_READING: Labels = {
    "cluster": ("Trap, clinic or household", "Specimens from one place are often alike."),
    "pathogen": ("Pathogen", "The column that names it, or the names that stand for {} above."),
    "ct-below": ("Ct cut-off", "If results are Ct values: positive below this."),
}

_WORKBOOK = {"workbook": "tables.xlsx"}
_FOLDER = {"out": "", **_WORKBOOK}
_COVARIATES = ("What may affect risk", "Leave out anything recorded because of a result.")
_TITLE = ("Title of the report", " ")
_QUICK = ("Quick report", "Leaves out the slow checks, and the bands around each effect.")
_ID = ROW_KINDS[UNTESTED].labels["id"]
_KEEP = ("Columns to copy to the output", " ")
_MODEL = ("Saved model", "The model.json of a risk model or regression.")
_PROTOCOL = (
    "Protocol",
    "dorfman:5 retests each member of a positive pool of 5. Or master:10, hierarchy:9,3,1, "
    "array:8x12.",
)
JOB_CARDS = {
    "prevalence": JobCard(
        "Prevalence and comparisons",
        "The share of specimens that are positive, overall or by group.",
        "tests",
        {"out": "prevalence.csv", **_WORKBOOK},
        {
            "by": ("Group by", "One line for each group. Tick none for the overall figure."),
            "versus": ("Compare each group with", "One group's name, as it is in the file."),
            "per": ("Positives per", "1 for a proportion, 100 for a percentage, or 1000."),
        },
        more_labels={"covariates": ("What the pools were sorted by", " ")},
    ),
    "fit": JobCard(
        "Risk model",
        "Learn what raises a specimen's risk, and get a report with plots.",
        "tests",
        _FOLDER,
        {"covariates": _COVARIATES, "title": _TITLE, "quick": _QUICK},
        ("covariates",),
    ),
    "glm": JobCard(
        "Regression",
        "Odds ratios with intervals and p-values.",
        "tests",
        _FOLDER,
        {"covariates": _COVARIATES, "title": _TITLE, "quick": _QUICK},
    ),
    "monitor": JobCard(
        "Weekly report",
        "Infection rate and vector index by week, with a forecast.",
        "tests",
        {"out": ""},
        {
            "date": ("Date of collection", " "),
            "species": ("Species", ""),
            "site": ("Trap or clinic", ""),
            "by": ("Area", "A report line for each area."),
            "week": ("Week to report", "Such as 2024-33. Leave it empty for the latest."),
            "coordinates": ("Latitude, then longitude", "For a map of the traps."),
            "collections": ("Table of collections", "Every trap-night, for the vector index."),
            "catch": ("Number caught", "A column of the table of collections."),
            "title": _TITLE,
        },
    ),
    "predict": JobCard(
        "Predictions",
        "Each row's risk, from a model that you saved.",
        "rows",
        {"out": "risks.csv", **_WORKBOOK},
        {"model": _MODEL, "id": _ID, "keep": _KEEP},
    ),
    "assign": JobCard(
        "Pools for today",
        "A sheet for the bench, with blanks for the results.",
        "rows",
        {"out": "pools{}", "page": "pools.html", **_WORKBOOK},
        {"protocol": _PROTOCOL, "id": _ID, "keep": _KEEP},
        afterwards="Type the results into pools{}. Then load it in step 1, and choose “What to "
        "test next”.",
    ),
    "next": JobCard(
        "What to test next",
        "The retests that are due, and each specimen's call so far.",
        "tests",
        {"out": "next{}", "page": "next.html", **_WORKBOOK},
        {"protocol": _PROTOCOL, "id": _ID},
        ("id",),
        afterwards="If there are tests to run, type their results into next{} and load that.",
    ),
    "decode": JobCard(
        "Who is positive",
        "Each specimen's chance of being positive, given every test.",
        "tests",
        {"out": "specimens.csv", **_WORKBOOK},
        {
            "risk": ("Risk before testing", "Such as 0.01, or a column's name."),
            "model": ("Or: a saved model", _MODEL[1]),
            "id": _ID,
        },
    ),
    "plan": JobCard(
        "Plan a study",
        "Compare pool sizes and protocols. It needs no file.",
        "nothing",
        _FOLDER,
        {
            "goal": ("Goal", " "),
            "prevalence": ("Expected prevalence", "Such as 0.02 or 2%."),
            **ACCURACY,
            "people": ("Number of specimens", "For the first two goals. The others work it out."),
            "sizes": ("Pool sizes to consider", "Such as 5,10,25 or 3-30."),
            "margin": ("Margin of error", "If that is the goal. Such as 0.005."),
            "threshold": ("Prevalence to rule out", "If that is the goal. Such as 0.01."),
        },
        more_labels={
            "tests": ("Number of tests", "In place of the number of specimens."),
            "budget": ("Budget", "In place of the number of specimens. It needs the costs."),
            "icc": ("Correlation within a site (ICC)", " "),
        },
    ),
}
# Under "More settings".
OTHER_LABELS: Labels = {
    "data": ("File of specimens", "A sample of those to be tested, with their risk or covariates."),
    "id": _ID,
    "keep": _KEEP,
    "model": _MODEL,
    "where": ("Use only these rows", "Such as Species=pipiens or Date>=2024-06-01."),
    "join": ("Second table", "Results or coordinates kept in another file, matched by a column."),
    "tests": ("Table of tests", "For any other design: columns test, id and result."),
    "tests-sheet": ("Sheet of the table of tests", " "),
    "accept": ("Questions already answered", "Clear this to be asked again."),
    "n-pools": ("Pools tested", ""),
    "se": ("Sensitivity", ""),
    "sp": ("Specificity", ""),
    "risk": ("Risk before testing", ""),
    "random": ("Site effects (random effects)", ""),
    "pool": ("The pool", ""),
    "level": ("Confidence level", " "),
    "blank": ("Values that mean missing", "Such as -999. Separate several with commas."),
    "positive": ("More words for positive", "Separate several with commas."),
    "negative": ("More words for negative", " "),
    "not-tested": ("More words for no result", " "),
    "dash": ("A dash as a result", ""),
    "cleared": ("Negatives within a negative pool", ""),
    "categorical": ("Codes for categories", ""),
    "dates": ("Order of dates", ""),
    "decimal": ("Decimal mark", ""),
    "encoding": ("Text encoding", ""),
}
EXAMPLES = {
    "clinic": ("A clinic", "8,000 patients screened for chlamydia in pools of four."),
    "mosquitoes": ("A mosquito programme", "Tubes of mosquitoes tested for West Nile virus."),
}
DOWNLOAD_KINDS = {
    ".html": "Report",
    ".xlsx": "Workbook",
    ".csv": "Table",
    ".json": "Model",
    ".zip": "Figures",
    ".png": "Figure",
}
CHOICE_LABELS = {
    "goal": {
        "estimate": "Estimate prevalence or effects",
        "diagnose": "Give everyone a result",
        "detect": "Find at least one positive pool",
        "precision": "Reach a margin of error",
        "threshold": "Rule out a prevalence",
    },
    "estimator": {"mle": "Maximum likelihood", "firth": "Firth's", "mir": "Minimum infection rate"},
    "interval": {"lr": "likelihood ratio (lr)", "skew-score": "score, corrected for skewness"},
    "dates": {"dmy": "Day, month, year", "mdy": "Month, day, year", "ymd": "Year, month, day"},
    "decimal": {".": "Point", ",": "Comma"},
}
