"""Competing risks between visits, under features that change at times other than the visits."""

from functools import partial

import numpy as np
from scipy.integrate import cumulative_trapezoid
from simulation import check_coefficients

from sksurv_ic import CompetingRisksSurvival, IntervalSurv

# A row for each cause. The features are a treatment and a marker.
COEF = np.array([[-0.7, 0.5], [0.4, -0.4]])
# The baseline cumulative hazards, of which neither is a Weibull's, and their inverses.
HAZARDS = [lambda t: 0.4 * np.expm1(0.3 * t), lambda t: 0.4 * np.log1p((t / 2.5) ** 2)]
INVERSES = [lambda h: np.log1p(h / 0.4) / 0.3, lambda h: 2.5 * np.sqrt(np.expm1(h / 0.4))]
# The path along which incidences are predicted: treatment begins at time 2.
PATH_X = np.array([[0.0, 0.0], [1.0, 0.5]])
PATH = {"subject": [0, 0], "start": [0.0, 2.0]}
TIMES = [1.5, 3.0, 4.5]


def simulate(n, rng):
    """Each subject has three episodes and four visits. A tenth of the causes are unknown."""
    starts = np.column_stack([np.zeros(n), np.sort(rng.uniform(0, 5, (n, 2)))])
    stops = np.column_stack([starts[:, 1:], np.full(n, np.inf)])
    treated = np.arange(3) >= rng.integers(0, 4, (n, 1))
    X = np.stack([treated, rng.normal(size=(n, 3))], axis=2)

    latent = np.empty((2, n))
    for k in range(2):
        needed = rng.exponential(size=(n, 3)) / np.exp(X @ COEF[k])
        with np.errstate(over="ignore"):
            in_episode = INVERSES[k](HAZARDS[k](starts) + needed)
        latent[k] = np.where(in_episode <= stops, in_episode, np.inf).min(axis=1)
    time = latent.min(axis=0)[:, None]

    visits = rng.uniform(0.8, 2.0, (n, 4)).cumsum(axis=1)
    left = np.where(visits < time, visits, 0.0).max(axis=1)
    right = np.where(visits >= time, visits, np.inf).min(axis=1)
    cause = np.where(rng.uniform(size=n) < 0.1, -1, latent.argmin(axis=0) + 1)
    cause[right == np.inf] = 0
    subject = np.arange(n).repeat(3)
    y = IntervalSurv.from_episodes(
        subject, starts.ravel(), left[subject], right[subject], cause=cause[subject]
    )
    return X.reshape(-1, 2), y


def true_incidences():
    """Those along the path, of shape (causes, times), by the trapezoid rule on a fine grid."""
    grid = np.linspace(0, 4.5, 4501)
    ratios = np.exp(PATH_X[(grid[1:] > 2.0005).astype(int)] @ COEF.T).T
    steps = ratios * np.diff([hazard(grid) for hazard in HAZARDS])
    hazards = np.cumulative_sum(steps, axis=1, include_initial=True)
    survival = np.exp(-hazards.sum(axis=0))
    incidences = [cumulative_trapezoid(survival, hazard, initial=0) for hazard in hazards]
    return np.array([np.interp(TIMES, grid, incidence) for incidence in incidences])


def run(truth, seed):
    X, y = simulate(300, np.random.default_rng(seed))
    model = CompetingRisksSurvival().fit(X, y)
    result = check_coefficients(model, COEF)
    estimate = model.predict_cumulative_incidence(PATH_X, TIMES, episodes=PATH)
    lower, upper = model.predict_cumulative_incidence_interval(PATH_X, TIMES, episodes=PATH)
    result["incidence"] = ((lower <= truth) & (truth <= upper)).ravel()
    result["mean coef ratio"] = np.mean(model.coef_ / COEF)
    result["mean incidence ratio"] = np.mean(estimate / truth)
    return result


STUDIES = {"Competing risks: episodes, four visits": lambda: partial(run, true_incidences())}
