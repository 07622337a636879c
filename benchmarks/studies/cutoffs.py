"""Coverage of restricted means by Turnbull's curves, in two strata with different last cutoffs.

The design follows the transfusion data of Lagakos, Barraj and De Gruttola: infections grow more
frequent towards the end of the study, and only those with AIDS by then are seen. The comparison is
conditional on an event by the earlier of the strata's last cutoffs.
"""

from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

from sksurv_ic import IntervalSurv, Turnbull
from sksurv_ic.compare import standardized_restricted_mean

# Each stratum's size, longest possible cutoff, and law of the time to the event.
STRATA = [(40, 6.0, stats.weibull_min(1.4, scale=3)), (260, 8.0, stats.weibull_min(2.2, scale=6))]
HORIZON = 5.0


def draw(n, longest, law, step, rng):
    """Return the intervals and cutoffs of n subjects, on a lattice with this step."""
    cutoff = step * np.ceil(longest * rng.beta(1.5, 1.5, 30 * n) / step)
    right = step * np.ceil(law.rvs(30 * n, random_state=rng) / step)
    seen = np.flatnonzero(right <= cutoff)[:n]
    return right[seen] - step, right[seen], cutoff[seen]


def restricted_means(step, seed):
    rng = np.random.default_rng(seed)
    left, right, cutoff = np.hstack([draw(*stratum, step, rng) for stratum in STRATA])
    X = pd.DataFrame({"adult": np.repeat([0, 1], [n for n, _, _ in STRATA])})
    model = Turnbull(strata="adult").fit(X, IntervalSurv.from_arrays(left, right, cutoff=cutoff))
    table = standardized_restricted_mean(model, X, "adult", [0, 1], HORIZON)

    end = model.strata_["cutoff"].min()
    grid = (np.arange(500) + 0.5) * HORIZON / 500
    means = [HORIZON * np.maximum(1 - law.cdf(grid) / law.cdf(end), 0).mean() for *_, law in STRATA]
    small, large = table.to_dict("records")
    difference = means[1] - means[0]
    return {
        "small stratum": small["lower"] <= means[0] <= small["upper"],
        "large stratum": large["lower"] <= means[1] <= large["upper"],
        "large below its bound": means[1] < large["lower"],
        "large width": large["upper"] - large["lower"],
        "difference": large["difference_lower"] <= difference <= large["difference_upper"],
    }


STUDIES = {"Cutoffs: restricted means in two strata": partial(partial, restricted_means, 0.25)}
