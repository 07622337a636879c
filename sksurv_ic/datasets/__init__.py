"""Real data (``load_*``) and simulators with known truth (``make_*``)."""

from ._real import load_breast_cosmesis, load_channing_house, load_hiv_denmark
from ._simulated import Truth, make_interval_censored

__all__ = [
    "Truth",
    "load_breast_cosmesis",
    "load_channing_house",
    "load_hiv_denmark",
    "make_interval_censored",
]
