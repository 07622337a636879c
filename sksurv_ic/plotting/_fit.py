"""What a fit estimated, and how it chose its size."""

from typing import Any, Self

import numpy as np
import pandas as pd

from ._display import Display, literal, of_stratum, unwrap_with

_CRITERIA = {"log_likelihood": "Log-likelihood", "aic": "AIC", "bic": "BIC", "cv": "Held-out score"}
# With more sizes, a label for each would not fit on the axis.
_MOST_TICKS = 20


class CoefficientDisplay(Display):
    """Coefficients, with their intervals where they have any.

    Parameters
    ----------
    table : DataFrame
        As from ``summary()``.
    ratio : bool, default=False
        Draw a forest plot: the ratios on a logarithmic axis, with their values beside it.

    Attributes
    ----------
    points_ : matplotlib Line2D
        The estimates.
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        The figure that holds them.
    """

    def __init__(self, table: pd.DataFrame, *, ratio: bool = False) -> None:
        if ratio and "exp_coef" not in table:
            raise ValueError("These coefficients are differences, and have no ratios.")
        self.table, self.ratio = table, ratio

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        *,
        level: float = 0.95,
        max_features: int = 30,
        ratio: bool = False,
        ax: Any = None,
        **style: Any,
    ) -> Self:
        """Draw a model's coefficients.

        Parameters
        ----------
        estimator : estimator
            A fitted estimator, pipeline or search.
        level : float, default=0.95
            The confidence level.
        max_features : int, default=30
            Of more coefficients than this, the largest that are not zero are drawn.
        ratio : bool, default=False
            Draw a forest plot: the ratios on a logarithmic axis, with their values beside it.
        ax : matplotlib Axes, optional
            Where to draw. By default on a new figure.
        **style : dict
            Passed to matplotlib's ``plot``.

        Returns
        -------
        display : CoefficientDisplay
            What was drawn.
        """
        model = unwrap_with("summary", "coefficients", estimator, None)[0]
        table = model.summary(level)
        if "coef" not in table or table.empty:
            raise ValueError("The model has no coefficients to draw.")
        if len(table) > max_features:
            size = table["coef"].abs()
            table = table[(size.rank(ascending=False, method="first") <= max_features) & (size > 0)]
        return cls(table, ratio=ratio).plot(ax, **style)

    def _draw(self, ax: Any, **style: Any) -> None:
        table, rows = self.table, np.arange(len(self.table))
        columns = (
            ["exp_coef", "exp_lower", "exp_upper"] if self.ratio else ["coef", "lower", "upper"]
        )
        estimate, *ends = values = table[columns].to_numpy().T
        (self.points_,) = ax.plot(estimate, rows, **{"marker": "o", "linestyle": ""} | style)
        # An interval without an end runs to the furthest of the others.
        finite = np.append(
            values[np.isfinite(values) & ((values > 0) | (not self.ratio))], 1.0 * self.ratio
        )
        ax.hlines(rows, *np.clip(ends, finite.min(), finite.max()), color=self.points_.get_color())
        ax.axvline(1.0 * self.ratio, color="grey", linewidth=0.8, zorder=0)
        names = [": ".join(map(str, np.atleast_1d(name))) for name in table.index]
        names = [f"cause {name}" for name in names] if "cause" in table.index.names else names
        ax.set_yticks(rows, [*map(literal, names)])
        ax.set(xlabel="Coefficient", ylim=(max(len(rows), 1) - 0.5, -0.5))
        if self.ratio:
            self._as_forest(ax, values.T)

    def _as_forest(self, ax: Any, values: Any) -> None:
        from matplotlib.ticker import LogLocator

        scale = self.table.attrs.get("scale", "")
        name = scale.removeprefix("log ").capitalize() if scale.count("ratio") == 1 else "Ratio"
        ax.set(xscale="log", xlabel=name)
        decades = np.ptp(np.log10(ax.get_xlim()))
        marks = (1, 1.5, 2, 3, 5, 7) if decades < 1.2 else (1, 2, 5) if decades < 3 else (1,)
        ax.xaxis.set_major_locator(LogLocator(subs=marks))
        ax.xaxis.set_major_formatter("{x:g}")
        ax.tick_params(axis="x", which="minor", labelbottom=False)
        texts = [
            f"{v:.2f}" + f" ({low:.2f} to {high:.2f})" * (not np.isnan(low))
            for v, low, high in values
        ]
        beside = ax.secondary_yaxis("right")
        beside.set_yticks(range(len(texts)), texts)
        beside.tick_params(length=0)


class SelectionPathDisplay(Display):
    """A criterion by degree or number of pieces, with the chosen one marked.

    Parameters
    ----------
    path : DataFrame
        A ``selection_path_``.
    criterion : {"log_likelihood", "aic", "bic", "cv"}, default="log_likelihood"
        The column of the path to draw.

    Attributes
    ----------
    lines_ : list of matplotlib Line2D
        One per round of refinement.
    chosen_ : matplotlib PathCollection
        The ring around the chosen size.
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        The figure that holds them.
    """

    def __init__(self, path: pd.DataFrame, criterion: str = "log_likelihood") -> None:
        if criterion not in (known := [name for name in _CRITERIA if name in path]):
            raise ValueError(f"criterion must be one of {known}; got {criterion!r}.")
        self.path, self.criterion = path, criterion

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        *,
        criterion: str = "log_likelihood",
        stratum: Any = None,
        ax: Any = None,
        **style: Any,
    ) -> Self:
        """Draw a model's ``selection_path_``.

        Parameters
        ----------
        estimator : estimator
            A fitted estimator, pipeline or search.
        criterion : {"log_likelihood", "aic", "bic", "cv"}, default="log_likelihood"
            The column of the path to draw.
        stratum : label, optional
            Which stratum to draw, if the model has strata.
        ax : matplotlib Axes, optional
            Where to draw. By default on a new figure.
        **style : dict
            Passed to matplotlib's ``plot``.

        Returns
        -------
        display : SelectionPathDisplay
            What was drawn.
        """
        model = unwrap_with("selection_path_", "selection path", estimator, None)[0]
        return cls(of_stratum(model, "selection_path_", stratum), criterion).plot(ax, **style)

    def _draw(self, ax: Any, **style: Any) -> None:
        size = self.path.columns[0]
        self.lines_ = []
        rounds = self.path.get("refinements", pd.Series(0, self.path.index))
        for number, part in self.path.groupby(rounds):
            own = {"marker": ".", "label": f"Refinement {number}" if number else None} | style
            self.lines_ += ax.plot(part[size], part[self.criterion], **own)
        chosen = self.path[self.path["selected"]]
        ring = {"s": 140, "facecolor": "none", "edgecolor": "black", "zorder": 3}
        label = f"Chosen: {chosen[size].item()}"
        self.chosen_ = ax.scatter(chosen[size], chosen[self.criterion], label=label, **ring)
        sizes = np.unique(self.path[size])
        if len(sizes) <= _MOST_TICKS:
            ax.set_xscale("function", functions=(_compress, _expand))
            ax.set_xticks(sizes)
        name = "Degree" if size == "degree" else "Number of pieces"
        ax.set(xlabel=name, ylabel=_CRITERIA[self.criterion])
        ax.ticklabel_format(axis="y", useOffset=False)


# Linear near 0 and logarithmic beyond, so that small and large sizes both get room.
def _compress(values: Any) -> Any:
    return np.arcsinh(np.divide(values, 4))


def _expand(values: Any) -> Any:
    return 4 * np.sinh(values)
