"""scikit-learn estimators for interval-censored and left-truncated survival data.

Build the target ``y`` with `IntervalSurv`, and fit one of the estimators that are listed here. The
modules `metrics`, `model_selection`, `compare`, `plotting`, `sampling` and `datasets` hold the
tools around them, and `base` has what it takes to write an estimator of your own.

Importing the package also changes some classes of scikit-learn, so that they work with these
estimators. `pipelines` adds methods to them, and `_sklearn_patches` replaces a few.
"""

from importlib.metadata import version

# This gives Pipeline its two curve methods, in every process that unpickles one of our models.
import sksurv  # noqa: F401

# Importing this module applies its patches.
from . import _sklearn_patches  # noqa: F401
from ._models.additive.estimator import AdditiveHazardsSurvival
from ._models.cohort.estimator import SampledCohortSurvival
from ._models.cure.estimator import MixtureCureSurvival
from ._models.ensemble.estimator import SurvivalEnsemble
from ._models.fine_gray.estimator import FineGraySurvival
from ._models.grouped.estimator import GroupedTimeSurvival
from ._models.imputation.estimator import MultipleImputation
from ._models.midpoints import MidpointAdapter
from ._models.mixture.estimator import GeneralizedExponentialMixture
from ._models.multistate.competing_risks import CompetingRisksSurvival
from ._models.multistate.illness_death import IllnessDeathSurvival
from ._models.regression.bernstein import BernsteinSurvival
from ._models.regression.parametric import ParametricSurvival
from ._models.regression.semiparametric import SemiparametricSurvival
from ._models.trees.boosted import BoostedSurvival
from ._models.trees.forest import SurvivalForest
from ._models.turnbull import Turnbull
from .pipelines import _forward_predictions, unwrap
from .target import IntervalSurv

__version__ = version("sksurv-ic")
__all__ = [
    "AdditiveHazardsSurvival",
    "BernsteinSurvival",
    "BoostedSurvival",
    "CompetingRisksSurvival",
    "FineGraySurvival",
    "GeneralizedExponentialMixture",
    "GroupedTimeSurvival",
    "IllnessDeathSurvival",
    "IntervalSurv",
    "MidpointAdapter",
    "MixtureCureSurvival",
    "MultipleImputation",
    "ParametricSurvival",
    "SampledCohortSurvival",
    "SemiparametricSurvival",
    "SurvivalEnsemble",
    "SurvivalForest",
    "Turnbull",
    "unwrap",
]

# Pipelines, searches and RFE get the ``predict_`` methods of every class above.
_exports = [globals()[name] for name in __all__]
_forward_predictions(export for export in _exports if isinstance(export, type))
