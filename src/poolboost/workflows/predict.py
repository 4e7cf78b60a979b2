"""A saved model's risks for new rows."""

from pathlib import Path

from poolboost.data.cells.options import TableOptions
from poolboost.models.saving.model_file import load, model_id
from poolboost.reading.reader import read_covariates
from poolboost.text import counted, fold
from poolboost.workflows.outcome import Facts, Outcome, Reserve, Tables
from poolboost.workflows.pathogens import together
from poolboost.workflows.sources import model_files


def predict(model: Path, data: Path, out: Path, source: TableOptions) -> Outcome:
    """``model`` is a file, a folder of results, or a folder with one of those for each pathogen."""
    return together(
        {name: _risks(path, data, out, source) for name, path in model_files(model).items()}
    )


def _risks(path: Path, data: Path, out: Path, options: TableOptions) -> Outcome:
    fitted = load(path)
    rows = read_covariates(data, fitted.covariate_kinds_, **vars(options))
    yield Reserve([out], [path, *rows.inputs])
    columns = {str(name): values for name, values in fitted.risk_table(rows.X).items()}
    identity = model_id(fitted)
    approximate = {} if fitted.exact_ else {"method": "approximate"}
    table = rows.per_input_row(**columns, model=identity, **approximate)

    facts = [("Model", f"{path} ({identity})"), *rows.summary()]
    headers = [fold(header) for header in rows.table.headers]
    places = [headers.index(name) for name in map(fold, fitted.covariate_kinds_) if name in headers]
    if moved := sum(a != b for a, b in zip(places, sorted(places), strict=True)):
        facts.append(
            ("Note", f"{moved} columns are in another order than in the model: matched by name.")
        )
    yield Facts([*facts, ("Predicted", counted(table["risk"].count(), "risk"))], aside=True)
    yield Tables({"Risks": table}, out)
