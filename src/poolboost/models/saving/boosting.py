"""A `PoolBoost` or a `PoolGAM` in a model file."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any, Literal, TypeAlias, get_args

import msgspec
import numpy as np
import pandas as pd
from msgspec import Meta

from poolboost.data.encoding import CovariateEncoder
from poolboost.errors import InputError
from poolboost.inference.sites.groupings import site_keys
from poolboost.models.additive.estimator import PoolGAM
from poolboost.models.boosting.blend import Blend
from poolboost.models.boosting.estimator import PoolBoost
from poolboost.models.boosting.forest import Forest
from poolboost.models.boosting.learners import Learner
from poolboost.models.ensemble import terms
from poolboost.models.ensemble.fading import FadingTerm
from poolboost.models.ensemble.fitted import EnsembleFit
from poolboost.models.ensemble.monotone import monotone_by_name
from poolboost.models.ensemble.summary import EFFECTS
from poolboost.models.ensemble.terms import Ensemble, EnsembleTerm
from poolboost.models.saving.assay import AccuracyRecord
from poolboost.models.saving.records import (
    LARGEST_NUMBER,
    LAST_DAY,
    Count,
    Kind,
    Number,
    Record,
    parse,
    read_array,
    require,
)
from poolboost.models.saving.sites import SiteResultRecord
from poolboost.text import counted

_Term: TypeAlias = (
    terms.CurveTerm
    | terms.LevelsTerm
    | terms.SurfaceTerm
    | terms.ProductTerm
    | terms.IndexTerm
    | Forest
    | FadingTerm
)


def _read_field(annotation: Any, content: Any) -> Any:
    if annotation is EnsembleTerm:
        return msgspec.convert(content, _Term, dec_hook=_read_field)
    return read_array(annotation, content)


class _LearnerRecord(Record):
    type: str
    settings: dict[str, Any]


class _BlendRecord(Record, tag_field="type", tag="blend"):
    effects: Number
    effects_then_trees: Number
    trees: Number
    rounds_after_effects: Count
    rounds_alone: Count


@dataclass(frozen=True, kw_only=True)
class _Format1Blend(Blend):
    """Some of its effects were followed by trees. It keeps its record, and so the model's id."""

    record: _BlendRecord

    def parts(self) -> dict[str, float]:
        saved = self.record
        after = counted(saved.rounds_after_effects, "decision tree")
        return {
            EFFECTS: saved.effects,
            f"those effects followed by {after}": saved.effects_then_trees,
            counted(saved.rounds_alone, "decision tree"): saved.trees,
        }

    def __sklearn_clone__(self) -> Blend:
        """A refit leaves those trees out."""
        return Blend(self.effects, self.trees, self.rounds_alone)


def _learner_record(learner: Any) -> Any:
    if isinstance(learner, _Format1Blend):
        return learner.record
    if isinstance(learner, Blend):
        return _BlendRecord(learner.effects, 0.0, learner.trees, 0, learner.rounds_alone)
    if not isinstance(learner, Learner):
        raise InputError(
            f"A model with the scikit-learn learner {type(learner).__name__} cannot be saved as "
            "JSON. Save it with pickle instead, or use Tree, Spline, Kernel or Linear."
        )
    return _LearnerRecord(type(learner).__name__.lower(), asdict(learner.checked()))


def _restored_learner(content: Any) -> Blend | Learner:
    if isinstance(content, dict) and content.get("type") == "blend":
        saved = parse(content, _BlendRecord)
        parts = saved.effects + saved.effects_then_trees, saved.trees, saved.rounds_alone
        followed = saved.effects_then_trees or saved.rounds_after_effects
        return _Format1Blend(*parts, record=saved) if followed else Blend(*parts)
    record = parse(content, _LearnerRecord)
    require(record.type in Learner.by_name, "type")
    return Learner.by_name[record.type](**record.settings).checked()


class _TuningRecord(Record):
    learner: list[str]
    rounds: list[Count]
    log_likelihood: list[Number]
    std_error: list[Number]
    selected: tuple[Count]

    @classmethod
    def of(cls, results: pd.DataFrame) -> "_TuningRecord":
        columns = {name: results[name].tolist() for name in results.columns.drop("selected")}
        return cls(**columns, selected=(int(np.argmax(results["selected"])),))

    def restored(self) -> pd.DataFrame:
        require(self.selected[0] < len(self.learner), "selected")
        selected = np.arange(len(self.learner)) == self.selected[0]
        return pd.DataFrame(msgspec.structs.asdict(self) | {"selected": selected})


_Signs: TypeAlias = dict[str, Literal[-1, 0, 1]]


class _GamSettingsRecord(Record):
    monotone: _Signs
    additive: bool


class _BoostSettingsRecord(Record):
    learners: list[Any]
    max_rounds: Count
    learning_rate: Number
    line_search: bool
    cv: Count | None
    monotone: _Signs
    additive: bool
    random_state: Count | None


class _FitRecord(Record, kw_only=True):
    """The fields since format 1, which are written after a subclass's own."""

    clusters_found: tuple[str, ...] = ()
    dates_fade: bool = False
    random: str | tuple[str, ...] | None = None
    level: Annotated[float, Meta(ge=0.5, lt=1)] | None = 0.95
    site_columns: tuple[str, ...] = ()
    sites: SiteResultRecord | None = None
    accuracy: tuple[AccuracyRecord, ...] = ()


class _GamRecord(_FitRecord):
    settings: _GamSettingsRecord
    exact: bool
    encoder: CovariateEncoder
    ensemble: Ensemble


class _BoostRecord(_FitRecord):
    settings: _BoostSettingsRecord
    exact: bool
    learner: Any
    steps: list[Number] | None
    encoder: CovariateEncoder
    ensemble: Ensemble
    cv_results: _TuningRecord | None


def _fit_fields(model: PoolBoost | PoolGAM) -> dict[str, Any]:
    fit, random = model.fit_, model.random
    return {
        "exact": fit.exact,
        "encoder": fit.encoder,
        "ensemble": fit.ensemble,
        "clusters_found": fit.clusters_found,
        "dates_fade": fit.dates_fade,
        "random": random if isinstance(random, str | None) else tuple(random),
        "level": None if model.level is None else float(model.level),
        "site_columns": fit.site_columns,
        "sites": fit.sites and SiteResultRecord.of(fit.sites),
        "accuracy": tuple(map(AccuracyRecord.of, fit.accuracy)),
    }


def _check_encoder(encoder: CovariateEncoder) -> None:
    require(len(encoder.kinds) == len(encoder.covariates), "covariates")
    for covariate in encoder.covariates:
        require(covariate.kind in get_args(Kind), "kind")
        largest = LAST_DAY if covariate.kind == "date" else LARGEST_NUMBER
        require(-largest < covariate.low <= covariate.high < largest, "low")


def _restored_fit(record: _GamRecord | _BoostRecord) -> EnsembleFit:
    _check_encoder(encoder := record.encoder)
    monotone_by_name(record.settings.monotone, encoder)  # It raises for signs that cannot apply.
    restored = [term.restored(encoder.features) for term in record.ensemble.terms]
    site_keys(record.random)
    return EnsembleFit(
        encoder,
        Ensemble(record.ensemble.intercept, restored),
        record.exact,
        record.clusters_found,
        record.dates_fade,
        record.site_columns,
        None if record.sites is None else record.sites.restored(1),
        tuple(one.restored() for one in record.accuracy),
    )


def to_record(model: PoolBoost | PoolGAM) -> Record:
    monotone: Any = monotone_by_name(model.monotone, model.encoder_)
    if isinstance(model, PoolGAM):
        settings = _GamSettingsRecord(monotone, bool(model.additive))
        return _GamRecord(settings, **_fit_fields(model))
    learners = [model.learner] if isinstance(model.learner, Blend) else model.stated_learners()
    folds = model.cv.get_n_splits() if hasattr(model.cv, "get_n_splits") else model.cv
    seeded = isinstance(model.random_state, int | np.integer)
    return _BoostRecord(
        settings=_BoostSettingsRecord(
            learners=[_learner_record(each) for each in learners],
            **vars(model.schedule()),
            cv=None if folds is None else int(folds),
            monotone=monotone,
            additive=bool(model.additive),
            random_state=int(model.random_state) if seeded else None,
        ),
        learner=_learner_record(model.learner_),
        steps=model.steps_,
        cv_results=None if model.cv_results_ is None else _TuningRecord.of(model.cv_results_),
        **_fit_fields(model),
    )


def from_record(kind: str, content: dict[str, Any]) -> PoolBoost | PoolGAM:
    record: Any = parse(content, _GamRecord if kind == "gam" else _BoostRecord, _read_field)
    settings = msgspec.structs.asdict(record.settings)
    settings["monotone"] = settings["monotone"] or None
    model = PoolGAM(**settings) if kind == "gam" else _restored_tuning(record, settings)
    model.set_params(random=record.random, level=record.level)
    model.fit_ = _restored_fit(record)
    return model


def _restored_tuning(record: _BoostRecord, settings: dict[str, Any]) -> PoolBoost:
    learners = [_restored_learner(each) for each in settings.pop("learners")]
    model = PoolBoost(learners[0] if len(learners) == 1 else learners or None, **settings)
    model.schedule()  # It raises for settings that no fit could have had.
    model.learner_, model.steps_ = _restored_learner(record.learner), record.steps
    model.cv_results_ = None if record.cv_results is None else record.cv_results.restored()
    return model
