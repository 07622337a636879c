"""Let RFECV fall back on the log-likelihood for our estimators.

Its documentation promises the estimator's own score, but it takes R² for anything that is no
classifier. That cannot read a survival target, and there is no public hook.
"""

from typing import Any

from sklearn.feature_selection import RFECV
from sklearn.pipeline import Pipeline

from ._core.estimator import SurvivalEstimator
from .metrics import log_likelihood_scorer

_its_own = RFECV._get_scorer


def _get_scorer(self: RFECV) -> Any:
    model = self.estimator[-1] if isinstance(self.estimator, Pipeline) else self.estimator
    ours = self.scoring is None and isinstance(model, SurvivalEstimator)
    return log_likelihood_scorer if ours else _its_own(self)


RFECV._get_scorer = _get_scorer
