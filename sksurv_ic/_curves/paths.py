"""Follow curves along a path of changing features, and average them over a frailty.

Along a path, the hazard at each time is that of a subject who had always had the current features.
So the cumulative hazard is a sum over the episodes (start, stop] that begin before t:

    H(t) = sum of  H(min(t, stop) | x) - H(start | x),   with x the episode's features.

A frailty Z multiplies the hazard of a whole cluster. For a subject of a new cluster Z is unknown,
and the *marginal* survival is E[exp(-Z * H(t))].

The two are combined in that order, because a subject keeps one frailty all along its path.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol, Self, cast

import numpy as np
import pandas as pd

from .._data.episodes import Episodes
from .._data.sample import Sample
from .._likelihood.curves import Curves
from .._likelihood.latent.frailty import Frailty
from .._likelihood.model import Baseline
from .._typing import Array
from .._utils.slices import row_slices
from .conditional import HUGE_CUMULATIVE_HAZARD, ConditionalCurves


@dataclass(frozen=True)
class PathCurves(Curves):
    """The curves of subjects whose features change over time.

    In place of features, the first column of X holds the number of a subject in `episodes`.

    Attributes
    ----------
    curves : Curves
        The curves for constant features.
    episodes : Episodes
        The subjects' paths, with the features as `curves` takes them.
    """

    curves: Curves
    episodes: Episodes

    def cumulative_hazard(self, X: Array, times: Array) -> Array:
        paths = self._paths_of(X)
        ends = np.column_stack([paths.start, paths.stop])
        at_ends = self.curves.cumulative_hazard(paths.X, ends)
        at_start, at_stop = np.minimum(at_ends, HUGE_CUMULATIVE_HAZARD).T

        # Each subject is summed separately. In one running sum over all of them, a huge value would
        # wipe out the digits of the subjects that follow.
        in_previous_episode = np.roll(at_stop - at_start, 1)
        in_previous_episode[paths.first] = 0.0
        before_episode = pd.Series(in_previous_episode).groupby(paths.owner).cumsum().to_numpy()

        current = paths.latest(times)
        at_times = _evaluate_in_episodes(self.curves.cumulative_hazard, paths, current, times)
        in_current_episode = np.minimum(at_times, HUGE_CUMULATIVE_HAZARD) - at_start[current]
        total = before_episode[current] + in_current_episode
        return np.where(total < HUGE_CUMULATIVE_HAZARD / 2, total, np.inf)

    def log_hazard(self, X: Array, times: Array) -> Array:
        paths = self._paths_of(X)
        current = paths.latest(times)
        is_at_risk = (paths.start[current] <= times) & (times <= paths.stop[current])
        log_hazard = _evaluate_in_episodes(self.curves.log_hazard, paths, current, times)
        return np.where(is_at_risk, log_hazard, -np.inf)

    def smoothed(self) -> Self:
        return replace(self, curves=self.curves.smoothed())

    def _paths_of(self, X: Array) -> Episodes:
        """Return the paths of the subjects whose numbers X holds."""
        return self.episodes.take(X[:, 0].astype(int))


def _evaluate_in_episodes(
    curve: Callable[[Array, Array], Array], paths: Episodes, episode: Array, times: Array
) -> Array:
    """Return ``curve(X, times)`` with the features of another episode for each subject and time.

    `episode` holds rows of `paths`, and it and the result have shape (n_subjects, n_times). A time
    outside its episode is moved to the nearer end of it.
    """
    flat_episode = episode.ravel()
    flat_times = np.clip(times, paths.start[episode], paths.stop[episode]).reshape(-1, 1)
    values = np.empty(episode.size)
    for batch in row_slices(episode.size, 1):
        values[batch] = curve(paths.X[flat_episode[batch]], flat_times[batch])[:, 0]
    return values.reshape(episode.shape)


class _HasBaseline(Protocol):
    """The curves of a regression model, which are built on one baseline hazard."""

    @property
    def baseline(self) -> Baseline:
        """Return the fitted baseline."""
        ...


@dataclass(frozen=True)
class MarginalCurves(Curves):
    """The curves of a subject in a new cluster, averaged over that cluster's unknown frailty.

    Attributes
    ----------
    curves : Curves
        The curves given a frailty of 1.
    frailty : Frailty
        The family of the frailty's distribution.
    variance : float
        The fitted variance of that distribution.
    since : float
        The time at which the survivors' frailties have that distribution. The hazard is counted
        from then on.
    """

    curves: Curves
    frailty: Frailty
    variance: float
    since: float

    @property
    def baseline(self) -> Baseline:
        """Return the baseline of the underlying model. Curves along a path have none."""
        return cast(_HasBaseline, self.curves).baseline

    def cumulative_hazard(self, X: Array, times: Array) -> Array:
        cumulative_hazard, _ = self._average_over_frailty(X, times)
        return cumulative_hazard

    def log_hazard(self, X: Array, times: Array) -> Array:
        _, log_mean_frailty = self._average_over_frailty(X, times)
        return self.curves.log_hazard(X, times) + log_mean_frailty

    def smoothed(self) -> Self:
        return replace(self, curves=self.curves.smoothed())

    def _average_over_frailty(self, X: Array, times: Array) -> tuple[Array, Array]:
        """Return the marginal cumulative hazard, and the log of the survivors' mean frailty."""
        given_frailty = self.curves.cumulative_hazard(X, times)
        if self.since > 0:
            at_since = self.curves.cumulative_hazard(X, np.array([[self.since]]))
            given_frailty = given_frailty - at_since
        return self.frailty.marginal_hazard(self.variance, np.maximum(given_frailty, 0.0))


@dataclass(frozen=True)
class PathView:
    """A view, for `ConditionalCurves.viewed`, that makes curves follow some subjects' paths.

    Attributes
    ----------
    episodes : Episodes
        The paths, with the features as the curves take them.
    """

    episodes: Episodes

    def __call__(self, curves: Curves, start: float) -> Curves:
        """Return the curves along the paths. Every view is given `start`, but this needs none."""
        if isinstance(curves, MarginalCurves):
            # A subject keeps its frailty all along the path, so the average must come last.
            return replace(curves, curves=self(curves.curves, start))
        return PathCurves(curves, self.episodes)


def move_episodes_into_curves(
    curves: ConditionalCurves, sample: Sample
) -> tuple[ConditionalCurves, Sample]:
    """Return equivalent curves and rows in which the rows have no episodes and no frailty.

    Any episodes move into the curves, and X then holds each subject's number, followed by any
    stratum. Code that knows only constant features can then work on the result. Dropping the
    frailty makes the rows count one by one, and not by cluster.
    """
    episodes = sample.episodes
    if episodes is None:
        return curves, replace(sample, frailty=None)
    n_features = episodes.X.shape[1]
    stratum_column = sample.X[:, n_features:]  # it is empty without strata
    X = np.column_stack([np.arange(len(sample)), stratum_column])
    return curves.viewed(PathView(episodes)), replace(sample, X=X, episodes=None, frailty=None)


def row_log_likelihood(curves: ConditionalCurves, sample: Sample) -> Array:
    """Return `ConditionalCurves.row_log_likelihood` for rows that may have episodes."""
    path_curves, subjects = move_episodes_into_curves(curves, sample)
    return path_curves.row_log_likelihood(subjects)
