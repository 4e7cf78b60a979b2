"""The weak learners as users describe them. `Learner.prepare` readies one for some data."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from sklearn.base import BaseEstimator, is_classifier

from poolboost.arguments import flag, number, whole_number
from poolboost.errors import InputError
from poolboost.models.boosting.knot_grids import KnotGrid
from poolboost.models.boosting.linear import LinearFitter
from poolboost.models.boosting.loop import WeakFitter
from poolboost.models.boosting.sklearn_learner import SklearnFitter
from poolboost.models.boosting.smoothers import (
    Smoother,
    SmootherFitter,
    kernel_smoother,
    spline_smoother,
)
from poolboost.models.boosting.trees import TreeFitter
from poolboost.models.ensemble.data import RowSubset

MAX_DEPTH = 16


class Learner(BaseEstimator, ABC):  # type: ignore[misc]
    """Its settings are scikit-learn parameters, so a search can vary ``learner__max_depth``.

    A subclass is a dataclass. Its lower-case name stands for it in model files and commands.
    """

    by_name: ClassVar[dict[str, type["Learner"]]] = {}

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        Learner.by_name.setdefault(cls.__name__.lower(), cls)

    @classmethod
    def grid(cls) -> list[Self]:
        """The settings that ``poolboost fit`` chooses from, after Porter et al., section 4.1."""
        return [cls()]

    @abstractmethod
    def checked(self) -> Self:
        """A copy whose settings are valid, and of plain Python types."""

    @abstractmethod
    def prepare(self, split: RowSubset) -> WeakFitter: ...


@dataclass
class Tree(Learner):
    """A regression tree on the pseudo-residuals, grown by LightGBM.

    Parameters
    ----------
    max_depth : int
        The most splits on the way to a leaf. Depth 1 gives an additive model.
    min_leaf : int
        The fewest specimens in a leaf. With ``newton``, LightGBM estimates that count.
    newton : bool
        Weight rows by curvature, which gives each leaf its own step as in ordinary LightGBM.
        Otherwise fit by least squares, as Porter et al. do.

    Examples
    --------
    >>> import poolboost as pb
    >>> pb.Tree(max_depth=1, min_leaf=300)
    Tree(max_depth=1, min_leaf=300, newton=False)
    """

    max_depth: int = 3
    min_leaf: int = 20
    newton: bool = False

    @classmethod
    def grid(cls) -> list[Self]:
        return [cls(depth, leaf) for depth in (1, 5) for leaf in (100, 200, 300)]

    def checked(self) -> Self:
        return type(self)(
            whole_number("max_depth", self.max_depth, 1, MAX_DEPTH),
            whole_number("min_leaf", self.min_leaf, 1),
            flag("newton", self.newton),
        )

    def prepare(self, split: RowSubset) -> WeakFitter:
        return TreeFitter(
            split, max_depth=self.max_depth, min_leaf=self.min_leaf, newton=self.newton
        )


@dataclass
class Spline(Learner):
    """A least-squares spline of one covariate: each round, the covariate that fits best.

    Parameters
    ----------
    knots : int
        The number of interior knots, which stand at even quantiles.
    degree : int
        3 for cubic pieces.

    Examples
    --------
    >>> import poolboost as pb
    >>> [pb.Spline(knots) for knots in (1, 4)]
    [Spline(knots=1, degree=3), Spline(knots=4, degree=3)]
    """

    knots: int = 3
    degree: int = 3

    @classmethod
    def grid(cls) -> list[Self]:
        return [cls(knots) for knots in (1, 4, 7, 10)]

    def checked(self) -> Self:
        knots = whole_number("knots", self.knots, 0)
        return type(self)(knots, whole_number("degree", self.degree, 1, 5))

    def prepare(self, split: RowSubset) -> WeakFitter:
        def smoother(grid: KnotGrid) -> Smoother:
            return spline_smoother(grid, self.knots, self.degree)

        return SmootherFitter(split, smoother)


@dataclass
class Kernel(Learner):
    """A Gaussian kernel smoother of one covariate: each round, the covariate that fits best.

    Parameters
    ----------
    bandwidth : float, optional
        In the covariate's own units (days for a date), and as in R's ``ksmooth``: the kernel's
        standard deviation is 0.37 times this. By default, a quarter of each covariate's range.

    Examples
    --------
    >>> import poolboost as pb
    >>> pb.Kernel(bandwidth=2)
    Kernel(bandwidth=2)
    """

    bandwidth: float | None = None

    def checked(self) -> Self:
        width = self.bandwidth
        return type(self)(None if width is None else number("bandwidth", width, above=0))

    def prepare(self, split: RowSubset) -> WeakFitter:
        def smoother(grid: KnotGrid) -> Smoother:
            return kernel_smoother(grid, self.bandwidth)

        return SmootherFitter(split, smoother)


@dataclass
class Linear(Learner):
    """Least squares on all covariates at once. Enough rounds reach the logistic regression.

    Examples
    --------
    >>> import poolboost as pb
    >>> pb.PoolBoost(pb.Linear()).learner
    Linear()
    """

    def checked(self) -> Self:
        return type(self)()

    def prepare(self, split: RowSubset) -> WeakFitter:
        return LinearFitter(split)


def checked_learners(learner: Any) -> list[Any]:
    """One learner or a list of them, as a list of our own learners and scikit-learn regressors."""
    candidates = list(learner) if isinstance(learner, list | tuple) else [learner]
    if not candidates:
        raise InputError("The list of learners is empty. Give at least one, such as Tree().")
    for candidate in candidates:
        if isinstance(candidate, type):
            raise InputError(f"The learner is a class. Write {candidate.__name__}() instead.")
        usable = all(hasattr(candidate, name) for name in ("fit", "predict", "get_params"))
        if not isinstance(candidate, Learner) and (
            not usable or (isinstance(candidate, BaseEstimator) and is_classifier(candidate))
        ):
            raise InputError(
                f"The learner is {candidate!r}. Give Tree(), Spline(), Kernel(), Linear(), a "
                "scikit-learn regressor, or a list of these."
            )
    return [each.checked() if isinstance(each, Learner) else each for each in candidates]


def prepare(learner: Any, split: RowSubset) -> WeakFitter:
    return learner.prepare(split) if isinstance(learner, Learner) else SklearnFitter(split, learner)
