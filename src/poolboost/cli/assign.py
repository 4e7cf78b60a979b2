"""``poolboost assign``: turn a list of specimens into pools for the bench."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from poolboost.cli import study_options as shared
from poolboost.cli.options import TableSource, table_options
from poolboost.cli.output import csv_text, note, print_facts, say
from poolboost.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from poolboost.study.protocols import Protocol

EXAMPLES = """\b
Examples:
  poolboost assign today.csv --id barcode --protocol dorfman:5 --worklist --out bench.csv
  poolboost assign today.csv --id barcode --protocol master:10 --by age --batch courier \\
      --out bench.csv
  poolboost assign today.csv --id barcode --protocol array:8x12 --model fit/model.json \\
      --out plates.csv
"""


@click.command("assign", epilog=EXAMPLES)
@click.argument("data", type=click.Path(path_type=Path))
@click.option("--protocol", metavar="P", required=True, help=shared.PROTOCOLS.partition(" ")[2])
@shared.model_option("Sort on the risk that this model.json predicts.")
@shared.grouping_options
@shared.seed_option
@click.option("--worklist", is_flag=True, help="List the specimens pool by pool, not as in DATA.")
@click.option("--out", metavar="FILE", required=True, type=shared.FILE, help="The CSV to write.")
@click.option("--overwrite", is_flag=True, help="Replace FILE, and any results entered in it.")
@table_options
def command(source: TableSource, data: Path, out: Path, **given: Any) -> None:
    """Put the specimens in DATA, one a row, into pools.

    The sheet has each specimen's pools, and blank columns for the results. Once filled in, it is
    ready for the other commands; --keep carries covariates over for them.
    """
    from poolboost.data.cells.kinds import find
    from poolboost.files import check_outputs, write_atomically
    from poolboost.study.grouping import assign
    from poolboost.study.notation import as_protocol

    protocol = as_protocol(given["protocol"])
    if given["by"] and given["model"]:
        raise click.UsageError("Sort on --by or on --model, not both.")
    inputs = [path for path in (data, given["model"]) if path]
    check_outputs([out], inputs)
    others = [(given["by"], None), (given["batch"], "label")]
    sample = shared.Sample.load(source, data, given["model"], {}, others)
    if source.options.id is not None:
        ids = find(sample.table.table, source.options.id)
        ids.refuse_rows(
            ids.key_codes() < 0,
            "names no specimen, yet would take a place in a pool. Give the row an id or delete it.",
        )
    pools = assign(
        sample.table.X,
        protocol,
        grouping=given["grouping"],
        by=sample.risk(None) if given["model"] else given["by"],
        batch=shared.batches(sample, given["batch"], given["batch_size"]),
        random_state=given["seed"],
    )
    keys = [name for name in pools.columns if "pool" in name]
    sheet = _sheet(sample, pools, keys, protocol)
    if given["worklist"]:
        sheet = sheet.sort_values(list(pools.columns), kind="stable")
    text = csv_text(sheet)
    if out.is_file() and not given["overwrite"] and out.read_bytes() not in (b"", text.encode()):
        raise InputError(
            f"{out} exists and may hold results. Name another file, or --overwrite it."
        )
    write_atomically({out: text}, inputs=inputs)
    print_facts([("Protocol", str(protocol)), *_facts(pools[keys]), ("Wrote", str(out))])
    if source.options.id is None and not source.options.keep:
        note("The sheet names specimens only by their row in DATA. Add --id COL for barcodes.")
    options = [f"--pool {key} {key}_result" for key in keys]
    options += [f"--result {name}" for name in protocol.individual_tests]
    say(f"\nWhen the results are in, read the sheet with:\n  {' '.join(options)}")


def _sheet(
    sample: shared.Sample, pools: pd.DataFrame, keys: list[str], protocol: Protocol
) -> pd.DataFrame:
    import numpy as np

    columns: dict[str, Any] = {}
    for name in pools.columns:
        columns[name] = pools[name].to_numpy(float, na_value=np.nan)
        if name in keys:
            columns[f"{name}_result"] = np.nan
    columns |= dict.fromkeys(protocol.individual_tests, np.nan)
    return sample.table.per_input_row(**columns).astype(dict.fromkeys(columns, "Int64"))


def _facts(pools: pd.DataFrame) -> list[tuple[str, str]]:
    facts = []
    for name, numbers in pools.items():
        counts = numbers.value_counts().value_counts().sort_index(ascending=False)
        described = ", ".join(f"{count:,} of {size}" for size, count in counts.items())
        facts.append((f"Sizes of {name}", described or "none"))
    if alone := int(pools.isna().all(axis="columns").sum()):
        facts.append(("In no pool", f"{alone:,} left over, to be tested alone"))
    return facts
