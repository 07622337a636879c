"""The base of the competing-risks and the illness-death estimators.

Both have a row of coefficients for each transition. The features are whitened separately for each,
and the results are put side by side. So the fitter sees one matrix, of shape (rows, the total of
the transitions' columns), and one vector of coefficients. `States.columns` says which belong to
which transition. This module maps those back to the user's features, and predicts the cumulative
incidences.
"""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.linalg import block_diag

from ..._baselines.smooth.baseline import SmoothBaseline
from ..._baselines.smooth.bernstein import MAX_DEGREE
from ..._curves.conditional import ConditionalCurves
from ..._curves.paths import PathCurves
from ..._curves.strata import by_stratum, curves_and_rows_by_stratum
from ..._data.sample import Sample
from ..._data.strata import within_strata
from ..._design.whitening import Whitening
from ..._inference.proportionality import tested_features
from ..._inference.result import Fitter, Result
from ..._likelihood.curves import View
from ..._likelihood.penalties import ConstraintPenalty
from ..._typing import Array, Columns, EpisodeTable, Features
from ..._utils.parameters import check_choice, check_flag, check_number, check_whole, read_sizes
from ..base.contrasts import LinearPredictor, LinearPredictors
from ..base.mixins import SmoothCurvesMixin
from ..base.penalty.option import check_penalty, whitening_under, with_penalty
from ..base.prediction_rows import PredictionRows
from ..base.regression import RegressionEstimator, SolvedSample
from ..base.specification import Specification
from .episodes.incidences import PathIncidenceView, incidences_along
from .fit import StateFitter
from .model import StateModel, as_state_model
from .penalty import StateColumns
from .probabilities import IncidenceView, StateProbabilities, integration_grid, state_probabilities
from .proportionality import transition_tests
from .quadrature import row_log_likelihood
from .routes import TransitionCurves
from .states import States
from .step_incidences import StepIncidences

# The most that the parameter `n_nodes` may be.
_MAX_NODES = 40
# The likelihood ratio test holds a coefficient at zero by a normal prior, whose standard deviation
# is at most this share of the standard error. The coefficient gives way by the square of the share.
_CONSTRAINT_WIDTH = 1e-3
# The log of a reported Weibull scale is capped here, just short of overflow.
_MAX_LOG_SCALE = 700


@dataclass(eq=False, repr=False)
class MultistateEstimator(SmoothCurvesMixin, RegressionEstimator):
    """The base of the estimators with proportional hazards for each of several transitions."""

    baseline: str = "bernstein"
    degree: int | str | Sequence[int] = "auto"
    _: KW_ONLY
    strata: Columns = None
    bias_reduction: bool = True
    n_nodes: int = 5
    alpha: float | str = 0.0
    l1_ratio: float = 0.0

    _has_model_checks = True
    _takes_penalty = True
    _proportionality_refusal = (
        "This test takes no episodes. Split them at a time of your choice, give a feature an "
        "effect of its own after that time, and call wald_test."
    )
    # The values that the parameter `baseline` may take.
    _baseline_choices: ClassVar[tuple[str, ...]] = ("bernstein", "weibull")

    # ---------------------------------------------------------------------------------------------
    # What a subclass writes

    @abstractmethod
    def _transition_labels(self) -> pd.Index:
        """Return the user's label of each transition. The index's name says what they are."""

    def _columns_of(self, transition: Hashable) -> Array:
        """Return the positions of the coded columns that act on the transition with this label."""
        return np.arange(len(self.coef_names_))

    # ---------------------------------------------------------------------------------------------
    # Fitting

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("baseline", self.baseline, self._baseline_choices)
        check_whole("n_nodes", self.n_nodes, 2, _MAX_NODES)
        check_flag("bias_reduction", self.bias_reduction)
        check_penalty(self.alpha, self.l1_ratio, self.variance)

    def _specification(self) -> Specification:
        spec = replace(
            super()._specification(),
            effect="ph",
            strata=self.strata,
            has_steps=self.baseline == "step",
            merges_rows=True,
            label={"baseline": self.baseline, "strata": self.strata},
        )
        return with_penalty(spec, self.alpha, self.l1_ratio)

    def _start_fit(self) -> None:
        super()._start_fit()
        # The score uses the fit's value, whatever `set_params` does later.
        self._n_nodes = self.n_nodes

    def _solve(self, sample: Sample) -> SolvedSample:
        """Merge and sort the rows before fitting them, however few they are.

        On a flat likelihood, round-off can decide between distant fits. This way neither the order
        of the rows, nor whether they are repeated or counted, can matter. Subjects with episodes
        are left as they are, since equal mean features do not make equal paths.
        """
        can_merge = self._spec.merges_rows and sample.episodes is None
        return super()._solve(sample.merged() if can_merge else sample)

    def _whiten(self, sample: Sample) -> Whitening:
        """Whiten each transition's features, and record its columns in ``_states``.

        A transition that never happens gets no column.
        """
        labels = self._transition_labels()
        states = States(
            names=tuple(f"{labels.name} {label!r}" for label in labels.tolist()),
            columns=(slice(0),) * len(labels),  # until they are known
            is_illness_death=sample.death is not None,
        )
        by_episode = sample.by_episode()
        X = within_strata(by_episode.X, by_episode)
        whiten = partial(whitening_under, self._spec.penalty, weight=by_episode.weight)
        identity = sparse.eye_array(X.shape[1], format="csc")

        matrices = []
        whitened_columns = []
        n_whitened = 0
        redundant = np.zeros(X.shape[1], dtype=bool)
        for label, rows in zip(labels, states.approximate_samples(sample), strict=True):
            columns = self._columns_of(label) if rows.event.any() else np.zeros(0, dtype=int)
            whitening = whiten(X[:, columns])
            matrices.append(identity[:, columns] @ whitening.matrix)
            redundant[columns] |= whitening.redundant
            width = whitening.matrix.shape[1]
            whitened_columns.append(slice(n_whitened, n_whitened + width))
            n_whitened += width

        self._states = replace(states, columns=tuple(whitened_columns))
        matrix = (
            sparse.hstack(matrices, "csc") if sparse.issparse(matrices[0]) else np.hstack(matrices)
        )
        return replace(whiten(X), matrix=matrix, redundant=redundant)

    def _fitter(self, sample: Sample) -> Fitter:
        if self._spec.penalty:
            return self._penalised_fitter(sample, self._spec.penalty)
        return self._stratified(self._state_fitter())

    def _penalisable(self, sample: Sample) -> tuple[StateFitter, StateColumns]:
        return self._state_fitter(), StateColumns(self._states, self.n_nodes)

    def _state_fitter(self) -> StateFitter:
        """Return the fitter of smooth baselines, without strata or a penalty."""
        candidates = read_sizes("degree", self.degree, 0, MAX_DEGREE)
        is_bernstein = self.baseline == "bernstein"
        transitions = range(len(self._states.names))
        wants_prior = self.bias_reduction and self.adjust and self._spec.has_free_coef
        return StateFitter(
            states=self._states,
            degrees=dict.fromkeys(transitions, candidates) if is_bernstein else {},
            reduce_bias=is_bernstein and wants_prior,
            n_nodes=self.n_nodes,
            stopping=self._stopping,
        )

    # ---------------------------------------------------------------------------------------------
    # Results and tests

    def _coefficient_matrix(self) -> Array:
        blocks = [self._whitening.matrix[:, columns] for columns in self._states.columns]
        return block_diag(*blocks)

    def _linear_predictors(self) -> LinearPredictors:
        labels = self._transition_labels()
        matrices = np.split(self._coefficient_matrix(), len(labels))
        parts = [
            LinearPredictor(matrix, self._columns_of(label))
            for label, matrix in zip(labels, matrices, strict=True)
        ]
        return LinearPredictors(parts, labels)

    def _report_coefficients(self, coef: Array, root: Array) -> None:
        """Set the coefficients and their standard errors, with a row for each transition."""
        if self._spec.penalty:
            # A matrix that maps all the coefficients at once would be too large for wide data.
            by_transition = [
                self._whitening.matrix[:, columns] @ coef[columns]
                for columns in self._states.columns
            ]
            self.coef_ = np.array(by_transition)
            self.standard_errors_ = np.full(self.coef_.shape, np.nan)
            return
        matrix = self._coefficient_matrix()
        self.covariance_, standard_errors = self._covariance(matrix @ root)
        self.coef_ = (matrix @ coef).reshape(len(self._states.names), -1)
        self.standard_errors_ = standard_errors.reshape(self.coef_.shape)

    def _penalised_contrasts(self, rows: Array, references: Array, labels: pd.Index) -> pd.Series:
        index = LinearPredictors([], self._transition_labels()).stacked_index(labels)
        return pd.Series((self.coef_ @ (rows - references).T).ravel(), index)

    def _coefficient_labels(self) -> pd.Index:
        labels = self._transition_labels()
        return pd.MultiIndex.from_product(
            [labels, self.coef_names_], names=[labels.name, "feature"]
        )

    def _describe_baseline(self, result: Result, sample: Sample) -> dict[str, object]:
        baselines = as_state_model(result.curves).baseline.by_transition
        labels = self._transition_labels()[list(baselines)]
        if self.baseline == "bernstein":
            degrees = [baseline.degree for baseline in baselines.values()]
            return {"degree_": dict(zip(labels.tolist(), degrees, strict=True))}
        params = [_weibull_shape_and_scale(baseline) for baseline in baselines.values()]
        return {"baseline_params_": pd.DataFrame(params, index=labels, columns=["shape", "scale"])}

    def _coefficient_table(self, level: float) -> pd.DataFrame:
        """Stack the transitions' tables, each with only the features that act on it."""
        labels = self._transition_labels()
        tables = {}
        for k, label in enumerate(labels):
            in_transition = np.zeros(self._whitening.matrix.shape[1], dtype=bool)
            in_transition[self._states.columns[k]] = True
            table = self._table_of(self.coef_[k], self.standard_errors_[k], level, in_transition)
            tables[label] = table.iloc[self._columns_of(label)]

        stacked = pd.concat(tables, names=[labels.name])
        stacked.attrs["profile"] = [
            (label, name) for label in tables for name in tables[label].attrs.get("profile", ())
        ]
        return stacked

    def _gain_from_columns(self, tested: Array, solved: SolvedSample) -> tuple[float, int]:
        """Test the columns in every transition at once, by holding their coefficients at zero."""
        matrix = self._coefficient_matrix()
        n_coded_columns = len(self._whitening.matrix)
        coded_column = np.arange(len(matrix)) % n_coded_columns
        contrasts = matrix[np.isin(coded_column, tested)]
        # A contrast is zero where a column does not act on a transition.
        contrasts = contrasts[contrasts.any(axis=1)]
        directions = np.linalg.qr(contrasts.T).Q.T

        # The standard error of a whitened coefficient is about 1 / sqrt(n), or more.
        root_n = np.sqrt(solved.sample.weight.sum())
        constraint = ConstraintPenalty(directions * root_n / _CONSTRAINT_WIDTH, 0.0)
        maximum = solved.result.constrained_maximum()
        assert maximum is not None
        return maximum(None) - maximum(constraint), len(directions)

    def _proportionality_table(
        self, strata: list[tuple[ConditionalCurves, Sample]], sample: Sample
    ) -> pd.DataFrame:
        is_estimated = self._coefficient_matrix().any(axis=1).reshape(self.coef_.shape)
        return transition_tests(
            strata,
            sample,
            tested_features(sample, self._whitening.spread, is_estimated.any(axis=0)),
            is_estimated=is_estimated,
            labels=self._transition_labels(),
            coding=self._features.coding,
            n_nodes=self._n_nodes,
        )

    def _row_scores(self, curves: ConditionalCurves, sample: Sample) -> Array:
        """Return each row's log-likelihood, which counts its cause or its death too."""
        scores = np.empty(len(sample))
        renumbered = replace(sample, row=np.arange(len(sample)))
        for stratum_curves, rows in curves_and_rows_by_stratum(curves, renumbered):
            model = stratum_curves.curves
            assert isinstance(model, StateModel | StepIncidences)
            states = self._states
            if isinstance(model, StateModel):
                # Every node gets a copy of its row's features, so make those few.
                rows = rows.with_features(model.predictors(rows.features))
                model = model.on_predictors()
                states = model.states
            transitions: TransitionCurves = model.transitions
            if (rows.entry < stratum_curves.start).any():
                # The fit saw nothing before its start, so extend each hazard back from there.
                transitions = {
                    k: transition
                    if states.follows_duration(k)
                    else ConditionalCurves(transition, stratum_curves.start).smoothed()
                    for k, transition in transitions.items()
                }
            scores[rows.row] = row_log_likelihood(rows, states, transitions, self._n_nodes)
        return scores

    # ---------------------------------------------------------------------------------------------
    # Predictions

    def predict(self, X: Features) -> Array:
        """Compute a risk score: minus the mean time to the first event, capped at the last time.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features), or None
            The features, as in :meth:`fit`.

        Returns
        -------
        ndarray of shape (n_samples,)
            Higher is earlier.
        """
        return self._minus_mean_time(X)

    def _read_state_rows(
        self, X: Features, start: ArrayLike | None, episodes: EpisodeTable | None = None
    ) -> PredictionRows:
        """Return new rows with their starts, none of which may lie before ``start_time_``."""
        rows = self._read_prediction_rows(X, episodes, start)
        if start is not None:
            earliest = np.asarray(start, dtype=float).min(initial=self.start_time_)
            check_number("start", float(earliest), self.start_time_, np.inf, "[)")
        return rows

    def _stratum_probabilities(
        self,
        curves: ConditionalCurves,
        Z: Array,
        times: Array,
        start: float,
        *,
        rough: bool = False,
    ) -> StateProbabilities:
        """Return the probabilities for rows of one stratum, from `start` or its own later start.

        `Z` is the matrix that the curves take. `rough` values are quicker, and serve for standard
        errors.
        """
        grid = integration_grid(self.unique_times_, rough=rough)
        return state_probabilities(curves.curves, Z, times, max(start, curves.start), grid)

    def _incidences(
        self, curves: ConditionalCurves, Z: Array, times: Array, start: float = 0.0
    ) -> Array:
        """Return the cumulative incidences under these curves, of shape (rows, exits, times)."""

        def in_stratum(stratum_curves: ConditionalCurves, rows: Array) -> Array:
            """Return the incidences for the rows of Z that are in one stratum."""
            if isinstance(stratum_curves.curves, PathCurves):
                grid = integration_grid(self.unique_times_)
                start_time = max(start, stratum_curves.start)
                return incidences_along(stratum_curves.curves, rows, times, start_time, grid)
            return self._stratum_probabilities(stratum_curves, rows, times, start).incidences

        return by_stratum(in_stratum, curves, Z)

    def predict_cumulative_incidence(
        self,
        X: Features,
        times: ArrayLike,
        *,
        start: ArrayLike | None = None,
        episodes: EpisodeTable | None = None,
    ) -> Array:
        """Predict the chance that each kind of event has come first by each time.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features), or None
            The features, as in :meth:`fit`.
        times : array-like of shape (n_times,) or (n_samples, n_times)
            The times, in the unit of ``y``. They may differ by row.
        start : float or array-like of shape (n_samples,), optional
            For those who are free of any event at this time. By default ``start_time_``.
        episodes : frame, dict or ``y`` with ``subject`` and ``start``, optional
            For time-varying features under competing risks, the subject and the start of each row
            of ``X``. A row applies until that subject's next row starts. The result has one row per
            subject, in order of first appearance. It is conditional on no event by the subject's
            first start.

        Returns
        -------
        ndarray of shape (n_samples, n_causes, n_times)
            In the order of ``causes_``. With the survival from ``start``, the causes sum to 1.
        """

        def from_start(chosen: PredictionRows, start_time: float, flat_times: Array) -> Array:
            """Return the incidences of rows that share a start and times."""
            return self._incidences(chosen.curves, chosen.Z, flat_times, start_time)

        rows = self._read_state_rows(X, start, episodes)
        return rows.by_start(from_start, self._read_row_times(times, rows))

    def predict_cumulative_incidence_interval(
        self,
        X: Features,
        times: ArrayLike,
        *,
        start: ArrayLike | None = None,
        level: float = 0.95,
        band: bool = False,
        episodes: EpisodeTable | None = None,
    ) -> tuple[Array, Array]:
        """Compute confidence bounds on :meth:`predict_cumulative_incidence`.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features), or None
            The features, as in :meth:`fit`.
        times : array-like of shape (n_times,) or (n_samples, n_times)
            The times, in the unit of ``y``. They may differ by row.
        start : float or array-like of shape (n_samples,), optional
            For those who are free of any event at this time. By default ``start_time_``.
        level : float, default=0.95
            The confidence level.
        band : bool, default=False
            Make the bounds hold at all ``times`` of one row and cause together.
        episodes : frame, dict or ``y`` with ``subject`` and ``start``, optional
            For time-varying features under competing risks, the subject and the start of each row
            of ``X``. A row applies until that subject's next row starts. The result has one row per
            subject, in order of first appearance. It is conditional on no event by the subject's
            first start.

        Returns
        -------
        lower, upper : ndarray of shape (n_samples, n_causes, n_times)
            The bounds.
        """
        rows = self._read_state_rows(X, start, episodes)
        from_start = partial(self._incidence_bounds, level=level, band=band)
        bounds = rows.by_start(from_start, self._read_row_times(times, rows))
        return bounds[:, 0], bounds[:, 1]

    def _incidence_bounds(
        self, rows: PredictionRows, start: float, times: Array, *, level: float, band: bool
    ) -> Array:
        """Return both bounds for rows with one start, of shape (rows, 2, exits, times)."""
        start_time = max(start, self.start_time_)
        grid = integration_grid(self.unique_times_)
        rough_grid = integration_grid(self.unique_times_, rough=True)
        view_of: Callable[[int, float, Array], View] = IncidenceView
        if rows.view is not None:  # the features follow paths
            view_of = partial(PathIncidenceView, paths=rows.view)

        # One minus an incidence is bounded as if it were a survival curve. The estimate comes from
        # the fine grid, and its standard error from the rough one.
        lower_by_exit = []
        upper_by_exit = []
        for k in range(self._states.n_exits):
            curves = self._curves.viewed(view_of(k, start_time, grid))
            viewed = rows._replace(curves=curves, view=view_of(k, start_time, rough_grid))
            survival_lower, survival_upper = self._bounds(level).survival(viewed, times, band=band)
            lower_by_exit.append(1 - survival_upper)
            upper_by_exit.append(1 - survival_lower)

        is_after_start = times > start_time
        lower = np.where(is_after_start, np.stack(lower_by_exit, axis=1), 0.0)
        upper = np.where(is_after_start, np.stack(upper_by_exit, axis=1), 0.0)
        return np.stack([lower, upper], axis=1)


def _weibull_shape_and_scale(baseline: SmoothBaseline) -> tuple[float, float]:
    """Return the parameters for which the cumulative hazard is (t / scale) ** shape."""
    log_scale = baseline.origin + baseline.location / baseline.slope
    return baseline.slope, float(np.exp(min(log_scale, _MAX_LOG_SCALE)))
