"""A `PoolGLM` in a model file."""

from typing import Any

from poolboost.models.regression.estimator import PoolGLM


def to_record(model: PoolGLM) -> Any:
    return model.to_dict()


def from_record(content: dict[str, Any]) -> PoolGLM:
    return PoolGLM.from_dict(content)
