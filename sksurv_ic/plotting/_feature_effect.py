"""The plot of one feature's effect, such as a spline's curve, against a reference value.

It makes a typical row, sets the feature to one value after another, and draws the model's
``contrast`` between each such row and the same row at the reference value. The other features
cancel, unless they interact with this one.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, Protocol, Self, runtime_checkable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from .._design.categories import columns_of
from .._design.columns import column_position
from .._design.features import column_labels
from .._typing import Features
from ..exceptions import first_few
from ..pipelines import unwrap
from ..target.columns import as_list
from ._display import Display, Style, draw_horizontal_reference, with_defaults
from ._labels import as_plain_text, cause_name, format_value
from ._ratio_axis import drawable_range, ratio_name, write_round_ticks

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

# A curve is computed at this many values of the feature.
_N_VALUES = 60
# Numbers with at most this many distinct values are drawn one by one, as a category's levels are.
_MAX_LEVELS = 8
# The points of one level, for all the groups, take up this share of the gap between two levels.
_GROUP_WIDTH = 0.4


@runtime_checkable
class _HasContrasts(Protocol):
    """An estimator with coefficients, or one that pools several."""

    def contrast(self, X: Features, reference: Features, *, level: float) -> pd.DataFrame:
        """Compare each row with its reference."""


class FeatureEffectDisplay(Display):
    """One feature's effect against a reference value, with pointwise intervals.

    A number is drawn as a curve with a band, and a category as points with bars.

    Parameters
    ----------
    table : DataFrame
        As from ``contrast``, with two further columns: ``value`` holds the feature's value, and
        ``group`` the name of the row's curve. Ratios are drawn if the table has them.
    feature : str
        The name of the feature.
    reference : object
        The value with which the others are compared.

    Attributes
    ----------
    lines_ : list of matplotlib Line2D
        The estimates of each group.
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        The figure that holds them.
    """

    def __init__(self, table: pd.DataFrame, feature: str, reference: object) -> None:
        self.table = table
        self.feature = feature
        self.reference = reference

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: Features,
        feature: str | int,
        *,
        reference: object = None,
        values: ArrayLike | None = None,
        by: str | int | None = None,
        level: float = 0.95,
        ax: Axes | None = None,
        **style: object,
    ) -> Self:
        """Draw a feature's effect. A model with several linear predictors has a curve for each.

        Parameters
        ----------
        estimator : estimator
            A fitted estimator, pipeline or search, with coefficients.
        X : array-like or frame of shape (n_samples, n_features)
            Rows as ``estimator`` takes them, such as the training rows. The other features are held
            at their medians or commonest levels here, which matters only if they interact with
            ``feature``.
        feature : str or int
            A column's name or position.
        reference : object, optional
            The value with which the others are compared. By default the median, or the first level.
        values : array-like, optional
            The values to draw. By default the levels, or the range of the numbers, in ``X``.
        by : str or int, optional
            A second column, for an interaction. Each of its levels, or each of its quartiles, gets
            a curve that is compared with the reference at that same level.
        level : float, default=0.95
            The confidence level.
        ax : matplotlib Axes, optional
            Where to draw. By default on a new figure.
        **style : dict
            Passed to matplotlib's ``plot``.

        Returns
        -------
        display : FeatureEffectDisplay
            What was drawn.
        """
        model, _ = unwrap(estimator)
        if not isinstance(model, _HasContrasts):
            raise ValueError(
                f"{type(model).__name__} has no coefficients, so no effect that this display can "
                "draw. Compare its predictions with standardized_survival."
            )
        population = _as_frame(X)
        name = _find_column(population, feature, "feature")
        observed = population[name].dropna()
        if reference is None:
            reference = _levels(observed)[0] if _has_levels(observed) else _typical(observed)
        drawn = _default_values(observed, reference) if values is None else as_list(values)
        typical_row = {label: _typical(column.dropna()) for label, column in population.items()}

        def as_model_takes(settings: dict[Hashable, object]) -> Features:
            """Return the typical row with these settings, once for each value that is drawn."""
            rows = pd.DataFrame(typical_row | settings, index=range(len(drawn)))
            return unwrap(estimator, rows if column_labels(X) else rows.to_numpy())[1]

        tables = []
        for group, setting in _groups(population, by, name).items():
            rows = as_model_takes(setting | {name: drawn})
            references = as_model_takes(setting | {name: reference})
            contrasts = model.contrast(rows, references, level=level)
            tables.append(_labelled(contrasts, drawn, group))
        table = pd.concat(tables, ignore_index=True)
        table.attrs = {"scale": contrasts.attrs["scale"]}
        title = str(name) if column_labels(X) else f"x{name}"
        return cls(table, title, reference).plot(ax, **style)

    def _draw(self, ax: Axes, style: Style) -> None:
        is_ratio = "exp_coef" in self.table
        columns = ["exp_coef", "exp_lower", "exp_upper"] if is_ratio else ["coef", "lower", "upper"]
        # An unbounded interval is drawn as far as the furthest value that the axis can show.
        limits = drawable_range(self.table[columns].to_numpy(), ratio=is_ratio)
        has_levels = _has_levels(self.table["value"])
        levels = pd.Index(self.table["value"].unique())
        groups = self.table.groupby("group", sort=False)
        shifts = _GROUP_WIDTH * (np.arange(len(groups)) - (len(groups) - 1) / 2) / len(groups)

        self.lines_: list[Line2D] = []
        for (group, rows), shift in zip(groups, shifts, strict=True):
            line_style = with_defaults(style, label=as_plain_text(group))
            if has_levels:
                positions = levels.get_indexer(rows["value"]) + shift
                line_style = with_defaults(line_style, marker="o", linestyle="")
            else:
                rows = rows.sort_values("value")
                positions = rows["value"].to_numpy(dtype=float)
            estimate, lower, upper = np.clip(rows[columns].to_numpy().T, *limits)
            (line,) = ax.plot(positions, estimate, **line_style)
            self.lines_.append(line)
            if has_levels:
                ax.vlines(positions, lower, upper, color=line.get_color())
            else:
                ax.fill_between(
                    positions, lower, upper, color=line.get_color(), alpha=0.2, linewidth=0
                )

        if has_levels:
            ax.set_xticks(range(len(levels)), [as_plain_text(format_value(v)) for v in levels])
            ax.set_xlim(-0.5, len(levels) - 0.5)
        self._label_axes(ax, is_ratio)

    def _label_axes(self, ax: Axes, is_ratio: bool) -> None:
        """Name the feature, the scale and the reference, and mark the line of no effect."""
        scale = self.table.attrs.get("scale", "difference")
        quantity = ratio_name(scale) if is_ratio else scale.capitalize()
        ax.set(
            xlabel=as_plain_text(self.feature),
            ylabel=as_plain_text(
                f"{quantity} against {self.feature} = {format_value(self.reference)}"
            ),
        )
        draw_horizontal_reference(ax, 1 if is_ratio else 0)
        if is_ratio:
            ax.set_yscale("log")
            write_round_ticks(ax.yaxis)


def _as_frame(X: Features) -> pd.DataFrame:
    """Return X as a pandas frame. The columns of an array are labelled by their positions."""
    if X is None:
        raise ValueError("X is None, but the plot needs rows that show the features' values.")
    if isinstance(X, pd.DataFrame):
        return X
    frame = pd.DataFrame({k: list(column) for k, column in enumerate(columns_of(X))})
    return frame.set_axis(column_labels(X) or frame.columns, axis="columns")


def _find_column(population: pd.DataFrame, chosen: object, parameter: str) -> Hashable:
    """Return the label of the column that `chosen` names. It must have some values."""
    labels = list(population.columns)
    position = column_position(chosen, labels, parameter)
    if position is None:
        raise ValueError(f"{parameter} is {chosen!r}, but X has {first_few(labels)}.")
    if population.iloc[:, position].isna().all():
        raise ValueError(f"{parameter} is {chosen!r}, which has no value in X.")
    return labels[position]


def _has_levels(column: pd.Series) -> bool:
    """Return whether the column holds labels, or so few numbers that each is shown by itself."""
    return not pd.api.types.is_numeric_dtype(column) or column.nunique() <= _MAX_LEVELS


def _levels(column: pd.Series) -> list[object]:
    """Return the distinct values, sorted or in the order of a category's levels."""
    return pd.factorize(column, sort=True)[1].tolist()


def _typical(column: pd.Series) -> object:
    """Return the median or the commonest level. It is a value that some row has."""
    if column.empty:
        return np.nan
    if pd.api.types.is_any_real_numeric_dtype(column):
        return column.quantile(0.5, interpolation="lower")
    return column.value_counts().index[0]


def _default_values(column: pd.Series, reference: object) -> list[object]:
    """Return the levels of a column or a grid over its numbers, together with the reference."""
    if _has_levels(column):
        levels = _levels(column)
        return levels if reference in levels else [reference, *levels]
    grid = column.unique()
    # A few whole numbers may be the codes of a category, which has nothing between them.
    if len(grid) > _N_VALUES or (grid % 1).any():
        grid = np.linspace(column.min(), column.max(), _N_VALUES)
    return np.union1d(grid, np.asarray(reference, dtype=float)).tolist()


def _groups(
    population: pd.DataFrame, by: object, feature: Hashable
) -> dict[str, dict[Hashable, object]]:
    """Return the setting of the column `by` for each curve, under the curve's name."""
    if by is None:
        return {"": {}}
    name = _find_column(population, by, "by")
    if name == feature:
        raise ValueError("by must be another column than feature.")
    column = population[name].dropna()
    if not _has_levels(column):
        column = column.quantile([0.25, 0.5, 0.75], interpolation="lower")
    return {f"{name} = {format_value(value)}": {name: value} for value in _levels(column)}


def _labelled(contrasts: pd.DataFrame, values: list[object], group: str) -> pd.DataFrame:
    """Return a table of contrasts with each row's value, and the name of its curve."""
    names = [group] * len(contrasts)
    if contrasts.index.nlevels > 1:  # the first level names the linear predictor
        predictors = map(cause_name, contrasts.index.get_level_values(0))
        names = [f"{predictor}, {group}" if group else predictor for predictor in predictors]
    n_predictors = len(contrasts) // len(values)
    return pd.DataFrame(contrasts).assign(value=values * n_predictors, group=names)
