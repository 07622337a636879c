"""Mend recursive feature elimination for our estimators. It has no public hook for either part.

RFECV promises the estimator's own score, but takes R² for anything that is no classifier, and that
cannot read a survival target. And RFE renumbers the columns, so another would become the stratum.
"""

from typing import Any

from sklearn.feature_selection import RFE, RFECV
from sklearn.pipeline import Pipeline

from ._baselines.strata_parameter import StratifiedEstimator
from ._core.estimator import SurvivalEstimator
from .metrics import log_likelihood_scorer

_its_scorer, _its_fit = RFECV._get_scorer, RFE._fit


def _final(selector: RFE) -> Any:
    model = selector.estimator
    return model[-1] if isinstance(model, Pipeline) else model


def _get_scorer(self: RFECV) -> Any:
    ours = self.scoring is None and isinstance(_final(self), SurvivalEstimator)
    return log_likelihood_scorer if ours else _its_scorer(self)


def _fit(self: RFE, *args: Any, **options: Any) -> Any:
    if isinstance(model := _final(self), StratifiedEstimator) and model.strata is not None:
        raise ValueError("RFE cannot keep track of strata. Use a lasso, through alpha.")
    return _its_fit(self, *args, **options)


RFECV._get_scorer, RFE._fit = _get_scorer, _fit
