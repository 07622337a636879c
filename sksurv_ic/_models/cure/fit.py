"""The fitter of the mixture cure model, which leads from a sample to a result.

1. Estimate the distribution of any unknown origins, and see whether follow-up shows a plateau.
2. Choose the pieces of the baseline hazard, by maximising the objective of `problem` on each
   candidate. That objective integrates over the origins.
3. Look for *separation*, a direction in which the coefficients would grow without end. If the
   latency has one, fit again with a weak prior on all coefficients.
4. If the user asks for it, impute the origins and pool those fits (`imputation`).

The sample's columns are the latency's features, a column of ones, and the incidence's features.
The module `strata` extends this fitter to several strata.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, log_expit

from ..._baselines.piecewise.sieve import Sieve, SieveResult
from ..._data.sample import Sample
from ..._inference.covariance import LEAST_PRECISION, inverse_root
from ..._inference.intervals import CurveIntervals
from ..._inference.problem import InferenceProblem
from ..._inference.profile import ConstrainedMaximum
from ..._likelihood.evaluation import Evaluation
from ..._likelihood.penalties import COEF_PRIOR_SD, WEAK_COEF_PRIOR, NormalPrior
from ..._likelihood.terms import Terms
from ..._optimize.problem import Fit
from ..._optimize.separation import find_separation
from ..._optimize.solvers.dense import DenseNewton
from ..._optimize.solvers.newton import StoppingRule, maximize
from ..._typing import Array
from .imputation import fit_by_imputation
from .model import CureModel, MixtureCureEffect
from .origins import binned_origins, estimate_origins
from .plateau import has_plateau
from .problem import CureProblem


@dataclass(frozen=True)
class CureResult(SieveResult):
    """A fitted cure model. See `Result` for the attributes that all fits have.

    Attributes
    ----------
    curves : CureModel
        The fitted model, whose curves are the population's.
    pooled_root : ndarray of shape (parameters, columns), or None
        After imputation, a root R of the covariance R @ R.T by Rubin's rules. `fit` then holds the
        pooled estimates, and `choice.fit` those of the integrated likelihood.
    """

    curves: CureModel
    pooled_root: Array | None

    @property
    def problem(self) -> CureProblem:
        """The problem that was solved."""
        problem = self.fit.problem
        assert isinstance(problem, CureProblem)
        return problem

    def flexible(self) -> Fit[InferenceProblem]:
        """Return the fit behind the curves' intervals, in which any origins are evened out.

        The lumps in Turnbull's estimate of the origins are due to chance, but the likelihood would
        take them for knowledge of the event times.
        """
        # Under strata, the problem of the choice holds the coefficients, which all strata share.
        problem = self.choice.fit.problem
        assert isinstance(problem, CureProblem)
        if problem.origins is None:
            if self.choice.finer_pieces is None:
                return self.fit
            return SieveResult.of(self.choice.fit, self.separation, self.choice).flexible()
        problem = replace(problem, origins=binned_origins(problem.origins, problem.sample))
        chosen_model = self.choice.fit.model
        pieces = self.choice.finer_pieces or chosen_model.baseline.pieces
        return problem.solve(pieces, earlier=chosen_model, tol=problem.search_tolerance)

    def uncertainty(self, sample: Sample) -> tuple[Array, CurveIntervals]:
        """Take the coefficients' covariance from Rubin's rules, if the origins were imputed."""
        root, intervals = super().uncertainty(sample)
        if self.pooled_root is not None:
            root = self.pooled_root[: len(self.coef)]
        return root, intervals

    def constrained_maximum(self) -> ConstrainedMaximum | None:
        """Offer no profile likelihood for pooled estimates, which maximise no likelihood."""
        if self.pooled_root is not None:
            return None
        return super().constrained_maximum()


@dataclass(frozen=True)
class CureFitter:
    """The settings of a fit. Calling the object on a sample fits the model.

    Attributes
    ----------
    sieve : Sieve
        How the pieces are chosen. Its seed and its workers also serve the imputations.
    stopping : StoppingRule
        When Newton's method stops.
    n_latency : int
        The number of the sample's columns that belong to the latency.
    method : {"likelihood", "imputation", "window_imputation"}
        How unknown origins are treated.
    n_imputations : int
        The number of imputations, if there are any.
    priors : bool
        Whether the incidence's coefficients and the log rates have their weak priors.
    """

    sieve: Sieve
    stopping: StoppingRule
    n_latency: int
    method: str
    n_imputations: int
    priors: bool

    def __call__(self, sample: Sample) -> CureResult:
        """Fit the model to a sample whose features are whitened."""
        problem = self.problem(sample)
        choice = self.sieve.choose(problem)

        root = inverse_root(-choice.fit.evaluation.hessian, LEAST_PRECISION)
        in_latency = latency_separation(sample, choice.fit.model.coef, root, self.n_latency)
        if in_latency.any():
            choice = self.sieve.choose(problem.with_priors(coef=WEAK_COEF_PRIOR))
        incidence_sample = replace(sample, X=sample.X[:, self.n_latency :])
        separation = np.append(in_latency, incidence_separation(incidence_sample))

        if self.method == "likelihood" or sample.windows is None:
            return CureResult.of(choice.fit, separation, choice, pooled_root=None)
        pooled_fit, pooled_root = fit_by_imputation(
            choice.fit,
            from_windows_alone=self.method == "window_imputation",
            n_imputations=self.n_imputations,
            seed=self.sieve.seed,
            n_jobs=self.sieve.n_jobs,
        )
        return CureResult.of(pooled_fit, separation, choice, pooled_root=pooled_root)

    def problem(self, sample: Sample) -> CureProblem:
        """Return the penalised likelihood of the sample."""
        precision = np.zeros(sample.X.shape[1])
        precision[self.n_latency :] = COEF_PRIOR_SD**-2
        incidence_prior = NormalPrior("coef", precision)
        return CureProblem(
            Terms(sample, left_apart=False),
            self.stopping,
            priors={"coef": incidence_prior} if self.priors else {},
            effect=MixtureCureEffect(self.n_latency),
            end=_last_possible_event_time(sample),
            origins=estimate_origins(sample),
            has_plateau=has_plateau(sample),
            has_rate_prior=self.priors,
        )


def _last_possible_event_time(sample: Sample) -> float:
    """Return the longest time since its origin at which any observed event can have happened."""
    latest_times = sample.right
    if sample.windows is not None:
        origin_left, _, _, event_right = sample.windows.T
        latest_times = event_right - origin_left
    return float(latest_times[sample.event].max())


def latency_separation(sample: Sample, coef: Array, root: Array, n_latency: int) -> Array:
    """Return a direction in which the latency's coefficients would grow without end, or zeros.

    `root` is a root of the inverse information, whose first rows belong to `coef`.
    """
    latency_sample = replace(sample, X=sample.X[:, :n_latency])
    # On a flat likelihood, the search can drift until a tiny hazard ratio cancels the huge hazard
    # at the curve's end. So the size of the coefficients is evidence too, beside their variance.
    return find_separation(latency_sample, root=root[:n_latency], drift=coef[:n_latency])


def incidence_separation(sample: Sample) -> Array:
    """Return a direction that separates the rows with events from all others, or zeros.

    The sample holds the incidence's columns. Along such a direction only their prior bounds the
    coefficients, so we look for it in a logistic regression of the event indicator without a prior.
    """
    n_columns = sample.X.shape[1]
    if sample.event.all():
        return np.zeros(n_columns)
    # With these signs, expit(signed_X @ coef) is the chance of each row's observed outcome.
    signed_X = sample.X * np.where(sample.event, 1.0, -1.0)[:, None]

    def log_likelihood(coef: Array) -> Evaluation:
        """Return the logistic regression's log-likelihood, with its gradient and Hessian."""
        log_odds = signed_X @ coef
        chance_of_other_outcome = expit(-log_odds)
        slope = sample.weight * chance_of_other_outcome
        curvature = slope * (1 - chance_of_other_outcome)
        return Evaluation(
            value=sample.weight @ log_expit(log_odds),
            gradient=slope @ signed_X,
            hessian=-(signed_X.T * curvature) @ signed_X,
        )

    rule = DenseNewton(np.arange(n_columns))
    stopping = StoppingRule().for_total(sample.weight.sum())
    solution = maximize(log_likelihood, np.zeros(n_columns), rule, stopping)
    return find_separation(sample, root=inverse_root(-solution.point.hessian, LEAST_PRECISION))
