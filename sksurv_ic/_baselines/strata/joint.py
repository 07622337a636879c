"""Fit strata that share their coefficients, when each baseline has only a few parameters.

This serves the smooth and piecewise baselines. They are called *dense* here because one dense
Hessian can hold the parameters of all strata, which it could not for step baselines.

A stratum's form of baseline, such as its degree or its knots, must be chosen before the strata can
be fitted together. But that choice needs coefficients. So the fit has up to two stages, first with
the simplest form of baseline and then with the one asked for. Each stage does this:

1. Fit each stratum's baseline alone, with the coefficients held. They are zero at first, and then
   those of the first stage.
2. Keep those forms, and maximise over all parameters together (`joint_maximum.py`).
3. If the coefficients run off to infinity, maximise again under a weak prior.

If clusters span several strata, a stratum alone says less of its baseline than the joint fit does.
So the second stage then builds on each stratum's baseline from the first.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from ..._data.sample import Sample
from ..._data.strata import share_frailties
from ..._inference.intervals import CurveIntervals
from ..._inference.profile import ConstrainedMaximum
from ..._inference.result import ModelResult
from ..._likelihood.latent.frailty import Posterior
from ..._likelihood.penalties import (
    WEAK_COEF_PRIOR,
    ConstraintPenalty,
    ElasticNet,
    FirthPrior,
    Prior,
)
from ..._typing import Array
from ..._utils.linalg import triangular_root
from .joint_maximum import (
    CoefPriors,
    JointMaximum,
    StratumStart,
    maximize_jointly,
    maximize_without_runaways,
)

# The joint Hessian is a dense matrix with a block for each stratum, which limits their number.
MAX_DENSE_STRATA = 250


class DenseFitter(ABC):
    """The base of the fitters whose strata are fitted together by `DenseJoint`.

    It is a `StratifiableFitter` once a subclass has said how to fit a baseline alone.
    """

    takes_small_strata = False

    @abstractmethod
    def __call__(self, sample: Sample) -> ModelResult:
        """Fit one baseline to all the rows."""

    @property
    @abstractmethod
    def estimates_coef(self) -> bool:
        """Whether the coefficients are free, and not held by `holding`."""

    @abstractmethod
    def holding(self, coef: Array) -> DenseFitter:
        """Return a fitter of the baseline alone, with the coefficients held at these values."""

    def simplest(self) -> DenseFitter:
        """Return a fitter with the simplest form of baseline, whose fit starts the search.

        A fitter that returns itself is fitted in one stage.
        """
        return self

    def building_on(self, simplest: ModelResult) -> ModelResult:
        """Fit the rows of an earlier result of `simplest`, using its baseline if that helps."""
        return self(simplest.fit.problem.sample)

    def fit_strata(self, samples: list[Sample], penalty: ElasticNet | None = None) -> DenseJoint:
        """Fit a baseline to each of the samples, under shared coefficients."""
        return DenseJoint.of(self, samples, penalty)


@dataclass(frozen=True)
class DenseJoint:
    """A fit to several strata by a `DenseFitter`. It satisfies the `JointFit` protocol.

    Attributes
    ----------
    parts : list of ModelResult
        The result for each stratum, at the joint maximum.
    maximum : JointMaximum
        The strata's fits, with their total log-likelihood.
    separation : ndarray of shape (features,)
        The direction in which the coefficients would grow without end, or zeros.
    caveat : str
        This is empty, since the parts carry their own caveats.
    """

    parts: list[ModelResult]
    maximum: JointMaximum
    separation: Array
    caveat: str = ""

    @property
    def coef(self) -> Array:
        """The shared coefficients."""
        return self.parts[0].coef

    @classmethod
    def of(
        cls, fitter: DenseFitter, samples: list[Sample], penalty: ElasticNet | None = None
    ) -> Self:
        """Fit a baseline to each of the samples, under shared coefficients and any penalty."""
        refuse_too_many_strata(len(samples))
        n_features = samples[0].X.shape[1]
        is_plain_fit = len(samples) == 1 and penalty is None
        if is_plain_fit or n_features == 0 or not fitter.estimates_coef:
            # No estimate is shared, so the strata can be fitted one by one.
            parts = [fitter(sample) for sample in samples]
            return cls(parts, JointMaximum.of([part.fit for part in parts]), parts[0].separation)

        all_rows = Sample.joined(samples)
        simplest = fitter.simplest()
        baseline_fitter = simplest.holding(np.zeros(n_features))
        parts = [baseline_fitter(sample) for sample in samples]
        maximum, separation = _free_coefficients(parts, all_rows, penalty, np.zeros(n_features))
        if simplest is fitter:
            return cls.at(maximum, parts, separation)

        baseline_fitter = fitter.holding(maximum.coef)
        if share_frailties(samples):
            # Each part keeps its own problem, which holds the coefficients.
            simplest_parts = [
                ModelResult.of(replace(part.fit, model=fit.model), separation, caveat=part.caveat)
                for part, fit in zip(parts, maximum.fits, strict=True)
            ]
            parts = [baseline_fitter.building_on(part) for part in simplest_parts]
        else:
            parts = [baseline_fitter(sample) for sample in samples]
        maximum, separation = _free_coefficients(parts, all_rows, penalty, separation)
        return cls.at(maximum, parts, separation)

    @classmethod
    def at(cls, maximum: JointMaximum, parts: Sequence[ModelResult], separation: Array) -> Self:
        """Return the joint fit, given its maximum and the strata's results that it started from."""
        moved_parts = [
            replace(part, coef=maximum.coef, curves=fit.model, fit=fit)
            for part, fit in zip(parts, maximum.fits, strict=True)
        ]
        return cls(moved_parts, maximum, separation)

    def uncertainty(self) -> tuple[Array, list[CurveIntervals]]:
        """Return a root of the coefficients' covariance, and each stratum's curve intervals.

        If any stratum takes its intervals from a more flexible baseline than the chosen one, all
        are refitted together in those forms. The coefficients' covariance is the chosen fit's.
        """
        flexible_fits = [part.flexible() for part in self.parts]
        needs_refit = any(
            fit is not part.fit for fit, part in zip(flexible_fits, self.parts, strict=True)
        )
        information = self.maximum.information()
        if needs_refit:
            starts = [StratumStart(fit.problem, fit.model) for fit in flexible_fits]
            flexible = self.maximum.refit(starts)
            joint_root = flexible.information().root(for_curves=True)
        else:
            flexible = self.maximum
            joint_root = information.root(for_curves=True)

        intervals = []
        for fit, places, part in zip(flexible.fits, flexible.places, self.parts, strict=True):
            # The stratum's rows of the joint root, reduced to no more columns than rows.
            stratum_root = triangular_root(joint_root[places].T).T
            intervals.append(fit.problem.intervals(fit.model, stratum_root, part.curves))
        return information.root()[: len(self.coef)], intervals

    def influence(self) -> list[tuple[Sample, Array]]:
        """Return each stratum's rows, with what they add to the coefficients: (features, rows)."""
        covariance = self.maximum.information().plain_covariance(len(self.coef))
        return [
            fit.problem.influence(fit.model, covariance[:, places])
            for fit, places in zip(self.maximum.fits, self.maximum.places, strict=True)
        ]

    def frailties(self) -> list[tuple[Sample, Posterior]]:
        """Return groups of rows, each with the posterior of its clusters' frailties."""
        return self.maximum.frailties()

    def constrained_maximum(self) -> ConstrainedMaximum:
        """Return a function that maximises the likelihood with the coefficients constrained."""
        starts = []
        for part in self.parts:
            problem, model = part.for_refits()
            # New terms for the same rows hold none of the fit's cached arrays.
            starts.append(StratumStart(problem.on(problem.sample), model.with_coef(self.coef)))
        return partial(_constrained_maximum, starts, self.maximum.coef_priors)

    def nested_maximum(self, samples: list[Sample], start: Array) -> float:
        """Return the highest log-likelihood of the same forms of baseline with other features.

        `samples` has each stratum's rows with those features, and `start` their coefficients.
        """
        starts = []
        for part, sample in zip(self.parts, samples, strict=True):
            problem, model = part.for_refits()
            starts.append(StratumStart(problem.on(sample), model.with_coef(start)))
        weak_prior = self.maximum.coef_priors["coef"]
        return maximize_jointly(starts, {"coef": weak_prior}).log_likelihood


def refuse_too_many_strata(n_strata: int) -> None:
    """Raise a ValueError if one dense Hessian cannot hold the parameters of so many strata."""
    if n_strata > MAX_DENSE_STRATA:
        raise ValueError(
            f"There are {n_strata} strata, and the most is {MAX_DENSE_STRATA}. Merge some, or use "
            "SemiparametricSurvival, which takes more."
        )


def _free_coefficients(
    parts: list[ModelResult], all_rows: Sample, penalty: ElasticNet | None, separation: Array
) -> tuple[JointMaximum, Array]:
    """Go from the strata's fits with held coefficients to their joint maximum (steps 2 and 3).

    `separation` is what an earlier stage has found, or zeros. It is returned with the maximum,
    updated by what this stage finds.
    """
    starts = [StratumStart(part.fit.problem, part.fit.model) for part in parts]
    priors: dict[str, Prior] = {}
    if "firth" in starts[0].problem.priors:
        priors["firth"] = FirthPrior.of(all_rows)

    if not separation.any():
        starts, maximum = maximize_without_runaways(starts, priors, penalty)
        if penalty is None:  # a penalty keeps the coefficients finite
            separation = maximum.separation(all_rows)
        if not separation.any():
            return maximum, separation
    priors["coef"] = WEAK_COEF_PRIOR
    return maximize_jointly(starts, priors, penalty), separation


def _constrained_maximum(
    starts: list[StratumStart], priors: CoefPriors, constraint: ConstraintPenalty | None
) -> float:
    """Return the highest log-likelihood, with its priors, under a constraint on coefficients."""
    return maximize_jointly(starts, {**priors, "pin": constraint}).objective
