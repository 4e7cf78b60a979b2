"""A saved model's risks for new rows."""

from pathlib import Path

from poolboost.data.covariates import note_column_order
from poolboost.models.saving.model_file import load, model_id
from poolboost.reading.reader import read_covariates
from poolboost.text import counted
from poolboost.workflows.job_output import Facts, JobOutput, Tables
from poolboost.workflows.pathogens import combined
from poolboost.workflows.settings.job import JobSettings
from poolboost.workflows.sources import model_files


def run(settings: JobSettings) -> JobOutput:
    """The model is a file, a folder of results, or a folder with one of those for each pathogen."""
    files = model_files(settings.model)
    return combined({pathogen: _risks(path, settings) for pathogen, path in files.items()})


def _risks(path: Path, settings: JobSettings) -> JobOutput:
    fitted = load(path)
    rows = read_covariates(settings.data, fitted.covariate_kinds_, settings.layout())
    columns = {str(name): values for name, values in fitted.risk_table(rows.X).items()}
    identity = model_id(fitted)
    approximate = {} if fitted.exact_ else {"method": "approximate"}
    table = rows.per_input_row(**columns, model=identity, **approximate)

    note_column_order(rows.table.headers, fitted.covariate_kinds_)
    facts = [("Model", f"{path} ({identity})"), *rows.summary()]
    yield Facts([*facts, ("Predicted", counted(table["risk"].count(), "risk"))], secondary=True)
    yield Tables({"Risks": table}, settings.out, on_page="listed")
