"""Boost a predictor under proportional odds or hazards, and refit the baseline as it grows.

Each stage expands the likelihood to second order in the rows' predictors and grows a few trees
towards the Newton step.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._baselines.smooth.baseline import PILOT, SmoothModel, elevated
from ..._baselines.smooth.bernstein import BernsteinFitter, BernsteinResult
from ..._core.curves import LOG_LIKELIHOOD_FLOOR
from ..._core.folds import make_folds
from ..._core.sample import Sample
from ..._core.tasks import tracked
from ..._core.terms import Terms
from ..._typing import Array
from .predictor import PredictorLikelihood
from .trees import Trees

# The share of a Newton step, as learning rate times trees, after which the expansion is renewed.
_STAGE_LENGTH = 1.0
# The baseline settles, so it is refitted once the stages have grown by this factor.
_REFIT_AFTER = 1.4
# A row's own Newton step is at most this long, since its curvature can be zero or negative.
_LONGEST_STEP = 4.0
# The working baseline gets a subsample with about this many events.
_EVENTS_FOR_BASELINE = 5000
# Given the predictor, the baseline has sharper features: it gets twice the degree, in this range.
_DEGREES = 8, 64
# Up to this many rows, the held-out ones are worth growing the trees again for.
MOST_ROWS_TO_REGROW = 20_000
# In log-likelihood per subject. A score that only creeps up must not keep the trees growing.
_SMALLEST_GAIN = 1e-5
# The score of fewer rows is too noisy to stop by, so further folds are held out in turn.
_ENOUGH_HELD_OUT = 600


class _Baselines:
    """The working baseline after some numbers of trees. All folds share the first one's."""

    def __init__(self, marginal: BernsteinResult) -> None:
        degree = int(np.clip(2 * marginal.curves.baseline.degree, *_DEGREES))
        self._problem, self._known = marginal.fit.problem, {0: elevated(marginal.curves, degree)}

    def after(self, n_trees: int, working: Callable[[], Sample]) -> SmoothModel:
        latest = max(known for known in self._known if known <= n_trees)
        if n_trees > latest and n_trees >= _REFIT_AFTER * latest:
            problem, last = self._problem.on(working()).holding(*PILOT), self._known[latest]
            self._known[latest := n_trees] = problem.for_search(last).rough(last).model
        return self._known[latest]


class _Growth:
    """The trees of the rows to `learn` from, and what they gain on any that are `held` out."""

    def __init__(
        self, boosting: "Boosting", baselines: _Baselines, learn: Sample, held: Sample | None = None
    ) -> None:
        self._baselines, self._some, self._held = baselines, boosting.subsample(learn), held
        self._terms = [Terms(own, left_apart=False) for own in (learn, held) if own is not None]
        self._length = max(round(_STAGE_LENGTH / boosting.trees["learning_rate"]), 1)
        settings = boosting.trees | {"seed": int(boosting.rng.integers(2**31))}
        self.trees = Trees(learn.X, settings, None if held is None else held.X)
        self._use(baselines.after(0, lambda: learn))
        self._first = self._rows[-1](np.zeros(len(self._terms[-1].sample)))[0]

    def grow(self) -> float:
        """One more tree. Returns the held-out gain so far."""
        self.trees.grow(self._derivatives)
        return 0.0 if self._held is None else self.trees.held_out_gain(self._gain)

    def _gain(self, eta: Array) -> float:
        gains = np.fmax(self._rows[-1](eta)[0] - self._first, LOG_LIKELIHOOD_FLOOR)
        return float(self._terms[-1].sample.weight @ gains)

    def _use(self, baseline: SmoothModel) -> None:
        self._baseline = baseline
        self._rows = [PredictorLikelihood(baseline, own) for own in self._terms]

    def _derivatives(self, eta: Array) -> tuple[Array, Array]:
        """Of the loss, by the stage's expansion."""
        if self.trees.n_steps % self._length == 0:
            self._expand(eta)
        return self._curvature * eta - self._offset, self._curvature

    def _expand(self, eta: Array) -> None:
        sample = self._terms[0].sample
        baseline = self._baselines.after(
            self.trees.n_steps, lambda: replace(sample, X=eta[:, None]).take(self._some)
        )
        if baseline is not self._baseline:
            self._use(baseline)
        _, slope, second = self._rows[0](eta)
        curvature = np.maximum(np.maximum(-second, np.abs(slope) / _LONGEST_STEP), 1e-6)
        self._curvature = sample.weight * curvature
        self._offset = sample.weight * slope + self._curvature * eta


@dataclass(frozen=True)
class Boosting:
    """`trees` holds the library's settings. Without `held_out_share`, all trees are grown."""

    baseline: BernsteinFitter
    trees: dict[str, Any]
    n_trees: int
    held_out_share: float | None
    patience: int
    rng: np.random.Generator

    def __call__(self, sample: Sample) -> tuple[Trees, Array]:
        """The trees, and the held-out gain by 0, 1, 2, ... of them. Features are bin numbers."""
        n_trees, scores = self.n_trees, np.zeros(0)
        some, share = sample.take(self.subsample(sample)), self.held_out_share
        folds = make_folds(sample, share, self.rng, _ENOUGH_HELD_OUT) if share else []
        if not sample.X.shape[1] or (share and not folds):
            return Trees(sample.X[:1], self.trees), scores
        baselines = _Baselines(self.baseline(replace(some, X=np.zeros((len(some), 1)))))
        if folds:
            trees, scores = self._grow_while_gaining(baselines, folds)
            n_trees = int(scores.argmax())
        if not folds or len(sample) <= MOST_ROWS_TO_REGROW:
            trees = (growth := _Growth(self, baselines, sample)).trees
            with tracked("boosting", n_trees) as advance:
                for _ in range(n_trees):
                    growth.grow()
                    if advance():
                        break
        trees.stop_at(n_trees)
        return trees, scores

    def _grow_while_gaining(
        self, baselines: _Baselines, folds: list[tuple[Sample, Sample]]
    ) -> tuple[Trees, Array]:
        """The first fold's trees, and the held-out gain over all folds."""
        growths = [_Growth(self, baselines, *fold) for fold in folds]
        total, scores, earlier = sum(test.weight.sum() for _, test in folds), [0.0], -np.inf
        with tracked("early stopping", None) as advance:
            for _ in range(self.n_trees):
                scores.append(sum(growth.grow() for growth in growths) / total)
                if len(scores) > self.patience:
                    earlier = max(earlier, scores[-self.patience - 1])
                if advance() or max(scores[-self.patience :]) < earlier + _SMALLEST_GAIN:
                    break
        return growths[0].trees, np.array(scores)

    def subsample(self, sample: Sample) -> Array:
        """Enough rows for a working baseline. Where events are rare, that takes more."""
        return self.rng.uniform(size=len(sample)) * sample.event.sum() < _EVENTS_FOR_BASELINE
