"""Bias, efficiency and 95% coverage in sampled cohorts of 2,000 with two causes.

The expensive covariate correlates 0.6 with one that is known for everyone.
"""

from functools import partial

import numpy as np
from simulation import check_coefficients

from sksurv_ic import SampledCohortSurvival
from sksurv_ic.datasets import make_competing_risks
from sksurv_ic.sampling import sample_case_cohort, sample_nested_case_control

ROW, TIMES = [[0.5, 0.5]], [0.4, 0.6, 0.8, 1.0, 1.2]
SAMPLERS = {
    "full": lambda y, seed: np.ones(len(y), dtype=bool),
    "case_cohort": lambda y, seed: sample_case_cohort(y, 300, random_state=seed),
    "nested_case_control": lambda y, seed: sample_nested_case_control(y, 1, random_state=seed),
}


def run(design, method, entry, seed):
    X, y, truth = make_competing_risks(
        correlation=0.6, entry=entry, return_truth=True, random_state=seed
    )
    X[~SAMPLERS[design](y, seed + 10**6), 0] = np.nan
    options = {"design": design, "n_controls": 1} if method == "weighted" else {}
    model = SampledCohortSurvival(method=method, **options).fit(X, y)
    expected = truth.incidence(ROW, TIMES, model.start_time_)[0]

    def covers(band):
        lower, upper = model.predict_cumulative_incidence_interval(ROW, TIMES, band=band)
        return (lower[0] <= expected) & (expected <= upper[0])

    result = check_coefficients(model, truth.coef)
    return result | {"pointwise": covers(False).ravel(), "band": covers(True).all(axis=1)}


CASES = [
    ("full", "npmle", None),
    ("case_cohort", "npmle", None),
    ("case_cohort", "weighted", None),
    ("nested_case_control", "npmle", (0, 1)),
    ("nested_case_control", "weighted", (0, 1)),
    ("full", "npmle", (0, 1)),
]
STUDIES = {f"Cohort: {case}": partial(partial, run, *case) for case in CASES}
