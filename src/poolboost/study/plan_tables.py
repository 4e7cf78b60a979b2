"""A plan's tables: a row for each design, and one for each of its estimates."""

import re
from collections.abc import Mapping, Sequence

import pandas as pd

from poolboost.study.evaluation import DesignFigures


def plan_tables(
    evaluated: list[DesignFigures], values: Mapping[str, float], targets: list[str], uniform: bool
) -> tuple[pd.DataFrame, pd.DataFrame]:
    designs, estimates = [], []
    for found in evaluated:
        matters = found.protocol.block_size > 1 and not uniform
        name = {"protocol": str(found.protocol), "grouping": found.grouping if matters else "any"}
        precision: dict[str, dict[str, float]] = {}
        for estimate, (variance, error) in found.variances.items():
            efficiency = evaluated[0].variances[estimate][0] / variance
            precision[estimate] = {
                "value": values[estimate],
                "std_error": variance**0.5,
                "std_error_mc_error": error / variance**0.5 / 2,
                "efficiency": efficiency,
                "efficiency_mc_error": efficiency * error / variance,
            }
        estimates += [name | {"estimate": key} | row for key, row in precision.items()]
        worst = min((precision[target] for target in targets), key=lambda row: row["efficiency"])
        figures = found.characteristics | {
            "efficiency": (worst["efficiency"], worst["efficiency_mc_error"])
        }
        designs.append(
            name
            | {"people": found.people, "tests": found.people * figures["tests_per_person"][0]}
            | {key: value for key, (value, _) in figures.items()}
            | {f"{key}_mc_error": error for key, (_, error) in figures.items()}
            | {"method": found.method, "sparse": found.is_sparse}
            | {"family": re.sub(r":[^+]*", "", name["protocol"])}
            | {"pool_size": found.largest_pool, "stages": found.protocol.n_stages}
            | {"diagnoses": found.protocol.tests_individuals}
        )
    return pd.DataFrame(designs), pd.DataFrame(estimates)


def add_trade_off(designs: pd.DataFrame, prevalences: Sequence[float]) -> pd.DataFrame:
    """``share_found`` is relative to individual testing, for the pathogen that fares worst."""
    found = sensitivities(designs)
    designs["share_found"] = (found / found.iloc[0]).min(axis="columns")
    designs["saved_per_1000"] = 1000 * (1 - designs["tests_per_person"])
    designs["missed_per_1000"] = 1000 * sum(prevalences) * (1 - designs["sensitivity"])
    return designs


def sensitivities(designs: pd.DataFrame) -> pd.DataFrame:
    """The procedure's sensitivity overall, and for each pathogen if there are several."""
    return designs.filter(regex="^sensitivity(?!.*_mc_error$)")
