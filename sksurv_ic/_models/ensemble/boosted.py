"""Gradient-boosted trees on the proportional odds or hazards likelihood."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from threadpoolctl import ThreadpoolController

from ..._core.curves import Curves
from ..._core.estimator import MAX_WIDE_FEATURES, SmoothCurvesMixin, SurvivalEstimator
from ..._core.folds import by_content
from ..._core.inputs import check_choice, check_number, check_whole
from ..._core.sample import Sample
from ..._typing import Array
from ...exceptions import warn
from .boosting import Boosting
from .trees import Bins, sum_of_trees

_thread_pools = cache(ThreadpoolController)


class BoostedSurvival(SmoothCurvesMixin, SurvivalEstimator):
    """Survival regression in which a sum of trees, ``eta(x)``, replaces the linear predictor.

    - "ph": ``S(t | x) = S0(t) ** exp(eta(x))``
    - "po": ``logit F(t | x) = logit F0(t) + eta(x)``

    The baseline is that of :class:`BernsteinSurvival`, refitted as the trees grow. Rows may be
    exact, left-, right- or interval-censored, with or without entry times. There are no
    coefficients and no intervals.

    Parameters
    ----------
    model : {"po", "ph"}, default="po"
    n_estimators : int, default=3000
        The most trees; without early stopping, their number.
    learning_rate : float, default=0.1
    max_depth : "auto", int or None, default="auto"
        "auto" is 2, from 1,000 subjects 3, and from 10,000 subjects 4.
    max_leaf_nodes : int or None, default=31
    l2_regularization : float, default=20.0
        Shrinks each leaf, as would this much information on an effect of zero. A subject brings
        about 0.3 under "po" and 0.8 under "ph".
    max_features : float, default=1.0
        The share of the features that each split may choose from.
    early_stopping : bool, default=True
        Choose the number of trees by the log-likelihood of held-out rows, or whole clusters. Up to
        20,000 distinct rows, that many trees are then grown again on all of them.
    validation_fraction : float, default=0.2
        If that is under 600 rows or clusters, further folds are held out in turn.
    n_iter_no_change : int, default=30
        Stop once this many trees have not raised that score.
    n_jobs : int, optional
        Threads for the trees. Results do not depend on it.
    random_state : int, RandomState or None
        Seeds the held-out rows and the choice of features.

    Attributes
    ----------
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of what the splits gained; zeros if there is no tree.
    n_iter_ : int
        The number of trees.
    validation_score_ : ndarray
        What the held-out rows gained in mean log-likelihood by 0, 1, 2, ... trees. It is empty
        without early stopping, or with too few rows to hold any out; the latter grows no tree.
    degree_ : int
        Of the baseline.
    log_likelihood_ : float
    resolution_ : float
        The step in which exact times were recorded; 0 if they were taken as truly exact.
    rounding_ : {"up", "nearest", "down", None}
        Which way they were taken to be rounded.
    converged_ : bool
        False if the held-out score was still rising at the last tree.
    start_time_ : float
    unique_times_ : ndarray

    Examples
    --------
    >>> from sksurv_ic import BoostedSurvival
    >>> from sksurv_ic.datasets import make_nonlinear
    >>> X, y = make_nonlinear(300, baseline="weibull", random_state=0)
    >>> model = BoostedSurvival(random_state=0).fit(X, y)
    >>> model.predict_survival_function(X[:3], times=[1, 2]).shape
    (3, 2)
    """

    _models = ("po", "ph")
    _codes_every_level = True

    def __init__(
        self,
        model: str = "po",
        *,
        n_estimators: int = 3000,
        learning_rate: float = 0.1,
        max_depth: int | str | None = "auto",
        max_leaf_nodes: int | None = 31,
        l2_regularization: float = 20.0,
        max_features: float = 1.0,
        early_stopping: bool = True,
        validation_fraction: float = 0.2,
        n_iter_no_change: int = 30,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.model = model
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.max_depth = max_depth
        self.max_leaf_nodes = max_leaf_nodes
        self.l2_regularization = l2_regularization
        self.max_features = max_features
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _check_parameters(self) -> None:
        check_choice("model", self.model, self._models)
        check_whole("n_estimators", self.n_estimators, 1)
        check_whole("n_iter_no_change", self.n_iter_no_change, 1)
        if self.max_depth not in ("auto", None):
            check_whole("max_depth", self.max_depth, 1)
        if self.max_leaf_nodes is not None:
            check_whole("max_leaf_nodes", self.max_leaf_nodes, 2)
        check_number("learning_rate", self.learning_rate, 0, 1, "(]")
        check_number("l2_regularization", self.l2_regularization, 0, np.inf, "[)")
        check_number("max_features", self.max_features, 0, 1, "(]")
        check_number("validation_fraction", self.validation_fraction, 0, 1, "()")
        if not isinstance(self.early_stopping, bool | np.bool_):
            raise ValueError(f"early_stopping must be True or False; got {self.early_stopping!r}.")

    def _most_features(self) -> int:
        return MAX_WIDE_FEATURES

    def _fit(self, sample: Sample) -> Curves:
        unit = sample.subject_weight  # l2_regularization counts in subjects
        sample = replace(sample, weight=sample.weight / unit)
        names = ["learning_rate", "max_depth", "max_leaf_nodes", "l2_regularization"]
        trees = {name: getattr(self, name) for name in names}
        if self.max_depth == "auto":
            trees["max_depth"] = 2 + int(np.searchsorted([1e3, 1e4], sample.weight.sum(), "right"))
        boosting = Boosting(
            self.model,
            self.n_estimators,
            self.validation_fraction if self.early_stopping else None,
            self.n_iter_no_change,
            trees | {"max_features": float(self.max_features)},
            check_random_state(self.random_state).randint(2**31),
        )
        self._bins = Bins.fit(sample)
        with self._threads():
            fit = boosting(by_content(replace(sample, X=self._bins(sample.X))).merged())
        self._stages, self._centre, self.validation_score_ = fit.stages, fit.centre, fit.held_out
        gains = sum((stage.gains for stage in fit.stages), np.zeros(sample.X.shape[1]))
        self.feature_importances_ = np.bincount(self._categories.source, gains) / (
            gains.sum() or 1.0
        )
        self.degree_ = fit.baseline.model.degree
        self._report_maximum(
            replace(fit.baseline, log_likelihood=unit * fit.baseline.log_likelihood)
        )
        self.n_iter_ = sum(stage.n_trees for stage in fit.stages)
        if fit.held_out.size and fit.held_out.argmax() == self.n_estimators:
            self.converged_ = False
            message = f"The held-out score still rose at tree {self.n_iter_}. Raise n_estimators."
            warn(message, ConvergenceWarning)
        return fit.baseline.curves

    def _threads(self) -> Any:
        return _thread_pools().limit(limits=effective_n_jobs(self.n_jobs), user_api="openmp")

    def _transform(self, X: Array) -> Array:
        with self._threads():
            return sum_of_trees(self._stages, self._bins(X))[:, None] - self._centre

    def predict(self, X: Any) -> Array:
        """A risk score per row: the log odds or hazard ratio against the training rows' mean."""
        return self._read_new(X)[:, 0]
