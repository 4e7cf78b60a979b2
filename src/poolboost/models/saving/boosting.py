"""A `PoolBoost` in a model file."""

from typing import Any

from poolboost.models.boosting.estimator import PoolBoost


def to_record(model: PoolBoost) -> Any:
    return model.to_dict()


def from_record(content: dict[str, Any]) -> PoolBoost:
    return PoolBoost.from_dict(content)
