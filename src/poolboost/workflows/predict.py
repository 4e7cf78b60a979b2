"""A saved model's risks for new rows."""

from pathlib import Path

from poolboost.models.saving.model_file import load, model_id
from poolboost.text import counted, fold
from poolboost.workflows.outcome import Facts, Outcome, Reserve, Tables
from poolboost.workflows.pathogens import together
from poolboost.workflows.sources import MODEL, TableSource, model_file_at


def predict(model: Path, data: Path, out: Path, source: TableSource) -> Outcome:
    """``model`` is a file, a folder of results, or a folder with one of those for each pathogen."""
    path = model_file_at(model)
    each = {} if path.exists() else {p.parent.name: p for p in sorted(model.glob(f"*/{MODEL}"))}
    if each:
        return together({name: _risks(path, data, out, source) for name, path in each.items()})
    return _risks(path, data, out, source)


def _risks(path: Path, data: Path, out: Path, source: TableSource) -> Outcome:
    fitted = load(path)
    rows = source.load_covariates(data, fitted.covariate_kinds_)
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
