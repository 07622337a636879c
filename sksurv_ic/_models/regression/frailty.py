"""The option ``frailty``: a random factor exp(b) on the hazards of each cluster.

    hazard(t | x, b) = baseline(t) * exp(coef @ x + b)

The likelihood integrates over b in _likelihood/latent/frailty.py. This module checks that the data
suit a frailty, and reports its variance, its test and each cluster's effect. The standard deviation
is fitted as the last whitened coefficient, counted from `STARTING_SD`.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from ..._curves.paths import MarginalCurves
from ..._data.sample import Sample
from ..._inference.bounds import normal_critical
from ..._inference.chi_squared import ChiSquaredTest
from ..._inference.profile import SAVED_LEVELS, Profile
from ..._inference.result import Result
from ..._likelihood.curves import Curves, View
from ..._likelihood.latent.frailty import STARTING_SD, Frailty, variance_of
from ..._likelihood.model import Model
from ..._typing import Array, Target
from ...exceptions import IdentifiabilityWarning, first_few, warn
from ...target.columns import to_labels
from ...target.rules import named_columns
from ..base.specification import FrailtyOption

# Up to this many subjects, a cluster is seen largely because one of its members survived.
_SMALL_CLUSTER = 4
# The largest tolerable shift of a coefficient, in standard errors. A bias of 0.5 would be
# tolerable, but the shift that estimates it is noisy.
_MAX_SHIFT = 0.3


class _StandardDeviation(NamedTuple):
    """The frailty's standard deviation in units of its standard error, as a `Profile` takes it."""

    profile: Profile
    contrast: Array
    estimate: float


@dataclass(frozen=True)
class ClusterFrailty:
    """The frailty of one fit.

    Attributes
    ----------
    distribution : Frailty
        Its distribution, and how late entry selects it.
    labels : ndarray of shape (clusters,)
        The user's label for each cluster.
    profile : Profile, optional
        The profile likelihood, once the model has been fitted with a variance.
    """

    distribution: Frailty
    labels: Array
    profile: Profile | None = None

    @classmethod
    def of(cls, option: FrailtyOption, sample: Sample, y: Target) -> Self:
        """Return the frailty for these training rows, or refuse them."""
        _check_clusters(sample)
        if sample.recurrent and option.entry == "cluster":
            raise ValueError(
                "With recurrent events, nobody had to be free of the event to be seen, so "
                "frailty_entry='cluster' has no meaning. Leave frailty_entry out."
            )
        has_late_entry = bool(sample.entry.max() > 0) and not sample.recurrent
        if has_late_entry and option.entry is None:
            raise ValueError(
                "Under a frailty, late entry has two meanings, and the data do not say which. Pass "
                "frailty_entry='cluster' if whole clusters had to be free of the event to be seen "
                "(twin pairs), or 'subject' if their members entered one by one (herds, centres)."
            )
        distribution = Frailty(
            gamma=option.distribution == "gamma",
            joint_entry=has_late_entry and option.entry == "cluster",
        )
        labels = to_labels(named_columns(y)["cluster"], "cluster")
        return cls(distribution, np.unique(labels[sample.row]))

    def as_selected_by_entry(self, sample: Sample) -> Sample:
        """Return the sample under the assumption that a cluster is seen if one member entered."""
        selected = replace(self.distribution, joint_entry=True, by_one_member=True)
        return replace(sample, frailty=selected)

    def variance(self, result: Result) -> float:
        """Return the estimated variance."""
        return float((STARTING_SD + result.coef[-1]) ** 2)

    def cluster_effects(self, result: Result) -> pd.Series:
        """Return the posterior mean of b in each cluster."""
        effects = np.zeros(len(self.labels))
        for rows, posterior in result.frailties():
            effects[rows.unit] = posterior.mean(posterior.b)[rows.unit]
        return pd.Series(effects, self.labels, name="effect")

    def with_profile(self, result: Result, root: Array, sample: Sample) -> Self:
        """Return the frailty with a fit's profile likelihood, given its covariance's root."""
        maximum = result.constrained_maximum()
        if maximum is None:
            return self
        profile = Profile(maximum, result.coef, root, X=sample.X[:0], on_a_ridge=False)
        return replace(self, profile=profile)

    def without_rows(self) -> Self:
        """Return the frailty as it is saved, still able to give its test and its usual tables."""
        if self.profile is None:
            return self
        # The profile remembers its refits, so these results outlive the rows.
        self.test()
        for level in SAVED_LEVELS:
            self.summary(level)
        return replace(self, profile=self.profile.without_rows())

    def summary(self, level: float) -> pd.DataFrame:
        """Return the variance and the standard deviation, with profile likelihood intervals."""
        profile, contrast, estimate = self._standard_deviation()
        z = normal_critical(level)
        move_down = profile.bound(contrast, -z, limit=estimate)
        move_up = profile.bound(contrast, z)
        sd = np.abs((estimate + np.array([0.0, move_down, move_up])) / contrast[-1])
        index = pd.Index(["variance", "sd"], name="parameter")
        return pd.DataFrame([sd**2, sd], index, ["estimate", "lower", "upper"])

    def test(self) -> ChiSquaredTest:
        """Return the likelihood ratio test of no frailty.

        Zero is the edge of a variance's range, so the p-value is half the chi-squared one.
        """
        profile, contrast, estimate = self._standard_deviation()
        test = ChiSquaredTest.of(profile.likelihood_root(contrast, -estimate) ** 2, 1)
        return test._replace(p_value=test.p_value / 2)

    def _standard_deviation(self) -> _StandardDeviation:
        """Return the estimate with the contrast that picks it from the whitened coefficients."""
        if self.profile is None:
            raise ValueError("Intervals need a variance, but the model was fitted with None.")
        # The likelihood depends only on the square, so the fitted value may have either sign.
        signed = STARTING_SD + self.profile.coef[-1]
        error = np.clip(np.linalg.norm(self.profile.root[-1]), 1e-4, 1)
        contrast = np.zeros(len(self.profile.coef))
        contrast[-1] = np.copysign(1 / error, signed)
        return _StandardDeviation(self.profile, contrast, abs(signed) / error)


def refuse_selected_frailties(shifts: Array, cluster_size: float, names: Array) -> None:
    """Refuse a fit whose coefficients depend on how late entry has selected the frailties.

    The likelihood for entry by subject assumes that it has not. That holds in large clusters, which
    are seen whatever their frailty, but a small cluster is seen because a member survived. The data
    do not say how many members were lost. So the model is fitted under both assumptions, and
    `shifts` holds the differences between the coefficients, in standard errors.
    """
    bias = shifts * min(_SMALL_CLUSTER / cluster_size, 1.0)
    is_biased = bias > _MAX_SHIFT
    if is_biased.any():
        raise ValueError(
            "Frail subjects are less likely to reach their entry, and in clusters of this size "
            f"that biases the coefficient of {first_few(names[is_biased])} by up "
            f"to {np.nanmax(bias):.1f} standard errors. Keep only the clusters in which "
            "every member entered, and pass frailty_entry='cluster'. Or leave frailty out, for "
            "population hazard ratios with cluster-robust errors."
        )


def marginal_curves(frailty: Frailty, inner: View | None, model: Curves, start: float) -> Curves:
    """Return the curves of a new cluster: those of any `inner` view, averaged over the frailty."""
    assert isinstance(model, Model)
    curves = inner(model, start) if inner else model
    # If whole clusters entered, the frailty has its fitted distribution at time 0. Otherwise it
    # has it among those who enter.
    since = 0.0 if frailty.joint_entry else start
    return MarginalCurves(curves, frailty, variance_of(model.coef), since)


def within_cluster_curves(marginal: Curves, start: float) -> Curves:
    """Undo `marginal_curves`: return the curves of a cluster whose frailty is 1."""
    assert isinstance(marginal, MarginalCurves)
    return marginal.curves


def _check_clusters(sample: Sample) -> None:
    """Refuse clusters that cannot carry a frailty, and warn of those that barely can."""
    if sample.cluster is None or not sample.cluster.any():
        raise ValueError("A frailty needs two or more clusters. Pass cluster= to IntervalSurv.")
    if sample.sampling is not None:
        raise ValueError(
            "A frailty does not allow for sampling weights (weight=, or a sample_weight that is "
            "not whole). Pass frequencies as count=, or leave frailty out for robust errors."
        )
    if np.bincount(sample.cluster, sample.weight).max() <= 1:
        warn(
            "Every cluster has one subject, so only the form of the model tells the frailty from "
            "the baseline. Do not report its variance.",
            IdentifiabilityWarning,
        )
