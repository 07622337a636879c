"""Regression for a population in which some subjects never have the event.

The model has two parts, each with its own choice of features (see `model`). The *incidence* is a
logistic regression for being susceptible, and the *latency* is a proportional hazards model for
the event times of the susceptible.

`RegressionEstimator` expects one vector of coefficients for whitened features, which are centred,
uncorrelated and of unit variance. So each part is whitened by itself, and the fitter gets

    Z = (the latency's whitened features, 1, the incidence's whitened features).

With strata, a column that indicates each stratum takes the place of the 1.

This module builds Z, and splits the fitted coefficients into the two parts again. It holds each
covariance as a *root*, which is a matrix R such that the covariance is R @ R.T.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from ..._baselines.strata.fitter import StratifiedResult
from ..._curves.conditional import ConditionalCurves
from ..._curves.landmarks import at_landmark
from ..._curves.strata import by_stratum, curves_and_rows_by_stratum
from ..._curves.varying import spans_of_comparison
from ..._data.sample import Sample
from ..._data.strata import within_strata
from ..._design.formula.coding import Formulas
from ..._design.whitening import Whitening
from ..._inference.chi_squared import ChiSquaredTest
from ..._inference.result import Fitter, Result
from ..._inference.summary import coefficient_table
from ..._typing import Array, Columns, Features, Target
from ..._utils.parameters import check_choice, check_flag, check_whole
from ..._utils.slices import in_slices
from ...exceptions import NoPlateauWarning, first_few, warn
from ...target.fields import WINDOW_FIELDS
from ...target.rules import USUAL_FIELDS
from ..base.contrasts import LinearPredictor, LinearPredictors
from ..base.mixins import SmoothCurvesMixin
from ..base.pieces import read_sieve
from ..base.prediction_rows import PredictionRows
from ..base.regression import RegressionEstimator
from ..base.specification import Specification, single_formula
from ..base.strata import arrays_in
from .fit import CureResult
from .model import CureModel
from .strata import StratifiableCureFitter

# The two parts, in the order of `summary`.
_PARTS = ("incidence", "latency")
# A baseline that ends at this time in effect never ends.
_DISTANT_END = 1e300
# Keeps a division finite for a coefficient that was not estimated, whose root is zero.
_LEAST_ERROR = 1e-300


@dataclass(eq=False, repr=False)
class MixtureCureSurvival(SmoothCurvesMixin, RegressionEstimator):
    """The mixture cure model: logistic regression for cure, and proportional hazards for the rest.

    ``S(t | x) = 1 - pi + pi * S0(t) ** exp(coef @ (x - reference))``, where
    ``pi = expit(incidence_intercept + incidence_coef @ x)`` and the hazard of ``S0`` is constant
    on pieces of time. ``S0`` ends at the last time at which an event can have happened, and weak
    priors keep the incidence and the hazards finite.

    ``y`` may be doubly censored, or exact, left-, right- or interval-censored with or without
    entry times. Predicted curves are the population's, in time since the origin. ``summary``
    has a row per part and feature.

    Parameters
    ----------
    n_pieces : "auto", int or list of int, default="auto"
        The number of pieces, or the candidates for it, from 1 to 256.
    knots : array-like, optional
        The interior knots, in place of ``n_pieces``.
    method : {"likelihood", "imputation", "window_imputation"}, default="likelihood"
        Integrate over Turnbull's estimate for the origins, or draw them and pool the fits by
        Rubin's rules. "imputation" draws each given all that its row shows. "window_imputation"
        is the thesis's draw from the window alone, which long windows bias.
    n_imputations : int, default=20
        Draws of the origins.
    incidence_features, latency_features : list of names or positions, or a mask, optional
        The columns of each part; by default all. Others get coefficient 0 there.
    max_iter : int, default=200
        The maximum number of Newton steps in one maximisation.
    tol : float, default=1e-10
        The convergence tolerance. The maximisation stops when the next step is expected to gain
        less than this much log-likelihood per subject.
    random_state : int, RandomState or None
        Seeds the imputations, the folds and the bootstrap.
    keep_data : bool, default=False
        Whether a saved model keeps its training data. Some confidence intervals need them.
    variance : {"auto", "hessian", "profile", "bootstrap", None}, default="auto"
        How the standard errors are computed. "auto" gives those of "hessian", but ``summary`` then
        uses the profile likelihood where Wald's intervals would mislead. None computes no standard
        errors. With clusters or sampling weights, every method gives robust ones.
    adjust : bool, default=True
        Whether to make the default corrections, which ``adjustments_`` lists. If False, the fit is
        plain maximum likelihood. Tied times are then exact unless ``y`` says otherwise, and no row
        is changed or left out. A prior is used only if the likelihood has no maximum.
    n_bootstrap : int, default=200
        The number of resamples for ``variance="bootstrap"``.
    n_jobs : int, optional
        Workers for the search, the imputations and the variance. Results do not depend on it.
    formula : str, optional
        The right-hand side of an R-style formula, such as ``"arm * sex + bs(age, df=4)"``. Columns
        of ``X`` that it does not name are ignored.
    selection : {"aic", "bic", "cv"}, default="aic"
        "cv" is the log-likelihood in 5-fold cross-validation, with clusters kept whole.
    incidence_formula, latency_formula : str, optional
        One part's own formula, in place of ``formula``. The default of both is every column.
    priors : bool, default=True
        False gives the thesis's plain maximum likelihood, which often lies at "nobody is cured".
    strata : str, int or list of them, optional
        Columns of ``X``, by name or position, whose levels each get their own latency baseline and
        their own intercept in the incidence, and so their own cure fraction. The intercept and
        each attribute that describes the baseline or the origins are then dicts by stratum.

    Attributes
    ----------
    coef_, standard_errors_ : ndarray of shape (n_features,)
        The latency part: log hazard ratios among the susceptible.
    covariance_ : ndarray of shape (n_features, n_features)
        Of ``coef_``.
    incidence_coef_, incidence_standard_errors_ : ndarray of shape (n_features,)
        Log odds ratios of being susceptible.
    incidence_covariance_ : ndarray of shape (n_features, n_features)
        Of ``incidence_coef_``.
    incidence_intercept_, incidence_intercept_standard_error_ : float
        The log odds of being susceptible where all features are 0.
    joint_covariance_ : DataFrame
        Of both parts and the intercept, with the rows of ``summary`` as its rows and columns.
    origin_support_ : ndarray of shape (n_masses, 2)
        With unknown origins: the intervals in which Turnbull's estimate for them has its mass.
    origin_probabilities_ : ndarray of shape (n_masses,)
        Those masses.
    n_pieces_ : int
        The chosen number of pieces.
    knots_ : ndarray of shape (n_pieces - 1,)
        Where they meet.
    baseline_hazards_ : ndarray of shape (n_pieces,)
        Of the susceptible at ``reference_``, the weighted mean of the features.
    end_time_ : float
        Whoever is free of the event until then counts as cured.
    reference_ : ndarray of shape (n_features,)
        The row whose curve is the baseline.
    selection_path_ : DataFrame
        One row per candidate, with its log-likelihood and criteria.
    log_likelihood_, aic_, bic_ : float
        The log-likelihood without any prior, and the information criteria.
    coef_names_ : ndarray
        The coefficients' names. A category has one for each level but the first.
    feature_importances_ : ndarray of shape (n_columns,)
        Each column's share of the variation in the linear predictor.
    adjustments_ : list of str
        A sentence for each way in which this fit departed from plain maximum likelihood.
    resolution_ : float
        The step in which exact times were recorded; 0 if they were taken as truly exact.
    rounding_ : {"up", "nearest", "down", None}
        The direction in which exact times were taken to be rounded.
    converged_ : bool
        Whether the maximisation converged.
    n_iter_ : int
        The number of Newton steps that the fit took.
    start_time_ : float
        The earliest entry time. Predicted curves are conditional on no event by then.
    cutoff_ : float
        With ``strata``: inf, since the model takes no right truncation.
    strata_ : DataFrame
        With ``strata``: each one's ``n``, ``n_events``, ``start_time`` and ``cutoff``.
    unique_times_ : ndarray
        The finite, positive ends of the training intervals.

    Examples
    --------
    >>> from sksurv_ic import MixtureCureSurvival
    >>> from sksurv_ic.datasets import make_cure
    >>> X, y = make_cure(2000, cured=0.3, random_state=0)
    >>> MixtureCureSurvival().fit(X, y).predict_cure_probability([[0, 0]]).round(1)
    array([0.3])
    """

    _fields = (*USUAL_FIELDS, *WINDOW_FIELDS)

    n_pieces: int | str | Sequence[int] = "auto"
    knots: ArrayLike | None = None
    method: str = "likelihood"
    n_imputations: int = 20
    incidence_features: Columns = None
    latency_features: Columns = None
    _: KW_ONLY
    selection: str = "aic"
    incidence_formula: str | None = None
    latency_formula: str | None = None
    priors: bool = True
    strata: Columns = None

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("method", self.method, ["likelihood", "imputation", "window_imputation"])
        check_whole("n_imputations", self.n_imputations, 2)
        check_flag("priors", self.priors)
        if self.method != "likelihood" and self.variance == "profile":
            raise ValueError("Imputations are pooled by Rubin's rules, not by variance='profile'.")

    def _specification(self) -> Specification:
        return replace(
            super()._specification(),
            formulas=self._formulas(),
            strata=self.strata,
            label={"method": self.method, "strata": self.strata},
        )

    def _formulas(self) -> dict[str, str]:
        """Return any one formula for both parts, or else a formula for each, by parameter name."""
        if self.latency_formula is None and self.incidence_formula is None:
            return single_formula(self.formula)
        if self.latency_features is not None or self.incidence_features is not None:
            raise ValueError("Give each part's formula or each part's features, not both.")
        default = "." if self.formula is None else self.formula
        by_part = {
            "latency_formula": self.latency_formula,
            "incidence_formula": self.incidence_formula,
        }
        return {name: default if formula is None else formula for name, formula in by_part.items()}

    # ---------------------------------------------------------------------------------------------
    # The columns of the two parts, and the fit

    def _read_training_sample(
        self, X: Features, y: Target, sample_weight: ArrayLike | None
    ) -> Sample:
        sample = super()._read_training_sample(X, y, sample_weight)
        if self._strata is None or sample.stratum is None:
            return sample
        if self.method != "likelihood" and sample.windows is not None:
            raise ValueError(f"With strata, pass method='likelihood'; got {self.method!r}.")
        without_events = np.setdiff1d(sample.stratum, sample.stratum[sample.event])
        if without_events.size:
            raise ValueError(
                f"Stratum {first_few(self._strata.labels[without_events])} has no event, so its "
                "cured cannot be told from its susceptible. Merge it with another stratum."
            )
        return sample

    def _find_part_columns(self, part: str, features: Columns) -> Array:
        """Return the positions among the coded features of those that a part uses.

        `part` is "latency" or "incidence". Its formula decides if it has one, and else `features`.
        """
        formula_name = f"{part}_formula"
        if formula_name in self._spec.formulas:
            coding = self._features.coding
            assert isinstance(coding, Formulas)
            return coding.parts[formula_name]
        return np.sort(self._features.find_columns(features, f"{part}_features"))

    def _whiten(self, sample: Sample) -> Whitening:
        """Return the map to the columns of Z, with zeros in those of the intercepts."""
        self._latency_columns = self._find_part_columns("latency", self.latency_features)
        self._incidence_columns = self._find_part_columns("incidence", self.incidence_features)
        latency_matrix, latency_redundant = _whiten_part(sample, self._latency_columns)
        incidence_matrix, incidence_redundant = _whiten_part(sample, self._incidence_columns)
        self._n_latency = latency_matrix.shape[1]

        # The number of the stratum that each intercept belongs to.
        self._intercept_strata = None if sample.stratum is None else np.unique(sample.stratum)
        intercept_columns = np.zeros((sample.X.shape[1], self._n_intercepts))
        # The whitening of all features together supplies their means and their spreads.
        return replace(
            Whitening.fit(sample.X, sample.weight),
            matrix=np.hstack([latency_matrix, intercept_columns, incidence_matrix]),
            redundant=latency_redundant | incidence_redundant,
        )

    @property
    def _n_intercepts(self) -> int:
        return 1 if self._intercept_strata is None else len(self._intercept_strata)

    def _with_intercepts(self, Z: Array, stratum: Array | None) -> Array:
        """Fill in the intercepts' columns of whitened rows, in place, and return those rows."""
        columns = slice(self._n_latency, self._n_latency + self._n_intercepts)
        Z[:, columns] = 1.0 if stratum is None else stratum[:, None] == self._intercept_strata
        return Z

    def _whitened(self, sample: Sample) -> Sample:
        whitened = super()._whitened(sample)
        return replace(whitened, X=self._with_intercepts(whitened.X, whitened.stratum))

    def _transformed(self, sample: Sample) -> Sample:
        transformed = super()._transformed(sample)
        return replace(transformed, X=self._with_intercepts(transformed.X, transformed.stratum))

    def _as_curves_take(self, X: Array, stratum: Array | None) -> Array:
        return self._with_intercepts(super()._as_curves_take(X, stratum), stratum)

    def _latency_mask(self) -> Array:
        """Return a mask of the columns of Z that belong to the latency."""
        return np.arange(self._whitening.matrix.shape[1]) < self._n_latency

    def _fitter(self, sample: Sample) -> Fitter:
        sieve = read_sieve(
            n_pieces=self.n_pieces,
            knots=self.knots,
            selection=self.selection,
            random_state=self.random_state,
            n_jobs=self.n_jobs,
        )
        fitter = StratifiableCureFitter(
            sieve=sieve,
            stopping=self._stopping,
            n_latency=self._n_latency,
            method=self.method,
            n_imputations=self.n_imputations,
            priors=self.priors and self.adjust,
            n_intercepts=self._n_intercepts,
        )
        return self._stratified(fitter)

    # ---------------------------------------------------------------------------------------------
    # The fitted attributes

    def _report_coefficients(self, coef: Array, root: Array) -> None:
        """Set the coefficients and errors of both parts, from those for Z and their root."""
        matrix = self._whitening.matrix
        latency = slice(self._n_latency)
        incidence = slice(self._n_latency, None)

        latency_root = matrix[:, latency] @ root[latency]
        self.coef_ = matrix[:, latency] @ coef[latency]
        self.covariance_, self.standard_errors_ = self._covariance(latency_root)

        incidence_root = matrix[:, incidence] @ root[incidence]
        self.incidence_coef_ = matrix[:, incidence] @ coef[incidence]
        self.incidence_covariance_, self.incidence_standard_errors_ = self._covariance(
            incidence_root
        )

        self._parts_covariance, _ = self._covariance(np.vstack([incidence_root, latency_root]))

        # A fitted intercept belongs to the reference row. The user's belongs to a row of zeros, for
        # which the incidence's columns of Z take these values in each stratum.
        zeros = np.zeros((self._n_intercepts, len(self.reference_)))
        zero_rows = self._with_intercepts(self._transform(zeros), self._intercept_strata)
        intercept_root = zero_rows[:, incidence] @ root[incidence]
        self._intercepts = zero_rows[:, incidence] @ coef[incidence]

        # With few clusters, an intercept gets the same correction as the curve of that row.
        correction = self._curve_correction(zeros, self._intercept_strata)
        factor = 1.0 if correction is None else correction.factor
        self._intercept_df = None if correction is None else correction.df
        self._intercept_errors = factor * np.linalg.norm(intercept_root, axis=1)
        self.incidence_intercept_ = self._by_intercept(self._intercepts)
        self.incidence_intercept_standard_error_ = self._by_intercept(self._intercept_errors)
        self._report_joint_covariance(np.vstack([intercept_root, incidence_root, latency_root]))

    def _by_intercept(self, values: Array) -> float | dict[object, float]:
        """Return the value for the one intercept, or a dict of the values by stratum."""
        if self._strata is None:
            return float(values[0])
        return dict(zip(self._strata.labels[self._intercept_strata], values.tolist(), strict=True))

    def _intercept_names(self) -> list[str]:
        """Return the intercepts' names in tables, such as "intercept[north, female]"."""
        if self._strata is None or self._n_intercepts == 1:
            return ["intercept"]
        levels = self._strata.labels[self._intercept_strata].to_frame().astype(str)
        return [f"intercept[{', '.join(row)}]" for row in levels.to_numpy()]

    def _report_joint_covariance(self, root: Array) -> None:
        """Set ``joint_covariance_``, whose diagonal agrees with the reported standard errors.

        `root` has a row for each intercept, and then one for each coded feature in the incidence
        and again in the latency. It lacks the correction for few clusters, which the errors have.
        """
        errors = np.hstack(
            [self._intercept_errors, self.incidence_standard_errors_, self.standard_errors_]
        )
        uncorrected_errors = np.maximum(np.linalg.norm(root, axis=1), _LEAST_ERROR)
        corrected_root = root * (errors / uncorrected_errors)[:, None]

        # Keep only the features that each part uses.
        names = self.coef_names_
        n_intercepts = self._n_intercepts
        incidence_rows = n_intercepts + self._incidence_columns
        latency_rows = n_intercepts + len(names) + self._latency_columns
        used_root = corrected_root[np.r_[:n_intercepts, incidence_rows, latency_rows]]
        labels = [("incidence", name) for name in self._intercept_names()]
        labels += [("incidence", name) for name in names[self._incidence_columns]]
        labels += [("latency", name) for name in names[self._latency_columns]]
        index = pd.MultiIndex.from_tuples(labels, names=["part", "feature"])
        self.joint_covariance_ = pd.DataFrame(used_root @ used_root.T, index=index, columns=index)

    def _describe_baseline(self, result: Result, sample: Sample) -> dict[str, object]:
        assert isinstance(result, CureResult)
        baseline = result.curves.baseline
        attributes: dict[str, object] = {
            "baseline_hazards_": np.exp(baseline.log_rates),
            "end_time_": float(baseline.end),
            "n_pieces_": len(baseline.pieces),
            "knots_": baseline.pieces.knots.copy(),
            "selection_path_": self._as_reported(result.choice.path),
        }
        origins = result.curves.origins
        if origins is not None:
            attributes["origin_support_"] = np.column_stack([origins.left, origins.right])
            attributes["origin_probabilities_"] = origins.mass.copy()
        return attributes

    def _report(self, result: Result, sample: Sample) -> None:
        """Note how long each effect is known, and warn if follow-up shows no plateau."""
        self._effect_spans = self._spans_of_known_effects(sample)
        parts = result.parts if isinstance(result, StratifiedResult) else {0: result}
        without_plateau = []
        for number, part in parts.items():
            assert isinstance(part, CureResult)
            if not part.problem.has_plateau:
                without_plateau.append(number)
        if not without_plateau:
            return
        where = ""
        if self._strata:
            where = f" in stratum {first_few(self._strata.labels[without_plateau])}"
        warn(
            f"Follow-up shows no plateau{where}: events still come at the end of it, so the cured "
            "cannot be told from those with a late event. The cure probabilities and the split "
            "into incidence and latency rest on assumptions.",
            NoPlateauWarning,
        )

    def _spans_of_known_effects(self, sample: Sample) -> Array:
        """Return the first and last times at which the data show each feature's effect.

        The shape is (2, features). A feature of both parts has an effect that changes with time.
        If one of its values is followed for too short a time to reach the plateau, the data do not
        say how that effect goes on. All other effects are known from 0 to inf.
        """
        shared_columns = np.intersect1d(self._latency_columns, self._incidence_columns)
        is_shared = np.isin(np.arange(sample.X.shape[1]), shared_columns)
        is_varying = is_shared & ~self._whitening.redundant
        _, last_compared = spans_of_comparison(sample, is_varying, self._features.coding.source)
        last_event = sample.right.max(where=sample.event, initial=0.0)
        last_known = np.where(last_compared >= last_event, np.inf, last_compared)
        return np.array([np.zeros_like(last_known), last_known])

    def _knots(self) -> list[Array]:
        ends = np.array(list(arrays_in(self.end_time_)))
        return [*arrays_in(self.knots_), ends]

    def _effects(self) -> Array:
        return np.array([self.coef_, self.incidence_coef_])

    # ---------------------------------------------------------------------------------------------
    # Scores and predictions

    def _row_scores(self, curves: ConditionalCurves, sample: Sample) -> Array:
        """Return each row's log-likelihood, even for an event after ``end_time_``.

        The fitted model rules such an event out. To score it, we let the last hazard go on.
        """
        scores = np.empty(len(sample))
        renumbered = replace(sample, row=np.arange(len(sample)))
        for stratum_curves, rows in curves_and_rows_by_stratum(curves, renumbered):
            model = _cure_model(stratum_curves)
            endless_curves = replace(stratum_curves, curves=model.with_baseline(end=_DISTANT_END))
            plain = stratum_curves.row_log_likelihood(rows)
            endless = endless_curves.row_log_likelihood(rows)
            is_late_event = rows.event & (rows.left >= model.baseline.end)
            scores[rows.row] = np.where(is_late_event, np.fmax(plain, endless), plain)
        return scores

    def predict(self, X: Features) -> Array:
        """Compute a risk score: minus the mean event time, capped at the last training time.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features), or None
            The features, as in :meth:`fit`.

        Returns
        -------
        ndarray of shape (n_samples,)
            Higher is earlier.
        """
        Z = self._read_new(X)
        restricted_mean = partial(_restricted_mean, horizon=self.unique_times_[-1])
        return -by_stratum(restricted_mean, self._curves, Z)

    def predict_cure_probability(self, X: Features, *, start: ArrayLike | None = None) -> Array:
        """Predict the chance of never having the event, given none by ``start``.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features), or None
            The features, as in :meth:`fit`.
        start : float or array-like of shape (n_samples,), optional
            For those with no event by this time. By default ``start_time_``.

        Returns
        -------
        ndarray of shape (n_samples,)
            The chances.
        """
        return self.predict_survival_function(X, times=[np.inf], start=start)[:, 0]

    def predict_cure_probability_interval(
        self, X: Features, *, start: ArrayLike | None = None, level: float = 0.95
    ) -> tuple[Array, Array]:
        """Compute confidence bounds on :meth:`predict_cure_probability`.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features), or None
            The features, as in :meth:`fit`.
        start : float or array-like of shape (n_samples,), optional
            For those with no event by this time. By default ``start_time_``.
        level : float, default=0.95
            The confidence level.

        Returns
        -------
        lower, upper : ndarray of shape (n_samples,)
            The bounds. If follow-up shows no plateau the lower one is 0, since those who seem
            cured may yet have the event.
        """
        lower, upper = self.predict_survival_interval(X, [np.inf], start=start, level=level)
        return lower[:, 0], upper[:, 0]

    def predict_susceptible_survival(
        self, X: Features, times: ArrayLike, *, start: ArrayLike | None = None
    ) -> Array:
        """Predict the curves of those who will have the event.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features), or None
            The features, as in :meth:`fit`.
        times : array-like of shape (n_times,) or (n_samples, n_times)
            The times, in the unit of ``y``. They may differ by row.
        start : float or array-like of shape (n_samples,), optional
            For those with no event by this time. Times and results stay on the clock of ``y``.

        Returns
        -------
        ndarray of shape (n_samples, n_times)
            Their chance of no event yet.
        """

        def from_start(chosen: PredictionRows, start_time: float, flat_times: Array) -> Array:
            """Return the curves of rows that share a start and times."""
            curves = at_landmark(self._curves, start_time)
            return by_stratum(partial(_susceptible_survival, times=flat_times), curves, chosen.Z)

        rows = self._read_prediction_rows(X, start=start)
        return rows.by_start(from_start, self._read_row_times(times, rows))

    # ---------------------------------------------------------------------------------------------
    # The table of coefficients

    def _scale(self) -> str:
        return "log odds ratio of being susceptible (incidence) or log hazard ratio (latency)"

    def _coefficient_matrix(self) -> Array:
        """Return the matrix that makes ``coef_``, which holds the latency's coefficients alone."""
        return np.where(self._latency_mask(), self._whitening.matrix, 0.0)

    def _linear_predictors(self) -> LinearPredictors:
        incidence_matrix = np.where(self._latency_mask(), 0.0, self._whitening.matrix)
        incidence = LinearPredictor(incidence_matrix, self._incidence_columns)
        latency = LinearPredictor(self._coefficient_matrix(), self._latency_columns)
        return LinearPredictors([incidence, latency], pd.Index(_PARTS, name="part"))

    def _coefficient_table(self, level: float) -> pd.DataFrame:
        """Return a row for each intercept and for each feature that a part uses, by part."""
        is_latency = self._latency_mask()
        latency = self._table_of(
            self.coef_, self.standard_errors_, level, whitened_columns=is_latency
        )
        intercept = coefficient_table(
            self._intercept_names(),
            coef=self._intercepts,
            se=self._intercept_errors,
            level=level,
            df=self._intercept_df,
        )
        incidence = self._table_of(
            self.incidence_coef_,
            self.incidence_standard_errors_,
            level,
            whitened_columns=~is_latency,
        )

        incidence_rows = np.r_[: self._n_intercepts, self._n_intercepts + self._incidence_columns]
        used_rows = {
            "incidence": pd.concat([intercept, incidence]).iloc[incidence_rows],
            "latency": latency.iloc[self._latency_columns],
        }
        table = pd.concat(used_rows, names=["part"])
        # Name the rows that come from the profile likelihood by their labels in the joint table.
        table.attrs["profile"] = [
            (part, name)
            for part, part_table in [("incidence", incidence), ("latency", latency)]
            for name in part_table.attrs.get("profile", ())
        ]
        return table

    # ---------------------------------------------------------------------------------------------
    # Tests

    def wald_test(
        self,
        features: Columns = None,
        *,
        contrast: ArrayLike | None = None,
        value: ArrayLike = 0.0,
        part: str | None = None,
    ) -> ChiSquaredTest:
        """Test that some features have no effect in either part, or test one part's coefficients.

        The test of one part agrees with :meth:`summary`. It is the likelihood ratio test if that
        table takes any of the tested coefficients from the profile likelihood.

        Parameters
        ----------
        features : name, position or list of them, optional
            By default all. A category's name tests it as a whole. Positions are those of ``coef_``.
        contrast : array-like of shape (n_features,) or (n_hypotheses, n_features), optional
            In place of ``features``: what multiplies the coefficients of each tested part.
        value : float or array-like, default=0
            What they equal under the null hypothesis, in each tested part.
        part : {"both", "incidence", "latency"}, optional
            The default is "both", which asks whether the features matter at all. With a
            ``contrast`` or a ``value`` other than 0 it is "latency", whose coefficients are
            ``coef_``.

        Returns
        -------
        statistic, df, p_value : named tuple
            The chi-squared test. Under clusters or sampling weights the p-value is Hotelling's, on
            the degrees of freedom in the further attribute ``unit_df``.
        """
        check_is_fitted(self)
        check_choice("part", part, ["both", *_PARTS, None])
        if part is None:
            part = "both" if contrast is None and not np.any(value) else "latency"
        if not np.isfinite(self._parts_covariance).any():
            raise ValueError("A Wald test needs a variance, but the model estimated none.")

        size = len(self.coef_)
        if contrast is None:
            rows = np.eye(size)[self._features.find_columns(features, coded=True)]
        else:
            rows = np.atleast_2d(np.asarray(contrast, dtype=float))
            if features is not None or rows.shape[1:] != (size,) or not np.isfinite(rows).all():
                raise ValueError(f"Pass either features or a finite contrast with {size} columns.")

        # The estimates are the incidence's coefficients and then the latency's.
        tested_parts = np.eye(2) if part == "both" else np.eye(2)[[_PARTS.index(part)]]
        hypotheses = np.kron(tested_parts, rows)
        null_values = np.tile(np.broadcast_to(np.asarray(value), len(rows)), len(tested_parts))
        deviation = hypotheses @ np.append(self.incidence_coef_, self.coef_) - null_values
        matrix = np.vstack([predictor.matrix for predictor in self._linear_predictors().parts])

        # A feature has no coefficient to test in a part that does not use it.
        is_estimated = hypotheses[:, matrix.any(axis=1)].any(axis=1)
        if not is_estimated.any():
            where = "either part" if part == "both" else f"the {part}"
            raise ValueError(f"Those features have no coefficient in {where}, so there is no test.")
        return self._test_estimates(
            hypotheses[is_estimated], deviation[is_estimated], self._parts_covariance, matrix
        )

    def _saved_without_rows(self) -> dict[str, object]:
        # The profile remembers its refits, so tests that are made now outlive the rows.
        if self._profile is not None:
            is_estimated = self._whitening.matrix.any(axis=1)
            for column in np.flatnonzero(is_estimated):
                self.wald_test(int(column))
            for part, predictor in zip(_PARTS, self._linear_predictors().parts, strict=True):
                if predictor.matrix.any():
                    self.wald_test(part=part)
        return super()._saved_without_rows()


def _cure_model(curves: ConditionalCurves) -> CureModel:
    """Return the model behind the fitted curves of one stratum."""
    assert isinstance(curves.curves, CureModel)
    return curves.curves


def _restricted_mean(curves: ConditionalCurves, Z: Array, horizon: float) -> Array:
    """Return the mean event times in one stratum, capped at the horizon."""
    return in_slices(partial(_cure_model(curves).restricted_mean, horizon=horizon), Z)


def _susceptible_survival(curves: ConditionalCurves, Z: Array, times: Array) -> Array:
    """Return the curves of the susceptible in one stratum, given no event by its start."""
    start_and_times = np.append(curves.start, np.maximum(times, curves.start))
    cumulative_hazard = _cure_model(curves).susceptible_hazard(Z, start_and_times[None])
    return np.exp(cumulative_hazard[:, :1] - cumulative_hazard[:, 1:])


def _whiten_part(sample: Sample, columns: Array) -> tuple[Array, Array]:
    """Return the matrix that whitens one part's columns, and a mask of the redundant ones.

    The matrix has the shape (features, whitened columns), and the mask (features,). Both cover all
    coded features, with zeros for those that the part does not use.
    """
    n_features = sample.X.shape[1]
    whitening = Whitening.fit(within_strata(sample.X[:, columns], sample), sample.weight)
    matrix = np.eye(n_features)[:, columns] @ whitening.matrix
    is_redundant = np.zeros(n_features, dtype=bool)
    is_redundant[columns] = whitening.redundant
    return matrix, is_redundant
