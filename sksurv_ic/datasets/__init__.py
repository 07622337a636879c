"""Real data (``load_*``) and simulators with known truth (``make_*``)."""

from ._real import load_breast_cosmesis, load_channing_house, load_h1n1_incubation, load_hiv_denmark
from ._simulated import make_additive_hazards, make_cure, make_interval_censored
from ._truth import Truth

__all__ = [
    "Truth",
    "load_breast_cosmesis",
    "load_channing_house",
    "load_h1n1_incubation",
    "load_hiv_denmark",
    "make_additive_hazards",
    "make_cure",
    "make_interval_censored",
]
