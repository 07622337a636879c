"""The errors that a trial's table of scans commonly meets give advice that works."""

import pandas as pd
import pytest

from sksurv_ic import IntervalSurv
from sksurv_ic.compare import logrank_test
from sksurv_ic.datasets import make_illness_death


def test_a_baseline_scan_before_the_origin_is_refused_with_advice():
    scans = pd.DataFrame({"id": "a", "scan": ["2021-01-01", "2021-02-04"], "found": [0, 1]})
    dates = {"origin": "2021-01-05", "unit": "days"}
    with pytest.raises(ValueError, match=r"subject 'a'.*date of the origin\. See row 0"):
        IntervalSurv.from_visits("id", "scan", "found", scans, **dates)

    scans.loc[0, "scan"] = dates["origin"]
    assert IntervalSurv.from_visits("id", "scan", "found", scans, **dates).tolist() == [(0, 30)]


def test_a_method_for_one_event_says_how_to_analyse_the_deaths():
    X, y = make_illness_death(60, random_state=0)
    with pytest.raises(ValueError, match=r"from_right_censored\(y\['time'\], y\['dead'\]\)"):
        logrank_test(y, X["arm"])

    deaths = IntervalSurv.from_right_censored(y["time"], y["dead"])
    assert logrank_test(deaths, X["arm"]).df == 1
