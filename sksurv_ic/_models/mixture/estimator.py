"""A mixture of generalized exponential distributions."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri, softmax
from scipy.stats import qmc
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from ..._core.curves import Conditional, Curves
from ..._core.estimator import IntervalEstimator, NoFeaturesMixin, SmoothCurvesMixin
from ..._core.inputs import check_choice, check_level, check_whole
from ..._core.recording import read_sample
from ..._core.sample import Sample
from ..._typing import Array
from ...exceptions import IdentifiabilityWarning, refuse_rows, warn
from .bayes import LOSSES, CredibleIntervals, bayes_estimates
from .fit import MixtureProblem
from .likelihood import Components, MixtureCurves
from .posterior import Points

MAX_COMPONENTS = 6
_CURVE_DRAWS = 256
_INTERVAL_DRAWS = 4096
_FEWEST_EFFECTIVE_DRAWS = 400


class GeneralizedExponentialMixture(NoFeaturesMixin, SmoothCurvesMixin, IntervalEstimator):
    """The mixture ``F(t) = sum_c weight_c * (1 - exp(-rate_c * t)) ** shape_c``. It ignores ``X``.

    Rows may be censored in any way, and have entry times. A ``component`` field in ``y`` gives
    the component of some or all rows. Components without such rows are ordered by their means.

    Parameters
    ----------
    n_components : int, default=2
        From 1 to 6.
    method : {"importance", "lindley", "mle"}, default="importance"
        Bayes estimates by importance sampling or by Lindley's approximation, or maximum
        likelihood. With "importance", predicted curves are posterior means.
    prior : None, "flat" or dict, optional
        By default weak, and in step with the time unit. ``dict(weight=(a, b), shape=(a, b),
        rate=(a, b))`` is Beta(a, b) for the first weight and Gamma(shape a, rate b) for the others.
    loss : {"squared", "precautionary", "entropy", "linex"}, default="squared"
    loss_parameter : float, default=1.0
        The c of the LINEX loss.
    censoring : {"likelihood", "conditional_expectation"}, default="likelihood"
        The latter estimates from times with each censored one replaced by its expectation.
        Intervals always come from the exact likelihood.
    fixed_shape : float, optional
        Hold all shapes here; 1 gives the exponential mixture.
    variance : {"auto", "hessian", None}, default="auto"
        None leaves the intervals out.
    random_state : int, RandomState or None
        Seeds the importance sampling. None is a fixed seed, so that figures can be reproduced.

    Attributes
    ----------
    weights_, shapes_, rates_ : ndarray of shape (n_components,)
        The smallest weight is 1 minus the others, whatever the loss.
    effective_sample_size_ : float
        Of the importance sample; NaN for the other methods.
    log_likelihood_ : float
        Of the predicted curves.
    aic_, bic_ : float
        From the maximum of the likelihood.
    resolution_ : float
        The step in which exact times were recorded; 0 if they were taken as truly exact.
    rounding_ : {"up", "nearest", "down", None}
        Which way they were taken to be rounded.
    converged_ : bool
    n_iter_ : int
    start_time_ : float
    unique_times_ : ndarray

    Examples
    --------
    >>> from sksurv_ic import GeneralizedExponentialMixture
    >>> from sksurv_ic.datasets import make_mixture
    >>> X, y = make_mixture(3000, weights=[0.4, 0.6], random_state=0)
    >>> GeneralizedExponentialMixture().fit(X, y).weights_.round(1)
    array([0.4, 0.6])
    """

    _fields = ("entry", "count", "component")

    def __init__(
        self,
        n_components: int = 2,
        method: str = "importance",
        prior: Any = None,
        loss: str = "squared",
        loss_parameter: float = 1.0,
        censoring: str = "likelihood",
        fixed_shape: float | None = None,
        *,
        variance: str | None = "auto",
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.method = method
        self.prior = prior
        self.loss = loss
        self.loss_parameter = loss_parameter
        self.censoring = censoring
        self.fixed_shape = fixed_shape
        self.variance = variance
        self.random_state = random_state

    def _check_parameters(self) -> None:
        check_choice("variance", self.variance, ["auto", "hessian", None])
        check_choice("method", self.method, ["importance", "lindley", "mle"])
        check_choice("loss", self.loss, LOSSES)
        check_choice("censoring", self.censoring, ["likelihood", "conditional_expectation"])
        check_whole("n_components", self.n_components, 1, MAX_COMPONENTS)
        if not (isinstance(self.loss_parameter, Real) and 0 < abs(self.loss_parameter) < np.inf):
            raise ValueError(
                f"loss_parameter must be a number other than 0; got {self.loss_parameter!r}."
            )
        if self.fixed_shape is not None and not _are_positive([self.fixed_shape], 1):
            raise ValueError(f"fixed_shape must be positive or None; got {self.fixed_shape!r}.")
        if not isinstance(self.prior, Mapping):
            check_choice("prior", self.prior, [None, "flat"])
        elif not all(
            key in ("weight", "shape", "rate") and _are_positive(pair, 2)
            for key, pair in self.prior.items()
        ):
            raise ValueError(
                f"prior takes two positive numbers for weight, shape or rate; got {self.prior}."
            )

    def _read_target(self, y: Any) -> Array:
        y = super()._read_target(y)
        if "component" in (y.dtype.names or ()):
            cause = f"component is not below n_components={self._fitted.n_components}"
            refuse_rows(y["component"] >= self._fitted.n_components, cause, "Labels start at 0.")
        return y

    def _fit(self, sample: Sample) -> Curves:
        typical = sample.typical_times
        unit = float(np.exp(np.average(np.log(typical), weights=sample.weight)))
        prior = self.prior
        if isinstance(prior, Mapping) and "rate" in prior:
            prior = {**prior, "rate": (prior["rate"][0], prior["rate"][1] / unit)}
        scaled = replace(
            sample, left=sample.left / unit, right=sample.right / unit, entry=sample.entry / unit
        )
        exact = problem = MixtureProblem(scaled, self.n_components, self.fixed_shape, prior)
        if self.censoring == "conditional_expectation":
            problem = exact.with_expected_times()

        def in_users_unit(points: Array) -> Components:
            components = exact.components(points)
            return components._replace(rates=components.rates / unit)

        posterior = self._posterior(problem)
        self._estimate(np.hstack(in_users_unit(posterior.points)), posterior.weights)
        self._mixture = MixtureCurves(
            Components(self.weights_[None], self.shapes_[None], self.rates_[None])
        )
        if self.method == "importance":
            self._mixture = MixtureCurves(in_users_unit(posterior.thinned(_CURVE_DRAWS)))
        draws = None
        if self.variance is not None:
            draws = self._draws(exact, posterior if problem is exact else self._posterior(exact))
        self._intervals = None if draws is None else CredibleIntervals(in_users_unit(draws))
        self._report_maximum_likelihood(exact, sample, unit)
        self._report_sampling(posterior, problem)
        return self._mixture

    def _posterior(self, problem: MixtureProblem) -> Points:
        if self.method == "importance":
            seed = check_random_state(0 if self.random_state is None else self.random_state)
            return problem.importance(np.random.default_rng(seed.randint(2**31)))
        return (
            problem.lindley()
            if self.method == "lindley"
            else Points(problem.mle.point[None], np.ones(1))
        )

    def _estimate(self, values: Array, weights: Array) -> None:
        c = self.n_components
        estimates, self._risks = bayes_estimates(values, weights, self.loss, self.loss_parameter)
        estimates[estimates[:c].argmin()] += 1 - estimates[:c].sum()
        if not ((estimates > 0) & (self._risks > -1e-9)).all():
            raise ValueError(
                f"With method={self.method!r} and loss={self.loss!r}, an estimate lies outside its "
                "range or has a negative risk. Use method='importance' and loss='squared'."
            )
        self.weights_, self.shapes_, self.rates_ = estimates.reshape(3, c)

    def _draws(self, problem: MixtureProblem, posterior: Points) -> Array | None:
        """Equally likely points: the importance sample's, or normal ones around the estimate."""
        if self.method == "importance":
            return posterior.thinned(_INTERVAL_DRAWS)
        root = problem.mle_root()
        if root is None:
            warn(
                "The likelihood has no regular maximum, so the data may not hold this many "
                "components. There are no intervals; method='importance' gives some.",
                IdentifiabilityWarning,
            )
            return None
        normal = ndtri(qmc.Sobol(len(root), rng=0).random(_INTERVAL_DRAWS))
        return posterior.weights @ posterior.points + np.clip(normal @ root.T, -30, 30)

    def _report_maximum_likelihood(
        self, problem: MixtureProblem, sample: Sample, unit: float
    ) -> None:
        mle, n_exact = problem.mle, sample.weight @ (sample.left == sample.right)
        self._maximum = float(mle.value - n_exact * np.log(unit) + self._log_likelihood_offset)
        self._report_criteria(len(mle.point), sample, self._maximum)
        self.log_likelihood_, self.n_iter_ = (
            float(
                sample.weight
                @ self._row_scores(Conditional(self._mixture, self.start_time_), sample)
            ),
            mle.n_iter,
        )

    def _report_sampling(self, posterior: Points, problem: MixtureProblem) -> None:
        self.effective_sample_size_, self.converged_ = np.nan, problem.mle.converged
        if self.method == "importance":
            self.effective_sample_size_ = posterior.effective_size
            self.converged_ &= posterior.effective_size >= _FEWEST_EFFECTIVE_DRAWS
        if not self.converged_:
            message = "The fit stopped short of a maximum, or of enough effective draws."
            warn(f"{message} Try fewer components.", ConvergenceWarning)

    def _by_component(self, sample: Sample) -> Array:
        """Each row's log-likelihood jointly with each component, given its entry."""
        entry, columns = np.maximum(sample.entry, self.start_time_)[:, None], []
        shares = self._mixture.draws.weights.mean(axis=0)
        reached = self._mixture.cumulative_hazard(sample.X, entry)[:, 0]
        for component, share in enumerate(shares):
            own = self._mixture.only(component)
            log_share = np.log(share) + reached - own.cumulative_hazard(sample.X, entry)[:, 0]
            columns.append(
                log_share + Conditional(own, self.start_time_).row_log_likelihood(sample)
            )
        return np.column_stack(columns)

    def _row_scores(self, curves: Conditional, sample: Sample) -> Array:
        values = curves.row_log_likelihood(sample)
        if (known := sample.labels >= 0).any():
            values[known] = np.choose(
                sample.labels[known], self._by_component(sample.take(known)).T
            )
        return values

    def predict_component_probabilities(self, y: Any) -> Array:
        """Each row's chance of each component given its times: (n_samples, n_components)."""
        check_is_fitted(self)
        y = self._read_target(y)
        sample = read_sample(np.zeros((len(y), 0)), y, None, self._recording)[0]
        chances = np.tile(self._mixture.draws.weights.mean(axis=0), (len(y), 1))
        chances[sample.row] = softmax(self._by_component(sample), axis=1)
        if "component" in (y.dtype.names or ()):
            known = y["component"] >= 0
            chances[known] = np.eye(len(self.weights_))[y["component"][known]]
        return chances

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """The estimates by parameter and component, with posterior risks and credible intervals.

        For "mle" the risks are NaN, and the intervals are Wald's on the log scale.
        """
        check_is_fitted(self)
        check_level(level)
        estimates = np.concatenate([self.weights_, self.shapes_, self.rates_])
        draws = np.full((1, len(estimates)), np.nan)
        if isinstance(self._intervals, CredibleIntervals):
            draws = np.hstack(self._intervals.draws)
        lower, upper = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0)
        risks = np.nan if self._fitted.method == "mle" else np.maximum(self._risks, 0.0)
        index = pd.MultiIndex.from_product(
            [["weight", "shape", "rate"], range(len(self.weights_))],
            names=["parameter", "component"],
        )
        columns = {"estimate": estimates, "risk": risks, "sd": draws.std(axis=0)}
        return pd.DataFrame({**columns, "lower": lower, "upper": upper}, index=index)

    def compare_with_exponential(self, y: Any, sample_weight: Any = None) -> pd.DataFrame:
        """The maximum log-likelihood, AIC and BIC with free shapes, and with all shapes at 1."""
        rows = {}
        for name, shape in [("generalized", None), ("exponential", 1.0)]:
            model = clone(self).set_params(method="mle", fixed_shape=shape, variance=None)
            model.fit(None, y, sample_weight)
            rows[name] = {"log_likelihood": model._maximum, "aic": model.aic_, "bic": model.bic_}
        return pd.DataFrame(rows).T


def _are_positive(values: Any, n: int) -> bool:
    return np.shape(values) == (n,) and all(
        isinstance(v, Real) and 0 < float(v) < np.inf for v in values
    )
