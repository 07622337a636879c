"""scikit-learn estimators for interval-censored and left-truncated survival data."""

from importlib.metadata import version

# This gives Pipeline its two curve methods, in every process that unpickles one of our models.
import sksurv  # noqa: F401

from . import _rfecv  # noqa: F401
from .estimators.additive import AdditiveHazardsSurvival
from .estimators.bernstein import BernsteinSurvival
from .estimators.boosted import BoostedSurvival
from .estimators.cure import MixtureCureSurvival
from .estimators.grouped import GroupedTimeSurvival
from .estimators.mixture import GeneralizedExponentialMixture
from .estimators.parametric import ParametricSurvival
from .estimators.sampled_cohort import SampledCohortSurvival
from .estimators.semiparametric import SemiparametricSurvival
from .estimators.turnbull import Turnbull
from .pipelines import unwrap
from .target import IntervalSurv

__version__ = version("sksurv-ic")
__all__ = [
    "AdditiveHazardsSurvival",
    "BernsteinSurvival",
    "BoostedSurvival",
    "GeneralizedExponentialMixture",
    "GroupedTimeSurvival",
    "IntervalSurv",
    "MixtureCureSurvival",
    "ParametricSurvival",
    "SampledCohortSurvival",
    "SemiparametricSurvival",
    "Turnbull",
    "unwrap",
]
