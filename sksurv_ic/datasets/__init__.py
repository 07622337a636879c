"""Real data (``load_*``) and simulators with known truth (``make_*``)."""

from ._changing import make_changing_effect, make_episodes, make_frailty
from ._cohort import CompetingTruth, make_competing_risks
from ._designs import make_mixture, make_split_plot
from ._real import (
    load_breast_cosmesis,
    load_channing_house,
    load_h1n1_incubation,
    load_hiv_denmark,
    load_mgus,
    load_wilms_tumour,
)
from ._simulated import make_additive_hazards, make_cure, make_interval_censored, make_nonlinear
from ._states import StateTruth, make_competing_visits, make_illness_death
from ._truth import Truth

__all__ = [
    "CompetingTruth",
    "StateTruth",
    "Truth",
    "load_breast_cosmesis",
    "load_channing_house",
    "load_h1n1_incubation",
    "load_hiv_denmark",
    "load_mgus",
    "load_wilms_tumour",
    "make_additive_hazards",
    "make_changing_effect",
    "make_competing_risks",
    "make_competing_visits",
    "make_cure",
    "make_episodes",
    "make_frailty",
    "make_illness_death",
    "make_interval_censored",
    "make_mixture",
    "make_nonlinear",
    "make_split_plot",
]
