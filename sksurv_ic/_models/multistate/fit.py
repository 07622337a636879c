"""Fit smooth baselines and the coefficients of all transitions by maximum likelihood.

The fit takes these steps:

1. Fit a Weibull model to each transition alone, with guesses for the unseen times.
2. From there, fit all the Weibull models together. A transition that the data leave undetermined
   gets weak priors, and the step is repeated. A Weibull fit ends here.
3. Choose a Bernstein baseline for each transition in turn, with the others held fixed.
4. Maximise over all transitions together.

Steps 1 and 2 are `StateFitter.begin`, and the others are `finish`. Any penalty acts in all of them.

The quadrature nodes stay fixed during a search, but they suit only the model for which they were
placed. So steps 2 and 4 end by placing them anew and refitting, until the maximum settles.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from ..._baselines.fitters import SecondStage
from ..._baselines.smooth.baseline import SmoothModel, as_smooth
from ..._baselines.smooth.bernstein import BernsteinFitter, candidates_up_to
from ..._baselines.smooth.families import Weibull
from ..._baselines.smooth.parametric import ParametricFitter, diagnose, weak_priors
from ..._baselines.smooth.pilots import pilot_times
from ..._baselines.smooth.problem import SlopePrior, SmoothProblem
from ..._baselines.strata.joint import DenseFitter
from ..._data.sample import Sample
from ..._inference.problem import InferenceProblem
from ..._inference.result import Fitter, ModelResult, Result
from ..._likelihood.effects import PH
from ..._likelihood.evaluation import Evaluation
from ..._likelihood.model import Model
from ..._likelihood.penalties import ElasticNet, FirthPrior
from ..._optimize.problem import Fit
from ..._optimize.solvers.newton import StoppingRule
from ..._typing import Array
from .model import StateModel, as_state_model
from .problem import StateProblem, TransitionProblem, TransitionSettings
from .quadrature import place_nodes
from .routes import Routes
from .states import States
from .terms import StateTerms

# Nodes that suit a Weibull would let a polynomial gain by spiking on them. Panels that end at these
# shares of the polynomial's range follow any degree up to 90, so the search needs no new nodes.
_PANEL_ENDS = np.sin(np.arange(1, 6) * np.pi / 12) ** 2
# The maximum has settled once new nodes move it by less than this, plus as much per 1,000 subjects.
_SETTLING_TOLERANCE = 0.01
# If it has not settled after so many placements of the nodes, the fit counts as not converged.
_MAX_PLACEMENTS = 8
# With fewer events, a Weibull's shape can be anything by chance, so it gets a weak prior.
_MIN_EVENTS_FOR_SHAPE = 5

_NO_EVENTS_CAVEAT = "No row shows {}, so its hazard is taken as zero."
_UNDETERMINED_CAVEAT = "The data do not determine the hazard of {}. A weak prior settles it."

type StateFit = Fit[StateProblem]


@dataclass(frozen=True)
class FittedTransition:
    """One transition's model, with the settings under which it is to be refitted.

    Attributes
    ----------
    settings : TransitionSettings
        Its priors, and the parameters that it holds.
    model : SmoothModel
        Its coefficients and baseline.
    """

    settings: TransitionSettings
    model: SmoothModel

    @classmethod
    def of(cls, fit: Fit) -> Self:
        """Take what is needed of a Bernstein fit to one transition."""
        problem = fit.problem
        assert isinstance(problem, SmoothProblem)
        model = as_smooth(fit.model)
        if model.baseline.degree == 0:
            # The pilot is then the whole baseline, and must be free to follow the others.
            problem = problem.with_pilot_free()
        return cls(TransitionSettings.of(problem), model)


@dataclass(frozen=True)
class StateResult(ModelResult):
    """A smooth fit of all transitions.

    Attributes
    ----------
    flexible_transitions : dict of int to FittedTransition
        For each transition whose intervals need a higher degree than was chosen, a fit of that
        degree.
    n_baseline_parameters : float
        The number of parameters in all the baselines, as AIC counts them.
    """

    curves: StateModel
    flexible_transitions: dict[int, FittedTransition]
    n_baseline_parameters: float

    @property
    def n_baseline(self) -> float:
        return self.n_baseline_parameters

    def for_refits(self) -> tuple[StateProblem, StateModel]:
        """Return the problem and the model with the flexible baselines, at the fitted `coef`."""
        problem = self.fit.problem
        assert isinstance(problem, StateProblem)
        settings = {}
        parts = {}
        for k, flexible in self.flexible_transitions.items():
            settings[k] = flexible.settings
            parts[k] = flexible.model.with_coef(self.curves.parts[k].coef)
        return problem.with_settings(settings), self.curves.with_parts(parts)

    def flexible(self) -> Fit[InferenceProblem]:
        if not self.flexible_transitions:
            return self.fit
        problem, model = self.for_refits()
        return problem.maximize_roughly(model)

    def for_resamples(self, fitter: Fitter) -> Fitter:
        """Keep the chosen degrees, since a resample's repeated rows look like sharp features."""
        assert isinstance(fitter, StateFitter)
        if not fitter.degrees:
            return fitter
        chosen = {k: [part.baseline.degree] for k, part in self.curves.parts.items()}
        return replace(fitter, degrees={**fitter.degrees, **chosen})


@dataclass(frozen=True)
class _NodePlacer:
    """What makes the terms of one sample, on nodes that suit a given model.

    Attributes
    ----------
    routes : Routes
        The routes of the sample.
    approximate_samples : dict of int to Sample
        The approximate sample of each transition that some row shows.
    n_nodes : int
        The number of nodes in a panel.
    for_bernstein : bool
        Whether the panels must be short enough for any Bernstein baseline.
    """

    routes: Routes
    approximate_samples: dict[int, Sample]
    n_nodes: int
    for_bernstein: bool

    @classmethod
    def of(cls, sample: Sample, states: States, n_nodes: int, *, for_bernstein: bool) -> Self:
        """Return the placer for the transitions that some row of the sample shows."""
        approximate_samples = {
            k: rows for k, rows in enumerate(states.approximate_samples(sample)) if rows.event.any()
        }
        return cls(Routes.of(sample, states), approximate_samples, n_nodes, for_bernstein)

    def terms_for(self, model: StateModel) -> StateTerms:
        """Return the terms at nodes that suit the model."""
        knots = {}
        if self.for_bernstein:
            for k, rows in self.approximate_samples.items():
                knots[k] = pilot_times(model.parts[k], rows, _PANEL_ENDS)
        routes = self.routes
        nodes = place_nodes(routes, model.transitions, self.n_nodes, knots)
        return StateTerms.of(routes.sample, routes.states, nodes, self.approximate_samples)

    def settle(self, fit: StateFit) -> StateFit:
        """Go from a rough fit to the maximum, placing the nodes anew until that changes little.

        On a flat likelihood, the fits may alternate between a sound one and one that gains from
        the gaps between the nodes. So a return to the lower of the last two also ends the search.
        """
        tolerance = _SETTLING_TOLERANCE * (1 + self.routes.sample.weight.sum() / 1000)
        start_converged = fit.converged
        n_iter = fit.n_iter
        maxima = [fit.log_likelihood]
        has_settled = False
        for _ in range(_MAX_PLACEMENTS):
            problem = fit.problem.without_nodes()
            model = as_state_model(fit.model)
            del fit  # its terms and bases would double the memory
            fit = replace(problem, terms=self.terms_for(model)).maximize(model)
            n_iter += fit.n_iter

            earlier_maxima = np.array([maxima[-1], min(maxima[-2:])])
            has_settled = bool(np.abs(fit.log_likelihood - earlier_maxima).min() < tolerance)
            if has_settled:
                break
            maxima.append(fit.log_likelihood)
        converged = start_converged and fit.converged and has_settled
        return replace(fit, converged=converged, n_iter=n_iter)


def problem_at(model: StateModel, sample: Sample, n_nodes: int) -> StateProblem:
    """Return the problem, without priors, of the rows to which this model was fitted."""
    placer = _NodePlacer.of(sample, model.states, n_nodes, for_bernstein=False)
    stopping = StoppingRule()
    settings = dict.fromkeys(model.parts, TransitionSettings(stopping))
    return StateProblem(placer.terms_for(model), stopping, settings=settings)


class _Start(NamedTuple):
    """Where the joint Weibull fit begins.

    Attributes
    ----------
    problem : StateProblem
        The joint problem, on nodes that suit the model.
    model : StateModel
        The fits to the single transitions, joined.
    cold_starts : dict of int to SmoothModel
        The model from which each of those fits began. Any weak priors are centred on it.
    early_separations : dict of int to ndarray
        For each transition that is separated by events that are as early as can be, the direction
        in which its coefficients run off. The joint fit would miss these, since the nodes cannot
        follow a hazard that grows without end.
    """

    problem: StateProblem
    model: StateModel
    cold_starts: dict[int, SmoothModel]
    early_separations: dict[int, Array]


@dataclass(frozen=True)
class StateFitter(DenseFitter):
    """A fitter of smooth multistate models. Call it on a sample to get a `StateResult`.

    Attributes
    ----------
    states : States
        The transitions, and the columns of each.
    degrees : mapping of int to sequence of int or None
        Each transition's candidate degrees, or None for the automatic search. An empty mapping
        asks for Weibull baselines.
    reduce_bias : bool
        Whether a prior like Firth's shrinks the coefficients of a Bernstein fit.
    n_nodes : int
        The number of nodes in a panel of the quadrature.
    stopping : StoppingRule
        When a Newton search ends.
    fixed_coef : ndarray or None
        If given, the coefficients are held at these values, and only the baselines are fitted.
    """

    states: States
    degrees: Mapping[int, Sequence[int] | None]
    reduce_bias: bool
    n_nodes: int
    stopping: StoppingRule
    fixed_coef: Array | None = None

    takes_small_strata = True

    @property
    def estimates_coef(self) -> bool:
        return self.fixed_coef is None

    def holding(self, coef: Array) -> Self:
        return replace(self, fixed_coef=coef)

    def simplest(self) -> Self:
        """Return a fitter of Weibull baselines, which is a new object even if this is one too.

        Strata are then always fitted in two stages, and the second places its nodes for good
        coefficients.
        """
        return replace(self, degrees={}, reduce_bias=False)

    def __call__(self, sample: Sample) -> StateResult:
        """Take the steps that the module's docstring lists."""
        weibull = self.begin(sample)
        return self.finish(weibull) if self.degrees else weibull

    @property
    def second_stage(self) -> SecondStage | None:
        """The function that a penalised fit applies to the result of `begin`, if any."""
        return self.finish if self.degrees else None

    def begin(
        self, sample: Sample, penalty: ElasticNet | None = None, start: Model | None = None
    ) -> StateResult:
        """Fit the Weibull models (steps 1 and 2). A penalised fit may have a `start`."""
        placer = self._placer(sample, self.states)
        earlier_parts = {} if start is None else as_state_model(start).parts
        joint_start = self._start(sample, placer, penalty, earlier_parts)
        fit, undetermined = self._fit_weibulls(joint_start, placer)

        model = as_state_model(fit.model)
        separation = np.zeros(len(model.coef))
        for k, direction in undetermined.items():
            separation[self.states.columns[k]] = direction
        return StateResult(
            coef=model.coef,
            curves=model,
            fit=fit,
            separation=separation,
            flexible_transitions={},
            n_baseline_parameters=2 * len(model.parts),  # a shape and a scale each
            caveat=self._caveat(model, undetermined),
        )

    def _placer(self, sample: Sample, states: States) -> _NodePlacer:
        """Return what places the nodes for these rows."""
        return _NodePlacer.of(sample, states, self.n_nodes, for_bernstein=bool(self.degrees))

    def _caveat(self, model: StateModel, undetermined: dict[int, Array]) -> str:
        """Return sentences on the transitions that never happen, or that the data leave open.

        A separation has a warning of its own, so it gets no sentence here.
        """
        names = self.states.names
        sentences = []
        unseen_names = [name for k, name in enumerate(names) if k not in model.parts]
        if unseen_names:
            sentences.append(_NO_EVENTS_CAVEAT.format(", ".join(unseen_names)))
        for k in sorted(undetermined):
            if not undetermined[k].any():
                sentences.append(_UNDETERMINED_CAVEAT.format(names[k]))
        return " ".join(sentences)

    def _weibull_fitter(self, k: int) -> ParametricFitter:
        """Return the fitter of an ordinary Weibull model on the columns of transition k."""
        fixed_coef = None if self.fixed_coef is None else self.fixed_coef[self.states.columns[k]]
        return ParametricFitter(PH, Weibull(), self.stopping, fixed=fixed_coef)

    def _start(
        self,
        sample: Sample,
        placer: _NodePlacer,
        penalty: ElasticNet | None,
        earlier_parts: dict[int, SmoothModel],
    ) -> _Start:
        """Fit each transition to its approximate sample (step 1), unless it was fitted earlier."""
        parts = {}
        cold_starts = {}
        settings = {}
        early_separations = {}
        for k, approximate_sample in placer.approximate_samples.items():
            rows = replace(approximate_sample, cluster=None).informative()
            fitter = self._weibull_fitter(k)
            cold_starts[k] = fitter.starting_model(rows)
            if k in earlier_parts:
                parts[k] = earlier_parts[k]
            else:
                result = fitter.begin(rows, penalty and penalty.of_columns(self.states.columns[k]))
                parts[k] = as_smooth(result.curves)
                if _separates_events(rows, result.separation):
                    early_separations[k] = result.separation

            settings[k] = TransitionSettings(self.stopping)
            has_few_events = rows.weight @ rows.event < _MIN_EVENTS_FOR_SHAPE * rows.subject_weight
            if has_few_events and sample.adjust:
                slope_prior = SlopePrior(cold_starts[k].baseline.log_slope)
                settings[k] = settings[k].with_priors(log_slope=slope_prior)

        # A group may all fail at once, but of different causes, so that no one cause separates it.
        if sample.death is None and sample.X.size and len(parts) > 1 and penalty is None:
            k = max(parts)  # any cause will do, since all have the same features
            any_cause = replace(
                placer.approximate_samples[k], left=sample.left, right=sample.right, cluster=None
            )
            separation = self._weibull_fitter(k)(any_cause.informative()).separation
            if _separates_events(any_cause, separation):
                early_separations = dict.fromkeys(parts, separation)

        coef = np.zeros(sample.X.shape[1]) if self.fixed_coef is None else self.fixed_coef
        model = StateModel.of(self.states, coef, parts)
        problem = StateProblem(
            placer.terms_for(model), self.stopping, penalty=penalty, settings=settings
        )
        if not self.estimates_coef:
            problem = problem.holding("coef")
        return _Start(problem, model, cold_starts, early_separations)

    def _fit_weibulls(
        self, start: _Start, placer: _NodePlacer
    ) -> tuple[StateFit, dict[int, Array]]:
        """Fit all the Weibull models together (step 2).

        Return the fit, and the transitions that needed weak priors. Each of those comes with the
        direction of its separation, or with zeros if it is undetermined in another way.
        """
        problem = start.problem
        is_penalised = problem.penalty is not None or not self.estimates_coef
        with_weak_priors: dict[int, Array] = {}
        while True:
            # No nodes can follow a hazard that is running off, so look for that before moving them.
            fit = problem.maximize(start.model)
            undetermined = _find_undetermined(fit, start.cold_starts) | start.early_separations
            if undetermined.keys() <= with_weak_priors.keys():
                fit = placer.settle(fit)
                undetermined = _find_undetermined(fit, start.cold_starts)

            newly_undetermined = undetermined.keys() - with_weak_priors.keys()
            if not newly_undetermined:
                return fit, with_weak_priors
            for k in newly_undetermined:
                with_weak_priors[k] = undetermined[k]
                priors = weak_priors(start.cold_starts[k], penalised=is_penalised)
                problem = problem.with_settings({k: problem.settings[k].with_priors(**priors)})

    def finish(self, weibull: Result[Model]) -> StateResult:
        """Choose each baseline in turn, and then maximise over all of them (steps 3 and 4)."""
        assert isinstance(weibull, StateResult)
        problem = weibull.fit.problem
        assert isinstance(problem, StateProblem)
        model = weibull.curves
        flexible_transitions = {}
        n_baseline_parameters = 0.0
        for k in list(model.parts):
            chosen, flexible, n_parameters = self._choose_baseline(
                k, problem.given_others(k, model), weibull=model.parts[k]
            )
            problem = problem.with_settings({k: chosen.settings})
            model = model.with_parts({k: chosen.model})
            n_baseline_parameters += n_parameters
            if flexible.model.baseline.degree > chosen.model.baseline.degree:
                flexible_transitions[k] = flexible

        if self.reduce_bias:
            problem = problem.with_priors(firth=FirthPrior.of(problem.sample))
        # Under a lasso, the model has only the columns of a working set, and `states` to match.
        placer = self._placer(problem.sample, model.states)
        fit = placer.settle(problem.maximize_roughly(model))
        return replace(
            weibull,
            coef=fit.model.coef,
            curves=as_state_model(fit.model),
            fit=replace(fit, converged=weibull.fit.converged and fit.converged),
            flexible_transitions=flexible_transitions,
            n_baseline_parameters=n_baseline_parameters,
        )

    def _choose_baseline(
        self, k: int, problem: TransitionProblem, weibull: SmoothModel
    ) -> tuple[FittedTransition, FittedTransition, float]:
        """Search the degrees of transition k, starting from its Weibull model.

        Return the chosen fit, the fit for the intervals, and the chosen baseline's number of
        parameters. The automatic search goes no higher than the transition's number of events.
        """
        rows = problem.sample
        n_events = float(rows.weight @ rows.event / rows.subject_weight)
        fitter = BernsteinFitter(
            self._weibull_fitter(k),
            self.degrees[k],
            reduce_bias=self.reduce_bias,
            max_candidates=None if self.degrees[k] else candidates_up_to(n_events),
        )
        no_separation = np.zeros_like(weibull.coef)
        result = fitter.finish(ModelResult.of(problem.maximize(weibull), no_separation))
        chosen = FittedTransition.of(result.fit)
        flexible = FittedTransition.of(result.flexible())
        return chosen, flexible, result.n_baseline


def _separates_events(rows: Sample, separation: Array) -> bool:
    """Return whether a direction of separation parts some events from others.

    Some hazards then grow without end. If it only parts rows without events from the others, their
    hazards merely fall to zero.
    """
    predictor = rows.X @ separation
    return bool(np.ptp(predictor[rows.event]) > np.ptp(predictor) / 2)


def _find_undetermined(fit: StateFit, cold_starts: dict[int, SmoothModel]) -> dict[int, Array]:
    """Return the transitions that have no finite maximum, each with its separation or zeros.

    Each transition is judged by its profile likelihood, in which all others are free. A penalty
    keeps the coefficients finite, so then only the baselines are judged.
    """
    model = as_state_model(fit.model)
    problem = fit.problem if fit.problem.penalty is None else fit.problem.holding("coef")
    free = problem.free_positions(model)
    undetermined = {}
    for k, positions in model.places.items():
        profile = _profile_out(
            fit.evaluation, kept=positions, nuisance=np.setdiff1d(free, positions)
        )
        transition_fit = replace(fit, model=model.parts[k], evaluation=profile)
        separation, is_undetermined = diagnose(
            problem.transition(k), transition_fit, cold_starts[k]
        )
        if is_undetermined:
            undetermined[k] = separation
    return undetermined


def _profile_out(evaluation: Evaluation, kept: Array, nuisance: Array) -> Evaluation:
    """Return the derivatives in the parameters `kept`, once the `nuisance` ones are maximised out.

    This uses the quadratic approximation, so the Hessian is a Schur complement.
    """
    value, gradient, hessian = evaluation
    nuisance_block = hessian[np.ix_(nuisance, nuisance)]
    regression = np.linalg.lstsq(nuisance_block, hessian[np.ix_(nuisance, kept)], rcond=1e-10)[0]
    return Evaluation(
        value,
        gradient[kept] - gradient[nuisance] @ regression,
        hessian[np.ix_(kept, kept)] - hessian[np.ix_(kept, nuisance)] @ regression,
    )
