"""Competing risks under an elastic net."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sksurv_ic import (
    BernsteinSurvival,
    CompetingRisksSurvival,
    IntervalSurv,
    MultipleImputation,
    ParametricSurvival,
)

rng = np.random.default_rng(0)
X = rng.normal(size=(50, 80))
LATENT = rng.exponential(size=(50, 3)) / np.exp(X[:, :3] * [1.5, -1.5, 0.0])
TIME = LATENT.min(axis=1)
CAUSE = (LATENT.argmin(axis=1) + 1) % 3
Y = IntervalSurv.from_competing_risks(np.array(["none", "a", "b"])[CAUSE], TIME, censored="none")


@pytest.mark.parametrize(
    ("joint", "single", "options"),
    [
        (CompetingRisksSurvival("weibull"), ParametricSurvival("ph"), {"l1_ratio": 0}),
        (CompetingRisksSurvival(), BernsteinSurvival("ph"), {"l1_ratio": 0.9, "degree": 2}),
    ],
)
def test_on_exact_times_each_cause_has_its_own_penalised_fit(joint, single, options):
    joint.set_params(alpha=0.15, **options).fit(X, Y)
    for k, label in enumerate("ab"):
        y = IntervalSurv.from_right_censored(TIME, k + 1 == CAUSE)
        single.set_params(alpha=0.15, **options).fit(X, y)
        assert_allclose(joint.coef_[k], single.coef_, atol=1e-5)
        assert_allclose(joint.contrast(X[:2], X[2]).loc[label], single.contrast(X[:2], X[2]), 1e-3)
    with pytest.raises(ValueError, match="penalised fit has no valid"):
        joint.predict_cumulative_incidence_interval(X[:1], [1.0])


def test_a_path_begins_empty_and_then_has_the_single_event_fits():
    lasso = CompetingRisksSurvival("weibull", l1_ratio=1)
    coefs = lasso.penalty_path(X, Y, alphas=2, eps=0.25).coefs
    assert not coefs.iloc[0].any()
    single = ParametricSurvival("ph", alpha=coefs.index[1], l1_ratio=1)
    single.fit(X, IntervalSurv.from_right_censored(TIME, CAUSE == 2))
    assert single.coef_.any()
    assert_allclose(coefs.iloc[1]["b"], single.coef_, atol=1e-5)


def test_cross_validation_keeps_the_alpha_that_predicts_best():
    ridge = CompetingRisksSurvival("weibull", alpha="cv", random_state=0).fit(X[:20, 4:5], Y[:20])
    assert ridge.alpha_ == ridge.alpha_scores_.idxmax()
    assert abs(ridge.coef_).max() < 0.5  # the feature is noise


def test_missing_features_are_imputed_under_a_penalty():
    incomplete = X[:, :2].copy()
    incomplete[0, 1] = np.nan
    ridge = CompetingRisksSurvival("weibull", alpha=0.1)
    pooled = MultipleImputation(ridge, n_imputations=2, random_state=0).fit(incomplete, Y)
    assert_allclose(pooled.coef_, ridge.fit(X[:, :2], Y).coef_, atol=0.1)


def test_the_npmle_refuses_a_penalty():
    with pytest.raises(ValueError, match="no coefficients to penalise"):
        CompetingRisksSurvival("step", alpha=0.1).fit(None, Y)
