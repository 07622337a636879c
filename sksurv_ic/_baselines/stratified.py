"""A baseline for each stratum, under shared coefficients: a wrapper for any fitter.

Each stratum's form of baseline is chosen with the coefficients held, and then all parameters are
maximised together. A fitter with `fit_strata` does that in its own way.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np
import pandas as pd

from .._core.covariance import Information, triangular_root
from .._core.curves import Curves
from .._core.fit import Fit, Maximum, Problem
from .._core.intervals import CurveIntervals
from .._core.model import Model
from .._core.penalties import WEAK_COEF_PRIOR, FirthPrior
from .._core.result import ModelResult, Result
from .._core.sample import Sample
from .._core.separation import find_separation
from .._core.solvers.newton import Evaluation, maximize
from .._core.strata import Strata, StratifiedCurves, StratifiedIntervals, split_strata
from .._typing import Array
from ..exceptions import first_few

# The joint Hessian is dense, with a block for each stratum.
MAX_DENSE_STRATA = 250
# A smooth curve has no maximum without an event, so it gets this share of one, as in Jeffreys's
# prior for a proportion.
_MADE_UP_EVENT = 0.5
_NO_EVENT = "There is no event, so half of one is assumed."
# With fewer, a baseline's spread can be tiny by chance, and its stratum then counts far too much.
_FEWEST_EVENTS = 5
_CONDITIONAL = " Every row has a cutoff, so curves are conditional on an event by it (strata_)."


@dataclass(frozen=True)
class StratifiedResult(Result):
    """`parts` and `samples` are by stratum. The `joint` fit covers the `informative` ones."""

    parts: dict[int, Any]
    samples: dict[int, Sample]
    joint: Any
    informative: list[int]

    @property
    def n_parameters(self) -> float:
        first = self.parts[self.informative[0]]
        return (
            sum(part.n_baseline for part in self.parts.values())
            + first.n_parameters
            - first.n_baseline
        )

    def uncertainty(self, sample: Sample) -> tuple[Array, CurveIntervals]:
        root, intervals = self.joint.uncertainty()
        own = dict(zip(self.informative, intervals, strict=True))
        for number in self.parts.keys() - own.keys():
            own[number] = self.parts[number].uncertainty(self.samples[number])[1]
        return root, StratifiedIntervals(own)

    def resampled_intervals(self, replicates: list[Curves], sample: Sample) -> CurveIntervals:
        """A resample may lack a small stratum, or its events."""
        return self.uncertainty(sample)[1]

    def profile(self, sample: Sample) -> Callable[[Array], Array]:
        own = [self.parts[number].profile(self.samples[number]) for number in self.informative]
        rows = [np.flatnonzero(sample.stratum == number) for number in self.informative]
        return partial(_profile, own, rows, len(sample))

    def nested_maximum(self, sample: Sample, start: Array) -> float:
        samples = split_strata(sample)
        return self.joint.nested_maximum([samples[number] for number in self.informative], start)


def _profile(own: list[Any], rows: list[Array], n_rows: int, coef: Array) -> Array:
    return np.bincount(np.hstack(rows), np.hstack([profile(coef) for profile in own]), n_rows)


@dataclass(frozen=True)
class StratifiedFitter:
    fitter: Any
    strata: Strata

    def __call__(self, sample: Sample) -> StratifiedResult:
        samples, fit_strata = split_strata(sample), getattr(self.fitter, "fit_strata", None)
        informative = list(samples) if fit_strata else _informative(samples)
        joint = (fit_strata or partial(DenseJoint.of, self.fitter))(
            [samples[k] for k in informative]
        )
        parts, maximum = dict(zip(informative, joint.parts, strict=True)), joint.maximum
        for number in samples.keys() - parts.keys():
            parts[number], value = self._fit_alone(samples[number], joint.coef)
            maximum = replace(maximum, log_likelihood=maximum.log_likelihood + value)
        curves = StratifiedCurves({k: parts[k].conditional(rows) for k, rows in samples.items()})
        caveat = " ".join([joint.caveat, *self._caveats(parts, curves.parts)]).strip()
        own = maximum, joint.separation, parts, samples, joint, informative
        return StratifiedResult(joint.coef, curves, *own, caveat=caveat, end=np.inf)

    def _fit_alone(self, rows: Sample, coef: Array) -> tuple[Result, float]:
        """A small stratum's baseline and its log-likelihood. It has too few clusters to count."""
        fitter, rows = self.fitter.holding(coef), replace(rows, cluster=None)
        if rows.event.any():
            return (part := fitter(rows)), part.fit.log_likelihood
        part = replace(fitter(_with_an_event(rows)), caveat=_NO_EVENT)
        return part, rows.weight @ part.conditional(rows).row_log_likelihood(rows)

    def _caveats(self, parts: dict[int, Result], spans: Any) -> Iterator[str]:
        """The first few, each with all the strata that it is said of."""
        caveats = [
            part.caveat + _CONDITIONAL * (spans[k].end < np.inf) for k, part in parts.items()
        ]
        numbers = pd.Series(list(parts)).groupby(np.char.strip(caveats)).unique()
        for caveat, own in numbers.drop("", errors="ignore").head(3).items():
            yield f"Stratum {first_few(self.strata.labels[own])}: {caveat}"


def _informative(samples: dict[int, Sample]) -> list[int]:
    """The strata that fit the coefficients: those with enough events, if they have most."""
    rows = Sample.joined(list(samples.values()))
    events = pd.Series({k: s.weight @ s.event for k, s in samples.items()}) / rows.subject_weight
    enough = events[events >= _FEWEST_EVENTS]
    return list((enough if enough.sum() > events.sum() / 2 else events[events > 0]).index)


def _with_an_event(sample: Sample) -> Sample:
    """With a copy of the row that was followed longest, whose event came during that time."""
    rows = np.append(np.arange(len(sample)), sample.left.argmax())
    copies = sample.take(rows)
    copies.weight[-1] = _MADE_UP_EVENT * sample.subject_weight
    copies.left[-1], copies.right[-1] = copies.entry[-1], copies.left[-1]
    if copies.windows is not None:
        copies.windows[-1, 2:] = 0.0, copies.windows[-1, 2]
    return copies


@dataclass(frozen=True)
class DenseJoint:
    """For fitters with `holding(coef)`, which fits a baseline alone, and a `simplest` form."""

    parts: list[ModelResult]
    maximum: "_JointFit"
    separation: Array
    caveat: str = ""

    @property
    def coef(self) -> Array:
        return self.maximum.fits[0].model.coef

    @classmethod
    def of(cls, fitter: Any, samples: list[Sample]) -> Self:
        if len(samples) > MAX_DENSE_STRATA:
            raise ValueError(
                f"There are {len(samples)} strata, and the most is {MAX_DENSE_STRATA}. Merge some, "
                "or use SemiparametricSurvival, which takes more."
            )
        coef, rows = np.zeros(samples[0].X.shape[1]), Sample.joined(samples)
        if len(samples) == 1 or not coef.size or fitter.fixed is not None:  # nothing is shared
            parts = [fitter(sample) for sample in samples]
            return cls(parts, _JointFit.of([part.fit for part in parts]), parts[0].separation)
        separation, penalty = 0 * coef, getattr(fitter, "penalty", None)
        for stage in [fitter] if (first := fitter.simplest()) is fitter else [first, fitter]:
            parts = [stage.holding(coef)(sample) for sample in samples]
            priors = (
                {"firth": FirthPrior(rows.subject_weight)}
                if "firth" in parts[0].fit.problem.priors
                else {}
            )
            starts = [(part.fit.problem, part.fit.model) for part in parts]
            if not separation.any():
                starts, fit = _maximize_steadily(starts, priors, penalty)
                separation = separation if penalty else fit.separation(rows)
            if separation.any():
                fit = _maximize(starts, priors | {"coef": WEAK_COEF_PRIOR}, penalty)
            coef = fit.fits[0].model.coef
        pairs = zip(parts, fit.fits, strict=True)
        return cls(
            [replace(p, coef=coef, curves=own.model, fit=own) for p, own in pairs], fit, separation
        )

    def uncertainty(self) -> tuple[Array, list[CurveIntervals]]:
        own, wide = self.maximum, [part.flexible() for part in self.parts]
        if any(fit is not part.fit for fit, part in zip(wide, self.parts, strict=True)):
            own = own.refit([(fit.problem, fit.model) for fit in wide])
        information = self.maximum.information()
        curves = information if own is self.maximum else own.information()
        roots = [curves.root(for_curves=True)]
        intervals = []
        for fit, place in zip(own.fits, own.places, strict=True):
            # A stratum within one cluster shows nothing of how clusters vary.
            lone = curves.scores is not None and np.ptp(fit.problem.sample.cluster) == 0
            if lone and len(roots) == 1:
                roots.append(replace(curves, scores=None).root(for_curves=True))
            intervals.append(
                fit.problem.intervals(
                    fit.model, triangular_root(roots[-1 if lone else 0][place].T).T
                )
            )
        return information.root()[: len(self.coef)], intervals

    def nested_maximum(self, samples: list[Sample], start: Array) -> float:
        pairs = zip((part.for_refits() for part in self.parts), samples, strict=True)
        starts = [(problem.on(rows), model.with_coef(start)) for (problem, model), rows in pairs]
        return _maximize(
            starts, {"coef": self.maximum.fits[0].problem.priors.get("coef")}
        ).log_likelihood


@dataclass(frozen=True)
class _JointFit(Maximum):
    """A fit for each stratum. The first has the priors on the coefficients."""

    fits: list[Fit]
    step: Array | None = None

    @classmethod
    def of(cls, fits: list[Fit], step: Array | None = None) -> Self:
        ending = all(fit.converged for fit in fits), max(fit.n_iter for fit in fits)
        return cls(sum(fit.log_likelihood for fit in fits), *ending, fits, step)

    @cached_property
    def places(self) -> list[Array]:
        return _places([fit.model for fit in self.fits])

    def refit(self, starts: list[tuple[Problem, Model[Any]]]) -> "_JointFit":
        """The same for other forms of baseline."""
        first = self.fits[0]
        if self.step is None:
            return _JointFit.of([problem.maximize(model) for problem, model in starts])
        priors = {role: first.problem.priors.get(role) for role in ("coef", "firth")}
        return _maximize([(p, model.with_coef(first.model.coef)) for p, model in starts], priors)

    def information(self) -> Information:
        first = self.fits[0]
        shared = len(first.model.coef) * ("coef" not in first.problem.held)
        return Information.joined(
            [f.problem.information(f) for f in self.fits], self.places, shared
        )

    def separation(self, rows: Sample) -> Array:
        coef = self.fits[0].model.coef
        root = replace(self.information(), scores=None).root()[: len(coef)]
        if self.converged and self.step is not None:
            return find_separation(rows, self.step[: len(coef)], root)
        return find_separation(rows, root=root, drift=coef)


def _places(models: list[Model[Any]]) -> list[Array]:
    """Where each model's parameters lie among the coefficients and all baselines'."""
    d = len(models[0].coef)
    ends = accumulate((len(model.params) - d for model in models), initial=d)
    return [np.r_[:d, start:end] for start, end in pairwise(ends)]


def _maximize_steadily(starts: list[Any], priors: Any, penalty: Any) -> tuple[list[Any], _JointFit]:
    """Again, as long as a small stratum's baseline runs off and takes the coefficients along."""
    while True:
        fit = _maximize(starts, priors, penalty)
        ends = zip(starts, fit.fits, strict=True)
        steady = [(problem.steadied(model, own.model), model) for (problem, model), own in ends]
        if all(
            new.priors.keys() == old.priors.keys()
            for (new, _), (old, _) in zip(steady, starts, strict=True)
        ):
            return starts, fit
        starts = steady


def _maximize(
    starts: list[tuple[Problem, Model[Any]]], priors: Any, penalty: Any = None
) -> _JointFit:
    """From each stratum's problem and model, with these priors on the shared coefficients."""
    problems = [
        replace(p, held=p.held - {"coef"}).with_priors(coef=None, firth=None) for p, _ in starts
    ]
    problems[0], models = problems[0].with_priors(**priors), [model for _, model in starts]
    places, likelihoods = (
        _places(models),
        [p.likelihood(m) for p, m in zip(problems, models, strict=True)],
    )
    strata, start = (
        list(zip(problems, models, likelihoods, places, strict=True)),
        np.zeros(places[-1][-1] + 1),
    )
    for _, model, _, place in strata:
        start[place] = model.params

    def objective(params: Array) -> Evaluation:
        total = Evaluation.zeros(len(params))
        for problem, form, likelihood, place in strata:
            model = form.at(params[place])
            total = total.plus(*problem.penalised(likelihood(model), model), place)
        return penalty.add_to(total, model) if penalty else total

    rules = [replace(problem, penalty=penalty).rule(model) for problem, model, _, _ in strata]
    stopping = problems[0].stopping.for_total(sum(p.sample.weight.sum() for p in problems))
    found, fits = maximize(objective, start, rules[0].joined(rules, places), stopping), []
    for problem, form, likelihood, place in strata:
        at = likelihood(model := form.at(found.params[place]))
        ending = at.value, found.converged, found.n_iter
        fits.append(Fit(*ending, problem, model, problem.penalised(at, model), likelihood))
    return _JointFit.of(fits, found.last_step)
