"""Strata that enter at different times are compared from the latest entry."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

from sksurv_ic import IntervalSurv, SemiparametricSurvival
from sksurv_ic.compare import standardized_survival


def test_a_frailty_is_not_restarted_at_the_common_start():
    rng = np.random.default_rng(0)
    pair = np.arange(160) // 2
    X = pd.DataFrame({"late": pair % 2, "x": rng.normal(size=len(pair))})
    entry = X["late"].to_numpy(dtype=float)
    time = entry + rng.exponential(size=len(pair)) / rng.exponential(size=len(pair))[pair]
    y = IntervalSurv.from_right_censored(np.minimum(time, 5), time < 5, entry=entry, cluster=pair)
    model = SemiparametricSurvival(strata="late", frailty="gamma", frailty_entry="cluster")
    model.fit(X, y)

    row = pd.DataFrame({"late": [0], "x": [0.0]})
    table = standardized_survival(model, row, "late", [0, 1], times=[2.5])
    expected = model.predict_survival_interval(row, [2.5], start=1.0)
    assert_allclose(table.loc[0, ["lower", "upper"]].astype(float), np.ravel(expected), atol=1e-5)
