"""A correction to a frailty model's standard errors for having few clusters.

Maximum likelihood underestimates the variance between clusters, because the features use up some
of the clusters' degrees of freedom. The estimate is also noisy. Both matter to a contrast only as
far as it is estimated by comparing clusters, rather than subjects within them.

A linear mixed model with the same design says how far that is. In it, a cluster with e expected
events has a mean whose variance is the frailty's plus 1 / e. Let s be the share of a contrast's
variance that comes from comparing clusters, G the number of clusters, and m the degrees of freedom
that are left between them. Then

    factor on the standard error = sqrt(1 + s · (G / m - 1)),
    Satterthwaite's degrees of freedom = m / s².
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._data.sample import Sample
from .._data.strata import count_unlinked_groups, within_strata
from .._design.whitening import Whitening
from .._typing import Array
from .._utils.groups import sum_by
from .leverage import Correction

# At least this share of a variance counts as between clusters, so that its df stay finite.
_LEAST_BETWEEN_SHARE = 1e-3


@dataclass(frozen=True)
class MixedModelCorrection:
    """The `SmallSampleDesign` of a frailty model, from a linear mixed model with its design.

    The linear model's columns are the whitened features and then an intercept.

    Attributes
    ----------
    whitening : Whitening
        The map from the features to columns that are uncorrelated with unit variance.
    covariance : ndarray of shape (columns, columns)
        The covariance of the linear model's coefficients.
    between : ndarray of shape (columns, columns)
        The part of that covariance that comes from comparing clusters.
    n_clusters : int
        The number of clusters.
    df : float
        The degrees of freedom that the features and strata leave between clusters; at least 1.
    clustered : bool
        Whether clusters span several strata, so that the errors of their baselines are correlated.
    """

    whitening: Whitening
    covariance: Array
    between: Array
    n_clusters: int
    df: float
    clustered: bool

    @classmethod
    def of(cls, sample: Sample, variance: float) -> Self:
        """Return the correction for a sample whose frailties have this estimated variance."""
        X = within_strata(sample.X, sample)
        whitening = Whitening.fit(X, sample.weight)
        design = np.column_stack([whitening.transform(X), np.ones(len(X))])

        # A row's information is about its expected number of events, at the overall event rate.
        expected_events = sample.weight * np.average(sample.event, weights=sample.weight)
        _, cluster = np.unique(sample.unit, return_inverse=True)
        cluster_events = np.bincount(cluster, expected_events)
        cluster_means = sum_by(cluster, design.T * expected_events) / cluster_events

        total_squares = (design.T * expected_events) @ design
        within_information = total_squares - (cluster_means * cluster_events) @ cluster_means.T
        between_information = (cluster_means / (variance + 1 / cluster_events)) @ cluster_means.T
        covariance = np.linalg.inv(within_information + between_information)

        n_clusters = len(cluster_events)
        # Strata that share clusters are compared within those, and cost no degree of freedom.
        stratum = np.zeros(len(sample), dtype=int) if sample.stratum is None else sample.stratum
        n_groups = count_unlinked_groups(stratum, cluster)
        # The trace counts the columns that are estimated between clusters. It includes the
        # intercept, which stands for the first group of strata.
        df_used = np.trace(covariance @ between_information)
        return cls(
            whitening=whitening,
            covariance=covariance,
            between=covariance @ between_information @ covariance,
            n_clusters=n_clusters,
            df=max(n_clusters - df_used - n_groups + 1, 1.0),
            clustered=n_groups < len(np.unique(stratum)),
        )

    def of_coefficients(self, contrasts: Array) -> Correction:
        """Return the correction for each row of `contrasts`, of shape (contrasts, features)."""
        return self._correct(contrasts @ self.whitening.matrix, intercept=0.0)

    def joint_df(self, contrasts: Array) -> float:
        """Return the degrees of freedom of the covariance in a joint test of the contrasts.

        `HotellingTest` subtracts one for each contrast after the first. Those are added here, so
        that its F distribution is left with the harmonic mean of the contrasts' own.
        """
        harmonic_mean = 1 / np.mean(1 / self.of_coefficients(contrasts).df)
        return float(harmonic_mean) + len(contrasts) - 1

    def of_curves(self, X: Array, stratum: Array | None) -> Correction:
        """Return the correction for the curve of each row of X. It is the same in all strata."""
        return self._correct(self.whitening.transform(X), intercept=1.0)

    def _correct(self, whitened_contrasts: Array, *, intercept: float) -> Correction:
        """Return the correction for contrasts that also give the intercept this multiplier."""
        intercepts = np.full(len(whitened_contrasts), intercept)
        contrasts = np.column_stack([whitened_contrasts, intercepts])
        between_variance = np.vecdot(contrasts @ self.between, contrasts)
        total_variance = np.maximum(np.vecdot(contrasts @ self.covariance, contrasts), 1e-300)
        between_share = np.clip(between_variance / total_variance, _LEAST_BETWEEN_SHARE, 1.0)
        factor = np.sqrt(1 + between_share * (self.n_clusters / self.df - 1))
        return Correction(factor=factor, df=self.df / between_share**2)
