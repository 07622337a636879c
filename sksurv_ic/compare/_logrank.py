"""The k-sample log-rank test for interval-censored data."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from .._baselines.step.problem import StepFit, fit_turnbull
from .._core.inference import ChiSquaredTest
from .._core.inputs import check_choice, read_weights
from .._core.recording import read_sample
from .._core.sample import Sample, sum_by
from .._typing import Array
from ..target.columns import check_same_length, to_labels
from ..target.rules import TRUNCATED_FIELDS, read_target

# Each group takes a column of the design, and a solve with the baseline's information.
MAX_GROUPS = 200


@dataclass(frozen=True)
class LogRankTest:
    """The result of :func:`logrank_test`.

    Parameters
    ----------
    statistic : float
        The chi-squared statistic.
    df : int
        Its degrees of freedom.
    p_value : float
        The chance of a statistic this large if the groups do not differ.
    groups : DataFrame
        Each group's size, score and z. A score is like observed minus expected events: positive is
        earlier than in the other groups.
    """

    statistic: float
    df: int
    p_value: float
    groups: pd.DataFrame


def logrank_test(
    y: Any,
    group: Any,
    *,
    scores: str = "finkelstein",
    method: str = "auto",
    sample_weight: Any = None,
) -> LogRankTest:
    """Test whether all groups have the same survival curve.

    Parameters
    ----------
    y : structured array or frame of shape (n_samples,)
        As for any estimator, with optional ``entry``, ``cutoff``, ``cluster`` and ``count``.
    group : array-like of shape (n_samples,)
        Labels of 2 to 200 groups.
    scores : {"finkelstein", "sun"}, default="finkelstein"
        Finkelstein's are those of proportional hazards. Sun's reduce to the usual log-rank scores
        on right-censored data.
    method : {"auto", "score", "permutation"}, default="auto"
        The variance. "score" is that of the score test, for Finkelstein's scores. "permutation"
        is that over all relabellings; it assumes that the groups were inspected alike, and
        refuses truncation and clusters. "auto" is "score" where that exists.
    sample_weight : array-like of shape (n_samples,), optional
        Frequencies.

    Returns
    -------
    LogRankTest
        The test, and a table of the groups.

    Examples
    --------
    >>> from sksurv_ic.compare import logrank_test
    >>> from sksurv_ic.datasets import load_hiv_denmark
    >>> X, y = load_hiv_denmark()
    >>> round(logrank_test(y, X["us"]).p_value, 3)
    0.005
    """
    check_choice("scores", scores, ["finkelstein", "sun"])
    check_choice("method", method, ["auto", "score", "permutation"])
    if scores == "sun" and method == "score":
        raise ValueError("method='score' needs scores='finkelstein'.")
    sample, names = _read_groups(y, group, sample_weight)
    pooled = fit_turnbull(sample)
    if scores == "sun" or method == "permutation":
        if (
            np.ptp(sample.entry) > 0
            or sample.cutoffs.min() < sample.cutoffs.max()
            or sample.cluster is not None
        ):
            raise ValueError(
                "The permutation variance does not hold with entry times, cutoffs or clusters. "
                "Use scores='finkelstein' with method='score'."
            )
        total, covariance = _permutation_moments(sample, _row_scores(pooled, scores))
    else:
        total, covariance = _score_moments(sample, pooled)
    variance = np.diag(covariance)
    z = total / np.sqrt(np.where(variance > 0, variance, np.nan))
    table = {"n": sample.weight @ sample.X, "score": total, "z": z}
    test = ChiSquaredTest.of_normal(total[1:], covariance[1:, 1:])
    return LogRankTest(*test, pd.DataFrame(table, index=pd.Index(names, name="group")))


def _read_groups(y: Any, group: Any, sample_weight: Any) -> tuple[Sample, Array]:
    """The sample with an indicator column per group, and the groups' labels."""
    y, labels = read_target(y, TRUNCATED_FIELDS), to_labels(group, "group")
    check_same_length({"y": y, "group": labels})
    weight = read_weights(sample_weight, len(y))
    sample = read_sample(np.zeros((len(y), 0)), y, weight, for_steps=True)[0]
    if not sample.event.any():
        raise ValueError("y has no event, so there is nothing to compare.")
    names, codes = np.unique(labels[sample.row], return_inverse=True)
    if not 2 <= len(names) <= MAX_GROUPS:
        raise ValueError(f"group must hold 2 to {MAX_GROUPS} labels; it holds {len(names)}.")
    sample.require_several_clusters()
    return replace(sample, X=np.eye(len(names))[codes]), names


def _row_scores(pooled: StepFit, scores: str) -> Array:
    """[S(right)·H(right) - S(left)·H(left)] / [S(left) - S(right)], for a cumulative hazard H."""
    places, jumps = pooled.problem.everywhere, pooled.every_jump
    survival = np.exp(-np.append(0.0, np.cumsum(jumps)))
    increments = -np.expm1(-jumps) if scores == "sun" else np.where(np.isinf(jumps), 0.0, jumps)
    product = survival * np.append(0.0, np.cumsum(increments))
    low, high, event = places.low, places.high, pooled.problem.sample.event
    return (event * product[high] - product[low]) / (survival[low] - event * survival[high])


def _permutation_moments(sample: Sample, rows: Array) -> tuple[Array, Array]:
    weight, n = sample.weight, sample.weight.sum()
    if n < 2:
        raise ValueError(f"The weights are numbers of subjects, but they sum to {n:.3g}.")
    rows, sizes = rows - weight @ rows / n, weight @ sample.X
    spread = np.diag(sizes) - np.outer(sizes, sizes) / n
    return (weight * rows) @ sample.X, weight @ rows**2 / (n - 1) * spread


def _score_moments(sample: Sample, pooled: StepFit) -> tuple[Array, Array]:
    """The slope in the groups' log hazard ratios at zero, with the baseline profiled out."""
    k, jumps = sample.X.shape[1], pooled.jumps
    terms = pooled.problem.likelihood
    at = replace(terms, X=sample.X[terms.row])(np.concatenate([np.zeros(k), jumps]))
    information = at.information(jumps > 0)
    moving = np.concatenate([np.ones(k, dtype=bool), jumps > 0])
    directions = np.eye(k, k + len(jumps))
    for direction in directions:
        coupled = np.zeros(len(direction))
        coupled[moving] = information @ direction[moving]
        direction[k:] = -pooled.solve(coupled[k:])
    if sample.cluster is None and sample.cutoff is None:
        covariance = np.array([(information @ each[moving])[:k] for each in directions])
        covariance[np.abs(covariance) < 1e-8 * np.abs(information.corner).max()] = 0.0
        return at.gradient[:k], covariance
    slopes = np.array([at.row_slopes(each, len(sample)) for each in directions])
    if sample.cluster is None:  # under right truncation the observed information may be negative
        per_subject = np.cov(slopes / sample.weight, aweights=sample.weight, ddof=0)
        return at.gradient[:k], sample.weight.sum() * per_subject
    totals = sum_by(sample.cluster, slopes)
    return at.gradient[:k], totals.shape[1] * np.cov(totals)
