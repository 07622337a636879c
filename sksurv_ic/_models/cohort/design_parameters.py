"""The parameters that declare how a cohort was sampled, and their checks against the data."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._core.categories import Categories
from ..._core.inputs import check_choice, check_number, is_whole, read_columns
from ..._core.sample import Sample
from ..._typing import Array
from ...exceptions import refuse_rows
from .designs import CaseCohort, Design, Matching, NestedCaseControl, misfit
from .likelihood import is_measured


class SamplingDesignMixin:
    method: str
    design: str | None
    n_controls: int | None
    matching: Any
    variance: str | None
    coef_names_: Array
    _categories: Categories
    _expensive: Array

    def _check_design(self) -> None:
        check_choice("design", self._design_name(), ["case_cohort", "nested_case_control", None])
        if self.matching is not None and not isinstance(self.matching, Mapping):
            raise ValueError(f"matching must map columns to calipers; got {self.matching!r}.")
        for column, caliper in (self.matching or {}).items():
            highest = 0 if self._design_name() == "case_cohort" else np.inf
            check_number(f"matching's caliper for {column!r}", caliper, 0, highest)
        if self.method == "npmle":
            return
        if self.design is None:
            raise ValueError("Weighting needs design='case_cohort' or 'nested_case_control'.")
        if self.variance == "bootstrap":
            raise ValueError("Resampled rows do not follow the design. Use variance='auto'.")
        nested = self._design_name() == "nested_case_control"
        if nested and not (is_whole(self.n_controls) and (self.n_controls or 0) >= 1):
            raise ValueError(f"This design needs n_controls of 1 or more; got {self.n_controls!r}.")

    def _design_name(self) -> Any:
        return self.design.replace("-", "_") if isinstance(self.design, str) else self.design

    def _design(self, sample: Sample) -> Design | None:
        """What weights the measured rows, if anything does."""
        matching, measured = self._matching(sample), is_measured(sample.X)
        nested = self._design_name() == "nested_case_control"
        if measured.all():
            n_cases, n_others = (sample.weight @ rows for rows in (sample.event, ~sample.event))
            too_many = nested and n_others > (self.n_controls or np.inf) * n_cases
            if self.design is not None and not too_many:
                raise ValueError(
                    f"design={self.design!r} is declared, but every row is measured. The sampled "
                    "rows alone would overstate the risks: pass the whole cohort, with NaN where "
                    "a covariate was not measured. If this is the whole cohort, leave design out."
                )
        if measured.all() or self.method == "npmle":
            return None
        _check_weighting(sample)
        design = (
            NestedCaseControl(matching, self.n_controls or 1) if nested else CaseCohort(matching)
        )
        known = dict(
            zip(
                map(repr, self.coef_names_[~self._expensive]),
                sample.X[:, ~self._expensive].T,
                strict=True,
            )
        )
        if how := misfit(design, sample, measured, known):
            raise ValueError(
                f"The sample does not fit design={self.design!r}: the measured non-cases {how}. "
                "If they were matched or stratified, pass matching=; check design and n_controls; "
                "or use method='npmle', which needs no design."
            )
        return design

    def _matching(self, sample: Sample) -> Matching:
        calipers = np.full(sample.X.shape[1], np.nan)
        for column, caliper in (self.matching or {}).items():
            columns = read_columns(self, column, "matching")
            if self._expensive[columns].any():
                raise ValueError(
                    f"matching needs columns that are known for everyone, not {column!r}."
                )
            if caliper and self._categories.levels[self._categories.source[columns[0]]]:
                raise ValueError(
                    f"matching on the category {column!r} must be exact, with caliper 0."
                )
            calipers[columns] = caliper
        matched = ~np.isnan(calipers)
        values = np.zeros((sample.row.max() + 1, matched.sum()))
        values[sample.row] = sample.X[:, matched]
        return Matching(values, calipers[matched])


def _check_weighting(cohort: Sample) -> None:
    measured, advice = is_measured(cohort.X), "Weighting needs every case. Use method='npmle'."
    refuse_rows(
        np.bincount(cohort.row, cohort.event & ~measured) > 0, "A case is unmeasured", advice
    )
    if not (measured & ~cohort.event).any():
        raise ValueError("Weighting needs measured non-cases, and there are none.")
