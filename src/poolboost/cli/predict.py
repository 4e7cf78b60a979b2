"""``poolboost predict``: a saved model's risks for new rows."""

from pathlib import Path

import click

from poolboost.cli.options import TableSource, table_options
from poolboost.cli.output import csv_text, note, print_facts
from poolboost.cli.results import model_file_at
from poolboost.files import check_outputs, write_atomically

EXAMPLES = """\b
Examples:
  poolboost predict west-nile/model.json next-week.csv --out risks.csv
  poolboost predict chlamydia/model.json visits.xlsx --sheet March --id patient --keep clinic \\
      --out risks.csv
"""


@click.command("predict", epilog=EXAMPLES)
@click.argument("model_path", metavar="MODEL", type=click.Path(path_type=Path))
@click.argument("data", type=click.Path(path_type=Path))
@click.option(
    "--out",
    required=True,
    metavar="FILE.csv",
    type=click.Path(path_type=Path),
    help="Where to write one row for each row of DATA.",
)
@table_options
def command(model_path: Path, data: Path, out: Path, source: TableSource) -> None:
    """Predict each new row's risk from a saved model.

    MODEL is the model.json that fit or glm wrote. DATA needs that model's covariates, under the
    same names and in any order, and no tests.
    """
    from poolboost.models.saving.model_file import load, model_id
    from poolboost.text import counted, fold

    model_path = model_file_at(model_path)
    check_outputs([out], [model_path, data])
    model = load(model_path)
    rows = source.load_covariates(data, model.covariate_kinds_)
    if hasattr(model, "predict_interval"):
        columns = dict(model.predict_interval(rows.X).items())
    else:
        columns = {"risk": model.predict(rows.X)}
    identity = model_id(model)
    approximate = {} if model.exact_ else {"method": "approximate"}
    table = rows.per_input_row(**columns, model=identity, **approximate)
    write_atomically({out: csv_text(table)}, inputs=[model_path, data])

    facts = [("Model", f"{model_path} ({identity})"), *rows.summary()]
    headers = [fold(header) for header in rows.table.headers]
    places = [headers.index(name) for name in map(fold, model.covariate_kinds_) if name in headers]
    if moved := sum(a != b for a, b in zip(places, sorted(places), strict=True)):
        facts.append(
            ("Note", f"{moved} columns are in another order than in the model: matched by name.")
        )
    print_facts(facts, err=True)
    note(f"Wrote {out}: {counted(int(table['risk'].count()), 'risk')}")
