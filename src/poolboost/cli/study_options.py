"""Options that ``simulate``, ``plan`` and ``assign`` share."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from poolboost.cli.options import Command, TableSource
from poolboost.errors import InputError
from poolboost.workflows.sources import model_file_at

if TYPE_CHECKING:
    from poolboost.arrays import Floats
    from poolboost.reading.dataset import Covariates

PROTOCOLS = (
    "individual, master:10, dorfman:5, hierarchy:9,3,1, halving:8, array:8x12 or "
    "array:10x10+master. Add +confirm:1 to retest positives."
)
FILE = click.Path(dir_okay=False, path_type=Path)


def model_option(help_text: str) -> Callable[[Command], Command]:
    """``--model``: a model file or, as for ``predict``, the folder that holds one."""

    def to_file(_c: click.Context, _p: click.Parameter, path: Path | None) -> Path | None:
        return path and model_file_at(path)

    return click.option(
        "--model", type=click.Path(path_type=Path), callback=to_file, help=help_text
    )


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a number such as 0.95.") from None


def _named_numbers(_c: click.Context, _p: click.Parameter, values: Sequence[str]) -> Any:
    named: dict[str, float] = {}
    for item in values:
        name, _, number = (part.strip() for part in item.rpartition("="))
        if not name or name in named:
            raise click.BadParameter(f"write NAME=number, each name once, not {item!r}.")
        named[name] = _number(number)
    return named


def _rate(context: click.Context, parameter: click.Parameter, values: Sequence[str]) -> Any:
    if len(values) == 1 and "=" not in values[0]:
        stages = [_number(part) for part in values[0].split(",")]
        if len(stages) > 1 and not all(0 < rate <= 1 for rate in stages):
            raise click.BadParameter("write 0.95 with a point; commas separate the stages.")
        return stages if len(stages) > 1 else stages[0]
    named = _named_numbers(context, parameter, ",".join(values).split(","))
    return {int(name) if name.isdecimal() else name.lower(): rate for name, rate in named.items()}


def _together(*options: Command) -> Callable[[Command], Command]:
    def add(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return add


def _accuracy_option(*names: str, help: str) -> Command:
    return click.option(
        *names, metavar="V", multiple=True, required=True, callback=_rate, help=help
    )


accuracy_options = _together(
    _accuracy_option(
        "--se",
        "sensitivity",
        help="Sensitivity: a number; one a stage (0.9,0.98); by pool size (1=0.98,20=0.9, "
        "interpolated); or by kind of test (pool=0.9,individual=0.98,confirm=0.99).",
    ),
    _accuracy_option("--sp", "specificity", help="Specificity, like --se."),
)
truth_options = _together(
    click.option("--prevalence", type=float, help="One risk for everyone, such as 0.02."),
    click.option("--risk", metavar="COL", help="The column of DATA with each person's risk."),
    model_option("A model.json that gives the rows of DATA their risk."),
    click.option(
        "--coefficient",
        "coefficients",
        metavar="NAME=V",
        multiple=True,
        callback=_named_numbers,
        help="An assumed logistic model: repeat for Intercept and for numeric columns of DATA.",
    ),
)
grouping_options = _together(
    click.option(
        "--grouping",
        type=click.Choice(["random", "alike", "different", "arrival"], case_sensitive=False),
        help="Who shares a pool. Arrival keeps the file's order.  [default: alike if there is "
        "something named to sort on, else random]",
    ),
    click.option("--by", metavar="COL", help="Sort on this column, not on the risk."),
    click.option("--batch", metavar="COL", help="The arrival batch. No pool spans two."),
    click.option("--batch-size", type=int, metavar="N", help="Or: consecutive batches of N."),
)
seed_option = click.option(
    "--seed", type=click.IntRange(min=0), default=0, show_default=True, help="Random seed."
)


def exactly_one(options: Mapping[str, Any]) -> None:
    """Refuse none or several of these options."""
    if sum(value not in (None, {}) for value in options.values()) != 1:
        raise click.UsageError(f"Give exactly one of {', '.join(options)}.")


@dataclass(frozen=True)
class Sample:
    """The rows of DATA, with the model that was named for them."""

    table: Covariates
    model: Any
    covariates: list[str]

    @classmethod
    def load(
        cls,
        source: TableSource,
        data: Path,
        model_file: Path | None,
        coefficients: Mapping[str, float],
        others: Sequence[tuple[str | None, str | None]],
    ) -> Sample:
        """Read the model's covariates and the ``others``, each a name or None, and its kind."""
        from poolboost.cli.output import print_facts

        model: Any = dict(coefficients) or None
        kinds: dict[str, Any] = {name: "number" for name in coefficients if name != "Intercept"}
        if model_file is not None:
            from poolboost.models.saving.model_file import load

            model = load(model_file)
            kinds = dict(model.covariate_kinds_)
        covariates = list(kinds)
        for name, kind in others:
            if name is not None:
                kinds.setdefault(name, kind)
        table = source.load_covariates(data, kinds)
        facts = [(label.replace("Covariates", "Columns"), text) for label, text in table.summary()]
        print_facts(facts, err=True)
        sample = cls(table, model, covariates)
        regression = bool(coefficients) or getattr(model, "file_kind", None) == "glm"
        for name in covariates if regression else ():
            sample.complete(name)
        return sample

    @property
    def X(self) -> Any:
        """The model's covariates."""
        return self.table.X[self.covariates]

    def complete(self, name: str) -> Any:
        """A column that may have no blanks."""
        values = self.table.X[name]
        if (blank := values.isna().to_numpy()).any():
            raise InputError(
                f"Column {name!r} is blank in {self.table.name_rows(blank)}. Fill it in, or leave "
                "those rows out."
            )
        return values

    def risk(self, column: str | None) -> Floats:
        """The named column as probabilities, or else the model's predictions."""
        import numpy as np

        from poolboost.study.population import logistic_population

        if column is not None:
            risk: Floats = self.complete(column).to_numpy(np.float64)
            if (outside := (risk < 0) | (risk > 1)).any():
                raise InputError(
                    f"Column {column!r} must be from 0 to 1 (5% is 0.05), and is not in "
                    f"{self.table.name_rows(outside)}."
                )
            return risk
        if isinstance(self.model, dict):
            return logistic_population(self.X, self.model).risk
        return np.asarray(self.model.predict(self.X))


def batches(sample: Sample | None, column: str | None, size: int | None) -> Any:
    """What ``--batch`` or ``--batch-size`` says, as the library takes it."""
    if column is None:
        return size
    if size is not None:
        raise click.UsageError("Give --batch or --batch-size, not both.")
    if sample is None:
        raise click.UsageError("--batch names a column of DATA. Without DATA, use --batch-size.")
    return sample.complete(column)
