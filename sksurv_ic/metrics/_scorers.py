"""Wrap the metrics as scorers, for ``scoring=`` in scikit-learn's searches and cross-validation.

A metric takes predictions, whereas a scorer takes a fitted model and asks it for them.
scikit-learn's `make_scorer` cannot ask for survival curves, so `Scorer` takes its place. It reaches
the estimator inside a pipeline or a search, and also takes scikit-survival's estimators.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.metadata_routing import MetadataRequest

from .._models.base.estimator import SurvivalEstimator
from .._models.base.wrappers import final_step
from .._models.midpoints import risk_scores
from .._typing import Features, Target
from ..target.columns import as_list
from ._auc import mean_auc
from ._brier import integrated_brier_score
from ._calibration import calibration_error
from ._causes import Cause, is_one_cause
from ._concordance import concordance_index
from ._incidences import CausePrediction, cause_to_score
from ._likelihood import log_likelihood

# The methods whose predictions the scorer can replace by those for one cause.
_STANDARD_METHODS = frozenset({"predict", "predict_survival_function"})


@dataclass(eq=False)
class Scorer:
    """Score a fitted estimator, pipeline or search, as ``scorer(model, X, y)``. Higher is better.

    Parameters
    ----------
    metric : callable
        Called as ``metric(y, predictions, sample_weight=...)``. Set its options with
        ``functools.partial``. If it has the option ``cause`` and you leave it unset, the scorer
        passes that of the model's own curves: "any", or the cause of a Fine-Gray model. See also
        :meth:`for_cause`.
    method : str or tuple of str, default="predict_survival_function"
        The estimator's method that gives the predictions, or several in order of preference. A time
        from scikit-survival's ``predict`` is negated, to make it a risk score.
    greater_is_better : bool, default=True
        If False, the score is minus the metric.
    weight_request : bool, str or None, default=True
        Whether, or under which name, it takes ``sample_weight`` under metadata routing.
    """

    metric: Callable[..., float]
    method: str | tuple[str, ...] = "predict_survival_function"
    greater_is_better: bool = True
    weight_request: bool | str | None = True

    def __call__(
        self,
        estimator: BaseEstimator,
        X: Features,
        y: Target,
        sample_weight: ArrayLike | None = None,
    ) -> float:
        """Score a fitted model on some rows.

        Parameters
        ----------
        estimator : estimator
            A fitted estimator, pipeline or search.
        X : array-like, sparse matrix or frame of shape (n_samples, n_features), or None
            The features, as ``estimator`` takes them.
        y : structured array or frame of shape (n_samples,)
            The observed times.
        sample_weight : array-like of shape (n_samples,), optional
            As in ``fit``.

        Returns
        -------
        float
            The metric, negated if lower values of it are better.
        """
        model, features = final_step(estimator, X)
        value = self._evaluate_metric(model, features, y, sample_weight)
        return value if self.greater_is_better else -value

    def _evaluate_metric(
        self, model: BaseEstimator, X: Features, y: Target, sample_weight: ArrayLike | None
    ) -> float:
        """Return the metric for an estimator that is no pipeline or search."""
        if isinstance(model, SurvivalEstimator):
            if self.metric is log_likelihood:
                # Unlike the curves alone, the model's own score knows of causes and components.
                return model.score(X, y, sample_weight)
            model._warn_of_seen_clusters(y)

        # Without features, the model must still be told how many rows to predict.
        features: Features = [[]] * len(y) if X is None else X
        options = inspect.signature(self.metric).parameters
        methods = as_list(self.method)
        if "cause" not in options or not _STANDARD_METHODS.issuperset(methods):
            return self.metric(y, self._predict(model, features), sample_weight=sample_weight)

        cause = cause_to_score(model, options["cause"].default)
        if is_one_cause(cause):
            start = options["start"].default if "start" in options else None
            of_cause = CausePrediction.of(
                model, X, y, cause, sample_weight=sample_weight, start=start
            )
            takes_curves = "predict_survival_function" in methods
            predictions: object = (
                of_cause.survival_functions(len(y)) if takes_curves else of_cause.risk_scores()
            )
        else:
            predictions = self._predict(model, features)
        return self.metric(y, predictions, sample_weight=sample_weight, cause=cause)

    def _predict(self, model: BaseEstimator, X: Features) -> object:
        """Return the predictions of the first of the user's methods that the model offers."""
        *preferred_methods, last_method = as_list(self.method)
        for name in preferred_methods:
            try:
                return getattr(model, name)(X)
            except AttributeError:
                continue
            except ValueError:
                # Some of scikit-survival's models have the method, but refuse it under their
                # settings. From one of ours, this error is about the data.
                if isinstance(model, SurvivalEstimator):
                    raise
        if last_method == "predict":
            return risk_scores(model, X)
        return getattr(model, last_method)(X)

    def for_cause(self, cause: Cause) -> Self:
        """Return a scorer of the same metric for one cause among several.

        It scores that cause's cumulative incidence, from any estimator that has ``causes_`` and
        ``predict_cumulative_incidence``. As a risk score, it takes the mean incidence at the
        deciles of the times of that cause's events.

        Parameters
        ----------
        cause : int or str
            The label of the cause, as in the estimator's ``causes_``, or "any".

        Returns
        -------
        scorer : Scorer
            A new scorer. This one is left as it is.
        """
        if self.metric is log_likelihood:
            raise ValueError(
                "The log-likelihood scores all causes together. For one, use brier_scorer."
            )
        return replace(self, metric=partial(self.metric, cause=cause))

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        """Set the request for metadata routing.

        The ready-made scorers are shared, so change a ``copy.copy`` to leave them as they are.

        Parameters
        ----------
        sample_weight : bool, str or None
            Whether, or under which name, the scorer takes ``sample_weight``.

        Returns
        -------
        self : Scorer
            This scorer.
        """
        self.weight_request = sample_weight
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        """Get the request for metadata routing.

        Returns
        -------
        routing : MetadataRequest
            The request, as scikit-learn reads it.
        """
        request = MetadataRequest(owner=type(self).__name__)
        request.score.add_request(param="sample_weight", alias=self.weight_request)
        return request

    def _accept_sample_weight(self) -> bool:
        """Return True. scikit-learn's search asks this of each scorer when it has several."""
        return True


log_likelihood_scorer = Scorer(log_likelihood)
concordance_scorer = Scorer(concordance_index, method="predict")
calibration_scorer = Scorer(calibration_error, greater_is_better=False)
brier_scorer = Scorer(integrated_brier_score, greater_is_better=False)
auc_scorer = Scorer(mean_auc, method=("predict_survival_function", "predict"))
