"""The jobs that analyse pooled tests."""

from dataclasses import replace

from poolboost.report.plot_process import plot_process
from poolboost.workflows.job_output import JobOutput
from poolboost.workflows.settings import kinds, shared
from poolboost.workflows.settings.job import Job, JobSettings
from poolboost.workflows.settings.kinds import choice
from poolboost.workflows.settings.setting import Setting
from poolboost.workflows.settings.shared import DATA, JSON, READING

_LEVEL = Setting("level", kinds.NUMBER, "The confidence level.", default="0.95")
_ESTIMATOR = Setting(
    "estimator",
    choice("mle", "firth", "mir"),
    "Firth's is less biased; mir is the minimum infection rate. Both need pools tested once.",
    default="mle",
)
_INTERVAL = Setting(
    "interval", choice("lr", "score", "skew-score", "wald"), "All but lr need pools tested once."
)
REPORT_SETTINGS = (
    Setting("title", kinds.TEXT, "The report's title.", by_default="DATA's name"),
    Setting(
        "quick",
        kinds.FLAG,
        "Leave out the report's slow parts: comparison, importance, bands and calibration.",
    ),
    replace(shared.SEED, kind=kinds.whole(0, 2**31 - 1), help="Seeds folds and resamples."),
    shared.THREADS,
)


def _random(purpose: str) -> Setting:
    help = (
        f"Give each site a random effect{purpose}. village/site nests; repeat the option to cross."
    )
    return Setting("random", kinds.REPEATED_COLUMN, help)


DEMO = Job(
    "demo",
    "Simulate a clinic's or a mosquito programme's pooled tests, and write the report.",
    """
  poolboost demo
  poolboost demo --example mosquitoes
  poolboost demo --quick --out first-try
""",
    [
        Setting(
            "out",
            kinds.OUTPUT_FOLDER,
            "The folder for the simulated lab file and the results.",
            default="poolboost-demo",
        ),
        Setting(
            "example",
            choice("clinic", "mosquitoes"),
            "A risk model, or a weekly surveillance report.",
            default="clinic",
        ),
        *REPORT_SETTINGS,
    ],
)

CHECK = Job(
    "check",
    "Show what was read from a file and how, without fitting.",
    """
  poolboost check lab.csv --pool pool pool_result --result retest --se 0.95 --sp 0.98
  poolboost check traps.xlsx --size count --result virus --se 1 --sp 1 \\
      --covariates "species,week(date)"
""",
    [DATA, *READING, Setting("covariates", kinds.COVARIATES, "Columns to describe."), JSON],
    unused={"keep": "no rows are written"},
)


def _fit(settings: JobSettings) -> JobOutput:
    with plot_process(settings.n_jobs) as draw:  # It starts up during the slow import below.
        from poolboost.workflows.fit import fit

        yield from fit(settings, draw)


FIT = Job(
    "fit",
    "Learn each specimen's risk by boosting, and explain it in a report.",
    """
  poolboost fit traps.csv --size count --result virus --se 1 --sp 1 \\
      --covariates date,species --random trap --out west-nile
  poolboost fit lab.csv --pool pool pool_result --result retest --se 0.95 --sp 0.98 \\
      --covariates age,symptoms --monotone age=down --id patient --out chlamydia
""",
    [
        DATA,
        Setting(
            "covariates",
            kinds.COVARIATES,
            "Name at least one column that may predict risk. Separate several with commas.",
            required=True,
        ),
        Setting(
            "out",
            kinds.OUTPUT_FOLDER,
            "The folder for model.json, predictions.csv and report.html.",
            required=True,
        ),
        *READING,
        _random(", and judge the covariates on held-out sites"),
        Setting(
            "monotone",
            kinds.DIRECTIONS,
            "Risk may only rise, or only fall, with this covariate. Repeat for more.",
        ),
        Setting("additive", kinds.FLAG, "Allow no interactions between covariates."),
        Setting(
            "learner",
            kinds.TEXTS,
            "Boost as Porter et al. do, in place of the default model: tree, spline, kernel or "
            "linear. Repeat it to let cross-validation choose.",
        ),
        Setting(
            "bandwidth",
            kinds.NUMBERS,
            "With --learner kernel: a bandwidth to try, in the covariate's units. Repeat for more.",
            metavar="H",
            by_default="a quarter of each covariate's range",
        ),
        *REPORT_SETTINGS,
    ],
    workflow=_fit,
)

PREDICT = Job(
    "predict",
    """Predict each new row's risk from a saved model.

    MODEL is the model.json that fit or glm wrote, or its folder. DATA needs that model's
    covariates, under the same names and in any order, and no tests.
    """,
    """
  poolboost predict west-nile/model.json next-week.csv --out risks.csv
  poolboost predict chlamydia/model.json visits.xlsx --sheet March --id patient --keep clinic \\
      --out risks.csv
""",
    [
        Setting("model", kinds.INPUT_FILE, is_argument=True, required=True),
        shared.REQUIRED_DATA,
        Setting("out", kinds.OUTPUT_FILE, "The .csv or .xlsx file to write.", required=True),
        *shared.TABLE,
    ],
    unused={"categorical": "the model knows which columns are categories"},
)

REGRESSION = (
    Setting(
        "formula",
        kinds.FORMULA,
        'The terms, as in "age * C(site) + bs(week(date), df=4)"; "1" for none.',
    ),
    _random(""),
    Setting(
        "link",
        choice("logit", "probit", "cloglog"),
        "The logit gives odds ratios.",
        default="logit",
    ),
    Setting("method", choice("direct", "em"), "Both reach the same estimate.", default="direct"),
    Setting(
        "interval",
        choice("wald", "profile"),
        "Profile limits suit few positives better.",
        default="wald",
    ),
    _LEVEL,
    Setting("ridge", kinds.NUMBER, "A penalty on the squared standardised slopes.", default="0"),
    Setting(
        "missing",
        choice("error", "drop"),
        "drop leaves out pools with a blank covariate.",
        default="error",
    ),
    Setting(
        "rare",
        choice("keep", "merge"),
        "merge joins levels with fewer than five specimens.",
        default="keep",
    ),
    Setting(
        "sandwich",
        choice("corrected", "plain"),
        "plain omits the correction for few clusters.",
        default="corrected",
    ),
)
"""The keywords of `PoolGLM`."""
GLM = Job(
    "glm",
    "Regress each specimen's risk on covariates, with intervals and tests.",
    """
  poolboost glm lab.csv --pool pool pool_result --result retest --se 0.95 --sp 0.98 \\
      --covariates age,symptoms --test-terms
  poolboost glm traps.csv --size count --result virus --se 1 --sp 1 --cluster trap \\
      --formula "species + bs(week(date), df=4)" --link cloglog --out west-nile
  poolboost glm lab.csv --pool pool pool_result --result retest --se estimate --sp estimate \\
      --covariates age --interval profile --json
  poolboost glm traps.csv --size count --result virus --se 1 --sp 1 --covariates species \\
      --random zone/trap
""",
    [
        DATA,
        *READING,
        Setting("covariates", kinds.COVARIATES, "The columns to use, each as one term."),
        *REGRESSION,
        Setting("test-terms", kinds.FLAG, "Add a likelihood-ratio test of each term."),
        Setting("against", kinds.FORMULA, "Test the model against one nested in it."),
        Setting(
            "out",
            kinds.OUTPUT_FOLDER,
            "Write model.json, coefficients.csv, predictions.csv and report.html to this folder.",
        ),
        *REPORT_SETTINGS,
        JSON,
    ],
)

PREVALENCE = Job(
    "prevalence",
    "Estimate the share of specimens that are positive, overall or by group.",
    """
  poolboost prevalence traps.csv --size count --result virus --se 1 --sp 1 \\
      --by "species,year(date),week(date)" --per 1000 --out rates.csv
  poolboost prevalence traps.csv --size count --result virus --se 1 --sp 1 \\
      --estimator firth --interval skew-score
  poolboost prevalence lab.csv --pool pool pool_result --result retest \\
      --se estimate --sp 0.98 --cluster clinic
  poolboost prevalence survey.csv --size count --result result --se 1 --sp 1 \\
      --random village/site --by year --versus 2023
""",
    [
        DATA,
        *READING,
        Setting("by", kinds.COVARIATES, "One line for each group."),
        Setting(
            "covariates",
            kinds.COVARIATES,
            "What the pools were sorted by. Gives the mean of the specimens' fitted risks.",
        ),
        _random(", and average over sites; with --by the same column, give each site's risk"),
        Setting(
            "versus",
            kinds.CELL,
            "Add each group's difference from this group of --by, and their ratio.",
            metavar="GROUP",
        ),
        _ESTIMATOR,
        replace(_INTERVAL, by_default="lr, with an exact limit where all tests agree"),
        _LEVEL,
        Setting("one-sided", kinds.FLAG, "Give only an upper limit, at that level."),
        Setting("per", kinds.WHOLE, "Give positives per N specimens, such as 1000.", default="1"),
        Setting("out", kinds.OUTPUT_FILE, "Write the table to this .csv or .xlsx file."),
        JSON,
    ],
    unused={"keep": "the table has groups, not rows. Use --by"},
)

SURVEILLANCE = (
    Setting("date", kinds.DATE_COLUMN, "The day of collection.", required=True),
    Setting("by", kinds.COVARIATES, "The area."),
    Setting("species", kinds.COLUMN, "The species, each with its own rate."),
    Setting("site", kinds.COLUMN, "The trap or clinic, to rank."),
    Setting(
        "coordinates", kinds.COORDINATES, "Latitude and longitude, in decimal degrees, for the map."
    ),
    Setting(
        "collections",
        kinds.INPUT_FILE,
        "Every trap-night, empty ones too, for the vector index. It names its date, site, species "
        "and any area as DATA does.",
    ),
    Setting("catch", kinds.COLLECTIONS_COLUMN, "The number caught, in the collections."),
    Setting(
        "nights", kinds.COLLECTIONS_COLUMN, "The nights that the trap was set.", by_default="1"
    ),
    Setting(
        "collections-where", kinds.CONDITIONS, "Count only these collections, as in sex=female."
    ),
    Setting("threshold", kinds.NUMBER, "A vector index that calls for action."),
    Setting(
        "week", kinds.TEXT, "Use nothing after this MMWR week, as in 2024-33.", metavar="YEAR-WEEK"
    ),
    Setting("per", kinds.WHOLE, "Rates per N specimens.", default="1000"),
    _ESTIMATOR,
    replace(_INTERVAL, by_default="lr, or skew-score for Firth's estimate"),
    _LEVEL,
    replace(shared.SEED, help="Seeds the draws behind the smoothed rates."),
)
"""The keywords of `poolboost.monitor`."""
MONITOR = Job(
    "monitor",
    "Report each week's infection rate and vector index, rank the sites, and forecast.",
    """
  poolboost monitor pools.csv --size count --result virus --se 1 --sp 1 --date date --out week
  poolboost monitor pools.csv --size count --result virus --se 1 --sp 1 --date date \\
      --by zone --species species --site trap --coordinates latitude,longitude \\
      --collections collections.csv --catch caught --threshold 0.5 --week 2024-33 --out week-33
""",
    [
        DATA,
        *READING,
        *SURVEILLANCE,
        Setting("title", kinds.TEXT, "The report's heading."),
        Setting(
            "out", kinds.OUTPUT_FOLDER, "The folder for report.html, report.xlsx and the figures."
        ),
        JSON,
    ],
    unused={"keep": "the tables have weeks and sites, not rows"},
)

DECODE = Job(
    "decode",
    "Say who is probably positive, given every test and a stated risk or a model.",
    """
  poolboost decode --tests plate.csv --id id --se 0.95 --sp 0.98 --risk 0.01
  poolboost decode lab.csv --pool plate,row row_result --pool plate,column column_result \\
      --se 0.95 --sp 0.98 --risk risk --id sample --out posteriors.csv
""",
    [
        DATA,
        *READING,
        shared.RISK,
        shared.MODEL,
        Setting(
            "above",
            kinds.CHANCE,
            "List the rows whose chance of being positive is at least this.",
            default="0.05",
        ),
        Setting("out", kinds.OUTPUT_FILE, "Write every row to this .csv or .xlsx file."),
        replace(JSON, help="Print only JSON, with every row."),
    ],
    unused=dict.fromkeys(["cluster", "categorical"], "the risks are taken as known"),
)
