"""What the displays share."""

from abc import ABC, abstractmethod
from typing import Any, Self

from ..pipelines import unwrap


class Display(ABC):
    """Holds what is drawn. After :meth:`plot` it has ``ax_`` and ``figure_``."""

    _n_panels = 1

    @abstractmethod
    def _draw(self, ax: Any, **style: Any) -> None: ...

    def plot(self, ax: Any = None, **style: Any) -> Self:
        """Draw on ``ax``, or on a new figure. ``style`` goes to matplotlib's lines."""
        if ax is None:
            try:
                import matplotlib.pyplot as plt
            except ImportError as error:
                raise ImportError("Plots need matplotlib: pip install matplotlib") from error
            size = (9.5, 4.2) if self._n_panels > 1 else None
            ax = plt.subplots(1, self._n_panels, figsize=size, layout="constrained")[1]
        self.ax_, self.figure_ = ax, (ax[0] if self._n_panels > 1 else ax).figure
        self._draw(ax, **style)
        return self


def unwrap_with(member: str, what: str, estimator: Any, X: Any) -> tuple[Any, Any]:
    """`unwrap`, for a final estimator that must have `member`."""
    model, X = unwrap(estimator, X)
    if not hasattr(model, member):
        raise ValueError(f"{type(model).__name__} has no {what} to draw.")
    return model, X


def short(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def add_legend(ax: Any, **options: Any) -> None:
    if ax.get_legend_handles_labels()[0]:
        ax.legend(**options)
