"""The table of coefficients that an estimator's ``summary()`` returns.

`coefficient_table` gives Wald's interval and test for each coefficient,

    coef ± critical value · se    and    z = coef / se,

by the normal distribution, or by Student's t where clusters or weights limit the degrees of
freedom. `with_ratios` adds the exponentials, such as hazard ratios. `Summary` is the frame that
users get. It prints a heading above the table, with the counts of subjects from `count_subjects`.
"""

from collections.abc import Hashable, Sequence
from html import escape
from textwrap import TextWrapper
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from .._data.sample import Sample
from .._typing import Array
from .._utils.parameters import check_level
from .summary_text import as_text, has_usual_columns

# What a coefficient means under each value of an estimator's `model` parameter.
SCALES = {"ph": "log hazard ratio", "po": "log odds ratio", "aft": "log time ratio"}
# A printed heading is wrapped at this many characters, which is about the table's width.
_HEADING_WIDTH = 100


class Summary(pd.DataFrame):
    """A frame that prints, above its rows, what its ``attrs`` say of the model and the data.

    The heading needs the attrs "model", "scale" and "level", and those from `count_subjects`. It
    also reports any "penalised", "frailty", "profile" and "adjustments". Without "model" there is
    no heading.
    """

    @property
    def _constructor(self) -> type[Summary]:
        """The class of the frames that pandas derives from this one, as by rounding it."""
        return Summary

    def round(self, decimals: Any = 0, *args: Any, **kwargs: Any) -> Summary:
        """Round as pandas does, and print the result with that many decimals."""
        rounded = super().round(decimals, *args, **kwargs)
        rounded.attrs["decimals"] = decimals
        return rounded

    def _as_shown(self) -> pd.DataFrame:
        """Return the table to print. One that the user has reshaped is shown as it is."""
        facts = self.attrs
        decimals = facts.get("decimals")
        has_one_format = decimals is None or (isinstance(decimals, int) and decimals > 0)
        if "model" in facts and has_one_format and has_usual_columns(self):
            return as_text(self, facts["scale"], facts["level"], decimals)
        return pd.DataFrame(self)

    def _heading(self) -> list[str]:
        """Return the lines that are printed above the table."""
        facts = self.attrs
        if "model" not in facts:
            return []
        lines = [
            f"{facts['model']}; coef is a {facts['scale']}; {100 * facts['level']:g}% intervals",
            self._line_of_counts(),
        ]
        if "penalised" in facts:
            lines.append("A penalty shrinks the coefficients, so they have no intervals or tests.")
        if "frailty" in facts:
            distribution, variance = facts["frailty"]
            lines.append(f"A {distribution} frailty with variance {round(variance, 10):.3g}")
        if profiled_names := facts.get("profile"):
            lines.append(f"By the profile likelihood: {', '.join(map(str, profiled_names))}")
        lines.extend(f"Adjusted: {sentence}" for sentence in facts.get("adjustments", ()))
        return lines

    def _line_of_counts(self) -> str:
        """Return the line of the heading that counts the subjects, events and clusters."""
        facts = self.attrs
        censoring = ", ".join(
            f"{count:,.10g} {kind}" for kind, count in facts["censoring"].items() if count
        )
        in_rows = f" in {facts['n_rows']:,} rows" if "n_rows" in facts else ""
        phrases = [
            f"{facts['n_subjects']:,.10g} subjects{in_rows}",
            f"{facts['n_events']:,.10g} events ({censoring})",
        ]
        if "n_deaths" in facts:
            phrases.append(f"{facts['n_deaths']:,.10g} deaths")
        if "n_clusters" in facts:
            phrases.append(f"{facts['n_clusters']:,} clusters")
        if "effective_size" in facts:
            phrases.append(f"weighted to an effective size of {facts['effective_size']:,.0f}")
        return ", ".join(phrases)

    def __repr__(self) -> str:
        """Return the heading and then the table, with none of its columns left out."""
        wrapper = TextWrapper(_HEADING_WIDTH, subsequent_indent="  ", break_on_hyphens=False)
        heading = [wrapper.fill(line) for line in self._heading()]
        if heading and not len(self):
            return "\n".join([*heading, "There are no coefficients to show."])
        with pd.option_context("display.max_columns", None, "display.width", 200):
            return "\n".join([*heading, repr(self._as_shown())])

    def _repr_html_(self) -> str | None:
        """Return the heading and the table for a notebook, or None if pandas shows no HTML."""
        table = self._as_shown()._repr_html_()
        if not table:
            return table
        heading = "<br>".join(escape(line) for line in self._heading())
        return f"<p>{heading}</p>{table}"


def count_subjects(sample: Sample) -> dict[str, object]:
    """Count a sample's subjects, without sampling weights, for the ``attrs`` of a `Summary`.

    The keys are "n_subjects", "n_events" and "censoring", which holds a count for each kind of
    censoring. Where they apply, there are also "n_rows", "n_deaths", "n_clusters" and
    "effective_size".
    """
    count = sample.count
    has_event = sample.event
    is_exact = sample.pointlike | sample.rounded
    is_bracketed = has_event & ~is_exact
    is_left_censored = is_bracketed & (sample.left <= sample.entry)
    event_counts = {
        "exact": float(count @ is_exact),
        "left-censored": float(count @ is_left_censored),
        "interval-censored": float(count @ (is_bracketed & ~is_left_censored)),
    }
    n_subjects = float(sample.first_periods().count.sum())
    n_events = sum(event_counts.values())
    if sample.subject is None:
        n_censored = float(count @ ~has_event)
    else:
        # With recurrent events every follow-up ends in censoring, so that count would say nothing.
        n_censored = 0.0 if sample.recurrent else n_subjects - n_events
    facts: dict[str, object] = {
        "n_subjects": n_subjects,
        "n_events": n_events,
        "censoring": event_counts | {"right-censored": n_censored},
    }
    if sample.subject is not None:
        facts["n_rows"] = int(sample.path.counts.sum())
    if sample.death is not None:
        has_died = sample.death[:, 1] < np.inf
        facts["n_deaths"] = float(count @ has_died)
    if sample.cluster is not None:
        facts["n_clusters"] = int(sample.cluster.max()) + 1
    if sample.sampling is not None:
        facts["effective_size"] = float(sample.weight.sum() * (n_subjects / count.sum()))
    return facts


def coefficient_table(
    names: Sequence[Hashable] | Array,
    coef: Array,
    se: Array,
    level: float,
    df: Array | float | None,
) -> pd.DataFrame:
    """Return Wald's interval and test for each coefficient, given its standard error `se`.

    They use Student's t on `df` degrees of freedom, or the normal distribution if `df` is None.
    The columns are "coef", "se", "lower", "upper", "z" and "p_value", and then any "df".
    """
    check_level(level)
    distribution = stats.norm if df is None else stats.t(df)
    margin = distribution.ppf((1 + level) / 2) * se
    z = coef / se
    columns: dict[str, Array | float] = {
        "coef": coef,
        "se": se,
        "lower": coef - margin,
        "upper": coef + margin,
        "z": z,
        "p_value": 2 * distribution.sf(np.abs(z)),
    }
    if df is not None:
        columns["df"] = df
    return pd.DataFrame(columns, index=pd.Index(names, name="feature"))


def with_ratios(table: pd.DataFrame) -> pd.DataFrame:
    """Return a table of coefficients with the exponentials of its estimates and bounds.

    "exp_coef" is inserted after "coef", in the given table itself. "exp_lower" and "exp_upper" come
    last, so that the other columns keep their places.
    """
    with np.errstate(over="ignore"):
        ratio, lower, upper = np.exp(table[["coef", "lower", "upper"]].to_numpy()).T
    table.insert(1, "exp_coef", ratio)
    return table.assign(exp_lower=lower, exp_upper=upper)
