"""The jobs that plan a study and run the bench."""

from dataclasses import replace

from poolboost.reading.layout import NOT_FOR_BENCH_SHEETS
from poolboost.workflows.settings import kinds, shared
from poolboost.workflows.settings.job import Job
from poolboost.workflows.settings.kinds import choice
from poolboost.workflows.settings.setting import Setting
from poolboost.workflows.settings.shared import DATA, JSON, SEED, TABLE

_PROTOCOLS = (
    "master:10, dorfman:5, hierarchy:9,3,1, halving:8, array:8x12, array:10x10+master, informative "
    "or informative:12+stages:3. Add +confirm:1 to retest positives."
)
_PROTOCOL = Setting("protocol", kinds.TEXT, _PROTOCOLS, metavar="P", required=True)
_SENSITIVITY = replace(
    shared.SENSITIVITY,
    help="Sensitivity: a number or validation counts (47/50); one per stage (0.9,0.98); by pool "
    "size (1=0.98,20=0.9, interpolated); or by kind of test "
    "(pool=0.9,individual=0.98,confirm=0.99).",
)
_DILUTION = replace(shared.DILUTION, help="The share of positives lost at each doubling of a pool.")
ACCURACY = (_SENSITIVITY, shared.SPECIFICITY, _DILUTION)
_REQUIRED_ACCURACY = [replace(one, required=one is not _DILUTION) for one in ACCURACY]
RISKS = (
    shared.RISK,
    shared.MODEL,
    Setting(
        "coefficient",
        kinds.NAMED_NUMBERS,
        "An assumed logistic model: repeat for Intercept and for numeric columns of DATA.",
        python_name="coefficients",
    ),
)
"""The sources of a risk for each row of DATA."""
_SORT_BY = Setting("by", kinds.COLUMN, "Sort on this column, not on the risk.")
_GROUPING = (
    Setting(
        "grouping",
        choice("random", "alike", "different", "arrival"),
        "Who shares a pool. Arrival keeps the file's order.",
        by_default="alike if there is something named to sort on, else random",
    ),
    _SORT_BY,
    Setting("batch", kinds.COLUMN, "The arrival batch. No pool spans two."),
    Setting("batch-size", kinds.WHOLE, "Or: consecutive batches of N."),
)
_BENCH_FILES = (
    Setting("out", kinds.OUTPUT_FILE, "The sheet: .csv or .xlsx."),
    Setting("page", kinds.OUTPUT_FILE, "A page to print for the bench.", metavar="FILE.html"),
)

SIMULATE = Job(
    "simulate",
    """Simulate pooled tests, as files that the other commands read.

    Risks come from --prevalence or --example, or for the rows of DATA from --risk, --model or
    --coefficient. With --status, real individual results are pooled instead.
    """,
    """
  poolboost simulate --example clinic --people 5000 --protocol dorfman:4 \\
      --se 0.95 --sp 0.98 --out sim
  poolboost simulate --prevalence 0.02 --people 960 --protocol array:8x12 \\
      --se pool=0.9,individual=0.98 --sp 0.99 --out plates
  poolboost simulate survey.csv --status infected --covariates age,sex --by age \\
      --protocol master:5 --se 1 --sp 1 --out pooled-survey
""",
    [
        DATA,
        replace(_PROTOCOL, help=f"individual, {_PROTOCOLS}"),
        *_REQUIRED_ACCURACY,
        Setting("prevalence", kinds.CHANCE, "A constant risk, such as 0.02.", metavar="V"),
        *RISKS,
        Setting("status", kinds.COLUMN, "The column of DATA with known statuses, 0 or 1."),
        Setting("example", choice("clinic"), "A built-in population."),
        Setting("people", kinds.WHOLE, "How many specimens, with --prevalence or --example."),
        Setting("covariates", kinds.COVARIATES, "Columns to carry over."),
        *_GROUPING,
        SEED,
        Setting(
            "out",
            kinds.OUTPUT_FOLDER,
            "The folder for specimens.csv, tests.csv and truth.csv.",
            required=True,
        ),
        *TABLE,
    ],
)

_PREVALENCES = (
    Setting(
        "prevalence",
        kinds.PREVALENCES,
        "A constant risk, such as 0.02; or one for each pathogen on the assay: CT=0.06,NG=0.02.",
    ),
    Setting(
        "coinfection",
        kinds.NUMBER,
        "With two pathogens, the chance of both.",
        by_default="their product",
    ),
)
_CRITERIA = (
    *_REQUIRED_ACCURACY,
    Setting("people", kinds.WHOLE, "Fix the number of specimens.", by_default="those of DATA"),
    Setting("tests", kinds.WHOLE, "Or fix the expected number of tests."),
    Setting("budget", kinds.NUMBER, "Or fix the expected cost."),
    Setting("specimen-cost", kinds.NUMBER, "The cost of one specimen."),
    Setting("test-cost", kinds.NUMBER, "The cost of one test."),
    Setting("site-cost", kinds.NUMBER, "With --icc, the cost of one site."),
    Setting(
        "goal",
        choice("estimate", "diagnose", "detect", "precision", "threshold"),
        "Precise estimates; a result for everyone from the fewest tests; or the pools needed to "
        "find a positive one, to reach --margin, or to show which side of --threshold the "
        "prevalence is on.",
        default="estimate",
    ),
    Setting("margin", kinds.NUMBER, "Half the interval's width, such as 0.01."),
    Setting("threshold", kinds.NUMBER, "The prevalence to be ruled out."),
    Setting(
        "confidence",
        kinds.NUMBER,
        "The chance of detection, or the interval's level.",
        by_default="0.95",
    ),
    Setting("power", kinds.NUMBER, "For --goal threshold.", by_default="0.8"),
    Setting("icc", kinds.NUMBER, "The correlation of specimens within a site."),
    Setting("pools-per-site", kinds.WHOLE, "With --icc, the pools at each site."),
    Setting(
        "target", kinds.TEXT, "The estimate that counts.", metavar="NAME", by_default="the worst"
    ),
    Setting(
        "min-efficiency",
        kinds.NUMBER,
        "With a fixed number of specimens, the share of individual testing's efficiency to keep.",
        default="0.8",
    ),
    Setting(
        "min-sensitivity",
        kinds.NUMBER,
        "The lowest sensitivity of the procedure.",
        by_default="90% of individual testing's",
    ),
    Setting(
        "protocol",
        kinds.TEXTS,
        f"Repeat for each to compare: individual, {_PROTOCOLS} A bare name takes every size.",
        python_name="protocols",
        metavar="P",
        by_default="master, dorfman, hierarchy and array; to diagnose with risks, informative too",
    ),
    Setting(
        "sizes",
        kinds.POOL_SIZES,
        "Pool sizes, such as 2,5,10 or 3-30.",
        by_default="2 to 20, or as far as --se goes; for a survey, 1 to 100",
    ),
    Setting(
        "grouping",
        kinds.WORDS,
        "Any of alike, random and different.",
        python_name="groupings",
        default="alike,random",
    ),
    Setting(
        "simulated",
        kinds.WHOLE,
        "Specimens simulated for each design without a closed form.",
        default="50000",
    ),
    SEED,
    replace(shared.THREADS, kind=kinds.WHOLE),
)
PLANNING = (*_PREVALENCES, *_CRITERIA)
"""The keywords that `poolboost.plan` takes as they are."""
PLAN = Job(
    "plan",
    """Recommend a protocol, pool size and grouping, or say how many pools a survey needs.

    Assume a --prevalence; or give DATA, a sample of the specimens to be tested, with --model,
    --coefficient or --risk. Efficiency is the variance under individual testing, within the same
    limit, divided by the design's.
    """,
    """
  poolboost plan --prevalence 0.02 --se 0.95 --sp 0.98 --people 5000 --goal diagnose
  poolboost plan --prevalence 0.005 --se 1=0.98,50=0.85 --sp 0.99 --budget 20000 \\
      --specimen-cost 1 --test-cost 25 --sizes 5,10,25,50 --out plan
  poolboost plan --goal detect --prevalence 0.001 --se 1 --sp 1 --sizes 50
  poolboost plan --goal threshold --prevalence 0.005 --threshold 0.01 --se 1 --sp 1 --sizes 25 \\
      --icc 0.01 --pools-per-site 4
  poolboost plan last-year.csv --model fit/model.json --se 0.95 --sp 0.98 --tests 1000
  poolboost plan ages.csv --coefficient Intercept=-1.97 --coefficient age=-0.024 --se 1 --sp 1 \\
      --people 700 --protocol master:7 --grouping alike,random,different
""",
    [
        DATA,
        *_PREVALENCES,
        *RISKS,
        *_CRITERIA,
        _SORT_BY,
        Setting("batch-size", kinds.WHOLE, "Pool within batches of N."),
        Setting("all", kinds.FLAG, "List every design, not the best of each kind."),
        Setting(
            "out", kinds.OUTPUT_FOLDER, "A folder for designs.csv, estimates.csv and plan.png."
        ),
        *TABLE,
        JSON,
    ],
    unused={"keep": "the tables have designs, not rows"},
)

ASSIGN = Job(
    "assign",
    """Put the specimens in DATA, one per row, into pools.

    The sheet has each specimen's pools, the columns they were sorted by, and blank columns for the
    results; --keep carries over others. With risks, specimens are sorted by them and the expected
    tests are shown, for a perfect assay unless --se and --sp are given.
    """,
    """
  poolboost assign today.csv --id barcode --protocol dorfman:5 --worklist --out bench.xlsx \\
      --page bench.html
  poolboost assign today.csv --id barcode --protocol informative --model fit --se 0.95 --sp 0.99 \\
      --out bench.csv
  poolboost assign today.csv --id barcode --protocol master:10 --by age --batch courier \\
      --out bench.csv
""",
    [
        shared.REQUIRED_DATA,
        _PROTOCOL,
        *RISKS,
        *ACCURACY,
        *_GROUPING,
        Setting(
            "pathogen",
            kinds.WORDS,
            "Give each its own result columns, as in CT,NG.",
            metavar="WORDS",
        ),
        SEED,
        Setting("worklist", kinds.FLAG, "List the specimens pool by pool, not as in DATA."),
        *_BENCH_FILES,
        *TABLE,
        replace(JSON, help="Print only JSON, with the sheet and its first tests."),
    ],
)

NEXT = Job(
    "next",
    """Read a sheet as far as it is filled in: what to test now, and each specimen's call.

    A sheet from `assign` needs no --pool or --result. Blank, invalid and inconclusive tests are
    ordered; those marked pending are not. DATA itself is never changed. With --risk or --model,
    and --se and --sp, the chance of being positive stands beside each call.
    """,
    """
  poolboost next bench.xlsx --id barcode --protocol dorfman:5 --out bench-2.xlsx --page retests.html
  poolboost next bench.csv --id barcode --protocol array:8x12 --risk 0.02 --se 0.95 --sp 0.99
  poolboost next lab.csv --id sample --protocol dorfman:4 --pathogen CT,NG \\
      --pool pool "pool_{}" --result "{}"
""",
    [
        shared.REQUIRED_DATA,
        _PROTOCOL,
        shared.RISK,
        shared.MODEL,
        Setting("all", kinds.FLAG, "List every call, negatives included."),
        *_BENCH_FILES,
        *(replace(one, hidden=one.keyword in NOT_FOR_BENCH_SHEETS) for one in shared.READING),
        replace(JSON, help="Print only JSON, with every test and call."),
    ],
    unused={"keep": "the sheet keeps every column"},
)
