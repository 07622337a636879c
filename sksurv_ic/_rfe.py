"""Mend feature selection for our estimators. It has no public hook for any of this.

RFECV promises the estimator's own score, but takes R² for anything that is no classifier, and that
cannot read a survival target. RFE renumbers the columns, so another would become the stratum. And a
formula's coefficients are not in the order of the columns.
"""

from typing import Any

from sklearn.feature_selection import RFE, RFECV, SelectFromModel
from sklearn.pipeline import Pipeline

from ._baselines.strata_parameter import StratifiedEstimator
from ._core.estimator import SurvivalEstimator
from .metrics import log_likelihood_scorer

_its_scorer, _its_fit, _its_mask = RFECV._get_scorer, RFE._fit, SelectFromModel._get_support_mask


def _final(selector: RFE) -> Any:
    model = selector.estimator
    return model[-1] if isinstance(model, Pipeline) else model


def _get_scorer(self: RFECV) -> Any:
    ours = self.scoring is None and isinstance(_final(self), SurvivalEstimator)
    return log_likelihood_scorer if ours else _its_scorer(self)


def _fit(self: RFE, *args: Any, **options: Any) -> Any:
    if isinstance(model := _final(self), StratifiedEstimator) and model.strata is not None:
        raise ValueError("RFE cannot keep track of strata. Use a lasso, through alpha.")
    if _has_formula(model):
        raise ValueError("RFE cannot keep track of a formula. Use a lasso, through alpha.")
    return _its_fit(self, *args, **options)


def _get_support_mask(self: SelectFromModel) -> Any:
    if self.importance_getter == "auto" and _has_formula(self.estimator):
        raise ValueError(
            "A formula's coef_ does not follow the columns of X. Pass "
            "importance_getter='feature_importances_'."
        )
    return _its_mask(self)


def _has_formula(model: Any) -> bool:
    given = model.get_params() if isinstance(model, SurvivalEstimator) else {}
    return any(name.endswith("formula") and text is not None for name, text in given.items())


RFECV._get_scorer, RFE._fit = _get_scorer, _fit
SelectFromModel._get_support_mask = _get_support_mask
