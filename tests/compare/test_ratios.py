"""The ratios of standardised estimates."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import X, recorded, y

from sksurv_ic import ParametricSurvival, Turnbull
from sksurv_ic.compare import standardized_restricted_mean, standardized_survival


@pytest.mark.parametrize("fields", [{}, {"cluster": np.arange(len(y)) % 10}])
def test_an_early_risk_ratio_of_one_subject_is_the_hazard_ratio_with_its_interval(fields):
    model = ParametricSurvival("ph").fit(X, recorded(y, **fields))
    table = standardized_survival(model, X[:1], 0, [0, 1], [1e-3], level=0.9)
    expected = model.summary(0.9)[["exp_coef", "exp_lower", "exp_upper"]].to_numpy()[0]
    risk_ratios = table[["risk_ratio", "risk_ratio_lower", "risk_ratio_upper"]]
    assert_allclose(risk_ratios, [[1, 1, 1], expected], rtol=2e-3)


def test_a_ratio_has_the_delta_methods_interval_on_the_log_scale():
    model = ParametricSurvival("aft").fit(X, y)
    # Over all time, one subject's ratio of means is the time ratio.
    table = standardized_restricted_mean(model, X[:1], 0, [0, 1], 30)
    assert table["ratio"][1] == pytest.approx(table["estimate"][1] / table["estimate"][0])
    log_bounds = np.log(table[["ratio_lower", "ratio_upper"]].to_numpy()[1])
    margin = stats.norm.ppf(0.975) * model.standard_errors_[0]
    assert_allclose(log_bounds, model.coef_[0] + np.array([-margin, margin]), atol=5e-3)


def test_ratios_between_strata_stay_ordered_where_an_estimate_is_zero():
    sites = (np.arange(len(y)) % 2)[:, None]
    model = Turnbull(strata=0).fit(sites, y)
    table = standardized_survival(model, sites, 0, [0, 1], [0, 0.05, 0.2, 1, 3, 50])
    assert table.loc[table["time"] == 0, "risk_ratio"].isna().all()
    for name in ("ratio", "risk_ratio"):
        known = table.dropna(subset=name)
        assert known[name].between(known[f"{name}_lower"], known[f"{name}_upper"]).all()
