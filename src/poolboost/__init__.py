"""Individual risk from group (pooled) testing.

The names listed here are the public interface. Each is imported on first use, so that
``import poolboost`` and ``poolboost --help`` answer at once.
"""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

_PUBLIC = {
    "errors": [
        "ApproximationWarning",
        "ConvergenceError",
        "ConvergenceWarning",
        "DataWarning",
        "InputError",
        "ModelFileError",
        "PoolboostError",
        "PoolboostWarning",
        "Question",
    ],
    "data.pooled_tests": ["PooledTests"],
    "reading.reader": ["read"],
    "data.splitting": ["SubgroupKFold"],
    "models.additive.estimator": ["PoolGAM"],
    "models.boosting.estimator": ["PoolBoost"],
    "models.boosting.learners": ["Kernel", "Linear", "Spline", "Tree"],
    "models.regression.estimator": ["PoolGLM"],
    "models.saving.model_file": ["load"],
    "models.prevalence.mean_risk": ["mean_risk"],
    "models.prevalence.table": ["prevalence"],
    "inspection.bootstrap": ["bootstrap"],
    "inspection.comparison": ["compare"],
    "inspection.diagnostics": ["calibration", "retest_agreement"],
    "inspection.effects": ["contrasts", "effect"],
    "inspection.held_out": ["cross_fit"],
    "inspection.importance": ["importance"],
    "inspection.interactions": ["interactions"],
    "study.assignment": ["assign"],
    "study.informative": ["Informative"],
    "study.next_stage": ["next_tests"],
    "study.planning": ["plan"],
    "study.protocols": ["Array", "Dorfman", "Halving", "Hierarchy", "Individual", "MasterPool"],
    "study.simulation": ["screen", "simulate"],
    "study.replicates": ["replicate"],
    "study.characteristics": ["operating_characteristics"],
    "surveillance.monitoring": ["monitor"],
    "report.page": ["save_report"],
    "report.weekly_page": ["save_weekly_report"],
    "report.plots": ["plot"],
}
_MODULE_OF = {name: module for module, names in _PUBLIC.items() for name in names}
__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'poolboost' has no attribute {name!r}")
    return getattr(import_module(f"poolboost.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
