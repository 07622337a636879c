"""Boost a predictor under proportional odds or hazards, and refit the baseline as it grows.

Each stage expands the likelihood to second order in the rows' predictors and grows a few trees
towards the Newton step.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._typing import Array
from ..baselines.smooth import SmoothModel
from ..curves import LOG_LIKELIHOOD_FLOOR
from ..likelihoods.links import LINKS
from ..likelihoods.predictor import PredictorLikelihood
from ..likelihoods.smooth_curves import SmoothCurves
from ..target import Sample
from ..target.sample import number_rows
from ..tasks import tracked
from .bernstein import BernsteinRecipe, BernsteinResult
from .smooth import fit_smooth
from .trees import Stage, sum_of_trees

# The share of a Newton step, as learning rate times trees, after which the expansion is renewed.
_STAGE_LENGTH = 1.0
# A row's own Newton step is at most this long, since its curvature can be zero or negative.
_LONGEST_STEP = 4.0
_ROWS_FOR_BASELINE = 10_000
_LEAST_DEGREE = 4
# Up to this many rows, the trees are grown again with the held-out rows among them.
MOST_ROWS_TO_REGROW = 20_000
_SMALLEST_GAIN = 1e-5


@dataclass(frozen=True)
class Boosted:
    """The predictor is the sum of `stages` less `centre`. `held_out` has a score per tree."""

    stages: list[Stage]
    centre: float
    baseline: BernsteinResult
    held_out: Array
    still_gaining: bool


@dataclass(frozen=True)
class Boosting:
    """`trees` holds the library's settings. Without `held_out_share`, all trees are grown."""

    kind: str
    n_trees: int
    held_out_share: float | None
    patience: int
    trees: dict[str, Any]
    seed: int

    def __call__(self, sample: Sample) -> Boosted:
        """The sample's features are bin numbers."""
        rng = np.random.default_rng(self.seed)
        stages: list[Stage] = []
        scores: list[float] = []
        still_gaining = False
        if sample.X.shape[1] and self.held_out_share is None:
            stages = self._grow_all(sample, self.n_trees, rng)
        elif sample.X.shape[1] and (parts := _hold_out(sample, self.held_out_share, rng)):
            stages, scores = self._grow_while_gaining(*parts, rng)
            best = int(np.argmax(scores))
            still_gaining = best == self.n_trees
            if len(sample.row) <= MOST_ROWS_TO_REGROW:
                stages = self._grow_all(sample, best, rng)
            else:
                stages = _first_trees(stages, best)
        eta = sum_of_trees(stages, sample.X)
        centre = float(np.average(eta, weights=sample.weight))
        baseline = self._search_baseline(sample, eta - centre)
        return Boosted(stages, centre, baseline, np.array(scores), still_gaining)

    def _grow_all(self, sample: Sample, n_trees: int, rng: np.random.Generator) -> list[Stage]:
        stages = []
        with tracked("boosting", n_trees) as advance:
            for stage, _ in self._grow(sample, n_trees, rng):
                stages.append(stage)
                if any([advance() for _ in range(stage.n_trees)]):  # noqa: C419
                    break
        return stages

    def _grow_while_gaining(
        self, train: Sample, test: Sample, rng: np.random.Generator
    ) -> tuple[list[Stage], list[float]]:
        """The stages, and the held-out score without trees and after each one."""
        stages: list[Stage] = []
        scores: list[float] = []
        eta = np.zeros(len(test.row))
        with tracked("early stopping", None) as advance:
            for stage, baseline in self._grow(train, self.n_trees, rng):
                likelihood = PredictorLikelihood(LINKS[self.kind], SmoothCurves(baseline), test)
                if not stages:
                    first = likelihood(eta)[0]
                    scores.append(0.0)
                stages.append(stage)
                stop = False
                for gain in stage.trees.staged_predict(test.X):
                    change = np.fmax(likelihood(eta + gain)[0] - first, LOG_LIKELIHOOD_FLOOR)
                    scores.append(float(np.average(change, weights=test.weight)))
                    stop |= advance()
                eta = eta + gain
                earlier = max(scores[: -self.patience], default=-np.inf)
                if stop or max(scores) < earlier + _SMALLEST_GAIN:
                    break
        return stages, scores

    def _grow(
        self, sample: Sample, n_trees: int, rng: np.random.Generator
    ) -> Iterator[tuple[Stage, SmoothModel]]:
        """Each stage, with the baseline at which it was grown."""
        eta, step = (
            np.zeros(len(sample.row)),
            max(round(_STAGE_LENGTH / self.trees["learning_rate"]), 1),
        )
        some = _some_rows(sample, rng)
        for number, grown in enumerate(range(0, n_trees, step)):
            if number in (0, 4):  # the shape changes until most of the predictor is there
                result = self._search_baseline(sample.take(some), eta[some])
                problem, baseline = (
                    result.problem.holding([1, 2]),
                    result.model.elevated(_LEAST_DEGREE),
                )
            else:
                problem = problem.on(replace(sample.take(some), X=eta[some, None]), problem.free)
                baseline = fit_smooth(problem, baseline, rough=True).model
            _, slope, bend = PredictorLikelihood(LINKS[self.kind], SmoothCurves(baseline), sample)(
                eta
            )
            curvature = np.maximum(np.maximum(-bend, np.abs(slope) / _LONGEST_STEP), 1e-6)
            stage = Stage.grow(
                sample.X,
                slope / curvature,
                sample.weight * curvature,
                min(step, n_trees - grown),
                random_state=rng.integers(2**31),
                **self.trees,
            )
            yield stage, baseline
            eta = eta + stage(sample.X)

    def _search_baseline(self, sample: Sample, eta: Array) -> BernsteinResult:
        recipe = BernsteinRecipe(self.kind, None, "auto", None, True, None)
        return recipe(replace(sample, X=eta[:, None]))


def _some_rows(sample: Sample, rng: np.random.Generator) -> Array:
    """Enough rows for a working baseline. Where events are rare, that takes more."""
    return rng.uniform(size=len(sample.row)) * sample.event.sum() < _ROWS_FOR_BASELINE / 2


def _first_trees(stages: list[Stage], n_trees: int) -> list[Stage]:
    before = np.cumsum([0, *(stage.n_trees for stage in stages[:-1])])
    return [
        replace(stage, n_trees=min(stage.n_trees, n_trees - int(start)))
        for stage, start in zip(stages, before, strict=True)
        if start < n_trees
    ]


def _hold_out(sample: Sample, share: Any, rng: np.random.Generator) -> tuple[Sample, Sample] | None:
    """The rows to learn from and those to stop by; None if there are too few for both.

    Clusters stay whole. So do rows with features of their own, whatever their weight, or the trees
    would be judged on what they have seen. The counts of a table are dealt out by subject.
    """
    unit = np.arange(len(sample.row)) if sample.cluster is None else sample.cluster
    # Events and the others are each spread evenly, so that rare events reach both parts.
    has_event = np.bincount(unit, sample.event) > 0
    place = np.argsort(np.lexsort([rng.uniform(size=len(has_event)), ~has_event]))[unit]
    held = np.floor((place + 1) * share) - np.floor(place * share)
    if sample.cluster is None and (sample.weight > 1).any():
        pattern = number_rows(sample.X)[1]
        tabled = (np.bincount(pattern)[pattern] > 1) & (sample.weight > 1)
        subjects = np.ceil(sample.weight[tabled]).astype(int)
        held[tabled] = rng.binomial(subjects, share) / subjects
    train, test = (sample.weighted_by(part) for part in (1 - held, held))
    return (train, test) if train.event.any() and len(test.row) else None
